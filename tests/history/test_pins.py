import datetime as dt

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import LENIENT, Sandbox, day
from breadcrumbs.sql.capsule import Build, prov_hash
from breadcrumbs.state import history
from breadcrumbs.state.history.pins import last_pins, move_pins
from breadcrumbs.state.history.store import Store

BUILD = Build("run-1", "abc", "1.0", dt.datetime(2025, 1, 1))


def pin(box, number, build=BUILD):
    history.pin(box.warehouse, box.contract, day(number), box.position, build)


def test_a_dataset_with_no_delivery_is_an_empty_view_with_its_columns(box):
    pin(box.declare({"k": "int", "v": "date"}), 1)
    columns = box.warehouse.columns(box.contract.relation)
    assert [(c.name, c.type) for c in columns[:3]] == [("k", "INTEGER"), ("v", "DATE"), ("item_sk", "BIGINT")]
    assert columns[3].name == "trace" and box.tuples("select * from src.item") == []


def test_a_load_does_not_move_the_view_until_the_next_pin(box):
    box.declare(**LENIENT).load(1, "k,v\na,1")
    pin(box, 9)
    box.load(1, "k,v\na,2")
    shown = "select v, trace.src_set, trace.prov_hash from src.item"
    assert box.tuples(shown) == [("1", [box.tag(1)], prov_hash([box.tag(1)]))]
    pin(box, 9)
    assert box.tuples(shown) == [("2", [box.tag(1, 2)], prov_hash([box.tag(1, 2)]))]


def test_a_new_day_with_the_same_rows_keeps_the_capsule_and_moves_the_cut(box):
    box.declare().load(1, "k,v\na,1")
    pin(box, 2)
    box.load(9, "k,v\na,2")
    pin(box, 3, Build("run-2", "abc", "1.0", BUILD.ts))
    assert box.tuples("select trace.build.run_id from src.item") == [("run-1",)]
    assert box.tuples("select cut_date, k from src.item__pit") == [(day(3), "a")]


def test_a_kept_cut_follows_corrections_and_the_pit_can_be_made_again(box):
    box.declare(**LENIENT).load(1, "k,v\na,1")
    box.load(5, "k,v\nb,1")
    pin(box, 5)
    history.keep_cuts(box.warehouse, box.contract, [day(2)])
    box.load(1, "k,v\nc,1")
    pin(box, 5)
    pointers = "select cut_date, k from src.item__pit order by 1"
    assert box.tuples(pointers) == [(day(2), "c"), (day(5), "b")]
    box.warehouse.execute("drop view src.item__pit")
    assert not deliveries.check_pit(box.warehouse, box.contract).passed
    pin(box, 5)
    assert box.tuples(pointers) == [(day(2), "c"), (day(5), "b")] and box.failed_checks() == []


def test_a_kept_cut_shows_once_on_the_day_that_it_is_the_current_one(box):
    box.declare().load(1, "k,v\na,1")
    pin(box, 2)
    history.keep_cuts(box.warehouse, box.contract, [day(3)])
    for number, cuts in ((2, [2, 3]), (3, [3]), (4, [3, 4])):
        pin(box, number)
        assert box.tuples("select cut_date from src.item__pit order by 1") == [(day(cut),) for cut in cuts]
        assert box.failed_checks() == []


def test_a_new_day_is_one_write_for_all_the_datasets_whose_rows_are_the_same(box, monkeypatch):
    boxes = [Sandbox(box.project, box.warehouse, table=name).declare() for name in ("one", "two", "three")]
    for each in boxes:
        each.declare().load(1, "k,v\na,1")
        pin(each, 2)
    sent, run = [], box.warehouse.run
    monkeypatch.setattr(box.warehouse, "run", lambda sql: sent.append(sql.split()[0]) or run(sql))
    stores = [Store.open(box.warehouse, each.contract) for each in boxes]
    move_pins(box.warehouse, stores, last_pins(box.warehouse), (day(3), box.position), BUILD)
    assert [verb for verb in sent if verb not in ("select", "from", "describe")] == ["insert"]
    assert [box.tuples(f"select cut_date from {each.contract.pit}") for each in boxes] == [[(day(3),)]] * 3


def test_changes_name_the_columns_and_tell_a_new_surrogate_key_from_new_values(box):
    box.declare(dict.fromkeys("kvw"), **LENIENT).load(1, "k,v,w\na,1,x\nb,1,x\nc,1,x")
    first = (day(9), box.position)
    box.load(3, "k,v,w\na,1,y\nb,1,x\nd,1,x")
    second = (day(9), box.position)
    found = history.changes(box.warehouse, box.contract, first, second)
    assert (found.added, found.removed, found.changed, found.columns) == (1, 1, 1, ("w", "item_sk"))
    assert box.tuples(f"select k, w from ({found.old_rows}) order by k") == [("a", "x"), ("c", "x")]
    assert box.tuples(f"select k, w from ({found.new_rows}) order by k") == [("a", "y"), ("d", "x")]
    box.load(2, "k,v,w\na,1,x\nb,2,x\nc,1,x")
    late = history.changes(box.warehouse, box.contract, second, (day(9), box.position))
    assert (late.changed, late.rekeyed, late.columns, box.in_force()) == (0, 1, ("item_sk",), box.tag(3))


def test_a_preview_says_what_a_load_then_does_and_writes_nothing(box, tmp_path):
    box.declare(**LENIENT).load(3, "k,v\na,1\nb,1")
    box.deliver(1, "k,v,w\na,0,x")
    (candidate := tmp_path / "next.csv").write_text("k,v,w\na,2,x\nc,1,x\nc,2,x")
    box.declare(dict.fromkeys("kvw"), **LENIENT)
    position = box.position
    seen = deliveries.preview(box.project, box.warehouse, box.dataset, [(candidate, day(3))], day(9))
    assert (seen.tag, seen.changes.changed, seen.changes.removed) == (box.tag(3, 2), 1, 1)
    assert box.tuples(f"select k, v from ({seen.changes.new_rows})") == [("a", "2")]
    assert box.position == position and box.tuples("select count(*) from src.item__versions") == [(2,)]
    box.deliver(3, candidate)
    summary = [
        [(d.tag, d.status, d.good, d.quarantined) for d in found] for found in (seen.deliveries, box.load_pending())
    ]
    assert summary[0] == summary[1] == [(box.tag(1), "loaded", 1, 0), (box.tag(3, 2), "loaded", 1, 2)]
