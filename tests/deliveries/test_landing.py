import os
import sys

import pytest

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import LENIENT, day
from tests.history.support import open_box


def drop(box, name, text):
    path = box.project.landing / box.dataset / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def waiting(box, wait=False):
    return [arrival.name for arrival in deliveries.pending(box.project, box.warehouse, wait=wait)]


def test_a_new_file_an_old_file_and_a_correction_in_place_are_three_loads(box):
    first = drop(box.declare(**LENIENT), "a_2025-01-02.csv", "k,v\na,1")
    box.load_pending()
    drop(box, "a_20250103.csv", "k,v\na,3")
    os.utime(drop(box, "a_2025_01_01.csv", "k,v\na,0"), (0, 0))
    was = first.stat()
    first.write_text("k,v\na,2")
    os.utime(first, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert [done.tag for done in box.load_pending()] == [box.tag(1), box.tag(2, 2), box.tag(3)]
    first.unlink()
    assert waiting(box) == [] and box.rows(2) == [("a", "2")]


def test_x_y_x_are_three_deliveries_and_a_repeat_is_none(box):
    box.declare()
    for value in "XXYX":
        box.deliver(1, f"k,v\na,{value}")
    assert [done.n for done in box.load_pending()] == [1, 2, 3]
    assert (box.in_force(), box.rows(), waiting(box)) == (box.tag(1, 3), [("a", "X")], [])


def test_deliveries_load_in_the_order_given(box):
    for number in (3, 1, 2):
        box.declare().deliver(number, f"k,v\na,{number}")
    assert [done.date for done in box.load_pending()] == [day(3), day(1), day(2)]


def test_a_file_just_written_waits_for_the_next_tick(tmp_path):
    with open_box(tmp_path, settle_seconds=0.5) as box:
        drop(box.declare(), "2025-01-01.csv", "k,v\na,1")
        drop(box, "2025-01-02.csv.part", "k,v")
        assert (waiting(box), waiting(box, wait=True)) == ([], ["2025-01-01.csv"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file is open for writing")
def test_a_stalled_writer_s_file_is_not_listed_until_it_is_closed(box):
    with drop(box.declare(), "2025-01-01.csv", "k,v\na,1").open("a"):
        assert waiting(box, wait=True) == []
    assert waiting(box) == ["2025-01-01.csv"]


def test_a_folder_waits_for_its_marker(box):
    drop(box.declare(marker="_SUCCESS"), "date=2025-01-01/part-0.csv", "k,v\na,1")
    assert waiting(box) == []
    drop(box, "date=2025-01-01/_SUCCESS", "")
    assert [done.good for done in box.load_pending()] == [1]


def test_a_file_with_no_date_is_refused_once_and_not_ignored(box):
    drop(box.declare(), "items.csv", "k,v\na,1")
    [done] = box.load_pending()
    assert done.status == "refused" and "no reporting date" in done.reason and waiting(box) == []
