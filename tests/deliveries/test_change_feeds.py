"""Several changes to one key: the last wins, in one file and across files, and the others are accounted for."""

import random

import pytest

from breadcrumbs.conformance.sandbox import LENIENT
from breadcrumbs.errors import UsageError

COLUMNS = {"id": "int", "v": "int", "seq": "int"}
FEED = {"mode": "changes", "delete_column": "op", **LENIENT}
CHANGES = "op,seq,id,v\nD,1,100\nI,2,100,7\nU,3,99,2\nU,4,99,3\n"


@pytest.mark.parametrize("order", ["seq", "line", ["v", "line"]])
def test_the_last_change_wins_and_the_others_are_dropped(box, order):
    content = CHANGES if order == "seq" else CHANGES.replace("D,1,100", "D,1,100,0")
    done = box.declare(COLUMNS, order_by=order, **FEED).load(1, content)
    assert (done.source, done.good, done.dropped, done.superseded) == (4, 2, 2, 2) and "supersedes: 2" in done.notes[0]
    assert (box.rows(), box.failed_checks()) == ([(99, 3, 4), (100, 7, 2)], [])


def test_changes_that_cannot_be_ordered_are_quarantined_with_the_setting(box):
    box.declare(COLUMNS, **FEED).load(1, CHANGES.replace("D,1,100", "D,1,100,"))
    assert ["`order_by`" in why for _, [why], _ in box.quarantine()] == [True] * 4
    box.declare(COLUMNS, order_by="seq", **FEED).load(2, "op,seq,id,v\nI,1,1,1\nI,1,2,1\nI,1,3,1\nI,1,4,1")
    tie, unordered, broken, twice = "U,2,1,5\nU,2,1,6", "D,,2,\nU,2,2,6", "U,2,3,5\nU,3,3,x", "U,2,4,5\nU,2,4,5"
    done = box.load(3, "\n".join(["op,seq,id,v", tie, unordered, broken, twice]))
    assert (done.good, done.quarantined, done.superseded, done.carried) == (1, 5, 2, 3)
    assert box.rows() == [(1, 1, 1), (2, 1, 1), (3, 1, 1), (4, 5, 2)]


def test_a_delete_needs_only_its_key_and_an_upsert_needs_all(box):
    box.declare(COLUMNS, order_by="seq", required="v", **FEED).load(1, "op,seq,id,v\nI,1,1,1\nI,1,2,1\nI,1,3,1")
    assert box.load(2, '{"op":"d","id":2}', "a.jsonl").removed == 1
    assert "lacks the declared columns v, seq" in box.load(3, '{"op":"d","id":1}\n{"op":"u","id":3}', "a.jsonl").reason
    cut = box.load(4, "op,id,seq,v\nD,3\nD,1")
    assert (cut.good, cut.quarantined, box.rows()) == (1, 1, [(1, 1, 1)]), "an unended line may have lost digits"


def test_an_older_change_undoes_nothing_until_the_newer_is_withdrawn(box):
    box.declare(COLUMNS | {"seq": "string"}, order_by="seq", filter="v < 9", **FEED)
    newer = box.load(1, "op,seq,id,v\nU,10,1,2\nD,10,2,\nU,10,3,9")
    older = box.load(2, "op,seq,id,v\nU,9,1,1\nI,9,2,1\nI,9,3,1\nI,9,4,1")
    assert (older.added, older.changed, box.rows()) == (1, 0, [(1, 2, "10"), (4, 1, "9")])
    assert "older than one already loaded, and change nothing: 3" in older.notes[0]
    box.decide("withdraw", newer.tag)
    assert (box.rows(), box.failed_checks()) == ([(n, 1, "9") for n in (1, 2, 3, 4)], [])


def test_text_orders_as_a_position_or_a_time_and_else_asks_for_a_type(box):
    sound = [
        ("0/9FFFFFF", "0/10000000"),
        ("1/FFFFFFFF", "2/0"),
        ("0000001A", "00000020"),
        ("bin.000003:999", "bin.000003:1000"),
        ("0-9-99", "0-10-1"),
        ("9" * 50, "1" + "0" * 50),
        ("2025-01-01T10:00:00Z", "2025-01-01 10:00:00.123456789+00:00"),
    ]
    unsound = [("1.9", "1.10"), ("31/01/2025", "01/02/2025"), ("2025-01-01T10:00+02:00", "2025-01-01T09:00Z")]
    box.declare(COLUMNS | {"seq": "string"}, order_by="seq", **FEED)
    both = (f"U,{new},{n},2\nU,{old},{n},1" for n, (old, new) in enumerate(sound + unsound))
    assert box.load(1, "\n".join(["op,seq,id,v", *both])).quarantined == 2 * len(unsound)
    assert "declare it a timestamp" in box.quarantine()[0][1][0]
    box.load(2, "\n".join(["op,seq,id,v", *(f"U,{old},{n},1" for n, (old, _) in enumerate(sound))]))
    assert box.rows() == [(n, 2, new) for n, (_, new) in enumerate(sound)]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 20))])
def test_each_date_has_the_newest_change_of_the_files_up_to_it_in_any_order_of_arrival(box, seed):
    chance, files = random.Random(seed), [(number, []) for number in (1, 2, 2, 3, 4)]
    for seq in range(30):
        chance.choice(files)[1].append((seq, chance.randrange(5), chance.choice("UUD"), chance.randrange(3)))
    box.declare(COLUMNS, order_by="seq", **FEED)
    for number, changes in chance.sample(files, len(files)):
        lines = (f"{op},{seq},{key},{v}" for seq, key, op, v in chance.sample(changes, len(changes)))
        box.load(number, "\n".join(["op,seq,id,v", *lines]))
    for cut in (1, 2, 3, 4):
        last = {one[1]: one for one in sorted(one for number, some in files if number <= cut for one in some)}
        assert box.rows(cut) == sorted((key, v, seq) for seq, key, op, v in last.values() if op == "U")
    assert box.failed_checks() == []


@pytest.mark.parametrize("terms", [{"order_by": "seq"}, FEED | {"order_by": "lsn"}, FEED | {"order_by": ["line", "v"]}])
def test_an_order_that_cannot_work_is_an_error(box, terms):
    with pytest.raises(UsageError, match="order_by"):
        box.declare(COLUMNS, **terms)
