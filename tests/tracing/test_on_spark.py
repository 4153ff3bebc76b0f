"""Traced SQL on Spark gives the plain SQL's rows, and the capsules that DuckDB gives."""

from dataclasses import replace

import pytest

from breadcrumbs.sql import capsule
from breadcrumbs.sql.steps import plain_sql
from tests.sampling import sample
from tests.tracing.bench import bag, cases, tag
from tests.tracing.on_engine import outline, spark_bench
from tests.warehouse.spark import spark_port  # noqa: F401

pytestmark = pytest.mark.spark
CASES = cases(portable=True)
LOOKUP = "from customer c left join country k on k.code = c.country"


@pytest.fixture(scope="module")
def spark(spark_port, tmp_path_factory):  # noqa: F811
    with spark_bench(spark_port, tmp_path_factory.mktemp("project")) as bench:
        yield bench


def capsules(spark, sql, **options):
    traced = spark.trace(sql, **options)
    assert traced.opaque is None
    rows, plain = spark.warehouse.run(traced.sql), spark.warehouse.run(plain_sql(spark.parse(sql)))
    found = [row.pop("trace") for row in rows]
    assert bag(rows) == bag(plain)
    for trace in found:
        assert trace["prov_hash"] == capsule.prov_hash(trace["src_set"])
        assert trace["route"] == capsule.stored_route(trace["ops"], trace["src_set"]).id
    return found


@pytest.mark.parametrize("name", sample(CASES, 8))
def test_fixture(spark, name):
    expected = [row["trace"] for row in spark.duck.rows(CASES[name], meaning="fed")]
    assert outline(capsules(spark, CASES[name], meaning="fed")) == outline(expected)


@pytest.mark.parametrize("name", ["joins.seven_lefts", "groups.cube", "set_operations.except_all_of_a_union"])
def test_routes_that_are_read_and_not_listed(spark, name):
    unlisted = {table: replace(provenance, routes=None) for table, provenance in spark.inputs.items()}
    expected = [row["trace"] for row in spark.duck.rows(CASES[name], meaning="fed")]
    assert bag(capsules(spark, CASES[name], inputs=unlisted, meaning="fed")) == bag(expected)


def test_long_routes_fold_alike(spark):
    sql = "select * from (" * 69 + "select * from web where k > 0" + ") t where k > 0" * 69
    found = capsules(spark, sql, inputs={"web": replace(spark.inputs["web"], routes=None)})
    assert bag(found) == bag(row["trace"] for row in spark.duck.rows(sql))


@pytest.mark.parametrize(
    "sql",
    [
        rf"select c.id, email rlike '\\w+@' as a, 'it\'s' as b, r'\d' as d, 1L as e {LOOKUP}",
        f"select c.id div 2 as f, c.id <=> 1 as g, timestampadd(day, c.id, date '2025-01-01') as b {LOOKUP}",
        f"select timestamp '2025-01-05 00:00:00' - interval 1 day 2 hours as a {LOOKUP}",
        f"select struct(c.id, k.name as label) as s, transform(array(1, 2), x -> x + c.id)[0] as t, C.ID {LOOKUP}",
        f"select c.id, part {LOOKUP} lateral view outer explode(split(email, '@')) parts as part",
        f"select c.id, explode(split(email, '@')) as part {LOOKUP}",
        f"select region, active, count(*) as n {LOOKUP} group by region, active with rollup",
        f"select * except (email) from (select c.*, region {LOOKUP}) t left semi join orders o on o.customer_id = t.id",
        "select k.code, c.id, o.id as o from country k, customer c right join orders o on o.customer_id = c.id",
        f"select c.id, first(region) ignore nulls over (order by c.id) as r {LOOKUP}",
    ],
)
def test_sparks_own_syntax(spark, sql):
    assert len({trace["route"] for trace in capsules(spark, sql)}) > 1


@pytest.mark.parametrize("meaning", ["consulted", "fed"])
def test_a_view_reads_its_tags(spark, meaning):
    newer = ["src.country@2026-01-01#1", "src.customer@2026-01-01#1"]
    live = f"(select array_sort(collect_set(t)) from values ('{newer[0]}'), ('{newer[1]}') as v(t))"
    inputs = {name: spark.inputs[name] for name in ("customer", "country")}
    found = capsules(spark, f"select c.id {LOOKUP} where c.id = 3", inputs=inputs, meaning=meaning, live_tags=live)
    assert [trace["src_set"] for trace in found] == [newer[1:] if meaning == "fed" else newer]


def test_opaque_sql_and_roll_up_keys(spark):
    traced = spark.trace("select distinct k, trace from web cluster by k", {"web": spark.inputs["web"]})
    rows = spark.warehouse.run(traced.sql)
    assert (len(rows), list(rows[0]), rows[0]["trace"]["src_set"]) == (4, ["k", "trace"], [tag("web")])
    traced = spark.trace("select count(*) as n from orders where qty = 2", rollup={"key": "id", "max_keys": 1})
    assert list(spark.warehouse.run(traced.sql)[0].values())[:-1] == [2, [10], True, 2, ["run-1"]]
