"""History follows the table that a `from_table` contract reads, and a contract never takes a table's place."""

import pytest

from breadcrumbs import deliveries
from breadcrumbs.conformance.history_cases import BUILD
from breadcrumbs.conformance.sandbox import day
from breadcrumbs.deliveries import tables
from breadcrumbs.deliveries.load import begin, load
from breadcrumbs.deliveries.removal.erasure import erase
from breadcrumbs.errors import UsageError
from breadcrumbs.state import history
from breadcrumbs.state.history.mentions import Files
from breadcrumbs.state.history.writer import writer
from tests.history.support import open_box
from tests.support import Folder, contract

FEED = {"table": "src.feed", "date_column": "as_of", "delivery_column": "batch"}
BOTH_MODES = pytest.mark.parametrize("mode", ["changes", "snapshot"])


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.postgres)])
def box(request, tmp_path):
    connection = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    with open_box(tmp_path / "project", connection=connection) as sandbox:
        sandbox.warehouse.execute("create schema src")
        sandbox.warehouse.execute("create table src.feed (as_of date, batch int, k int, v int, note varchar)")
        yield sandbox


def declare(box, mode, purged_after_days=None, **terms):
    feed = FEED | {"purged_after_days": purged_after_days}
    box.declare({"k": "int", "v": "int"}, mode=mode, from_table=feed, **{"max_deleted": 1, **terms})


def send(box, number, batch, values):
    rows = ", ".join(f"(date '{day(number)}', {batch}, {k}, {v}, null)" for k, v in values.items())
    box.warehouse.execute(f"insert into src.feed values {rows}")


def after(box, statement=None):
    """The statuses of what is loaded after an edit of the table."""
    if statement:
        box.warehouse.execute(statement)
    statuses = [delivery.status for delivery in box.load_pending()]
    assert (deliveries.pending(box.project, box.warehouse), box.failed_checks()) == ([], [])
    return statuses


def unsettled(box):
    known = deliveries.deliveries(box.warehouse)
    return deliveries.open_refusals(known, {box.dataset: box.contract}) + [d for d in known if d.status == "held"]


def load_as_an_earlier_release(box, number, batch):
    name = f"src.feed/{day(number)}/{batch}"
    count = box.warehouse.value(f"select count(*) from {tables.rows_of(box.contract.terms.from_table, name)}")
    with writer(box.warehouse, box.contract, Files()) as writing:
        load(
            box.project,
            writing,
            begin(writing, day(number), "old").but(name=name, fingerprint=f"{name} has {count} rows"),
            {},
        )


@BOTH_MODES
def test_rows_that_are_updated_deleted_or_moved_are_loaded_as_corrections(box, mode):
    declare(box, mode)
    send(box, 1, 1, {1: 10})
    send(box, 40, 2, {1: 10, 2: 20, 3: 30, 4: 40})
    assert after(box) == ["loaded", "loaded"]
    before = box.position
    assert after(box, "update src.feed set note = 'not in the contract'") == []
    assert (after(box, "update src.feed set v = 25 where k = 2"), dict(box.rows())[2]) == (["loaded"], 25)
    assert (after(box, "update src.feed set v = 20 where k = 2"), dict(box.rows())[2]) == (["loaded"], 20)
    after(box, "delete from src.feed where k = 3")
    assert box.rows() == [(1, 10), (2, 20), (4, 40)]
    after(box, f"update src.feed set as_of = date '{day(1)}', batch = 1, v = 90 where k = 4")
    assert box.rows(1) == [(1, 10), (4, 90)]
    assert box.rows() == [(1, 10), (2, 20), *[(4, 90)] * (mode == "changes")]
    assert (box.rows(position=before), unsettled(box)) == ([(1, 10), (2, 20), (3, 30), (4, 40)], [])


@BOTH_MODES
def test_a_correction_does_not_overtake_a_later_delivery_of_its_date(box, mode):
    declare(box, mode)
    send(box, 1, 1, {1: 10})
    send(box, 1, 2, {1: 11})
    after(box)
    after(box, "update src.feed set v = 12 where batch = 1")
    assert box.rows() == [(1, 11)]
    assert after(box, "delete from src.feed where batch = 2") == ["refused"]
    box.decide("withdraw", box.tag(1, 2))
    after(box)
    assert (box.rows(), unsettled(box)) == ([(1, 12)], [])


@BOTH_MODES
@pytest.mark.parametrize("way_out", ["withdraw", "reject", "return", "purged_after_days"])
def test_a_delivery_that_vanishes_stays_in_history_and_is_refused_until_settled(box, mode, way_out):
    declare(box, mode)
    send(box, 1, 1, {1: 10})
    send(box, 2, 2, {1: 10, 2: 19})
    after(box)
    after(box, "update src.feed set v = 20 where k = 2")
    assert after(box, "delete from src.feed where batch = 2") == ["refused"]
    [refusal] = unsettled(box)
    assert ("`track: true`" in refusal.reason, box.rows()) == (True, [(1, 10), (2, 20)])
    if way_out == "return":
        send(box, 2, 2, {1: 10, 2: 20})
    elif way_out == "purged_after_days":
        declare(box, mode, purged_after_days=30)
    else:
        box.decide(way_out, refusal.tag if way_out == "reject" else box.tag(2, 2))
    assert (after(box), unsettled(box)) == ([], [])
    assert box.rows() == [(1, 10), *[(2, 20)] * (way_out != "withdraw")]


def test_a_table_that_keeps_only_the_latest_snapshot_loses_no_history(box):
    declare(box, "snapshot")
    for number, batch in ((1, 1), (2, 2), (2, 3)):
        box.warehouse.execute("delete from src.feed")
        send(box, number, batch, {1: batch})
        assert after(box) == ["loaded"]
    assert box.timeline() == [(1, 1, 1, 2), (1, 3, 2, None)]
    assert after(box, "drop table src.feed") == ["refused", "refused"]


def test_half_a_purge_is_held_unless_the_contract_expects_it(box):
    declare(box, "changes", max_deleted=0.2)
    send(box, 1, 1, {1: 10, 2: 20, 3: 30})
    after(box)
    assert after(box, "delete from src.feed where k = 1") == ["held"]
    assert after(box, "delete from src.feed where k = 2") == ["held"]
    [held] = unsettled(box)
    assert ("`track: true`" in held.reason, len(box.rows())) == (True, 3)
    box.decide("accept", held.tag)
    assert box.rows() == [(3, 30)]
    declare(box, "changes", purged_after_days=30)
    send(box, 2, 2, {4: 40, 5: 50})
    after(box)
    assert (after(box, "delete from src.feed where k < 5"), len(box.rows())) == ([], 3)


@BOTH_MODES
def test_what_an_earlier_release_loaded_is_compared_once_and_loaded_again_only_if_it_differs(box, mode):
    declare(box, mode, max_quarantined=1, rules={"positive": "v > 0"})
    for number in (1, 2, 3):
        send(box, number, number, {1: 10, 2: 20 + number, 3: -1})
        load_as_an_earlier_release(box, number, number)
    box.warehouse.execute("update src.feed set v = 99 where batch = 3 and k = 2")
    assert [delivery.tag for delivery in box.load_pending()] == [box.tag(3, 2)]
    assert (after(box), box.rows()) == ([], [(1, 10), (2, 99)])


def test_a_correction_that_an_earlier_release_loaded_beside_the_original_takes_its_place(box):
    declare(box, "changes")
    send(box, 1, 1, {1: 10, 2: 20})
    load_as_an_earlier_release(box, 1, 1)
    box.warehouse.execute("delete from src.feed where k = 2")
    load_as_an_earlier_release(box, 1, 1)
    assert len(box.rows()) == 2
    assert deliveries.preview(box.project, box.warehouse, box.dataset).changes.removed == 1
    assert (after(box), box.rows()) == ([], [(1, 10)])


@BOTH_MODES
def test_a_sender_who_deletes_an_erased_key_corrects_nothing(box, mode):
    declare(box, mode)
    send(box, 1, 1, {1: 10, 2: 20})
    after(box)
    erase(box.project, box.warehouse, box.dataset, ["1"], "steward", "asked to be forgotten")
    assert (after(box, "delete from src.feed where k = 1"), box.rows()) == ([], [(2, 20)])


@pytest.mark.parametrize("kind, name", [("table", "item"), ("view", "item"), ("table", "item__pit")])
def test_a_contract_does_not_take_the_place_of_what_has_its_name(box, kind, name):
    box.warehouse.execute(f"create {kind} src.{name} as select 7 as k")
    box.declare()
    with pytest.raises(UsageError, match=rf"src.{name} .* a {kind}.* left as it is"):
        history.pin(box.warehouse, box.contract, day(1), 0, BUILD)
    with pytest.raises(UsageError, match="left as it is"):
        box.load(1, "k,v\n1,a")
    assert box.tuples(f"select * from src.{name}") == [(7,)]


def test_a_table_that_has_taken_the_place_of_the_source_view_is_kept(box):
    box.declare()
    history.pin(box.warehouse, box.contract, day(1), 0, BUILD)
    box.warehouse.execute("drop view src.item")
    box.warehouse.execute("create table src.item as select 7 as k")
    with pytest.raises(UsageError, match="already a table"):
        box.load(1, "k,v\n1,a")
    assert box.tuples("select * from src.item") == [(7,)]


def test_each_command_says_once_that_the_source_is_a_table(tmp_path):
    files = {
        "breadcrumbs.yml": {},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [contract("orders", {"id": "int"}, "id")]}]},
        "models/kept.sql": "select * from {{ source('raw', 'orders') }}",
    }
    folder = Folder.new(tmp_path, files)
    folder.execute("create schema raw", "create table raw.orders as select 7 as id")
    for command in (["run"], ["plan"], ["status"], ["close", "m"], ["replay", "--cut", "2025-03-31", "--schema", "m"]):
        said = folder.cli(*command, expect=2)
        assert [(said.out + said.err).count(way) for way in ("`track: true`", "`from_table`")] == [1, 1]
    assert folder.dbt("run", expect=2).count("already a table") == 1
    assert folder.rows("select * from raw.orders") == [(7,)]


def test_a_run_follows_an_update_in_place_and_nothing_is_closed_over_a_vanished_delivery(tmp_path):
    orders = contract("orders", {"k": "int", "v": "int"}, "k", mode="changes", from_table=FEED)
    files = {
        "breadcrumbs.yml": {},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [orders]}]},
        "models/total.sql": "{{ config(materialized='table') }} select sum(v) as v from {{ source('raw', 'orders') }}",
    }
    folder = Folder.new(tmp_path, files)
    rows = "(date '2025-01-31', 1, 1, 100), (date '2025-02-28', 2, 2, 200)"
    folder.execute("create schema src", f"create table src.feed as from (values {rows}) as t (as_of, batch, k, v)")
    folder.run()
    folder.execute("update src.feed set v = 150 where k = 1")
    assert folder.json("status", expect=None)["pending"] == ["raw.orders/src.feed/2025-01-31/1"]
    folder.execute("delete from src.feed where k = 2")
    folder.run(expect=1)
    assert folder.value("select v from total") == 350
    for command in (["status", "--json"], ["run", "--verify"], ["close", "february", "--cut", "2025-02-28"]):
        said = folder.cli(*command, expect=1)
        assert "`track: true`" in said.out + said.err
