"""An input's capsule and surrogate key stay out of a model's way, whether or not its SQL can be followed."""

import pytest

from breadcrumbs.sql.steps import plain_sql
from tests.tracing.bench import Bench, bag, stored, tag

CAPSULE = "struct(src_set varchar[], ops varchar[])"


@pytest.fixture(scope="module")
def mixed():
    """`t` has equal rows whose capsules differ."""
    bench = Bench()
    bench.build("t", "select * from web union all select * from shop")
    bench.bare.execute("create table t as select * from web union all select * from shop")
    return bench


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("select k, trace, v from t", "select k, v from t"),
        ('select distinct "k", "trace" from t', "select distinct k from t"),
        ("select k, trace, count(*) as n from t group by 1, 2", "select k, count(*) as n from t group by 1"),
        ("select k, count(*) as n from t group by k, trace", "select k, count(*) as n from t group by k"),
        ("select k, trace from t group by all", "select distinct k from t"),
        ("with a as (select k, trace from t) select distinct * from a", "select distinct k from t"),
        ("select k, trace from t except select k, trace from web", "select k from t except select k from web"),
        ("select * exclude (trace) from t", "select * from t"),
        (
            "select * from (select k, trace from web) natural join (select k, trace from shop)",
            "select k from web join shop using (k)",
        ),
        ("select k from t qualify row_number() over (partition by k, trace) = 1", "select distinct k from t"),
        (
            f"select k, cast(trace as {CAPSULE}) as trace from t "
            f"union select id, cast(null as {CAPSULE}) as trace from customer",
            "select k from t union select id from customer",
        ),
        ("select distinct * from t using sample 100%", "select distinct * from t"),
        ("select distinct k, trace from t using sample 100%", "select distinct k from t"),
        ("select * from web positional join (select 1 as one)", "select * from web positional join (select 1 as one)"),
        ("select * exclude (v) from web where trace.route <> 0 using sample 100%", "select k, tag from web"),
        ("select * from web where rowid < 2", "select * from web where rowid < 2"),
        ("select unnest(s) from (select {'a': k, 'b': v} as s from t)", "select k as a, v as b from t"),
        ("select w.* from web w where w.sk >= 0 using sample 100%", "select * from web"),
    ],
)
def test_a_capsule_that_is_passed_on_changes_nothing(mixed, written, meant):
    columns, rows = stored(mixed.bare, meant)
    found_columns, found = stored(mixed.db, mixed.trace(written).sql)
    assert [name for name, _ in found_columns] == [*(name for name, _ in columns), "trace"]
    assert bag(row[:-1] for row in found) == bag(rows)


def test_hidden_columns_are_reached_by_name(bench):
    assert list(bench.rows("select *, sk from web")[0]) == ["k", "v", "tag", "sk", "trace"]
    assert [name for name, _ in stored(bench.db, plain_sql(bench.parse("select * from web where sk > 0")))[0]] == [
        "k",
        "v",
        "tag",
    ]
    for sql in (
        "select trace.ops as was from web",
        "with a as (select k, trace from web) select trace.ops as was from a",
    ):
        assert bench.rows(sql)[0]["was"] == ["loaded:web"]
    assert bench.rows("select trace as earlier from web")[0]["earlier"]["src_set"] == [tag("web")]


@pytest.mark.parametrize(
    ("sql", "reason", "outside"),
    [
        (
            "with recursive r(n) as (select min(k) from web union all select n + 1 from r where n < 3) select * from r",
            "the recursive CTE r",
            None,
        ),
        ("select min(columns(*)) from web", "columns", None),
        (
            "select extract(year from current_date) as y, k from web, duckdb_settings() limit 1",
            "duckdb_settings()",
            "duckdb_settings()",
        ),
        (
            "select k from web join information_schema.schemata on true",
            "not a known source or model",
            "information_schema.schemata",
        ),
        ("select k, 3! as six from web", "could not be parsed", None),
    ],
)
def test_opaque_sql_builds_with_consulted_tags(bench, sql, reason, outside):
    query = bench.parse(sql)
    assert reason in query.opaque
    assert (query.outside, [table.name for table in query.inputs]) == (outside, ["web"])
    rows = bench.rows(sql, inputs={"web": bench.inputs["web"]}, meaning="fed")
    assert len(rows) == len(bench.bare.execute(sql).fetchall()) > 0
    assert rows[0]["trace"]["src_set"] == [tag("web")]
    assert rows[0]["trace"]["ops"] == ["loaded:web", f"opaque:{query.opaque}"]


@pytest.mark.parametrize(
    "sql", ["", "select 'open", "select 1; select 2", "drop table web", "select (((", "select nope from web"]
)
def test_parse_never_raises(bench, sql):
    assert bench.parse(sql).opaque


@pytest.mark.parametrize(
    ("value", "volatile"),
    [
        ("random()", True),
        ("current_date", True),
        ("now()", True),
        ("own_macro(k)", True),
        ("'now()'", False),
        ("abs(k)", False),
    ],
)
def test_volatile_sql_is_recognised(bench, value, volatile):
    assert bench.parse(f"select {value} as x from web").volatile is volatile


def test_a_long_chain_of_ctes_is_followed(bench):
    ctes = ", ".join(f"c{n + 1} as (select k + 1 as k from c{n} where k > 0)" for n in range(120))
    rows = bench.rows(f"with c0 as (select k from web union all select k from shop), {ctes} select * from c120")
    assert sorted(row["k"] for row in rows)[-1] == 124
    assert rows[0]["trace"]["ops"][-1] == "derive:k=k + 1"


@pytest.mark.parametrize(
    "sql",
    [
        "select w.rowid, s.rowid as theirs, * from web w join shop s on s.k = w.k",
        "select * exclude (v) from web natural join shop where web.rowid > shop.rowid",
        "select rowid, n from web, (select max(rowid) as n from shop)",
        "select web.rowid + 1, s.* from web join shop s using (k) using sample 100%",
        "select k + 1, (select max(k) from shop), v in (select v from shop) from web using sample 100%",
        "select distinct (select min(k) from main.shop) m, (from country select max(code)) from web using sample 100%",
        "select distinct on (k) exists (from shop), k from web using sample 100%",
        "select * from (select (select (select 1 from shop limit 1) + count(*) from web)) using sample 100%",
        "select main.web.k + 1, main.web.v from main.web using sample 100%",
        "select * replace ((select max(k) from shop) as k), 1, 1 from web using sample 100%",
        "with recursive r as (select (select min(k) from web) union select 7 from r) select * from r",
    ],
)
def test_opaque_sql_gives_the_engines_own_names_and_rows(bench, sql):
    traced = bench.trace(sql)
    (columns, rows), (found_columns, found) = stored(bench.bare, sql), stored(bench.db, traced.sql)
    assert bench.parse(sql).opaque and (bench.parse(sql).volatile or "rowid" not in sql)
    assert (found_columns[:-1], bag(row[:-1] for row in found)) == (columns, bag(rows))
