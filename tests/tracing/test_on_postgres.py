"""Traced SQL on PostgreSQL gives the rows, names and types of the same SQL on bare tables, and DuckDB's capsules."""

from dataclasses import replace

import pytest

from breadcrumbs.errors import EngineError
from breadcrumbs.sql import capsule
from breadcrumbs.sql.dialects import postgres as dialect
from tests.history.support import make_project
from tests.tracing.bench import bag, cases, tag
from tests.tracing.generate import generate, written_for
from tests.tracing.on_engine import EngineBench, outline

pytestmark = pytest.mark.postgres

NOT_ITS_SQL = """columns.lateral_alias columns.choices groups.having_an_alias groups.all groups.by_expression
    groups.pivot groups.grouping_sets groups.unpivot groups.unpivot_with_nulls joins.semi_to_a_union windows.qualify
    windows.qualify_an_alias windows.ordered_by_all"""
CASES = {name: sql for name, sql in cases(portable=True).items() if name not in NOT_ITS_SQL.split()}
LOOKUP = "from customer c left join country k on k.code = c.country"


@pytest.fixture(scope="module")
def bench(postgres, tmp_path_factory):
    with make_project(tmp_path_factory.mktemp("project"), postgres.new_database()).warehouse() as warehouse:
        bench = EngineBench(warehouse, "public")
        warehouse.run("create schema bare")
        for name, table in bench.tables.items():
            warehouse.run(f"create table bare.{name} as select {', '.join(c.name for c in table.columns)} from {name}")
        yield bench


def types(bench, sql):
    return [column.type for column in bench.warehouse.query_columns(sql)]


def on_bare_tables(bench, sql):
    bench.warehouse.run("set search_path = bare")
    try:
        return types(bench, sql), bench.warehouse.run(sql)
    finally:
        bench.warehouse.run("reset search_path")


def capsules(bench, sql, opaque=None, **options):
    traced, (columns, plain) = bench.trace(sql, **options), on_bare_tables(bench, sql)
    assert traced.opaque == opaque
    rows = bench.warehouse.run(traced.sql)
    found = [row.pop("trace") for row in rows]
    assert (types(bench, traced.sql)[:-1], bag(rows)) == (columns, bag(plain))
    for trace in found:
        assert trace["prov_hash"] == capsule.prov_hash(trace["src_set"])
        assert trace["route"] == capsule.stored_route(trace["ops"], trace["src_set"]).id
    return found


@pytest.mark.parametrize("name", CASES)
def test_fixture(bench, name):
    sql = CASES[name].rstrip(";")
    expected = [row["trace"] for row in bench.duck.rows(sql, meaning="fed")]
    unlisted = {table: replace(provenance, routes=None) for table, provenance in bench.inputs.items()}
    listed = capsules(bench, sql, meaning="fed")
    assert outline(listed) == outline(expected)
    assert bag(capsules(bench, sql, inputs=unlisted, meaning="fed")) == bag(listed)


@pytest.mark.parametrize("seed", range(40))
def test_generated_query(bench, seed):
    sql = generate(seed).replace("(distinct v) over", "(v) over")  # which PostgreSQL lacks
    assert capsules(bench, written_for(bench.warehouse, sql), meaning="fed") is not None


@pytest.mark.parametrize(
    "sql",
    [
        f"select distinct on (k.region) k.region, c.id {LOOKUP} order by k.region, c.id desc",
        f"select c.id, o.* {LOOKUP} left join lateral (select amount from orders where customer_id = c.id "
        "order by id limit 1) o on true",
        f"select region, count(*) filter (where active), array_agg(c.id order by c.id), sum(c.id)::text {LOOKUP} "
        "group by 1",
        f"select c.id = any(array[1, 3]) as a, (array[c.id, 2])[1] as b, array[c.id] @> '{{1}}' as c {LOOKUP}",
        f"select c.id, (string_to_array(email, '@'))[1:1] as a, c.id <> all('{{1,2}}'::int[]) as b {LOOKUP}",
        f"select d -> 'a' as a, d ->> 'a' as b, d #>> '{{a}}' as c, d ? 'a' as e, d @> '{{}}' as f, d - 'a' as g "
        f"from (select jsonb_build_object('a', k.name) as d {LOOKUP}) t",
        f"select * from (select c.id {LOOKUP}) t, generate_series(1, t.id) as n",
        f"select c.id, generate_series(1, 2) as n, jsonb_array_elements_text('[1]') as e {LOOKUP}",
        f"select c.id, e.* {LOOKUP}, jsonb_each_text(jsonb_build_object('a', c.name)) as e",
        f"select c.id, u.* {LOOKUP} cross join unnest(array['a', c.name]) with ordinality as u (part, n)",
        f"select c.id::numeric / 3 as a, c.id / 2 as b, c.id::char(3), '1 day'::interval * c.id as d {LOOKUP}",
        f"select c.id::float8 as a, c.name::varchar(2) as b, 2 ^ c.id as c, c.id # 1 as d, |/ 4 as e {LOOKUP}",
        f'select C.ID as Mixed, c.name as "Kept", c.id as {"n" * 70} {LOOKUP}',
        rf"select email ~* 'X\.no' as a, E'it\'s' as b, $$'$$ as c, email similar to '%' as e {LOOKUP}",
        f"select null as a, '2025-01-01' as b {LOOKUP} union all select amount, day from orders",
        f"select v.*, c.id {LOOKUP}, (values (1, 'a')) as v",
        f"select c.id, o.id as o {LOOKUP} join orders o on o.qty is not distinct from nullif(c.id::bigint, 3)",
        f"select c.id, string_agg(c.name, ',') over (order by c.id), percent_rank() over () as p {LOOKUP}",
        f"select region, percentile_cont(0.5) within group (order by c.id) as m {LOOKUP} group by region",
        f"select extract(year from o.day) as y, date_trunc('month', o.day) as m, substring(email from 2) as s, "
        f"to_char(o.day, 'YYYY') as t, o.day at time zone 'UTC' as z {LOOKUP} join orders o on true",
    ],
)
def test_its_own_syntax(bench, sql):
    assert len({trace["route"] for trace in capsules(bench, sql)}) > 1


@pytest.mark.parametrize(
    "sql, opaque",
    [
        ("select to_json(w)::text as j from web w", "a whole row as a value"),
        ('select k as "K", v as k from web', "columns whose names differ only in case"),
        ("select k from (select k, pg_listening_channels() from web) t", "pg_listening_channels(), which is not"),
    ],
)
def test_what_is_not_followed_keeps_its_rows(bench, sql, opaque):
    said = bench.trace(sql).opaque
    assert said.startswith(opaque) and capsules(bench, sql, said) is not None


@pytest.mark.parametrize(
    "sql",
    [
        "select * from web where ctid in (select min(ctid) from web group by k)",
        "select * from web w natural join shop s where w.ctid >= s.ctid and w.tableoid <> s.tableoid",
        "select k, xmin = xmax as a, cmin = cmax as b from web",
        "select * from web tablesample bernoulli(100)",
        "select * from web tablesample system(0) repeatable(1) union all select * from web",
        "select * from web as w (a) -- all\n tablesample system((select 100 from shop limit 1)) repeatable (1)"
        "join shop s tablesample bernoulli(100) on s.k = w.a",
        "select k, w.xmax::text from web w tablesample bernoulli(100) where ctid > '(0,1)'",
        "select k from web w tablesample system(100) where w.ctid in (select min(ctid) from web where k > 0)",
        "with recursive r (xmin) as (select min(k) from web union select 7 from r) select * from r",
    ],
)
def test_what_depends_on_where_rows_are_stored_is_opaque_and_volatile(bench, sql):
    query = bench.parse(sql)
    assert query.opaque and query.volatile and capsules(bench, sql, query.opaque)


def test_a_system_column_never_gets_into_a_whole_row(bench):
    with pytest.raises(EngineError, match="ctid"):
        bench.warehouse.run(bench.trace("select to_json(w) from web w where w.ctid > '(0,1)'").sql)


def test_a_text_that_is_cast_to_the_clock_is_volatile(bench):
    clock = ["'Today'", "E'now'", "$$now$$", "'today 08:00'", "'08:00 yesterday'", "'[today,)'", "'{now}'"]
    steady = ["'2025-01-01'", "'nowhere'", "'now or never'", "'current_role'"]
    volatile = [*clock, "current_role", "current_schema", "user"]
    assert [text for text in volatile + steady if bench.parse(f"select {text} as d").volatile] == volatile


def test_long_routes_fold_alike_and_roll_up_keys_are_kept(bench):
    sql = "select * from (" * 69 + "select * from web where k > 0" + ") t where k > 0" * 69
    found = capsules(bench, sql, inputs={"web": replace(bench.inputs["web"], routes=None)})
    assert bag(found) == bag(row["trace"] for row in bench.duck.rows(sql))
    traced = bench.trace("select count(*) as n from orders where qty = 2", rollup={"key": "id", "max_keys": 1})
    assert list(bench.warehouse.run(traced.sql)[0].values())[:-1] == [2, [10], True, 2, ["run-1"]]


@pytest.mark.parametrize("meaning", ["consulted", "fed"])
def test_a_view_reads_its_tags(bench, meaning):
    tags = [tag("country"), tag("customer")]
    inputs = {name: bench.inputs[name] for name in ("customer", "country")}
    live = f"(select array{tags})"
    found = capsules(bench, f"select c.id {LOOKUP} where c.id = 3", inputs=inputs, meaning=meaning, live_tags=live)
    assert [trace["src_set"] for trace in found] == [tags[1:] if meaning == "fed" else tags]


def test_the_lists_of_functions_are_the_servers(bench):
    def named(test):
        own = "pronamespace = 'pg_catalog'::regnamespace"
        return set(bench.warehouse.first_column(f"select proname from pg_proc where {own} and {test}"))

    hypothetical = {"rank", "dense_rank", "percent_rank", "cume_dist"}
    assert named("prokind = 'a'") - hypothetical == dialect.AGGREGATES
    assert named("not proretset") - named("proretset or provolatile = 'v'") >= dialect.SCALARS
    assert named("proretset") >= dialect.Postgres.generators | dialect.PAIRS
