"""Holds, decisions, control totals, checks, lineage columns and retention."""

import datetime as dt

import pytest

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import LENIENT, day
from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.deliveries.files.kept import kept_files
from breadcrumbs.deliveries.reconcile import reconcile
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Journal
from breadcrumbs.util import clock
from tests.history.test_pins import pin

PIT_IS = "create or replace view src.item__pit as"
FIVE = "k,v\n" + "".join(f"{key},1\n" for key in "abcde")
NUMBERS = {"k": "string", "v": "decimal(9,2)"}


def test_a_delivery_is_held_only_above_a_limit_and_blocks_no_other(box):
    box.declare().load(1, FIVE)
    held = box.load(2, "k,v\na,1\nb,1\nc,2")
    assert held.status == "held" and "2 of 5 keys would be deleted" in held.reason
    assert box.load(3, FIVE.replace("e,1\n", "")).status == "loaded"
    assert box.decide("reject", held.tag).who == "steward" and box.in_force(2) == box.tag(1)
    with pytest.raises(UsageError, match="is rejected"):
        box.decide("accept", held.tag)


def test_approval_holds_every_delivery_and_an_older_one_accepted_later_stays_behind(box):
    first, second = (box.declare(approval="required").load(1, f"k,v\na,{v}") for v in (1, 2))
    assert (first.status, box.rows()) == ("held", [])
    box.decide("accept", second.tag)
    box.decide("accept", first.tag)
    assert (box.in_force(), box.rows()) == (second.tag, [("a", "2")])
    box.decide("withdraw", second.tag)
    assert (box.in_force(), box.rows(), box.failed_checks()) == (first.tag, [("a", "1")], [])


def test_a_truncated_file_cannot_pass_the_sender_s_counts(box):
    box.declare(NUMBERS, control="required")
    assert "requires a row count" in box.load(1, FIVE).reason
    assert "5 records where the sender says 6" in box.load(1, FIVE, rows=6).reason
    assert "5.00 where the sender says 5.01" in box.load(1, FIVE, rows=5, totals={"v": "5.01"}).reason
    assert box.rows() == [] and box.load(1, FIVE, rows=5, totals={"v": "5"}).status == "loaded"


@pytest.mark.parametrize("mode", ["snapshot", "changes"])
def test_after_a_rule_is_mended_the_kept_copy_loads_as_a_correction(box, mode):
    first = box.declare(NUMBERS, mode=mode, rules={"small": "v < 5"}, **LENIENT).load(1, "k,v\na,1\nb,7")
    (box.project.landing / box.dataset / first.name).unlink()
    box.declare(NUMBERS, mode=mode, rules={"small": "v > 5"}, **LENIENT)
    assert (box.decide("reload", first.tag).tag, box.rows()) == (box.tag(1, 2), [("b", 7)])
    for path in kept_files(box.project, first).values():
        path.unlink()
    with pytest.raises(BreadcrumbsError, match="gone or altered"):
        box.decide("reload", first.tag)


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ("delete from src.item__rejects", deliveries.check_counts),
        ("delete from src.item__versions where k_1 = 'a'", deliveries.check_counts),
        ("update src.item__versions set k_1 = 'a'", deliveries.check_history),
        ("delete from src.item__ends", deliveries.check_history),
        ("delete from src.item__ends", deliveries.check_pit),
        (f"create table was as from src.item__pit; {PIT_IS} from was union all from was", deliveries.check_pit),
        (f"create table was as from src.item__pit; {PIT_IS} from was where k <> 'a'", deliveries.check_pit),
        (
            f"create table was as from src.item__pit; {PIT_IS} from was union select cut_date, 'z', 99 from was",
            deliveries.check_pit,
        ),
    ],
)
def test_each_check_fails_on_damage(box, damage, check):
    box.declare(**LENIENT).load(1, FIVE + ",1")
    box.load(2, FIVE.replace("a,1", "a,2"))
    pin(box, 2)
    assert check(box.warehouse, box.contract).passed
    box.warehouse.execute(damage)
    assert not check(box.warehouse, box.contract).passed


def test_objectives_are_scored(box):
    box.declare(objectives={"fresh_days": 2, "min_good": 0.9, "min_rows": 2, "filled": {"v": 0.5}}, **LENIENT)
    assert not deliveries.check_objectives(box.warehouse, box.contract).passed
    box.load(1, "k,v\na,1\nb,")
    assert deliveries.check_objectives(box.warehouse, box.contract, day(3)).passed
    box.load(2, "k,v\na,\nb,\n,1")
    late = deliveries.check_objectives(box.warehouse, box.contract, day(5))
    assert (late.passed, late.numbers["score"], late.numbers["age_days"]) == (False, 0.25, 3)


def test_reconcile_finds_each_kind_of_gap(box):
    def gaps():
        return " ".join(reconcile(box.project, box.warehouse).gaps)

    box.declare().deliver(1, FIVE)
    assert "not loaded" in gaps()
    [done] = box.load_pending()
    assert "no build has read it" in gaps()
    pin(box, 9)
    refused = box.load(2, "x")
    assert "refused" in gaps()
    box.decide("reject", refused.tag)
    model = {"unique_id": "m", "resource_type": "model", "name": "m", "alias": "m", "schema": "src", "database": None}
    box.project.manifest = Manifest(
        {**box.project.manifest.data, "nodes": {"m": {**model, "config": {"materialized": "table"}}}}
    )
    assert "never been built" in gaps()
    box.warehouse.execute("create table src.m as from src.item")
    builds = Builds.read(box.warehouse)
    builds.add(Record("m", "model", Relation("src", "m"), "table", "rebuilt", row_count=5))
    builds.save(box.warehouse)
    assert gaps() == ""
    box.warehouse.execute("delete from src.m where k = 'a'")
    [copy] = kept_files(box.project, done).values()
    copy.chmod(0o600)
    copy.write_text("k,v")
    assert "m has 4 rows where its build left 5" in gaps() and "was altered" in gaps()


def test_lineage_columns_can_be_renamed_turned_off_and_preserved(box):
    lineage = {
        "columns": {"domain": "area", "system": False},
        "domain": "sales",
        "run_id": "step",
        "upstream_prefix": "up",
    }
    done = box.declare(lineage=lineage, **LENIENT).load(1, "k,v,_run_id\na,1,theirs\n,1,theirs")
    for relation in (box.contract.scd2, box.contract.quarantine):
        [row] = box.warehouse.query(f"select * from {relation}")
        assert (row["area"], row["_run_id"], row["up_run_id"], "_system" in row) == (
            "sales",
            done.step_id,
            "theirs",
            False,
        )
        assert (row["_source_path"], row["_loaded_at"]) == (f"src.item/{done.name}", done.loaded_at)


def test_retention_removes_files_and_quarantine_and_the_counts_still_reconcile(box, monkeypatch):
    done = box.declare(keep_files_days=30, keep_quarantine_days=10, **LENIENT).load(1, FIVE + ",1")
    [copy], start = kept_files(box.project, done).values(), clock.now()
    for days, left in ((9, (True, 1)), (10, (True, 0)), (30, (False, 0))):
        monkeypatch.setattr(clock, "now", lambda days=days: start + dt.timedelta(days))
        assert box.load_pending() == [] and (copy.exists(), len(box.quarantine())) == left
    assert box.failed_checks() == [] and len(box.rows()) == 5


@pytest.mark.parametrize(
    ("columns", "terms", "said"),
    [
        (None, {"max_delted": 1}, "max_delted"),
        (None, {"key": ["kk"]}, "Did you mean k"),
        ({"k": "decimal"}, {}, "needs a precision"),
        (None, {"rules": {"r": "1); drop table x; select (1"}}, "rule r"),
        ({"k": "string", "v": "int"}, {}, "has history as varchar"),
        (None, {"key": ["v"]}, "another dataset"),
        ({"k": "string", "w": {"meta": {"formerly": {"nme": "v"}}}}, {}, "nme"),
    ],
)
def test_a_wrong_contract_is_named_and_loses_nothing(box, columns, terms, said):
    box.declare().load(1, FIVE)
    box.deliver(2, FIVE + "f,1")
    with pytest.raises(UsageError, match=said):
        box.declare(columns, **terms).load_pending()
    assert [done.good for done in box.declare().load_pending()] == [6]


def test_an_old_header_is_refused_after_its_date(box):
    box.declare({"k": "string", "w": {"meta": {"formerly": {"name": "v", "until": day(1)}}}})
    assert box.load(1, FIVE).status == "loaded" and "only until 2025-01-01" in box.load(2, FIVE).reason


def test_a_column_that_was_dropped_and_declared_again_does_not_revive_old_values(box):
    box.declare().load(1, "k,v\na,1")
    box.declare({"k": "string"}).load(2, "k\na")
    assert box.declare().rows(2) == [("a", None)]


def test_a_newer_format_is_refused(box):
    box.declare().load(1, FIVE)
    box.warehouse.execute("update ledger.delivery_log set format_version = 99")
    with box.project.warehouse() as other, pytest.raises(BreadcrumbsError, match="format 99"):
        Journal.read(other)


def test_a_held_first_delivery_does_not_bind_the_contract(box):
    held = box.declare({"k": "int", "v": "int"}).load(1, "k,v\n1,x\n1,y")
    box.declare({"k": "int", "v": "string"}, key=["k", "v"])
    with pytest.raises(BreadcrumbsError, match="reload"):
        box.decide("accept", held.tag)
    assert box.decide("reload", held.tag).status == "loaded"
    assert (box.timeline(), box.failed_checks()) == ([(1, "x", 1, None), (1, "y", 1, None)], [])


def test_a_replacement_applies_before_the_day_s_later_changes(box):
    morning = box.declare(mode="changes").load(1, "k,v\na,morning\nb,morning")
    box.load(1, "k,v\na,afternoon")
    mended = box.load(1, "k,v\na,mended\nb,mended", replaces=morning.tag)
    assert (box.in_force(), box.rows()) == (mended.tag, [("a", "afternoon"), ("b", "mended")])


def test_a_change_that_the_filter_drops_takes_its_key_out(box):
    box.declare(mode="changes", filter="v <> 'test'", delete_column="op", **LENIENT)
    box.load(1, "k,v,op\na,1,I\nb,1,I\nc,1,I")
    done = box.load(2, "k,v,op\na,test,U\nb,test,D\nc,2,?")
    assert (done.good, done.dropped, done.quarantined, done.removed) == (1, 1, 1, 2)
    assert (box.rows(), box.failed_checks()) == ([("c", "1")], [])


def test_a_cast_that_fails_in_a_rule_quarantines_the_record_and_not_the_load(box):
    box.declare(rules={"positive": "v::double::int > 0"}, filter="cast(v as int) <> 9", **LENIENT)
    done = box.load(1, "k,v\na,1\nb,x\nc,\nd,9")
    assert (box.rows(), done.quarantined, done.dropped) == ([("a", "1"), ("c", None)], 1, 1)
