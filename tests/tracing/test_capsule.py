"""What the capsule says, in so many words, and that it stays within bounds."""

from dataclasses import replace

import duckdb
import pytest

from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.sql import capsule
from breadcrumbs.sql.steps import parse
from breadcrumbs.sql.tracing import Provenance
from tests.tracing.bench import BUILD, Bench, bag, tag

LOOKUP = "select c.id, k.name from customer c left join country k on k.code = c.country"
BOTH = "select * from web union all select * from shop"


def steps(bench, sql, **options):
    """The different `ops` of the rows, without the entries that the bench gives its tables."""
    paths = {
        tuple(op for op in row["trace"]["ops"] if not op.startswith("loaded:")) for row in bench.rows(sql, **options)
    }
    return sorted(map(list, paths))


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select * from customer", []),
        ("with c as (select * from customer where true) select * from c order by id", []),
        ("select id, email from customer", ["select:id,email"]),
        ("select id as customer_id from customer", ["select:customer_id=id"]),
        ("select * from customer c WHERE c.ID=1 -- first", ["filter:id = 1"]),
        ("select *, LOWER(TRIM(email)) as email_std from customer", ["derive:email_std=lower(trim(email))"]),
        ("select status, sum(amount) as total from orders group by 1", ["aggregate:by=status fn=sum(amount)"]),
        ("select distinct * from web", ["aggregate:by=k,v,tag"]),
        ("select * from web union select * from shop", ["union:web+shop"]),
        ("select * from web except select * from shop", ["except:web+shop"]),
        ("select * from web join shop using (k, v, tag)", ["join:shop"]),
        ("select * from web anti join shop using (k)", ["anti_join:shop"]),
        ("select * from web pivot (sum(v) for tag in ('a'))", ["pivot:tag"]),
        ("select *, rank() over (order by v desc) as r from web", ["window:rank() over (order by v desc)"]),
        ("select * from web order by k limit 2", ["limit:2 by=k"]),
        ('select *, unnest(items) as item from "Odd Names"', ["unnest:items"]),
        ("select * from web where k in (select id from main.customer)", ["filter:k in (customer select:id)"]),
    ],
)
def test_each_step_has_its_entry(bench, sql, expected):
    assert steps(bench, sql) == [expected]


def test_branches_with_one_name_are_called_by_their_sources(bench):
    tables = {
        "web": replace(bench.tables["web"], name="crm.people"),
        "shop": replace(bench.tables["shop"], name="erp.people"),
    }
    assert parse(BOTH, "duckdb", lambda relation: tables[relation.name]).output.step.entries == ("union:crm+erp",)


def test_a_lookup_that_found_nothing_consulted_its_snapshot_but_was_not_fed_by_it(bench):
    consulted, fed = ({row["id"]: row["trace"] for row in bench.rows(LOOKUP, meaning=m)} for m in ("consulted", "fed"))
    assert consulted[3]["src_set"] == fed[1]["src_set"] == [tag("country"), tag("customer")]
    assert fed[3]["src_set"] == [tag("customer")]
    assert fed[1]["ops"] == ["loaded:customer", "loaded:country", "join:country", "select:id,name"]
    assert fed[3]["ops"] == ["loaded:customer", "join:country", "select:id,name"]
    assert fed[3]["build"] == {"run_id": "run-1", "code_ref": "abc123", "version": "1.0", "ts": BUILD.ts}


@pytest.mark.parametrize(
    "condition",
    [
        "email = 'ann@x.no'",
        "lower(email) in ('ann@x.no', 'b')",
        "contains(email, 'ann@x.no')",
        "case email when 'ann@x.no' then true end",
        "mail like 'ann@x.no'",
        "email in (select 'ann@x.no')",
        "'ann@x.no' in (select email from customer)",
    ],
)
def test_literals_compared_with_personal_data_are_masked(bench, condition):
    (ops,) = steps(bench, f"select * from (select *, trim(email) as mail from customer) where {condition} and id < 9")
    assert "ann@" not in " ".join(ops)
    assert "?" in ops[-1]
    assert ops[-1].endswith("and id < 9")


@pytest.mark.parametrize("meaning", ["consulted", "fed"])
def test_tags_are_those_the_input_is_verified_for_not_those_its_rows_kept(bench, meaning):
    for routes in (bench.inputs["web"].routes, None):
        inputs = {"web": Provenance(["src.web@2025-12-01#2"], routes)}
        rows = bench.rows("select * from web", inputs=inputs, meaning=meaning)
        assert {tuple(row["trace"]["src_set"]) for row in rows} == {("src.web@2025-12-01#2",)}


@pytest.mark.parametrize(
    "sql",
    [
        "select k from t",
        "select k, count(*) as n from t group by k",
        "select k from customer left join t on k = id where k > 0",
    ],
)
def test_a_row_with_an_unknown_route_never_gets_wrong_ops(sql):
    bench = Bench()
    bench.build("t", BOTH)
    bench.db.execute("update t set trace = null where k = 3")
    known = next(route for route in bench.inputs["t"].routes if "loaded:web" in route.ops)
    inputs = {**bench.inputs, "t": replace(bench.inputs["t"], routes=[known], certain=False)}
    bench.db.execute("delete from t where k = 1 and trace.ops[1] = 'loaded:shop'")
    ops = {}
    for row in bench.rows(sql, inputs=inputs):
        ops.setdefault(row["k"], []).append(row["trace"]["ops"])
    assert all("loaded:web" in path for path in ops[1])
    assert ops[3] == ops[4] == [[capsule.UNKNOWN_ROUTE]]


def test_an_input_without_a_capsule_is_given_its_route(bench):
    inputs = {"web": Provenance(["seed.web@ab12"], [capsule.source_route("seed.web")], stored=False)}
    traced = bench.trace("select k from web union all select k from (values (1)) v(k)", inputs, meaning="fed")
    found = bench.bare.execute(f"select distinct trace.src_set, trace.ops[1] from ({traced.sql})")
    assert bag(found.fetchall()) == bag([(["seed.web@ab12"], "source:seed.web"), ([], "values:1")])


@pytest.mark.parametrize("meaning", ["consulted", "fed"])
def test_a_view_follows_its_inputs_without_being_made_again(meaning):
    bench = Bench()
    bench.db.execute(f"create table in_force as select ['{tag('country')}', '{tag('customer')}'] as tags")
    traced = bench.trace(LOOKUP, meaning=meaning, live_tags="select tags from in_force")
    bench.db.execute(f"create view v as {traced.sql}")
    assert bag(bench.db.execute("from v").fetchall()) == bag(
        tuple(r.values()) for r in bench.rows(LOOKUP, meaning=meaning)
    )
    newer = ["src.country@2026-01-01#1", "src.customer@2026-01-01#1"]
    bench.db.execute("update in_force set tags = ?", [newer])
    capsules = dict(bench.db.execute("select id, trace from v").fetchall())
    assert (capsules[1]["src_set"], capsules[1]["prov_hash"]) == (newer, capsule.prov_hash(newer))
    assert capsules[3]["src_set"] == (newer[1:] if meaning == "fed" else newer)


def test_a_model_with_its_own_trace_column_is_told_what_to_do(bench):
    for sql in ("select id as trace from customer", "select id as trace from customer using sample 1"):
        with pytest.raises(BreadcrumbsError, match=r"trace_column: other_name.*`trace: false`"):
            bench.trace(sql)
    assert list(bench.rows("select id as trace from customer", column="lineage")[0]) == ["trace", "lineage"]


def test_a_chain_of_diamonds_keeps_a_bounded_capsule():
    bench, previous = Bench(), "customer"
    for level in range(30):
        sql = (
            f"select a.id from {previous} a left join (select id from {previous} where id <> {level % 5}) b using (id)"
        )
        bench.build(previous := f"level_{level}", sql)
    for ops, src_set in bench.db.execute(f"select trace.ops, trace.src_set from {previous}").fetchall():
        assert len(ops) == capsule.MAX_OPS + 1
        assert int(ops[0].removeprefix(capsule.FOLDED)) > 2**20
        assert src_set == [tag("customer")]


def test_diamonds_within_one_model_fold_as_they_do_across_models():
    bench, ctes = Bench(), ["d0 as (select id from customer)"]
    bench.build("d0", "select id from customer")
    for level in range(1, 9):
        body = f"select a.id from d{level - 1} a left join d{level - 1} b on a.id = b.id + 1"
        ctes.append(f"d{level} as ({body})")
        bench.build(f"d{level}", body)
    whole = bench.rows(f"with {', '.join(ctes)} select * from d8")
    assert bag(whole) == bag(bench.rows("select * from d8"))
    assert any(row["trace"]["ops"][0].startswith(capsule.FOLDED) for row in whole)


def test_a_long_entry_is_cut_and_stays_apart_from_others(bench):
    listed = ", ".join(map(str, range(200)))
    ((one,),), ((other,),) = (steps(bench, f"select * from web where k in ({listed}, {last})") for last in (500, 501))
    assert len(one) == len(other) == capsule.MAX_ENTRY
    assert one != other


def test_fed_over_more_datasets_than_can_be_listed():
    setup = "".join(f"create table t{n} as select range as id from range(9) where range <> {n};" for n in range(8))
    bench = Bench(setup)
    joins = " ".join(f"left join t{n} using (id)" for n in range(8))
    rows = bench.rows(f"select id from range(9) r(id) {joins}", meaning="fed")
    for row in rows:
        trace, tags = row["trace"], [tag(f"t{n}") for n in range(8) if n != row["id"]]
        assert (trace["src_set"], trace["prov_hash"]) == (tags, capsule.prov_hash(tags))
        assert trace["route"] == capsule.stored_route(trace["ops"], tags).id
    assert len(rows) == 9


def test_the_capsule_is_the_same_at_any_thread_count():
    bench = Bench(
        "".join(f"create table {t} as select range % {m} as k from range(260000);" for t, m in (("a", 7), ("b", 11)))
    )
    both = "(select k from a union all select k from b)"
    for sql in (
        f"select k, count(*) as n from {both} group by k",
        f"select distinct k from ({both} except all from a)",
    ):
        results = []
        for threads in (1, 4):
            bench.db.execute(f"set threads = {threads}")
            unlisted = {name: replace(provenance, routes=None) for name, provenance in bench.inputs.items()}
            results += [bag(bench.rows(sql, meaning="fed", inputs=inputs)) for inputs in (bench.inputs, unlisted)]
        assert len(results[0]) == 11
        assert all(result == results[0] for result in results)


@pytest.mark.parametrize(
    "odd", ["filter:É <> 'it''s'", "", "derive:a=b || c", "derive:a=b | c", "ends |", "| starts", "\0"]
)
def test_a_long_list_of_steps_is_stored_as_it_is(odd):
    route = capsule.Route((odd, *(f"join:T{n}" for n in range(capsule.SHORT_LIST)), odd, odd), ("a",))
    written = capsule.constant_capsule(["a@1"], route, BUILD, splitting=True)
    with duckdb.connect(config={"default_collation": "nocase.noaccent"}) as engine:
        assert engine.execute(f"select ({written}).ops").fetchall() == [(list(route.ops),)]
    assert ("string_split" in written) == (odd not in ("derive:a=b | c", "ends |"))
