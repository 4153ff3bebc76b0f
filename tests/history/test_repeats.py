"""A snapshot stores only what it changes, and history comes out as it does from a row for every record."""

import random
import shutil

import pytest

from breadcrumbs.conformance.sandbox import LENIENT
from breadcrumbs.deliveries.files.kept import kept_root
from tests.history.support import open_box
from tests.history.test_against_a_model import random_step

VERSIONS = "select k, v, valid_from, valid_to, known_to is null, snapshot, file, line from src.item__scd2 order by all"


def lines(box):
    return box.tuples("select k, line from src.item__scd2 where known_to is null order by k")


def test_mentions_grow_with_the_changes_in_any_order_of_rows(box):
    box.declare({"k": "int", "v": "int"})
    rng, rows = random.Random(0), dict.fromkeys(range(100), 0)
    for number in range(1, 6):
        rows[number] = number
        box.load(number, "k,v\n" + "\n".join(f"{k},{v}" for k, v in rng.sample(list(rows.items()), 100)))
    assert box.tuples("select count(*) from src.item__mentions") == [(4 * 3,)]
    assert box.failed_checks() == []


def test_a_correction_takes_back_the_first_changes_though_only_their_delete_has_a_mention(box):
    box.declare(mode="changes", delete_column="op", **LENIENT).load(1, "k,v,op\na,1,u\nb,1,u\nc,1,d")
    assert (box.tuples("select verb from src.item__mentions"), box.failed_checks()) == ([("delete",)], [])
    box.load(1, "k,v,op\nb,2,u", replaces=box.tag(1))
    assert (box.rows(), box.failed_checks()) == ([("b", "2")], [])
    box.decide("withdraw", box.tag(1, 2))
    assert (box.rows(), lines(box)) == ([("a", "1"), ("b", "1")], [("a", 2), ("b", 3)])


@pytest.mark.parametrize("seed", range(2))
def test_history_is_that_of_a_dataset_that_stores_every_line(tmp_path, seed):
    found = []
    for name, days in (("changes", None), ("every_line", 9999)):
        with open_box(tmp_path / name) as box:
            box.declare({"k": "string", "v": "int"}, keep_files_days=days, **{**LENIENT, "max_quarantined": 0.3})
            rng, files, status = random.Random(100 + seed), {}, {}
            for _ in range(12):
                random_step(box, rng, "snapshot", files, status)
            found.append((box.tuples(VERSIONS), box.tuples("select tag, status from ledger.deliveries order by 1")))
    assert found[0] == found[1]


@pytest.mark.parametrize("table", ["versions where sk = 1", "ends", "mentions where verb = 'repeats'"])
def test_the_recount_finds_rows_that_were_deleted_by_hand(box, table):
    box.declare(**LENIENT)
    for number, text in enumerate(("a,1\nb,1", "a,1\nb,2", "a,1\nb,2\nc,1"), 1):
        box.load(number, f"k,v\n{text}")
    box.warehouse.execute(f"delete from src.item__{table}")
    assert box.tag(3) in box.failed_checks()[0]


def test_a_line_is_found_in_a_file_that_is_older_than_the_contract_and_has_the_key_twice(box):
    box.declare(filter="v <> 'old'")
    box.load(1, "k,v\na,1\nb,1")
    box.load(2, "k,v\nb,1\na,old\na,1")
    box.declare(dict.fromkeys("kvw"), filter="v <> 'old'")
    assert box.decide("withdraw", box.tag(1)).notes == []
    assert lines(box) == [("a", 4), ("b", 2)]


def test_without_the_kept_file_the_values_are_right_and_the_lack_of_lines_is_said(box):
    box.declare()
    box.load(1, "k,v\na,1")
    box.load(2, "k,v\nb,2\na,1")
    shutil.rmtree(kept_root(box.project))
    assert box.tag(2) in box.decide("withdraw", box.tag(1)).notes[0]
    assert (box.rows(), lines(box)) == ([("a", "1"), ("b", "2")], [("a", None), ("b", 2)])


def test_a_held_delivery_has_its_lines_when_the_state_has_moved_since(box):
    box.declare(**LENIENT).load(1, "k,v\na,1")
    held = box.declare(approval="required").load(3, "k,v\nb,1\na,1")
    box.declare(**LENIENT).load(2, "k,v\na,2")
    box.decide("accept", held.tag)
    opened = box.tuples(f"select k, line from src.item__scd2 where snapshot = '{held.tag}' order by k")
    assert opened == [
        ("a", 3),
        ("b", 2),
    ]
