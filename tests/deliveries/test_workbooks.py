"""A workbook's cell is what the sheet shows, and only the cells that hold something cost anything."""

import io
from decimal import Decimal
from zipfile import ZipFile

import openpyxl

from breadcrumbs.conformance.sandbox import LENIENT
from breadcrumbs.deliveries.readers import open_reader
from breadcrumbs.deliveries.removal.erasure import erase
from tests.deliveries.test_cells import sheet_of
from tests.deliveries.test_packing import zipped


def edited(book, old, new):
    """A workbook with some of its sheet's XML replaced."""

    with ZipFile(io.BytesIO(book)) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    assert old in parts[sheet]
    return zipped(parts | {sheet: parts[sheet].replace(old, new)})


def drawn(rows, merged=(), formats=()):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, format_ in dict(formats).items():
        book.active[cell].number_format = format_
    book.save(saved)
    return saved.getvalue()


def test_a_computed_cell_is_what_the_sheet_shows_also_after_an_erasure(box):
    values = [100.1 - 100, 0.1 + 0.2 - 0.3, 1234567890.12, 10 / 3, 2.675, 10 / 3]
    rows = [["k", "v"], *enumerate(values), [6, 1.005], [7, 100.1 - 100], [8, 1]]
    book = drawn(rows, formats=dict.fromkeys(("B5", "B6", "B8"), '#,##0.00 "€"'))
    for line in range(2, 8):
        start = f'<c r="B{line}"' + (' s="1"' if line in (5, 6) else "") + ' t="n">'
        book = edited(book, start, f"{start}<f>1</f>")
    done = box.declare({"k": "int", "v": "decimal(14,2)"}, **LENIENT).load(1, book, "a.xlsx")
    shown = {0: "0.1", 1: "0", 2: "1234567890.12", 3: "3.33", 4: "2.68", 7: "0.1", 8: "1"}
    assert box.rows() == [(k, Decimal(v)) for k, v in shown.items()] and "as the sheet shows them: 5" in done.notes[0]
    before = box.rows()
    erase(box.project, box.warehouse, box.dataset, ["8"], "steward", "request")
    assert box.decide("reload", done.tag).quarantined == 2 and box.rows() == before[:-1]


def test_merged_cells_have_the_merged_value_also_once_their_first_row_is_erased(box):
    rows = [["k", "region", "town"], ["a", "North", "x"], ["b", None, "y"], [], ["c", "Oslo"], ["Source: our survey"]]
    done = box.declare(dict.fromkeys(rows[0])).load(1, drawn(rows, ["B2:B4", "B5:C5", "A6:C6"]), "a.xlsx")
    assert box.rows() == [("a", "North", "x"), ("b", "North", "y"), ("c", "Oslo", "Oslo")] and done.trailers == 1
    erase(box.project, box.warehouse, box.dataset, ["a"], "steward", "request")
    assert box.decide("reload", done.tag).good == 2 and box.rows() == [("b", "North", "y"), ("c", "Oslo", "Oslo")]


def test_a_row_past_the_limit_is_refused_and_a_far_one_is_read_without_those_between(box):
    book = sheet_of(["<c><v>1</v></c>"] * 2)
    box.declare(**LENIENT)
    assert "limit of 1,048,576 rows" in box.load(1, edited(book, 'r="3"', 'r="2000000000"'), "a.xlsx").reason
    assert box.load(2, edited(book, 'r="3"', 'r="1048576"'), "b.xlsx").good == 2
    assert open_reader(box.project.work_dir / "b.xlsx", box.contract.terms, ["k", "v"]).count() == 2


def test_empty_cells_far_to_the_right_make_no_columns(box):
    book = sheet_of([f'<c><v>1</v></c><c r="XFD{n + 2}" s="0"/>' for n in range(2000)])
    done = box.declare().load(1, edited(book, "<t>v</t></is></c>", '<t>v</t></is></c><c r="XFD1"/>'), "a.xlsx")
    assert (done.good, done.notes) == (2000, [])
