"""Files as people send them: the same rows as from a clean one, or a message that names the cause."""

import datetime as dt
import gzip
import io
import json
import re
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import LENIENT
from breadcrumbs.deliveries.readers import delimited
from breadcrumbs.deliveries.readers import parquet as parquet_reader
from breadcrumbs.deliveries.readers import workbook as workbook_reader
from breadcrumbs.deliveries.staging.raw import Parts

COLUMNS = {"code": "string", "full_name": "string", "amount": "decimal(10,2)", "since": "date"}
ROWS = [("007", "Åse, Jr", Decimal("1234.50"), dt.date(2025, 1, 31)), ("NA", None, Decimal(2), dt.date(2025, 2, 1))]
CLEAN = 'code,full_name,amount,since\n007,"Åse, Jr",1234.50,2025-01-31\nNA,,2,2025-02-01\n'


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()


AS_JSON = "\n".join(json.dumps(dict(zip(COLUMNS, row, strict=True)), default=str) for row in ROWS)
AS_ARRAY = json.dumps([json.loads(line) for line in AS_JSON.splitlines()], indent=2, ensure_ascii=False)
SAME = {
    "clean.csv": CLEAN,
    "windows.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "spaced.csv": CLEAN.replace(",", ", ").replace(",  Jr", ", Jr").replace("NA, ,", 'NA, "",'),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "titled.csv": 'Report of "codes"\n\n' + CLEAN.replace("\nNA", "\n\n,,,\n  \nNA") + "\n\n",
    "european.csv": "sep=;\nSince;FULL NAME;Code;Amount;\n31.01.2025;Åse, Jr;007;1.234,50;\n1.2.2025;;NA;2;",
    "american.tsv": "code\tFullName\tamount\tsince\n007\tÅse, Jr\t1,234.5\t1/31/2025\nNA\t\t2.000\t2/1/2025 0:00",
    "words.txt": "code|full_name|amount|since\n007|Åse, Jr|1.2345E+03|Jan 31, 2025\nNA||+2 |20250201",
    "quoted.csv": '"code","full_name","amount","since"\n'
    '"007","Åse, Jr","1234.5","2025-01-31"\n"NA","","2","2025-02-01"',
    "spare_comma.csv": '"code","full_name","amount","since",\n'
    '"007","Åse, Jr","1234.5","2025-01-31",\n"NA","","2","2025-02-01",\n',
    "records_end_in_commas.csv": CLEAN.replace("31\n", "31,\n").replace("01\n", "01,\n"),
    "header_ends_in_a_comma.csv": CLEAN.replace("since", "since,"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": AS_JSON.replace('"1234.50"', "1234.50").replace('"full_name": null, ', "") + "\n\n",
    "lines.ndjson.gz": gzip.compress(AS_JSON.encode()),
    "lines.json": AS_JSON,
    "indented.json": "\ufeff\r\n" + AS_ARRAY.replace("\n", "\r\n"),
    "one_line.json.gz": gzip.compress(f"[{','.join(AS_JSON.splitlines())}]".encode()),
    "typed.parquet": parquet(**dict(zip(COLUMNS, zip(*ROWS, strict=True), strict=True))),
    "book.xlsx": workbook(Notes=[["Read me"]], Data=[["Codes"], [], list(COLUMNS), ROWS[0], [], ROWS[1]]),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_rows(box, name):
    done = box.declare(COLUMNS).load(1, SAME[name], name)
    assert (done.status, done.source, done.good) == ("loaded", 2, 2), (done.reason, box.quarantine())
    assert box.rows() == ROWS
    assert ("above the header" in str(done.notes)) == (name in ("titled.csv", "european.csv", "book.xlsx"))


def test_where_records_end_in_a_delimiter_one_with_a_value_there_is_broken(box):
    done = box.declare(**LENIENT).load(1, "k,v\na,1,\nb,2,\nc,Smith, J\nd,4,\n")
    assert (done.good, [(line, text) for line, _, text in box.quarantine()]) == (3, [(4, "c,Smith, J")])


def test_the_contract_can_state_how_a_file_is_written(box):
    box.declare(COLUMNS, delimiter="~", encoding="cp1252", null_values="-", date_format="%m%d%y", decimal_mark=",")
    box.load(1, "code~full_name~amount~since\n007~Åse, Jr~1.234,5~013125\nNA~-~2~020125".encode("cp1252"))
    assert box.rows() == ROWS


def with_column(values):
    return parquet(**{name: ["1"] for name in COLUMNS}, other=values)


def with_unknown_compression(archive):
    """Gives each entry in a zip's directory the method 99."""
    return re.sub(rb"(?s)(PK\x01\x02.{6})..", rb"\1c\0", archive)


UNREADABLE = {
    "empty.csv": (b"", "is empty"),
    "latin.csv": (CLEAN.encode("cp1252"), "set `encoding`"),
    "short.csv": ("code,name,amount,since\n1,2,3,4", "lacks the declared column full_name (it has name;"),
    "headless.csv": (CLEAN.partition("\n")[2], "no header"),
    "twice.csv": ("Code,CODE,full_name,amount,since", "2 columns that could be code"),
    "unclosed.csv": (CLEAN + 'x,"open,1,2025-01-01\ny,b,1,2025-01-01\n', "quote opened on line 4"),
    "long.csv": (CLEAN + "x" * 2**23, "longer than the limit"),
    "wide.csv": (",".join(COLUMNS) + ",x" * 5000, "limit of 4,000 columns"),
    "cut.csv.gz": (SAME["packed.csv.gz"][:-12], "cut short"),
    "cut.parquet": (SAME["typed.parquet"][:-20], "cut short"),
    "cut.xlsx": (SAME["book.xlsx"][:900], "cut short"),
    "packed.xlsx": (with_unknown_compression(SAME["book.xlsx"]), "damaged workbook"),
    "bytes.parquet": (with_column(pa.array([b"\xff"])), "damaged"),
    "latin.parquet": (with_column(pa.array([b"\xc5se"]).view(pa.string())), "damaged"),
    "latin_list.parquet": (with_column(pa.array([[b"\xc5se"]]).view(pa.list_(pa.string()))), "damaged"),
    "nested.parquet": (with_column(pa.array([[Decimal(1)]], pa.list_(pa.decimal256(50, 0)))), "nested columns"),
    "two.xlsx": (workbook(A=[list(COLUMNS)], B=[list(COLUMNS)]), "set `sheet`"),
    "numbers.json": ("[\n1\n]", "holds no JSON object"),
    "none.json": ("[ ]", "holds no JSON object"),
    "object.json": ('{\n"code": 1\n}', "one whole object on each line"),
    "cut.json": (AS_ARRAY[:-30], "cut short"),
    "two.json": (AS_ARRAY * 2, "more after its array"),
    "commaless.json": (AS_ARRAY[:-1] + ", {} {}]", "not valid JSON, in elements 1 to 3"),
    "old.xls": (b"\xd0\xcf", ".xls files are not read"),
}


def test_an_unreadable_file_is_refused_with_its_cause_and_blocks_nothing(box):
    box.declare(COLUMNS)
    for name, (content, _) in UNREADABLE.items():
        box.deliver(1, content, name)
    box.deliver(2, CLEAN)
    *refused, loaded = box.load_pending()
    for done, (name, (_, cause)) in zip(refused, UNREADABLE.items(), strict=True):
        assert done.status == "refused" and cause in done.reason and name in done.reason
        assert "Jr" not in done.reason, "the ledger must not hold values"
    assert (loaded.status, box.rows(1), box.rows(2), box.failed_checks()) == ("loaded", [], ROWS, [])


@pytest.mark.parametrize("bug", [pa.ArrowInvalid, KeyError])
@pytest.mark.parametrize(
    ("name", "owner", "function"),
    [
        ("clean.csv", delimited, "_matches"),
        ("spaced.csv", delimited, "_unpadded"),
        ("typed.parquet", parquet_reader, "_as_text"),
        ("book.xlsx", workbook_reader, "_text"),
        ("titled.csv", Parts, "_as_columns"),
    ],
)
def test_a_bug_of_ours_is_not_recorded_as_a_bad_file(box, monkeypatch, name, owner, function, bug):
    def broken(*_):
        raise bug("ours")

    box.declare(COLUMNS).deliver(1, SAME[name], name)
    with monkeypatch.context() as patch, pytest.raises(bug, match="ours"):
        patch.setattr(owner, function, broken)
        box.load_pending()
    assert deliveries.deliveries(box.warehouse) == []
    assert [done.status for done in box.load_pending()] == ["loaded"] and box.rows() == ROWS


@pytest.mark.parametrize(
    ("type_", "text", "advice"),
    [
        ("date", "01/02/2025", "date_format"),
        ("date", "13/01/25", "date_format"),
        ("int", "1.000", "decimal_mark"),
        ("decimal(9,3)", "1,234", "decimal_mark"),
        ("bigint", "1.23457E+11", "lose digits"),
    ],
)
def test_an_ambiguous_value_is_held_with_the_line_and_the_setting(box, type_, text, advice):
    done = box.declare({"k": "string", "v": type_}).load(1, f"k;v\na;{text}")
    assert done.status == "held" and "line 2" in done.reason and advice in done.reason
    assert text in box.quarantine()[0][2]


def test_a_fraction_after_many_clean_rows_is_quarantined_on_its_line(box):
    lines = "".join(f"{n},{n},{'x' * 200}\n" + ("odd\n" if n == 7 else "") for n in range(25_000))
    done = box.declare({"k": "int", "v": "int", "w": "string"}).load(1, f"k,v,w\n{lines}25000,2.6,x\n")
    assert (done.status, done.good, [line for line, _, _ in box.quarantine()]) == ("loaded", 25_000, [10, 25_003])
    assert box.tuples("select line from src.item__scd2 where k in (7, 8, 24999) order by k") == [(9,), (11,), (25_002,)]


@pytest.mark.parametrize("line", ["Smith, J,b,1", "Smith,b,1,", "Smith,b", '"Smith" J,b,1'])
def test_a_broken_record_keeps_its_text_and_its_key_does_not_look_deleted(box, line):
    box.declare(dict.fromkeys(("name", "k", "v")), key="k", **LENIENT).load(1, "name,k,v\nx,a,0\nx,b,0\nx,c,0")
    done = box.load(2, f'name,k,v\n"two\nlines",a,1\n{line}\nx,d,1')
    assert (done.good, done.quarantined, done.carried, done.removed) == (2, 1, 1, 1)
    assert [(n, record) for n, _, record in box.quarantine()] == [(4, line)]
    assert [(k, v) for _, k, v in box.rows()] == [("a", "1"), ("b", "0"), ("d", "1")]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1, 2, 0)])
def test_conflicting_and_spare_records_are_quarantined_in_any_order(box, order):
    lines = ["k1,red", "k1,blue", "k2,green", "k2,green"]
    done = box.declare(**LENIENT).load(1, "\n".join(["k,v", *(lines[n] for n in order)]))
    assert (done.source, done.good, done.quarantined, box.rows()) == (4, 1, 3, [("k2", "green")])


def test_json_numbers_keep_every_digit_and_a_cut_line_carries_its_key(box):
    box.declare({"k": "int", "v": "decimal(30,10)", "w": "string"}, **LENIENT).load(1, "k,v,w\n2,1,x")
    box.load(2, '{"k": 1, "v": 12345678901234567890.0123456789, "w": {"a": 1}}\n{"k": 2, "v": 3', "a.jsonl")
    assert box.rows() == [(1, Decimal("12345678901234567890.0123456789"), '{"a":1}'), (2, 1, "x")]


def test_typed_files_are_not_rounded_either(box):
    box.declare({"k": "bigint", "v": "decimal(9,2)", "t": "timestamp"}, **LENIENT)
    instants = pa.array([0, 0, 1], pa.timestamp("ns", "Asia/Tokyo"))
    box.load(1, parquet(k=[1e15, 2.0, 3.0], v=[0.1, 0.1 + 0.2, 1.0], t=instants), "a.parquet")
    assert box.rows() == [(10**15, Decimal("0.1"), dt.datetime(1970, 1, 1))] and len(box.quarantine()) == 2


def test_a_formula_that_was_never_calculated_is_not_taken_for_an_empty_cell(box):
    box.declare(**LENIENT).load(1, workbook(S=[["k", "v"], ["a", "=1+1"], ["b", 2]]), "a.xlsx")
    assert box.rows() == [("b", "2")] and "formula" in box.quarantine()[0][1][0]


def test_a_folder_of_parts_is_one_delivery(box, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    (folder / "a.csv").write_text("k,v\na,1\nc,1\nk,v")
    (folder / "b.parquet").write_bytes(parquet(V=["2", "9"], K=["b", "c"], extra=[1, 2]))
    (folder / "_SUCCESS").touch()
    done = box.declare(**LENIENT).load(1, folder)
    assert (done.source, done.quarantined, len(done.files), box.rows()) == (5, 3, 2, [("a", "1"), ("b", "2")])
    assert box.tuples("select file, line from src.item__scd2 where k = 'b'") == [(f"{done.name}/b.parquet", 1)]


def test_names_and_values_stay_text_in_sql(box):
    names = ('a"; drop table x; --', "it's", "valid_from", "select")
    box.declare(dict.fromkeys(names), rules={"o'k": "\"it's\" <> ''"}, **LENIENT)
    box.load(1, "a drop table x,it's,valid_from,select,e,E,\0\n'); --,\\,%s,?,,,\n,,x,,,,", 'o\'brien "1".csv')
    assert box.timeline() == [("'); --", "\\", "%s", "?", 1, None)] and box.failed_checks() == []


@pytest.mark.parametrize(
    ("line", "values"), [("a;1,234;0.5", (1234, Decimal("0.5"))), ("a;1.234;0,5", (1234, Decimal("0.5")))]
)
def test_one_column_can_prove_the_decimal_mark_of_another(box, line, values):
    box.declare({"k": "string", "v": "decimal(9,3)", "w": "decimal(9,3)"}).load(1, f"k;v;w\n{line}")
    assert box.rows() == [("a", *values)]
