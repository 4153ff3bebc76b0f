"""Shared capsules: the same rows and capsules as inline ones, whichever way and however often they are switched."""

import duckdb
import pytest

from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog import measure, shared_capsules
from breadcrumbs.state.catalog.shared_capsules import all_shared, drop_unused, find_shared

BOTH = Relation("now", "both")
UNION = "select id, v from {a} where v > 0 union all select id + 100, v from {b} order by v desc, id"


@pytest.fixture
def built(shop):
    """`both` has rows of two routes, from two runs."""
    shop.store_capsules("shared")
    for name in "ab":
        shop.source(name, {"id": "integer", "v": "integer"}, ["id"])
        shop.load(name, 1, "id,v\n1,10\n2,20\n3,30\n")
    shop.model("both", UNION, key="id")
    shop.model("total", "select sum(v) as v from {both}")
    shop.run()
    shop.load("a", 2, "id,v\n1,11\n2,20\n3,30\n")
    assert shop.actions()["both"] == "patched"
    return shop


def stored_tables(shop):
    return shop.warehouse.names(Relation(shared_capsules.schema_of(shop.warehouse), ""))


def test_each_different_capsule_is_stored_once(built):
    shared = find_shared(built.warehouse, BOTH)
    assert [column.name for column in built.warehouse.describe(BOTH)] == ["id", "v", "trace"]
    assert built.warehouse.describe(shared.rows)[-1].type == "INTEGER"
    assert built.warehouse.value(f"select count(distinct trace) from {BOTH}") == 3
    assert built.warehouse.value(f"select count(*) = count(distinct capsule) from {shared.capsules}")


def test_switching_keeps_rows_their_order_and_capsules(built):
    rows, types = built.warehouse.query(f"from {BOTH}"), built.warehouse.describe(BOTH)
    for storage in ("inline", "shared", "inline"):
        built.store_capsules(storage)
        assert set(built.actions().values()) == {"skipped"}
        assert (built.warehouse.query(f"from {BOTH}"), built.warehouse.describe(BOTH)) == (rows, types)
        assert len(all_shared(built.warehouse)) * 2 == len(stored_tables(built)) == (4 if storage == "shared" else 0)


@pytest.mark.parametrize("part, storage", [("rows", "shared"), ("capsules", "inline")])
def test_a_table_whose_stored_part_was_dropped_is_missing(built, part, storage):
    built.warehouse.execute(f"drop table {getattr(find_shared(built.warehouse, BOTH), part)}")
    built.store_capsules(storage)
    assert built.plan()["both"] == built.actions()["both"] == "rebuilt"
    assert built.warehouse.value(f"select count(trace) from {BOTH}") == 6


@pytest.mark.slow
@pytest.mark.parametrize("start, end", [("shared", "inline"), ("inline", "shared")])
def test_a_switch_that_is_killed_at_any_statement_loses_nothing(built, monkeypatch, start, end):
    rows, run, killed = built.warehouse.query(f"from {BOTH}"), built.warehouse.run, 0
    for last in range(1, 99):
        built.store_capsules(start)
        built.run()
        built.store_capsules(end)
        writes = []

        def dying(sql, last=last, writes=writes):
            writes += [sql] if sql.startswith(("create", "drop", "insert", "commit")) else []
            if len(writes) >= last and sql != "rollback":
                run("rollback; begin") if sql == "commit" else None
                raise KeyboardInterrupt
            return run(sql)

        with monkeypatch.context() as patched:
            patched.setattr(built.warehouse, "run", dying)
            try:
                built.run()
                break
            except KeyboardInterrupt:
                killed += 1
        run("rollback") if writes[-1] == "commit" else None
        assert built.warehouse.query(f"from {BOTH}") == rows
        assert set(built.actions().values()) == {"skipped"}
        assert bool(find_shared(built.warehouse, BOTH)) == (end == "shared")
    assert killed > 8


def test_a_fresh_table_keeps_the_order_of_its_sql(shop):
    shop.store_capsules("shared")
    shop.model("down", "select n from range(400000) as t(n) order by n desc")
    shop.run()
    shop.warehouse.execute("create table copied as select n, trace.route from now.down")
    assert shop.warehouse.value("select count(*) from copied where n + rowid <> 399999") == 0


def test_a_model_that_reads_rowid_gets_a_table(built):
    built.model("placed", "select max(rowid) as last from {total}")
    built.run()
    assert built.warehouse.value("select last from now.placed") == 0
    assert [view.name for view in all_shared(built.warehouse)] == ["both", "placed"]


def test_a_renamed_view_keeps_its_rows_until_it_is_dropped(built):
    rows = built.warehouse.query(f"from {BOTH}")
    built.warehouse.execute(f"alter view {BOTH} rename to earlier")
    built.load("a", 3, "id,v\n1,12\n")
    assert built.actions()["both"] == "rebuilt"
    drop_unused(built.warehouse)
    assert built.warehouse.query("from now.earlier") == rows and len(stored_tables(built)) == 6
    built.warehouse.execute("drop view now.earlier")
    drop_unused(built.warehouse)
    assert len(stored_tables(built)) == 4


@pytest.mark.parametrize(
    "damage, check",
    [
        ("update {rows} set trace = 99 where id = 2", "trace_is_present"),
        ("update {capsules} set capsule = struct_update(capsule, prov_hash := 'x')", "prov_hash_matches"),
        ("drop view now.both; create table now.both as select 1 as id, 2 as v", "trace_is_present"),
    ],
)
def test_the_checks_see_damage(built, damage, check):
    record = built.run()["both"]
    built.warehouse.execute(damage.format(**vars(find_shared(built.warehouse, BOTH))))
    faults = measure.faulty_rows(measure.measured(built.warehouse, record))
    assert [name for name, rows in faults.items() if rows] == [check]


def test_the_view_works_in_a_file_with_another_name(built, tmp_path):
    built.warehouse.execute(f"attach '{tmp_path / 'moved.duckdb'}' as moved")
    built.warehouse.execute(
        f"copy from database {built.warehouse.value('select current_database()')} to moved; detach moved"
    )
    with duckdb.connect() as other:
        other.execute(f"attach '{tmp_path / 'moved.duckdb'}' as elsewhere")
        assert other.execute("select count(trace.route) from elsewhere.now.both").fetchall() == [(6,)]


def test_rows_that_a_copy_of_the_view_shows_outlive_a_rebuild(built):
    rows = built.warehouse.query(f"from {BOTH}")
    built.warehouse.execute(f"create view now.copied as {find_shared(built.warehouse, BOTH).whole(built.warehouse)}")
    built.model("both", "select id, v from {a}", key="id")
    assert built.actions()["both"] == "rebuilt"
    assert built.warehouse.query("from now.copied") == rows and len(stored_tables(built)) == 6
