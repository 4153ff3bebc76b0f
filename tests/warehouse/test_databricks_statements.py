"""The statements that are sent to Databricks, against the stand-in with canned answers."""

import json

import pytest

from breadcrumbs.errors import EngineError
from breadcrumbs.sqltext import Column, Relation
from breadcrumbs.warehouse import databricks_engine
from tests.history.support import make_project
from tests.warehouse import standin

TABLE = Relation("s", "t")


@pytest.fixture
def server(tmp_path):
    answers = {"select current_timezone": (["zone"], [["UTC"]])}

    def engine(sql):
        return next((answer for start, answer in answers.items() if sql.startswith(start)), ([], []))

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
