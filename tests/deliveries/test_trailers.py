"""Trailers and total rows are not records, a file is held against them, and a record is never taken for one."""

from decimal import Decimal

import pytest

from breadcrumbs.deliveries.removal.erasure import erase
from tests.deliveries.test_files import workbook

NARROW, WIDE = {"k": "string", "v": "decimal(9,2)"}, {"k": "string", "name": "string", "v": "decimal(9,2)"}
TWO, THREE = "k,v\na,10\nb,20\n", "k,name,v\na,Ann,10\nb,Bo,20\n"
BY_ID = {"k": "int", "name": "string", "v": "decimal(9,2)"}
NUMBERED = "k,name,v\n1,Ann,10\n2,Bo,20\n"


@pytest.mark.parametrize(
    ("columns", "records", "endings"),
    [
        (NARROW, TWO, {"Total,30.00": "v", "TRAILER,2": "(records)", "***END OF FILE***": "", ",30": "v"}),
        (NARROW, TWO, {"\nGesamt:,€30\n\nEOF\n": "v", "(2 rows affected)": "(records)", "合計,30": "v"}),
        (NARROW, TWO, {"-----,---\n,30\n=====,===": "v"}),
        (WIDE, THREE, {"9,2,30": "(records) v", "Grand Total,(all),30": "v"}),
        (WIDE, THREE, {"File Creation Time: 0115202408:30,,": "", "T,20250101,2,0003000": "(records) v"}),
        (BY_ID, NUMBERED, {",Grand total,30\nChecked by the night shift,,": "v", "TRL000002": "(records)"}),
    ],
)
def test_a_trailer_is_dropped_with_a_note_and_what_it_says_is_checked(box, columns, records, endings):
    box.declare(columns)
    for number, (ending, checked) in enumerate(endings.items(), 1):
        done = box.load(number, records + ending)
        assert (done.status, done.good, done.quarantined) == ("loaded", 2, 0), (ending, done.reason)
        assert done.source - 2 == done.dropped == done.trailers == len([line for line in ending.split("\n") if line])
        assert " ".join(sorted(done.reading.get("control", {}))) == checked and "not a record" in done.notes[0]
    assert sum(row[-1] for row in box.rows()) == 30 and box.failed_checks() == []


def test_a_file_that_its_trailer_contradicts_is_not_loaded(box):
    box.declare(BY_ID)
    for ending, status, cause in (
        ("TRAILER,3", "refused", "2 records where line 4"),
        ("Total,,35", "refused", "v adds up to 30.00"),
        ("TRAILER,2,35.00", "held", "v adds up to 30.00"),
        ("Total amount due: 35.00", "held", "v adds up to 30.00"),
        ("3,Cy,x\nTotal,,35", "held", "v adds up to 30.00"),
    ):
        done = box.load(1, NUMBERED + ending)
        assert done.status == status and cause in done.reason, ending


def test_records_that_only_look_like_totals_load(box):
    files = [
        THREE + "Total,Paris,45",
        THREE + "c,Total,45",
        THREE + "c,Cy,30",
        THREE + "zz,,",
        THREE + "c,,30",
        THREE + "T,AT&T,2",
        "k,name,v\na,Ann,10\nTotal,Paris,10\nb,Bo,20",
        "k,name,v\nrow 1,,10\nrow 2,,20\nrow 3,,2",
        "k,name,v\na,,10\nb,,20\nTotal Fitness,,45",
        "k,name,v\nRe: a,x,1\nRe: b,,",
        "k,name,v\nALL,Allstate,31\nBA,Boeing,10\nNET,Cloudflare,20",
        "k,name,v\nAnn,,10\nBob,,20\nCat,,30",
        "k,name,v\n7,2,10\n8,2,20\n9,2,30",
    ]
    box.declare(WIDE, max_deleted=1)
    for number, content in enumerate(files, 1):
        done = box.load(number, content)
        assert (done.status, done.good) == ("loaded", content.count("\n")), (content, done.reason)


@pytest.mark.parametrize(
    "content",
    [
        TWO + "Total,45",
        "k,v\na,10\nTotal,10",
        "k,v\nTotal,30\na,10\nb,20",
        TWO + "Subtotal,31\nc,1",
        TWO + "T,2",
        TWO + "TRAILER,2\nc,1",
        "k,v\na,1.25\nb,2.5\nCyfanswm,3.75",
        TWO + "All,30",
        "k,v\nA1,10\nA2,20\nCyfanswm,30",
        "k,v\nAll,30\na,10\nb,20",
        TWO + "North,30\nc,1\nd,3\nSouth,4\nOverall,34",
    ],
)
def test_a_doubtful_row_holds_the_file_and_the_setting_loads_it(box, content):
    held = box.declare(NARROW, max_quarantined=1).load(1, content)
    assert (held.status, held.quarantined) == ("held", 1) and "may be a record, or a trailer" in held.reason
    box.declare(NARROW, trailer=False)
    assert box.decide("reload", held.tag).good == content.count("\n")


def test_subtotals_are_not_records_and_one_that_is_wrong_holds_the_file(box):
    content = "k,v\na,5\nNorth total,5\nb,10\nc,20\nSouth total,30\nd,1\ne,2\nWest total,{}\nGrand total,38"
    done = box.declare(NARROW).load(1, content.format(3))
    assert (done.status, done.good, done.trailers, done.reading["control"]) == ("loaded", 5, 4, {"v": "38"})
    assert "line 9" in box.load(2, content.format(4)).reason


def test_a_file_that_lacks_the_usual_trailer_is_held(box):
    box.declare(NARROW)
    for number in (1, 2, 3):
        box.load(number, TWO + "***END***\n" + " , \n" * 50)
    held = box.load(4, TWO)
    assert held.status == "held" and "may be cut short" in held.reason
    box.decide("accept", held.tag)
    assert box.load(5, TWO).status == "loaded"


def test_a_rule_or_a_subtotal_does_not_stand_in_for_the_usual_trailer(box):
    cut = "k,v\n-,----\na,10\nb,20\nSubtotal,30\nc,1\nd,2\nSubtotal,3\ne,4\n"
    box.declare(NARROW)
    assert [box.load(number, cut + "Total,37").good for number in (1, 2, 3)] == [5] * 3
    assert "may be cut short" in box.load(4, cut).reason


def test_a_total_beside_an_average_is_doubted_and_one_in_a_field_of_its_own_is_checked(box):
    box.declare(NARROW | {"price": "decimal(9,2)"}, max_quarantined=1)
    assert box.load(1, "k,v,price\na,10.25,2\nb,20.5,4\nPortfolio,30.75,3").status == "held"
    lines = '{"k": "a", "v": 10, "price": 1}\n{"k": "b", "v": 20, "price": 2}\n{"total": %d}'
    assert [box.load(2, lines % total, "a.jsonl").status for total in (31, 30)] == ["refused", "loaded"]


def test_a_described_trailer_must_be_there_and_agree(box):
    trailer = {"lines": "9{:8}{rows:4}{v}", "also_counts": 2, "implied_decimals": 2}
    box.declare(NARROW, trailer=trailer, control="required")
    done = box.load(1, TWO + "Total,5\n92025010100050003500\n")
    assert (done.status, done.good, done.reading["control"]) == ("loaded", 3, {"(records)": "3", "v": "35.00"})
    assert "does not end with" in box.load(2, TWO).reason
    assert "2 records where" in box.load(3, TWO + "92025010100050003000").reason
    assert "adds up to 30.00" in box.load(4, TWO + "92025010100040003100").reason


def test_a_trailer_with_a_figure_meets_a_required_control_and_a_control_file_counts_records(box):
    box.declare(NARROW, control="required")
    assert "requires a row count" in box.load(1, TWO + "***END***").reason
    assert box.load(2, TWO + "TRAILER,2").status == "loaded"
    assert box.load(3, TWO + "Total,30", rows=2, totals={"v": 30}).status == "loaded"


def test_each_format_and_each_part_may_have_one(box, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    (folder / "a.csv").write_text('"k";"v";"name"\n"a";"1,5";""\n"b";"2";"x"\nTRAILER;2;3,50;end\n')
    (folder / "b.xlsx").write_bytes(workbook(S=[list(WIDE), ["c", "x", 1], ["d", "y", 2], ["Total", None, "=C2+C3"]]))
    (folder / "c.jsonl").write_text('{"k": "e", "name": "z", "v": 4}\n{"record_count": 1}')
    done = box.declare(WIDE).load(1, folder)
    assert (done.status, done.good, done.trailers, box.rows()[0]) == ("loaded", 5, 3, ("a", None, Decimal("1.5")))


def test_a_copy_that_an_erasure_has_thinned_is_reloaded_without_its_total(box):
    first = box.declare(NARROW).load(1, TWO + "Total,30")
    erase(box.project, box.warehouse, box.dataset, ["a"], "steward", "request")
    again = box.decide("reload", first.tag)
    assert (again.status, again.trailers, box.rows(), box.failed_checks()) == ("loaded", 1, [("b", 20)], [])


def test_no_reason_or_note_quotes_a_personal_figure(box):
    box.declare({"k": "int", "pay": {"data_type": "int", "meta": {"pii": True}}})
    wrong, right = box.load(1, "k,pay\n1,7111\nTotal,7222"), box.load(2, "k,pay\n1,7111\nTotal,7111")
    told = str([wrong.reason, right.notes, right.reading])
    assert (wrong.status, right.status) == ("refused", "loaded") and "7111" not in told and "7222" not in told


def test_a_keyless_copy_of_the_only_record_is_a_total_only_where_the_sender_writes_those(box):
    box.declare(NARROW, max_quarantined=1, max_deleted=1)
    first, _, usual = (box.load(n, text) for n, text in enumerate(("k,v\na,10\n,10", TWO + ",30", "k,v\na,7\n,7"), 1))
    assert [(one.quarantined, one.trailers) for one in (first, usual)] == [(1, 0), (0, 1)]
