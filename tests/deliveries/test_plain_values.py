"""Typing values on their way to the engine changes no verdict, value or reason: the engine's own SQL is the judge."""

import csv
import io
import json
from dataclasses import replace

import pyarrow as pa
import pytest

from breadcrumbs.conformance.sandbox import LENIENT, Sandbox
from breadcrumbs.deliveries.values.plain_values import PlainValues
from tests.history.support import make_project
from tests.warehouse.spark import spark_port, spark_target  # noqa: F401

NUMBERS = ["0", "-0", "7", "007", "+7", " 7", "7\n", "-12", "1.5", "1.50", "-0.00", "0.05", ".5", "5.", "0.00000001"]
NUMBERS += ["1.505", "9999", "32767", "32768", "2147483648", "9" * 18, "9" * 19, "1e3", "0x10", "1_0", "NaN", "\u0667"]
DAYS = ["2025-01-02", "2024-02-29", "2025-02-29", "2025-04-31", "2025-12-31", "1500-03-01", "0000-01-01", "2025-1-2"]
DAYS += ["2000-02-29", "2100-02-29", "1996-02-29", "2010-02-29"]
TIMES = [f"2025-01-02{time}" for time in (" 03:04:05", "T03:04:05.5Z", " 24:00:00", " 03:04:05.1234567", "Z")]
TEXTS = {
    **dict.fromkeys(["smallint", "bigint", "decimal(6,2)", "decimal(2,2)", "decimal(38,8)", "double"], NUMBERS),
    **dict.fromkeys(["date", "timestamp"], DAYS + TIMES),
    "boolean": ["true", "False", "T", "n", "YES", "1", "0", "tRuE", " y", "on"],
    "string": ["a", " ", " a", "é", "\t"],
}
ABSENT = ["", "NULL", " null", "\\N", "-12"]


def as_csv(*rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


@pytest.fixture(scope="module")
def target(request):
    if getattr(request, "param", None) == "spark":
        return spark_target(request.getfixturevalue("spark_port"))
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def both_ways(target, tmp_path):
    def load(columns, content, **terms):
        project, seen = make_project(tmp_path, target), []
        for early in (True, False):
            with project.warehouse() as warehouse:
                warehouse.can = replace(warehouse.can, casts_text_slowly=early)
                box = Sandbox(project, warehouse, table=f"t{abs(hash(tmp_path))}_{early:d}")
                done = box.declare(columns, **LENIENT, **terms).load(1, content)
                assert done.status == "loaded" and done.good, done.reason
                seen.append((repr(box.rows()), box.quarantine(), done.source, done.dropped))
        assert seen[0] == seen[1]

    return load


@pytest.mark.postgres
@pytest.mark.parametrize("type_", TEXTS)
def test_each_spelling_of_a_value_is_judged_as_the_engine_judges_it(both_ways, type_):
    # Each key comes once, and then twice, so that quarantine shows the text of every value as it was delivered.
    rows = [(f"{n}{copy}", text) for n, text in enumerate(TEXTS[type_] + ABSENT) for copy in "abb"]
    both_ways({"k": "string", "v": type_}, as_csv("kv", *rows, "kv", ("", ""), ("", "7"), "abc"))


@pytest.mark.spark
@pytest.mark.parametrize("target", ["spark"], indirect=True)
def test_spark_judges_them_alike_too(both_ways):
    columns = {f"v{n}": type_ for n, type_ in enumerate(TEXTS)}
    cases = [(name, text) for name, type_ in columns.items() for text in TEXTS[type_] + ABSENT]
    rows = [
        (f"{n}{copy}", *(text if name == filled else "" for name in columns))
        for n, (filled, text) in enumerate(cases)
        for copy in "abb"
    ]
    both_ways({"k": "string", **columns}, as_csv(["k", *columns], *rows))


@pytest.mark.postgres
@pytest.mark.parametrize(
    "terms",
    [
        {},
        {"null_values": ["-12", "x"], "required": ["v"]},
        {"allow_empty_key": True, "null_values": ["x"]},
        {"rules": {"small": "k < 3"}},
        {"filter": "k <> 2"},
        {"date_format": "%Y-%d-%m"},
    ],
)
def test_the_contracts_terms_hold_for_plain_records(both_ways, terms):
    rows = [(key, "2025-01-02", text) for key, text in zip([1, 2, 3, 4, 5, "05", "", -12], "ax aaaaa", strict=True)]
    both_ways({"k": "integer", "d": "date", "v": "string"}, as_csv("kdv", *rows), **terms)


@pytest.mark.postgres
def test_odd_values_get_the_rows_and_reasons_that_duckdb_gives(target, tmp_path):
    spaces = ["\u00a0", "\u3000", "\u00a0NULL", "\u20037", "\x0b7", "7\n", "\u00a0y", "x\n1"]
    odd = [*NUMBERS, *spaces, "1e-400", "0e5", "2025-01-02T03:04:05+16:00", "2025-01-02T03:04:05+05:30", *ABSENT]
    columns = {"k": "integer", "v": "decimal(6,2)", "x": "double", "at": "timestamp", "is": "boolean"}
    rows = [[text if name == at else "" for name in columns] for at in columns for text in odd]
    content = as_csv(columns, *([row[0] or 100 + n, *row[1:]] for n, row in enumerate(rows)), columns)
    seen = []
    for name, connection in (("duckdb", None), ("postgres", target)):
        project = make_project(tmp_path / name, connection)
        with project.warehouse() as warehouse:
            box = Sandbox(project, warehouse).declare(columns, **LENIENT)
            box.load(1, content)
            seen.append((repr(box.rows()), [(line, why, json.loads(record)) for line, why, record in box.quarantine()]))
    assert seen[0] == seen[1]


@pytest.mark.postgres
def test_a_files_decimal_comma_also_holds_for_values_that_looked_plain(both_ways):
    both_ways({"k": "integer", "v": "decimal(9,3)"}, as_csv("kv", (1, "1.234"), (2, "1.234,5"), (3, "12")))


@pytest.mark.postgres
def test_a_file_of_plain_records_alone_still_has_its_repeated_keys_found(both_ways):
    both_ways({"k": "integer", "d": "date"}, as_csv("kd", (1, "2024-02-29"), (2, "2025-01-02"), (2, "2025-01-03")))


def test_a_plain_record_is_sent_without_the_texts_that_print_back(box):
    contract = box.declare({"k": "integer", "v": "decimal(6,2)"}).contract
    texts = {"shape": pa.nulls(4, pa.string()), "t0": ["1", "02", "3", None], "t1": ["1.50", None, "1,5", "1.5"]}
    values = PlainValues(contract, {"c0": "t0", "c1": "t1"}, {"t0": "k", "t1": "v"})
    sent = values.added_to(pa.table(texts).to_reader()).read_all().to_pydict()
    assert sent["plain"] == [True, True, False, False]
    assert (sent["t0"], sent["t1"]) == ([None, "02", None, None], [None, None, "1,5", "1.5"])
