"""What an erasure does to a close, and how a killed one is finished. The tables are built without dbt."""

import pytest

from breadcrumbs.audit.close import table_entry, verify
from breadcrumbs.deliveries.files import kept
from breadcrumbs.deliveries.reconcile import reconcile
from breadcrumbs.deliveries.removal import scrub
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.erasure import replays, steps, tables
from breadcrumbs.explain import Cell, explain
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.checksums import texts_checksum
from breadcrumbs.state.history.contract import find_contract
from breadcrumbs.state.ledger.closes import Close, record_close
from breadcrumbs.state.ledger.erasures import Progress, unfinished
from breadcrumbs.util import clock
from tests.history.support import make_project
from tests.runs.workshop import Workshop

RAISE = 'update "shut"."{}" set pay = pay + 1'
NOTHING_TO_REBUILD = steps.Orchestrator(lambda: None)


def closed(tmp_path, models, before_sealing=(), records=None, entry_of=table_entry):
    project = make_project(tmp_path / "project")
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.source("staff", {"id": "integer", "name": "string", "pay": "integer"}, ["id"])
        shop.load("staff", 1, "id,name,pay\n1,Zebulon O'Hare,10\n2,Maren,20\n3,Tobias,40")
        (project.work_dir / "file.csv").unlink()
        for name, sql in models.items():
            shop.model(name, sql)
        run_id = shop.run(schema="shut")[next(iter(models))].run_id
        for statement in before_sealing:
            warehouse.execute(statement)
        builds = Builds.read(warehouse)
        for name, changes in (records or {}).items():
            builds.add(builds.records[f"shut.{name}"].but(**changes))
        builds.save(warehouse)
        sealed = [entry_of(warehouse, record) for record in builds]
        entry = Close("shut", "sealed", "shut", shop.cut, run_id, "controller", "", clock.now(), [], {}, sealed, [])
        record_close(warehouse, entry.sealed_after(""))
    return shop


def erase(shop, key="1"):
    attempt = steps.begin(
        shop.project, steps.ErasureOrder("src.staff", [key], "steward", "request", change_closes=True)
    ).attempt
    return steps.finish(shop.project, attempt, NOTHING_TO_REBUILD)


def rows(shop, sql):
    with shop.project.warehouse() as warehouse:
        return sorted(tuple(row.values()) for row in warehouse.query(sql))


def faults(shop):
    with shop.project.warehouse() as warehouse:
        return verify(shop.project, warehouse, "shut")[1]


def listed(report):
    return {copy.split()[0].rstrip(":") for copy in report["unreached"]}


def test_nothing_changes_but_what_the_subjects_absence_changes(tmp_path):
    models = {
        "hooked": "select * from {staff}",
        "hook_unknown": "select * from {staff}",
        "child": "select sum(pay) as pay from {hooked}",
        "timed": "select sum(pay) as pay, now() as seen from {staff}",
        "counted": "select count(*) as pay, now() as seen from {staff}",
        "drawn": "select id, random() as draw from {staff}",
        "noisy": "select sum(pay) * random() as pay from {staff}",
        "after_noisy": "select * from {noisy}",
        "baked": "select id, 70 as total from {staff}",
        "joined": "select id from {staff} union all select id from {baked} where false",
    }
    records = {"hooked": {"post_hooks": (RAISE.format("hooked"),)}, "baked": {"jinja_reads": ("shut.src__staff",)}}
    hooks = [
        RAISE.format("hooked"),
        RAISE.format("hook_unknown"),
        RAISE.format("counted"),
        "update shut.child set pay = 73",
    ]
    shop = closed(tmp_path, models, hooks, records)
    shop.model("joined", models["joined"], src_set="fed")
    kept = (
        "select seen from shut.timed",
        "from shut.drawn where id > 1",
        "from shut.noisy",
        "from shut.joined where id > 1",
    )
    before = [rows(shop, sql) for sql in kept]
    report = erase(shop)
    assert [rows(shop, sql) for sql in kept] == before
    assert (
        rows(shop, "select pay from shut.hooked") == rows(shop, "select pay from shut.hook_unknown") == [(21,), (41,)]
    )
    assert rows(shop, "select pay from shut.child union all select pay from shut.timed") == [(60,), (62,)]
    assert rows(shop, "select id from shut.drawn") == [(2,), (3,)]
    assert listed(report) == {
        f"shut.{name}" for name in ("hook_unknown", "counted", "noisy", "after_noisy", "baked", "joined")
    }
    assert faults(shop) == []


def test_a_close_that_was_not_intact_stays_so_and_the_subject_leaves_it(tmp_path):
    shop = closed(tmp_path, {"edited": "select * from {staff}", "shortened": "select * from {staff}"})
    cell = Cell("edited", "pay", "id = 2", schema="shut")
    assert explain(shop.project, cell)["complete"]
    rows(shop, "update shut.edited set pay = 99 where id = 3")
    rows(shop, "delete from shut.shortened where id = 1")  # which the erasure would have done too
    assert not explain(shop.project, cell)["complete"]
    erase(shop)
    assert rows(shop, "select id, pay from shut.edited") == [(2, 20), (3, 99)]
    assert not explain(shop.project, cell)["complete"]
    erase(shop, "3")
    assert [fault.split(":")[0] for fault in faults(shop)] == ["edited was changed", "shortened was changed"]


@pytest.mark.slow
def test_a_copy_is_listed_again_by_a_second_erasure_and_so_is_another_target(tmp_path):
    shop = closed(tmp_path, {"base": "select * from {staff} where name <> 'Zebulon O''Hare'"})
    (shop.project.dir / ".breadcrumbs/kept/prod/src.staff").mkdir(parents=True)
    first = erase(shop)
    assert listed(first) >= {"ledger.builds", "ledger.closes"} and "--target prod" in first["unreached"][-1]
    assert erase(shop)["unreached"] == first["unreached"]


def kill_at(monkeypatch, owner, name, call):
    """Makes the process seem to die just after the function's nth call."""
    real, calls = getattr(owner, name), []

    def dying(*arguments, **named):
        result = real(*arguments, **named)
        calls.append(name)
        if len(calls) == call:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(owner, name, dying)


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (DuckDBWarehouse, "delete", 1),
        *(pytest.param(Progress, "record", call, marks=pytest.mark.slow) for call in range(1, 14)),
        *(
            pytest.param(*point, marks=pytest.mark.slow)
            for point in (
                (replays.measure, "measured", 1),
                (replays, "record_close", 1),
                (steps.in_history, "erase", 1),
                (tables, "redact_reasons", 1),
                (Progress, "forget", 1),
            )
        ),
    ],
)
def test_a_killed_erasure_is_finished(tmp_path, monkeypatch, owner, name, call):
    shop = closed(
        tmp_path, {"base": "select *, random() as draw from {staff}", "total": "select sum(pay) as pay from {base}"}
    )
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        kill_at(patch, owner, name, call)
        erase(shop)
    with shop.project.warehouse() as warehouse:
        [attempt] = unfinished(warehouse)
    report = steps.finish(shop.project, attempt, NOTHING_TO_REBUILD)
    assert (report["versions"], report["unreached"], faults(shop)) == (1, [], [])
    assert rows(shop, "select pay from shut.total") == [(60,)]
    assert rows(shop, "select event from ledger.closes") == [("erased",), ("sealed",)]
    assert [path for path in shop.project.dir.rglob("*") if path.is_file() and b"Zebulon" in path.read_bytes()] == []


def test_a_change_by_hand_while_an_erasure_lies_killed_is_not_sealed(tmp_path, monkeypatch):
    shop = closed(tmp_path, {"base": "select * from {staff}"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        kill_at(patch, steps.in_history, "erase", 1)
        erase(shop)
    rows(shop, "update shut.base set pay = 99")
    [(attempt,)] = rows(shop, "select distinct attempt from ledger.erasure_steps")
    assert listed(steps.finish(shop.project, attempt, NOTHING_TO_REBUILD)) == {"shut.base"}
    assert len(faults(shop)) == 1


def test_a_seal_of_format_1_over_an_infinite_instant_holds_before_and_after(tmp_path):
    def as_format_1(warehouse, record):
        entry = table_entry(warehouse, record)
        if record.name != "open":
            return entry
        texts = ["cast(id as varchar)", "cast(epoch_us(until) as varchar)", "cast(trace as varchar)"]
        del entry["types"], entry["capsules"]
        return entry | texts_checksum(warehouse, "shut.open", ["id", "until", "trace"], texts)

    shop = closed(tmp_path, {"open": "select id, timestamptz 'infinity' as until from {staff}"}, entry_of=as_format_1)
    assert faults(shop) == []
    assert "shut.open" not in listed(erase(shop))
    assert (rows(shop, "select id from shut.open"), faults(shop)) == ([(2,), (3,)], [])


@pytest.mark.parametrize(
    ("sql", "moves"),
    [
        ("select * from {staff}", False),
        ("select name, pay * 2 as twice, now() as seen from {staff}", False),
        ("select id, sum(pay) as pay from {staff} group by id", False),
        ("select max(pay) as pay from {staff}", False),
        ("select sum(pay) as pay from {staff}", True),
        ("select pay > 15 as is_high, count(*) as n from {staff} group by 1", True),
        ("select id, rank() over (order by pay) as place from {staff}", True),
    ],
)
def test_only_the_subjects_own_rows_leave_a_close_unasked(tmp_path, sql, moves):
    shop = closed(tmp_path, {"m": sql})
    preview = steps.begin(shop.project, steps.ErasureOrder("src.staff", ["1"], "steward", "request"))
    assert (bool(preview.closes), preview.attempt is None) == (moves, moves)


def test_an_erasure_killed_among_the_kept_files_leaves_none_altered(tmp_path, monkeypatch):
    shop = closed(tmp_path, {"m": "select * from {staff}"})
    with shop.project.warehouse() as shop.warehouse:
        for number in (2, 3, 4):
            shop.load("staff", number, f"id,name,pay\n1,Zebulon O'Hare,{number}\n2,Maren,20")
        [*_, tampered] = kept.kept_files(shop.project, shop.load("staff", 5, "id,name,pay\n1,Z,5\n2,Maren,20")).values()
    tampered.chmod(0o640)
    tampered.write_text("id,name,pay\n1,Z,5\n2,Maren,999")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        kill_at(patch, scrub, "save", 2)
        erase(shop)

    def gaps():
        with shop.project.warehouse() as warehouse:
            return [gap for gap in reconcile(shop.project, warehouse).gaps if "altered" in gap], unfinished(warehouse)

    found, [attempt] = gaps()
    assert "an erasure is not finished" in found[0]
    steps.finish(shop.project, attempt, NOTHING_TO_REBUILD)
    [altered], _ = gaps()
    assert "2025-01-05" in altered


def test_our_own_numbers_are_not_taken_for_a_key(tmp_path):
    project = make_project(tmp_path / "project")
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.source("staff", {"id": "integer"}, ["id"])
        shop.load("staff", 1, "id\n" + "".join(f"{n}\n" for n in range(12_000, 0, -1)))
        (project.work_dir / "file.csv").unlink()
    assert erase(shop, "11111")["unreached"] == []


def test_only_tables_that_may_have_held_the_subject_lose_their_earlier_versions(tmp_path):
    shop = closed(tmp_path, {"named": "select name from {staff}", "total": "select sum(pay) as pay from {staff}"})
    with shop.project.warehouse() as warehouse:
        contract = find_contract(shop.project.manifest, "src.staff")
        held = {relation.label for relation in tables.ever_held(shop.project, warehouse, contract, ["id", "name"])}
    assert "shut.named" in held and "shut.total" not in held
