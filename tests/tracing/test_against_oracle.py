"""Each row's `ops` and `fed` tags equal those that the naive interpreter works out."""

from collections import Counter
from dataclasses import replace

import pytest

from breadcrumbs.sql import capsule
from tests.sampling import sample
from tests.tracing.bench import Bench, bag, cases, stored
from tests.tracing.generate import generate
from tests.tracing.oracle import Oracle

CASES = cases()
# The interpreter does not widen the types of a union's branches, so it would print these values differently.
UNTYPED = {"set_operations.widening_types", "groups.unpivot_statement"}
SEEDS = [*range(25), *sample(range(25, 400), 4)]


def check(bench, sql, models=None, compare_values=True):
    query = bench.parse(sql)
    expected = Counter(
        (tuple(value.text for value in values) if compare_values else (), ops, tuple(sorted(fed)))
        for values, ops, fed in Oracle(bench.db, models).result(query.output)
    )
    unlisted = {name: replace(provenance, routes=None) for name, provenance in bench.inputs.items()}
    for inputs in (bench.inputs, unlisted):
        traced, found = bench.trace(sql, inputs, meaning="fed"), Counter()
        texts = "columns(* exclude (trace))::varchar"
        for *values, trace in bench.db.execute(f"select {texts}, trace from ({traced.sql})").fetchall():
            route = capsule.stored_route(trace["ops"], trace["src_set"])
            assert trace["route"] == route.id
            assert trace["prov_hash"] == capsule.prov_hash(trace["src_set"])
            assert trace["src_set"] == sorted(set(trace["src_set"]))
            assert traced.routes is None or route in traced.routes
            found[tuple(values) if compare_values else (), route.ops, route.datasets] += 1
        assert found == expected
        if traced.numbered:
            numbered = traced.numbered()
            looked_up = f"select {texts}, [{', '.join(numbered.capsules)}][trace] from ({numbered.sql})"
            whole = f"select {texts}, trace from ({traced.sql})"
            assert bag(bench.db.execute(looked_up).fetchall()) == bag(bench.db.execute(whole).fetchall())

    consulted = sorted({tag for table in query.inputs for tag in bench.inputs[table.name].tags})
    capsules = [row["trace"] for row in bench.rows(sql)]
    assert all(trace["src_set"] == consulted for trace in capsules)
    assert Counter(tuple(trace["ops"]) for trace in capsules) == Counter(ops for _, ops, _ in expected.elements())


@pytest.mark.parametrize("name", CASES)
def test_fixture(bench, name):
    check(bench, CASES[name], compare_values=name not in UNTYPED)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_query(bench, seed):
    sql = generate(seed)
    columns, rows = stored(bench.bare, sql)
    traced_columns, traced_rows = stored(bench.db, bench.trace(sql, meaning="fed").sql)
    assert (traced_columns[:-1], bag(row[:-1] for row in traced_rows)) == (columns, bag(rows))
    check(bench, sql)


@pytest.mark.parametrize("seed", range(4))
def test_models_that_read_stored_models(seed):
    bench, models = Bench(), {}
    for name, sql in {
        "one": generate(seed, 2),
        "two": f"select * from one union all ({generate(seed + 50, 1)})",
    }.items():
        models[name] = bench.parse(sql)
        bench.build(name, sql, meaning="fed")
    check(bench, "select a.k, count(b.v) as n from two a left join one b on a.v = b.v group by 1", models)
