"""What a capture records, whatever is done to the table, on each engine."""

import random
from collections import Counter

import pytest

from breadcrumbs.engines import Native
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.history.capture import Capturer, Tracked
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.ledger import journal
from tests.history.support import make_project
from tests.warehouse.spark import *  # noqa: F403


class Table:
    def __init__(self, warehouse, **options):
        self.warehouse, self.options = warehouse, options
        self.relation = Relation(f"{warehouse.ledger_schema}_raw", "t")
        warehouse.create_schema(self.relation)

    def replace(self, native_query):
        self.warehouse.replace_table(self.relation, Native(native_query))

    def look(self, **how):
        found = (self.warehouse.columns(self.relation), self.warehouse.versions.table_version(self.relation))
        return Capturer(
            self.warehouse, Tracked("raw.t", self.relation, found[0], version=found[1], **self.options), "run"
        ).look(**how)

    def bag(self, query=None):
        query = query or f"select * from {self.relation}"
        columns = self.warehouse.query_columns(self.warehouse.translate(query))
        return columns, Counter(map(repr, self.warehouse.query(query)))

    def as_captured(self, position):
        store = CaptureStore.at(self.warehouse, "raw.t", journal.Journal.read(self.warehouse), position)
        return self.bag(store.table_at(position))


QUICK = ["duckdb", pytest.param("postgres", marks=pytest.mark.postgres)]
# A capture takes Delta seconds, so only these tests run on it outside the soak.
ON_EVERY_ENGINE = pytest.mark.parametrize(
    "warehouse", [*QUICK, pytest.param("delta", marks=pytest.mark.spark)], indirect=True
)


@pytest.fixture(params=[*QUICK, pytest.param("delta", marks=[pytest.mark.spark, pytest.mark.soak])])
def warehouse(request, tmp_path):
    if request.param == "delta":
        project = request.getfixturevalue("spark_project")
    else:
        server = [request.getfixturevalue("postgres").new_database()] if request.param == "postgres" else []
        project = make_project(tmp_path / "project", *server)
    with project.warehouse() as opened:
        yield opened


@pytest.mark.parametrize("key", [["k"], []])
def test_every_earlier_state_can_be_read_again(warehouse, key):
    """Keys repeat and are NULL, the table is emptied, and columns come, go and change their type."""
    table, chance, states = Table(warehouse, key=key), random.Random(len(key)), []
    rows, columns = [], {"k": "integer", "v": "integer"}
    for step in range(6 if warehouse.dialect == "spark" else 25):
        rows = [row for row in rows if chance.random() < (0.8 if step != 4 else 0)]
        rows += [[chance.choice([None, 1, 2, 3]) for _ in range(3)] for _ in range(chance.randrange(4) * (step != 4))]
        if step % 3 == 2:
            columns = {"k": "integer", **chance.choice([{"v": "varchar"}, {"w": "bigint", "v": "integer"}, {}])}
        values = "".join(f", ({', '.join(str(v or 'null') for v in row)}, true)" for row in rows)
        typed = ", ".join(f"cast({name} as {kind}) as {name}" for name, kind in columns.items())
        table.replace(
            warehouse.translate(
                f"select {typed} from (values (0, 0, 0, false){values}) as t (k, v, w, kept) where kept"
            )
        )
        rehearsed, capture, bag = table.look(writes=False), table.look().capture, table.bag()
        assert rehearsed.capture.tag == capture.tag and capture.good == len(rows)
        assert not states or (capture.tag == states[-1][0].tag) == (bag == states[-1][1])
        states.append((capture, bag))
    for capture, bag in states:
        assert table.as_captured(capture.position) == bag


TWINS = {
    "duckdb": [
        ("0.0::double", "-0.0::double"),
        ("interval 1 month", "interval 30 day"),
        ("0::hugeint", "-1::hugeint"),
        ("0::decimal(38, 2)", "-0.01::decimal(38, 2)"),
        ("'oslo' collate nocase", "'Oslo' collate nocase"),
        ("[]::int[]", "null::int[]"),
        ("['a, b']", "['a', 'b']"),
        ("{'a': null::int}", "null::struct(a int)"),
        ("map {'a': 1}", "map {'a': 2}"),
        ("'1'::union(n int, t varchar)", "1::union(n int, t varchar)"),
        ("'a'::enum('a', 'b')", "'b'::enum('a', 'b')"),
        ("'infinity'::timestamptz", "null::timestamptz"),
        ("''::blob", "null::blob"),
    ],
    "postgres": [
        ("0::float8", "'-0'::float8"),
        ("interval '1 month'", "interval '30 days'"),
        ("1.0::numeric", "1.00::numeric"),
        ("1::bigint", "1::bigint << 32"),
        ("'{}'::json", "'{ }'::json"),
        ("point(1, 2)", "point(2, 1)"),
        ("'NULL'::text", "null::text"),
        ("array[1]", "array[2]"),
        ("'a'::text collate \"C\"", "'b'::text collate \"C\""),
    ],
    "spark": [
        ("cast('0.0' as double)", "cast('-0.0' as double)"),
        ("array('a, b')", "array('a', 'b')"),
        ("map('a', 1)", "map('a', 2)"),
        ("named_struct('a', 1)", "named_struct('a', 2)"),
    ],
}


def test_values_that_an_engine_calls_equal_or_cannot_compare_are_told_apart(warehouse):
    table, twins = Table(warehouse, key=["k"]), TWINS[warehouse.dialect]
    for changed in range(len(twins) + 1):
        table.replace("select 1 as k, " + ", ".join(f"{pair[n < changed]} as c{n}" for n, pair in enumerate(twins)))
        capture = table.look().capture
        assert (capture.n, capture.changed) == (changed + 1, min(changed, 1)), twins[changed - 1]
    assert table.as_captured(capture.position) == table.bag()
    store = table.look().store
    assert warehouse.catalog.column_collations(store.table_at(capture.position)) == warehouse.catalog.column_collations(
        f"select * from {table.relation}"
    )


@ON_EVERY_ENGINE
def test_two_rows_that_swap_a_value_are_a_change(warehouse):
    table = Table(warehouse, key=["k"])
    for one, other in (("1", "null"), ("null", "1")):
        table.replace(
            f"select 1 as k, cast({one} as int) as a, cast({other} as int) as b union all select 2, {other}, {one}"
        )
        capture = table.look().capture
    assert (capture.n, capture.changed) == (2, 2)


def test_a_cursor_finds_deletes_and_late_rows_and_a_comparison_in_full_what_it_missed(warehouse):
    table = Table(warehouse, key=["k"], cursor="synced")
    table.replace("select * from (values (1, 10, 5), (2, 20, 5), (3, 30, 5)) as t (k, v, synced)")
    table.look()
    table.replace("select * from (values (1, 11, 6), (3, 31, 5), (4, 40, 0)) as t (k, v, synced)")
    capture = table.look().capture
    assert (capture.added, capture.changed, capture.removed, capture.notes) == (1, 1, 1, [])
    capture = table.look(in_full=True).capture
    assert capture.changed == 1 and "cursor had missed" in capture.notes[0]
    assert table.as_captured(capture.position) == table.bag() and table.look(in_full=True).capture == capture


@ON_EVERY_ENGINE
def test_a_killed_capture_is_wholly_out(warehouse, monkeypatch):
    table = Table(warehouse, key=["k"])
    table.replace("select 1 as k, 1 as v")
    table.look()
    before = table.bag()
    table.replace("select 1 as k, 'one' as v union all select 2, 'two'")

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(journal, "commit", die)
        table.look()
    other = Tracked("raw.other", table.relation, warehouse.columns(table.relation))
    assert table.as_captured(Capturer(warehouse, other, "run").look().capture.position) == before
    table.replace("select 3 as k, 2.5 as v")
    second = table.look().capture
    assert (second.n, second.good) == (2, 1) and table.as_captured(second.position) == table.bag()


def test_a_write_during_a_capture_is_not_taken_for_captured(warehouse, monkeypatch):
    table = Table(warehouse, key=["k"])
    table.replace("select 1 as k")
    table.look()
    table.replace("select 2 as k")
    differing = Capturer._differing

    def with_a_write(self, *arguments, **named):
        warehouse.execute(f"insert into {table.relation} values (3)")
        return differing(self, *arguments, **named)

    with monkeypatch.context() as patched:
        patched.setattr(Capturer, "_differing", with_a_write)
        table.look()
    warehouse.execute(f"delete from {table.relation} where k = 3")
    assert table.as_captured(table.look().capture.position) == table.bag()


@pytest.mark.postgres
def test_history_outlives_a_type_of_the_users(tmp_path, postgres):
    with make_project(tmp_path / "project", postgres.new_database()).warehouse() as warehouse:
        table = Table(warehouse)
        warehouse.run("create type mood as enum ('sad', 'glad')")
        table.replace("select 'sad'::mood as m")
        first = table.look()
        assert table.as_captured(first.capture.position) == table.bag()
        warehouse.run("alter type mood rename value 'sad' to 'low'")
        warehouse.run(f"update {table.relation} set m = m")
        assert table.look().capture.added == 1
        warehouse.run(f"drop table {table.relation}; drop type mood")
        assert warehouse.query(f"select m from {first.store.contract.scd2} order by 1") == [{"m": "low"}, {"m": "sad"}]


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("value", "change"),
    [
        ("cast('open' as public.state)", "alter type public.state rename value 'open' to 'pending'"),
        ("1", "alter table {} drop v, add v integer default 2"),
    ],
)
def test_a_value_that_changes_without_a_write_is_captured(tmp_path, postgres, value, change):
    with make_project(tmp_path / "project", postgres.new_database()).warehouse() as warehouse:
        warehouse.run("create type public.state as enum ('open')")
        table = Table(warehouse, key=["k"])
        table.replace(f"select 1 as k, {value} as v")
        table.look()
        warehouse.run(change.format(table.relation))
        assert table.look().capture.changed == 1
