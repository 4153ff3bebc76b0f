"""What the warehouse assumes of Spark and of Delta, each tried on the real thing."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from breadcrumbs.engines import Native
from breadcrumbs.engines.spark.delta import LOG_REMNANT
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.catalog.shared_capsules import making_way
from tests.history.support import make_project
from tests.warehouse.spark import files_that_hold, spark_target

pytestmark = pytest.mark.spark


@pytest.fixture
def warehouse(spark_project):
    with spark_project.warehouse() as opened:
        opened.create_schema(Relation(opened.ledger_schema, ""))
        yield opened


@pytest.fixture
def table(warehouse):
    return Relation(warehouse.ledger_schema, "item")


def rows(warehouse, table):
    return sorted((tuple(row.values()) for row in warehouse.query(f"select * from {table}")), key=repr)


def detail(warehouse, table):
    return warehouse.run(f"describe detail {warehouse.name(table)}")[0]


def with_settings(port, folder, settings):
    given = {f"set:hiveconf:{name}": value for name, value in settings.items()}
    return make_project(folder, spark_target(port) | {"server_side_parameters": given})


def test_our_session_is_in_utc_whatever_dbts_is_and_then_does_not_stand_in_for_it(spark_port, tmp_path):
    project = with_settings(spark_port, tmp_path, {"spark.sql.session.timeZone": "Asia/Tokyo"})
    with project.warehouse() as warehouse:
        assert warehouse.first_column("select timestamp_seconds(0)") == [dt.datetime(1970, 1, 1)]
        assert warehouse.settings.defaults()["spark.sql.session.timeZone"] == "Asia/Tokyo"
        assert not warehouse.settings.reads_sql_as_dbt() and not warehouse.settings.stands_in_for_dbt(project)


def test_we_do_not_stand_in_for_a_session_that_reads_old_dates_otherwise(spark_port, tmp_path):
    project = with_settings(spark_port, tmp_path, {"spark.sql.parquet.datetimeRebaseModeInRead": "LEGACY"})
    with project.warehouse() as warehouse:
        assert not warehouse.settings.reads_sql_as_dbt()


def test_a_rebuilt_table_keeps_its_identity_and_its_constraints(warehouse, table):
    warehouse.replace_table(table, Native("select 1 as n"))
    warehouse.run(f"alter table {table.label} add constraint positive check (n > 0)")
    before = detail(warehouse, table)
    with making_way(warehouse, table):
        warehouse.replace_table(
            table, Native(f"(\nwith old as (select n from {table.label}) select n + 1 as n from old\n)")
        )
    assert [detail(warehouse, table)[name] for name in ("id", "properties")] == [before["id"], before["properties"]]
    for query in ("select -1 as n", "select 'a' as n"):
        with pytest.raises(EngineError, match="positive"):
            warehouse.replace_table(table, Native(query))
    assert rows(warehouse, table) == [(2,)]


def test_a_view_is_replaced_in_place_and_has_nothing_to_purge(warehouse, table):
    warehouse.replace_view(table, Native("select 1 as n"))
    warehouse.run(f"alter view {table.label} set tblproperties ('mine' = 'kept')")
    with making_way(warehouse, table):
        warehouse.replace_view(table, Native("(\nselect 'a' as v, 2 as n\n)"))
    assert rows(warehouse, table) == [("a", 2)]
    assert warehouse.run(f"show tblproperties {table.label} ('mine')")[0]["value"] == "kept"
    assert warehouse.versions.purge(lambda: [table, table.suffixed("_absent")]) == [LOG_REMNANT]


def test_a_wide_struct_has_its_whole_type_and_every_field(warehouse, table):
    fields = {f"f{n}": n for n in range(40)}
    warehouse.replace_table(
        table, Native(f"select struct({', '.join(f'{n} as {name}' for name, n in fields.items())}) as s")
    )
    assert "more fields" in warehouse.run(f"describe query select * from {table.label}")[0]["data_type"]
    assert warehouse.columns(table) == [Column("s", f"struct<{','.join(f'{name}:int' for name in fields)}>")]
    assert rows(warehouse, table) == [(fields,)]


def test_rows_are_replaced_in_one_commit_under_column_mapping_with_null_and_repeated_keys(warehouse, table):
    warehouse.replace_table(
        table, Native("select * from values (1, 'a'), (1, 'b'), (null, 'c'), (2, 'd') as t (`the key`, v)")
    )
    keys = warehouse.scratch(Native("select * from values (1), (1), (null), (3) as t (`the key`)"))
    before = warehouse.versions.table_version(table)
    new = "select * from (values (null, 'x'), (null, 'x'), (3, 'y')) as t (k, v)"
    warehouse.patching.replace_rows(table, ["the key"], keys, "", new)
    assert rows(warehouse, table) == [(2, "d"), (3, "y"), (None, "x"), (None, "x")]
    assert warehouse.versions.table_version(table).number == before.number + 1


def test_the_constants_that_narrow_a_patch_pass_every_key(warehouse):
    texts = "case when id = 0 then cast(x'ff' as string) else 'a' end"
    keys = warehouse.scratch(Native(f"select id, id % 3 as few, 'it\\'s' as word, {texts} as odd from range(1500)"))
    found = warehouse.patching.survey(keys, ["id", "few", "word", "odd"])
    assert (found.count, found.has_null, len(found.filters)) == (1500, False, 3)
    passing = f"from {keys} as t where {' and '.join(found.filters)}"
    assert warehouse.value(f"select count(*) {passing}") == 1500 and "between 0 and 1499" in passing


def test_a_rows_names_may_repeat_or_look_like_types(warehouse):
    nested = "named_struct('x', 1, 'b', date '2025-01-02')"
    [row] = warehouse.run(f"select {nested} as a, 1.50 as b, null as `c:int,b`, date '2025-03-04' as b")
    dates = dt.date(2025, 1, 2), dt.date(2025, 3, 4)
    assert row == {"a": {"x": 1, "b": dates[0]}, "b": Decimal("1.50"), "c:int,b": None, "b_1": dates[1]}


def test_a_column_comes_and_goes_and_the_table_keeps_its_partitions_and_properties(warehouse, table):
    layout = "using delta partitioned by (k) tblproperties ('team' = 'finance')"
    warehouse.run(f"create table {table.label} {layout} as select 1 as k, 'a' as v")
    warehouse.add_computed_column(table, Column("extra", "struct(n integer)"), "{'n': 7}")
    assert rows(warehouse, table) == [(1, "a", {"n": 7})]
    assert "Column mapping" in warehouse.drop_column(table, "extra")
    assert rows(warehouse, table) == [(1, "a")]
    found = detail(warehouse, table)
    assert found["partitionColumns"] == '["k"]' and '"team":"finance"' in found["properties"]


def test_a_parquet_table_on_a_server_with_delta_is_rewritten_instead(warehouse, table):
    warehouse.run(f"create table {table.label} using parquet as select id as k, 'a' as v from range(3)")
    assert not warehouse.patching.can_change_rows(table) and warehouse.versions.table_version(table) is None
    warehouse.delete(table, "k = 1")
    assert "copied" in warehouse.drop_column(table, "v")
    warehouse.replace_table(table, Native(f"select k + 1 as k from {table.label}"))
    assert rows(warehouse, table) == [(1,), (3,)]


def test_commits_that_conflict_are_sent_again_and_each_counts_once(spark_project, warehouse, table):
    warehouse.replace_table(table, Native("select 0 as n"))

    def add(amount):
        with spark_project.warehouse() as rival:
            rival.execute(f"update {table} set n = n + {amount}")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(add, (1, 10)))
    assert rows(warehouse, table) == [(11,)]


def test_a_table_of_the_ledger_is_read_again_only_after_a_commit(spark_project, warehouse, table, monkeypatch):
    assert warehouse.query_table(table, "") == []
    warehouse.replace_table(table, Native("select 1 as n"))
    warehouse.query_table(table, "")[0].clear()
    with monkeypatch.context() as patched:
        patched.setattr(warehouse, "query", None)
        assert warehouse.query_table(table, "") == [{"n": 1}]
    with spark_project.warehouse() as rival:
        rival.replace_table(table, Native("select 2 as n"))
    assert warehouse.query_table(table, "") == [{"n": 2}]


def test_the_small_files_of_a_table_that_we_append_to_are_compacted(spark_port, tmp_path, table):
    project = with_settings(spark_port, tmp_path, {"spark.databricks.delta.autoCompact.minNumFiles": "3"})
    with project.warehouse() as warehouse:
        warehouse.create_table(table, columns := [Column("n", "integer")])
        for number in range(3):
            warehouse.append(table, columns, [{"n": number}])
        assert (detail(warehouse, table)["numFiles"], rows(warehouse, table)) == (1, [(0,), (1,), (2,)])


def test_a_purge_takes_deleted_rows_from_the_files_and_the_version_that_had_them(spark_project, warehouse, table):
    warehouse.replace_table(table, Native("select /*+ coalesce(1) */ * from values ('secret'), ('other') as t (v)"))
    first = warehouse.versions.table_version(table)
    warehouse.delete(table, "v = 'secret'")
    assert rows(warehouse, f"{table} at (version => {first.number})") == [("other",), ("secret",)]
    assert files_that_hold(spark_project, [table.schema], "secret") and not warehouse.versions.why_unreadable(
        table, first
    )
    assert warehouse.versions.purge(lambda: [table]) == [LOG_REMNANT]
    assert not files_that_hold(spark_project, [table.schema], "secret") and rows(warehouse, table) == [("other",)]
    assert "VACUUM" in warehouse.versions.why_unreadable(table, first)
    assert warehouse.versions.table_version(table).changed_in == first.number + 1


def test_the_server_has_the_class_that_closing_a_session_may_need(warehouse):
    looked_up = "reflect('java.lang.Class', 'forName', 'org.apache.hadoop.hive.llap.security.LlapSigner$Signable')"
    assert "Signable" in warehouse.first_column(f"select {looked_up}")[0]


def test_views_are_told_from_tables_with_one_statement_for_a_schema(warehouse, table, monkeypatch):
    views = [table.suffixed(f"_View{n}") for n in range(3)]
    warehouse.replace_table(table, "select 1 as id")
    for view in views:
        warehouse.replace_view(view, "select 1 as id")
    sent, send = [], warehouse._send
    monkeypatch.setattr(warehouse, "_send", lambda sql: (sent.append(sql), send(sql))[1])
    is_view = warehouse.dependents.view_test()
    assert [is_view(name) for name in (*views, table, table.suffixed("_absent"))] == [True, True, True, False, False]
    assert len(sent) == 1 and not is_view(Relation("no_such_schema", "item"))
