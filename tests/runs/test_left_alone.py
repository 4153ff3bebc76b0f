"""What only Spark and Databricks have: earlier versions of a table, and models that must get no capsule."""

from types import SimpleNamespace

import pytest

from breadcrumbs.dbt_hook import nodes, remote_models
from breadcrumbs.declared.options import ModelOptions
from breadcrumbs.engines import capabilities_of
from breadcrumbs.runs.coverage import coverage_of
from breadcrumbs.runs.staleness import stale_models
from breadcrumbs.sql.dialects import DIALECTS
from breadcrumbs.sql.steps import Table, parse, plain_sql
from breadcrumbs.sql.steps.replace_tables import replace_tables
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.ledger.builds import Record
from tests.runs.workshop import Workshop

TABLE = Table("t", Relation("s", "t"), (Column("a", "int"),), ("trace",), frozenset(), "trace")


@pytest.mark.parametrize("after", ["", " x", " as x where a = 1", " x, s.t as y", " left join s.t as y using (a)"])
@pytest.mark.parametrize(
    "version",
    [
        *("@v1", "@20190101000000000", " version as of 1", " FOR SYSTEM_VERSION AS OF 1"),
        *(" timestamp as of '2020-01-01'", " /* then */ timestamp as of current_timestamp() - interval 12 hours"),
    ],
)
def test_a_version_stays_with_its_table(version, after):
    sql = f"select * from `s`.`t`{version}{after}"
    query = parse(sql, "databricks", lambda name: TABLE if name.name == "t" else None)
    assert "an earlier version of t" in query.opaque
    assert query.earlier_inputs == (() if "s.t" in after else (TABLE,))
    alias = "" if after.startswith((" x", " as x")) else " as `t`"
    assert plain_sql(query).startswith(f"select * from (select `a` from `s`.`t`{version}){alias}{after[:4]}")
    assert f"`s`.`t`{version}" in replace_tables(sql, "databricks", lambda _: None, lambda *_: ["a"])


def test_a_string_that_looks_like_a_version_is_not_one():
    assert not parse("select 'me@v1' as b from s.t where 'version as of' > ''", "spark", lambda _: TABLE).opaque


class Engine(Workshop):
    """DuckDB stands in. It has no versions, so it reads the table as it is."""

    def materialize(self, builder, work):
        self.sent[work.node.name] = work.sql
        sql = self.instead.get(work.node.name) or work.sql.replace(" version as of 1", "")
        self.warehouse.create_schema(work.record.relation)
        if work.node.materialized != "metric_view":
            replace = self.warehouse.replace_view if work.record.is_view else self.warehouse.replace_table
            replace(work.record.relation, sql)


@pytest.fixture
def engine(shop):
    engine = Engine(shop.project, shop.warehouse)
    engine.sent, engine.instead = {}, {}
    engine.data["metadata"] = {"adapter_type": "databricks"}
    for name in ("item", "rate"):
        engine.source(name, {"k": "varchar", "v": "integer"}, ["k"])
        engine.load(name, 1, "k,v\na,1")
    return engine


def coverage(engine, name):
    return next(row for row in coverage_of(engine.project, engine.warehouse) if row["name"] == name)


@pytest.mark.parametrize("materialized", ["table", "view"])
def test_rows_of_an_earlier_version_do_not_name_todays_snapshot(engine, monkeypatch, materialized):
    monkeypatch.setattr(DIALECTS["duckdb"], "has_time_travel", True)
    engine.model("stock", "select * from {item}")
    engine.model("past", "select s.k, r.v from {stock} version as of 1 s join {rate} r on s.k = r.k", materialized)
    engine.model("last", "select k from {past}")
    records = engine.run()
    [tag] = records["last"].verified_for
    assert tag.startswith("src.rate@") and records["past"].verified_for == (tag,)
    for name in ("past", "last"):
        assert engine.warehouse.value(f"select trace.src_set from now.{name}") == [tag]
    assert coverage(engine, "past")["status"] == "opaque" and "earlier version" in coverage(engine, "past")["volatile"]
    assert stale_models(engine.project, engine.warehouse) == {}


@pytest.mark.parametrize("materialized", ["materialized_view", "streaming_table"])
def test_what_the_engine_refreshes_gets_no_capsule_and_its_readers_follow_it(engine, materialized):
    engine.model("kept", "select * from {item}", materialized)
    engine.model("last", "select * from {kept}")
    engine.instead["kept"] = "select * from src.item"  # as a stream does, which copies the capsule
    assert engine.run()["kept"].hidden == ("trace",) and "trace" not in engine.sent["kept"]
    found = coverage(engine, "kept")
    assert found["status"] == "untraced" and materialized.replace("_", " ") in found["reason"]
    engine.instead["kept"] = "select * replace (2 as v) from src.item"
    engine.warehouse.execute("update now.kept set v = 2")  # a scheduled refresh
    engine.run()
    assert engine.warehouse.value("select v from now.last") == 2


def test_a_metric_view_is_sent_as_written_and_never_read(engine):
    body = "version: 0.1\nsource: select * from {item}\nmeasures:\n  - name: n\n    expr: count(1)"
    engine.model("measures", body, "metric_view")
    for _ in range(2):
        assert engine.run()["measures"].finished
    assert engine.sent["measures"] == body.format(item='"src"."item"')
    assert "metric view" in coverage(engine, "measures")["reason"]


def test_a_pyspark_models_table_is_not_rewritten(engine):
    engine.model("scored", "{item}")
    engine.data["nodes"]["scored"]["language"] = "python"
    engine.instead["scored"] = "select k from src.item"
    engine.model("last", "select * from {scored}")
    engine.run()
    assert [column.name for column in engine.warehouse.describe(Relation("now", "scored"))] == ["k"]
    assert (found := coverage(engine, "scored"))["status"] == "untraced" and "Python" in found["reason"]
    assert "opaque:python scored" in engine.warehouse.value("select trace.ops from now.last")


def test_a_pyspark_model_reads_its_inputs_without_capsules():
    compiled = "ref = source = lambda *names, **named: named['dbt_load_df_function']('`c`.`S`.`' + names[0] + '`')"
    read, scope = Record("t", "model", Relation("s", "t", "c"), "table", hidden=("trace",)), {}
    exec(compiled + remote_models.hiding_capsules([read]), scope)
    frame = SimpleNamespace(drop=lambda *names: names)
    assert [scope["ref"](name, dbt_load_df_function=lambda _: frame) for name in "tu"] == [("trace",), ()]


@pytest.mark.parametrize(
    ("stored", "on_schema_change", "expected"),
    [
        ("a trace b", "ignore", "select `a`, `trace`, `b`\n"),
        ("a trace", "append_new_columns", "select `a`, `trace`, `b`\n"),
        ("gone a trace", "sync_all_columns", "select `a`, `trace`, `b`\n"),
        ("a b trace", "ignore", "traced"),
    ],
)
@pytest.mark.parametrize("strategy", ["replace_where", "microbatch"])
def test_an_insert_by_position_has_the_capsule_where_the_table_does(strategy, stored, on_schema_change, expected):
    def columns(names):
        return lambda _: [Column(name, "int") for name in names.split()]

    warehouse = SimpleNamespace(dialect="databricks", columns=columns(stored), query_columns=columns("a b trace"))
    warehouse.can = capabilities_of("databricks")
    record = Record("t", "model", TABLE.relation, "incremental", capsule="trace")
    config = {"incremental_strategy": strategy, "on_schema_change": on_schema_change}
    model = SimpleNamespace(config=config, contract=SimpleNamespace(enforced=False))
    work = SimpleNamespace(record=record, sql="traced", options=ModelOptions())
    nodes._fit_sql(model, work, SimpleNamespace(warehouse=warehouse))
    assert model.compiled_code.startswith(expected)
