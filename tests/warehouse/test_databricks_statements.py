"""The statements that are sent to Databricks, against the stand-in with canned answers."""

import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from breadcrumbs.engines import Native
from breadcrumbs.engines.databricks import engine as databricks_engine
from breadcrumbs.engines.spark.cluster import ESCAPES, ZONE
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Column, Relation
from tests.history.support import make_project
from tests.warehouse import standin

TABLE = Relation("s", "t")


@pytest.fixture
def server(tmp_path):
    answers = {"select current_timezone": (["zone"], [["UTC"]])}

    def engine(sql):
        found = next((answer for start, answer in answers.items() if sql.startswith(start)), ([], []))
        if isinstance(found, str):
            raise EngineError(found)
        return found

    with standin.serving(engine, tmp_path / "volumes") as workspace:
        workspace.answers = answers
        yield workspace


@pytest.fixture
def warehouse(server, tmp_path):
    with make_project(tmp_path, server.target()).warehouse() as opened:
        server.executed.clear()
        yield opened


@pytest.mark.parametrize("mode", [None, "none", "id"])
def test_column_mapping_is_switched_on_before_a_column_is_dropped(server, warehouse, mode):
    properties = json.dumps({"delta.columnMapping.mode": mode} if mode else {})
    server.answers["describe detail"] = (["format", "properties"], [["delta", properties]])
    warehouse.drop_column(TABLE, "trace")
    *before, last = server.executed
    assert "DROP COLUMN `trace`" in last
    assert any("'delta.columnMapping.mode' = 'name'" in sql for sql in before) == (mode != "id")


def test_a_type_that_describe_cuts_short_is_asked_for_whole(server, warehouse):
    described = [["id", "int"], ["wide", "struct<a:int,... 1 more fields>"]]
    server.answers["describe query"] = (["col_name", "data_type"], described)
    server.answers["select typeof(first(c1))"] = (["type"], [["struct<a:int,b:date>"]])
    assert warehouse.columns(TABLE) == [Column("id", "int"), Column("wide", "struct<a:int,b:date>")]


def test_a_statement_over_the_limit_is_not_sent(server, warehouse):
    with pytest.raises(EngineError, match="at most 16 MiB"):
        warehouse.workspace.execute("é" * (8 * 2**20 + 1), reads=False)
    assert server.statements.keys() and not server.executed


def test_long_ledger_rows_go_in_parts_and_still_arrive_in_one_statement(server, warehouse, monkeypatch):
    monkeypatch.setattr(databricks_engine, "VALUES_BYTES", 1000)
    texts = [str(number) * 400 for number in range(5)]
    warehouse.append(TABLE, [Column("text", "varchar")], [{"text": text} for text in texts])
    assert max(map(len, server.executed)) < 1500
    assert [sum(sql.count(text) for sql in server.executed) for text in texts] == [1] * 5
    *_, commit, drop = server.executed
    assert [sql for sql in server.executed if "`s`.`t`" in sql] == [commit]
    assert "scratch_" in commit and drop.lower().startswith("drop table")


def test_an_erasure_lists_the_tables_that_can_be_undropped(warehouse):
    assert any("UNDROP" in place for place in warehouse.clear_remnants(warehouse.project))


def test_a_view_is_altered_so_that_it_keeps_its_grants(server, warehouse):
    warehouse.replace_view(TABLE, Native("select 1"))
    assert server.executed == ["alter view `s`.`t` as select 1"]
    server.answers["alter view"] = "PERMISSION_DENIED"
    with pytest.raises(EngineError, match="PERMISSION_DENIED"):
        warehouse.replace_view(TABLE, Native("select 1"))
    assert not any("create" in sql for sql in server.executed)
    server.answers["alter view"] = "[TABLE_OR_VIEW_NOT_FOUND]"
    warehouse.replace_view(TABLE, Native("select 1"))
    assert server.executed[-1].startswith("create or replace view")


@pytest.mark.parametrize(
    ("refused", "kind", "is_listed"),
    [
        ("vacuum", "MANAGED", True),
        ("describe detail", "MANAGED", True),
        ("describe detail", "MATERIALIZED_VIEW", True),
        ("describe detail", "VIEW", False),
    ],
)
def test_a_table_whose_purge_is_refused_is_unreached(server, warehouse, monkeypatch, refused, kind, is_listed):
    monkeypatch.setattr(warehouse.turns, "sole_writer", nullcontext)
    server.answers["describe detail"] = (["format", "properties"], [["delta", "{}"]])
    server.answers["describe table"] = (["col_name", "data_type"], [["Type", kind]])
    server.answers[refused] = "It is not allowed"
    listed = [place for place in warehouse.versions.purge(lambda: [TABLE]) if "s.t" in place and "not allowed" in place]
    assert len(listed) == is_listed


@pytest.mark.parametrize(
    ("properties", "is_same"),
    [
        ({}, True),
        ({"query_tags": "team:finance", "TIMEZONE": "UTC", "ANSI_MODE": True}, True),
        ({"timezone": "Asia/Tokyo"}, False),
        ({"ansi_mode": False}, False),
        ({"spark.sql.caseSensitive": True}, False),
    ],
)
def test_a_warehouse_patches_only_under_the_session_properties_that_it_has(server, tmp_path, properties, is_same):
    server.answers["set ansi_mode"] = (["key", "value"], [["ansi_mode", "true"]])
    with make_project(tmp_path, server.target() | {"session_properties": properties}).warehouse() as warehouse:
        assert (warehouse.settings.reads_sql_as_dbt(), warehouse.settings.defaults()) == (
            is_same,
            {"ansi_mode": "true"},
        )


@pytest.mark.parametrize(
    ("zone", "properties", "is_same"),
    [("Etc/UTC", {}, True), ("Asia/Tokyo", {}, False), ("UTC", {ZONE: "Asia/Tokyo"}, False)],
)
def test_a_cluster_patches_only_if_dbts_session_is_in_utc(server, tmp_path, monkeypatch, zone, properties, is_same):
    def connect(session_configuration, **_):
        settings, asked = {ZONE: zone, ESCAPES: "false", **session_configuration}, []
        cursor = SimpleNamespace(execute=asked.append, description=[("value",)], close=list)
        cursor.fetchall = lambda: [(settings.get(asked[-1].removeprefix("set "), settings[ZONE]),)]
        return SimpleNamespace(cursor=lambda: cursor, close=list)

    monkeypatch.setattr("databricks.sql.connect", connect)
    target = server.target() | {"http_path": "sql/protocolv1/o/1/a", "session_properties": properties}
    with make_project(tmp_path, target).warehouse() as warehouse:
        assert warehouse.settings.reads_sql_as_dbt() == is_same
