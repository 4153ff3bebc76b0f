"""Generated model graphs and deliveries. The judge is DuckDB running each model's own SQL on bare tables."""

import os
import random
from collections import Counter

import duckdb
import pytest

from breadcrumbs.state.catalog.shared_capsules import find_shared
from tests.sampling import sample
from tests.tracing.generate import AGGREGATES, JOINS, OPERATIONS, SHAPES, TESTS, written_for

SEEDS = range(int(os.environ.get("SCOPING_SEEDS", 10)))
SEED_THAT_PATCHES = 4  # on its first day
ON_DELTA = SEEDS if "SCOPING_SEEDS" in os.environ else [SEED_THAT_PATCHES]  # where a seed takes many minutes
SOURCES = ("s0", "s1", "s2")
MORE_SHAPES = (
    "select b.k, a.v from ({a}) a {join} ({b}) b on a.v = b.v",
    "select v as k, k as v from ({a}) a",
    "select v as k, cast(count(*) as int) as v from ({a}) a group by v having count(*) > 1",
    "select * from ({a}) a where k {maybe} in (select v from ({b}) b)",
    "select * from ({a}) a where v >= (select avg(v) from ({b}) b)",
    "select k, cast(dense_rank() over (partition by v order by k) as int) as v from ({a}) a",
    "select distinct on (k) k, v from ({a}) a order by k, v",
    "select * from ({a}) a order by k, v limit 3",
    "select a.k, b.v from ({a}) a cross join (select max(v) as v from ({b}) b) b",
    "select a.k, 1 as v from ({a}) a {join} ({b}) b on a.k = b.k and b.v > a.v",
)


def query(pick, names, depth):
    if depth == 0:
        name = pick.choice(names)
        return f"select k, v from {{{name}}}"
    return pick.choice(SHAPES + MORE_SHAPES).format(
        a=query(pick, names, depth - 1),
        b=query(pick, names, pick.randrange(depth)),
        test=pick.choice(TESTS),
        join=pick.choice(JOINS),
        semi=pick.choice(("semi", "anti")),
        maybe=pick.choice(("", "not")),
        operation=pick.choice(OPERATIONS),
        aggregate=pick.choice(AGGREGATES),
    )


def next_rows(pick, rows):
    """A few rows appear, vanish, move between groups, or change only where no model looks."""
    rows = dict(rows)
    for _ in range(pick.choice((1, 1, 2, 4)) if rows else 7):
        row_id, values = pick.randrange(9), [pick.choice((None, 1, 2, 3, 4, 5)) for _ in range(3)]
        if row_id in rows and len(rows) > 1 and pick.random() < 0.25:
            del rows[row_id]
        elif row_id in rows:
            place = pick.randrange(3)
            rows[row_id] = [*rows[row_id][:place], values[0], *rows[row_id][place + 1 :]]
        else:
            rows[row_id] = values
    return rows


def judged(models, state):
    with duckdb.connect(config={"threads": 1}) as judge:
        for name, rows in state.items():
            judge.execute(f"create table {name} (k int, v int, unread int)")
            judge.executemany(f"insert into {name} values (?, ?, ?)", list(rows.values()))
        for name, sql in models.items():
            judge.execute(f"create table {name} as {sql.replace('{', '').replace('}', '')}")
        return {name: Counter(map(repr, judge.execute(f"from {name}").fetchall())) for name in models}


@pytest.mark.parametrize("storage", ["inline", "shared"])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_scoped_run_equals_a_full_rebuild(shop, seed, storage):
    check_scoped_runs(shop, seed, storage)


@pytest.mark.postgres
@pytest.mark.parametrize("seed", sample(SEEDS, 3))
def test_on_postgres(postgres_shop, seed):
    check_scoped_runs(postgres_shop, seed, ("inline", "shared")[seed % 2])


@pytest.mark.spark
@pytest.mark.soak
@pytest.mark.parametrize("seed", ON_DELTA)
def test_on_delta(delta_shop, seed):
    actions = check_scoped_runs(delta_shop, seed, "inline", days=int(os.environ.get("SCOPING_DAYS", 5)))
    assert "patched" in actions or seed != SEED_THAT_PATCHES


def check_scoped_runs(shop, seed, storage, days=5):
    """Returns the actions that the runs took."""
    shop.store_capsules(storage)
    now, actions = f"{shop.prefix}now", set()
    pick, models, state = random.Random(seed), {}, {}
    meaning = pick.choice(("consulted", "consulted", "fed"))

    def deliver(name, number):
        state[name] = next_rows(pick, state.get(name, {}))
        lines = [",".join("" if v is None else str(v) for v in (key, *row)) for key, row in state[name].items()]
        return shop.load(name, number, "\n".join(["id,k,v,unread", *lines]) + "\n").tag

    for name in SOURCES:
        shop.source(name, dict.fromkeys(("id", "k", "v", "unread"), "integer"), ["id"])
        deliver(name, 1)
    for name in (f"m{n}" for n in range(6)):
        models[name] = query(pick, [*SOURCES, *models, *models], pick.choice((1, 1, 2)))
        models[name] = models[name].replace("(distinct v) over", "(v) over")  # which only DuckDB has
        kind, key = pick.choice(("table", "table", "view")), pick.choice(("k", "k", ["k", "v"], "v", None))
        shop.model(name, written_for(shop.warehouse, models[name]), kind, key, src_set=meaning)
    shop.run()

    for number in range(2, 2 + days):
        before = {name: shop.bag(f"select k, v from {now}.{name}") for name in models}
        tags = {deliver(name, number) for name in pick.sample(SOURCES, pick.choice((1, 1, 2)))}
        planned = shop.plan()
        disturbed = pick.random() < 0.3
        if disturbed and pick.random() < 0.5:
            shop.run(stop_in=pick.choice(list(models)))
        elif disturbed:
            shop.run(only=pick.sample(list(models), 3))
        records, expected = shop.run(), judged(models, state)
        full = shop.run(schema=f"{shop.prefix}full{number}")
        for name, record in records.items():
            actions.add(record.action)
            said = f"{name} on day {number}, {record.action}: {record.reason}\n{models}"
            assert shop.bag(f"select k, v from {now}.{name}") == expected[name], said
            assert record.verified_for == full[name].verified_for, said
            assert bool(find_shared(shop.warehouse, record.relation)) == (storage == "shared" and not record.is_view)
            assert "given up" not in record.reason, said
            assert disturbed or planned[name] != "skipped" or record.action == "skipped", said
            assert not shop.bag(f"select k, v, (trace).ops from {now}.{name}") - shop.bag(
                f"select k, v, (trace).ops from {shop.prefix}full{number}.{name}"
            ), said
            capsules = "select k, v, (trace).src_set, (trace).prov_hash, (trace).ops, (trace).route"
            written = "true" if record.is_view else f"(trace).build.run_id = '{record.run_id}'"
            assert not shop.bag(f"{capsules} from {now}.{name} where {written}") - shop.bag(
                f"{capsules} from {shop.prefix}full{number}.{name}"
            ), said
            if meaning == "consulted" and not disturbed:
                naming = " or ".join(f"array_contains((trace).src_set, '{tag}')" for tag in tags)
                assert not expected[name] - before[name] - shop.bag(f"select k, v from {now}.{name} where {naming}"), (
                    said
                )
    return actions
