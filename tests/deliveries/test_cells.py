"""What a cell or an element holds is what loads. If it cannot load, the reason says why, and its advice works."""

import datetime as dt
import io
import json
import random
import zipfile

import pytest

from breadcrumbs.conformance.sandbox import LENIENT
from breadcrumbs.deliveries.readers import json_array, open_reader
from tests.deliveries.test_files import workbook

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
STRINGS = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"


def sheet_of(cells, shared=(), header="v"):
    """A workbook whose second column has these cells, given as XML: openpyxl would rewrite them."""

    def row(number, first, cell):
        return f'<row r="{number}"><c t="inlineStr"><is><t>{first}</t></is></c>{cell}</row>'

    rows = row(1, "k", f'<c t="inlineStr"><is><t>{header}</t></is></c>')
    rows += "".join(row(n + 2, n, cell) for n, cell in enumerate(cells))
    with zipfile.ZipFile(io.BytesIO(workbook(S=[]))) as empty:
        parts = {name: empty.read(name).decode() for name in empty.namelist()}
    parts["xl/worksheets/sheet1.xml"] = f'<worksheet xmlns="{MAIN}"><sheetData>{rows}</sheetData></worksheet>'
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{MAIN}">{"".join(f"<si><t>{s}</t></si>" for s in shared)}</sst>'
    listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", listed)
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return saved.getvalue()


def blanked(box, name, lines):
    """The delivered file as an erasure would write it again."""
    copy = box.project.work_dir / f"copy-{name}"
    open_reader(box.project.work_dir / name, box.contract.terms, ["k", "v"]).copy_without(lines, copy)
    return copy


ESCAPES = {
    "a_x000D_b": "a\rb",
    "_x005F_x000D_": "_x000D_",
    "box005F_1": "box005F_1",
    "_xD83D__xDE00_": "\U0001f600",
    "_xD83D_": "_xD83D_",
    "#REF!": "#REF!",
}


@pytest.mark.parametrize(
    "cell",
    ['<c t="s"><v>{n}</v></c>', '<c t="inlineStr"><is><t>{s}</t></is></c>', '<c t="str"><f>A1</f><v>{s}</v></c>'],
)
def test_a_workbooks_text_is_unescaped_once_also_after_an_erasure(box, cell):
    book = sheet_of([cell.format(n=n, s=text) for n, text in enumerate(ESCAPES)], ESCAPES)
    box.declare(**LENIENT).load(1, book, "a.xlsx")
    assert [v for _, v in box.rows()] == list(ESCAPES.values())
    box.load(2, blanked(box, "a.xlsx", [2]))
    assert [v for _, v in box.rows()] == list(ESCAPES.values())[1:]


def test_an_error_cell_is_quarantined_by_name_unless_it_is_listed_or_not_declared(box):
    errors = ["#REF!", "#N/A", "#DIV/0!", "#NAME?", "#SPILL!", "#GETTING_DATA"]
    cells = [f'<c t="e">{"<f>A1</f>" * (n % 2)}<v>{error}</v></c>' for n, error in enumerate(errors)]
    done = box.declare(**LENIENT).load(1, sheet_of(cells), "a.xlsx")
    assert (done.good, done.quarantined) == (0, len(errors))
    assert all(
        error in why and "null_values" in why for error, (_, [why], _) in zip(errors, box.quarantine(), strict=True)
    )
    box.declare(null_values=errors, **LENIENT).load(2, sheet_of(cells[1:]), "b.xlsx")
    assert [v for _, v in box.rows()] == [None] * 5
    assert box.declare({"k": "string"}, **LENIENT).load(3, sheet_of(cells, header="note"), "c.xlsx").good == 6


def test_a_json_array_is_split_alike_wherever_a_read_ends(box, monkeypatch):
    chance = random.Random(1)
    records = [{"k": f"{n:02}", "v": "".join(chance.choices('"\\[]{},:1 å\n', k=6))} for n in range(30)]
    records += [{"k": "30", "v": ":1"}]
    monkeypatch.setattr(json_array, "CHUNK", 97)
    elements = [*records, 7, {"k": "31", "v": {"a": [1, 2]}}]
    done = box.declare(**LENIENT).load(1, json.dumps(elements, indent=1, ensure_ascii=False), "a.json")
    expected = [*((record["k"], record["v"]) for record in records), ("31", '{"a":[1,2]}')]
    assert (done.source, box.rows(), box.quarantine()[0][0]) == (33, expected, 32)
    monkeypatch.undo()
    box.load(2, blanked(box, "a.json", [1, 32]))
    assert box.rows() == expected[1:] and box.tuples("select line from src.item__scd2 where k = '31'") == [(33,)]


@pytest.mark.parametrize(
    ("type_", "text", "advice", "change", "value"),
    [
        ("date", "45292", "`date_format: excel`", {"date_format": "excel"}, dt.date(2024, 1, 1)),
        ("timestamp", "45292.3541666667", "excel`", {"timestamp_format": "excel"}, dt.datetime(2024, 1, 1, 8, 30)),
        ("date", "43830", "serial number", {"date_format": "excel1904"}, dt.date(2024, 1, 1)),
        ("timestamp", "1704067201", "unix`", {"timestamp_format": "unix"}, dt.datetime(2024, 1, 1, 0, 0, 1)),
        ("date", "1704067200000", "unix_ms`", {"date_format": "unix_ms"}, dt.date(2024, 1, 1)),
        ("double", "\uff0d\uff11\uff12\uff0e\uff15", "normalize_digits", {"normalize_digits": True}, -12.5),
        ("date", "\u0662\u0660\u0662\u0664-01-01", "normalize_digits", {"normalize_digits": True}, dt.date(2024, 1, 1)),
        ("int", "N/A", "null_values", {"null_values": "N/A"}, None),
        ("date", "#VALUE!", "spreadsheet's error", {"null_values": "#VALUE!"}, None),
        ("date", "2024_01_31", "`date_format`", {"date_format": "%Y_%m_%d"}, dt.date(2024, 1, 31)),
        ("date", "2024-01-01 08:30:00", "a timestamp", "timestamp", dt.datetime(2024, 1, 1, 8, 30)),
        ("int", "3000000000", "wider type", "bigint", 3_000_000_000),
    ],
)
def test_a_reason_names_its_cause_and_following_it_loads_the_value(box, type_, text, advice, change, value):
    held = box.declare({"k": "string", "v": type_}).load(1, f"k;v\na;{text}")
    assert held.status == "held" and advice in held.reason and text not in held.reason
    wider, terms = (change, {}) if isinstance(change, str) else (type_, change)
    box.declare({"k": "string", "v": wider}, **terms).load(2, f"k;v\na;{text}\n")
    assert box.rows() == [("a", value)]


def test_a_value_that_no_setting_allows_still_has_a_cause(box):
    box.declare({"k": "int", "d": "date", "n": "int", "b": "boolean"}, date_format="excel", **LENIENT)
    box.load(1, "k,d,n,b\n1,2025-02-30,,\n2,45292.5,,\n3,,5 kg,\n4,,,ja\n5,2025-02-03,,")
    causes = ["no such day", "time of day", "a unit", "none of true"]
    assert all(cause in why for cause, (_, [why], _) in zip(causes, box.quarantine(), strict=True))
    assert box.rows() == [(5, dt.date(2025, 2, 3), None, None)]
