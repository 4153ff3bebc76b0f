"""Seeded fuzzing of what we parse ourselves, and each stated limit under a cap on memory and time."""

import datetime as dt
import random
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest

from breadcrumbs.deliveries import refusal
from breadcrumbs.deliveries.files import landing
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.state.history.terms import Terms
from tests.history.conftest import box  # noqa: F401
from tests.support import ROOT

PIECES = (
    "2025",
    "09",
    "30",
    "13",
    "00",
    "0000",
    "99999",
    "-",
    "_",
    ".",
    "@",
    "#",
    "|",
    "'",
    '"',
    "{{",
    " ",
    "é",
    "٣",
    "v",
)
PIECES += ("src.item", "@2025-01-01#1", "20250230", "2025-09-30", "csv", "%", "*", "\\", "\n")
VALUES = (
    None,
    True,
    -1,
    0.5,
    10**30,
    "",
    "k",
    "'",
    "{{ x }}",
    "1; drop table x",
    "k = ",
    [],
    ["k", "k"],
    [["k"]],
    {},
    {"a": 1},
)
VALUES += ({"r": "nope("}, {"r": "select 1"}, "changes", "utf-16", "%Q", "\0")
MOST_MEGABYTES, MOST_SECONDS = 1500, 120


def texts(seed, count):
    pick = random.Random(seed)
    return ["".join(pick.choices(PIECES, k=pick.randint(1, 7))) for _ in range(count)]


def test_any_file_name_gives_a_date_that_is_in_it_or_none():
    found = {}
    for name in texts(1, 5000):
        with suppress(BreadcrumbsError):
            found[name] = landing.date_in(name)
    dated = {name: date for name, date in found.items() if date}
    assert dated and all(isinstance(date, dt.date) and f"{date.year:04}" in name for name, date in dated.items())


def test_no_mangled_tag_decides_on_a_delivery(box):  # noqa: F811
    tag = box.declare().load(1, "k,v\na,1\n").tag
    for text in set(texts(2, 150)) - {tag}:
        with pytest.raises(BreadcrumbsError):
            box.decide("withdraw", text)
    assert box.in_force() == tag


def test_any_contract_is_refused_in_words_or_accounts_for_the_file(box):  # noqa: F811
    pick, outcomes = random.Random(3), set()
    for number in range(250):
        terms = {pick.choice(list(Terms.model_fields)): pick.choice(VALUES)}
        columns = {
            "k": "string",
            "v": pick.choice(("integer", "decimal(99,1)", "int); --", "date")) if number % 9 == 0 else "string",
        }
        box.table, box.dataset = f"item{number}", f"src.item{number}"
        try:
            box.declare(columns, **terms).deliver(1, "k,v\na,1\nb,2\n")
            loaded = box.load_pending()
        except BreadcrumbsError:
            outcomes.add("error")
            continue
        outcomes.update(one.status for one in loaded)
        assert all(one.source == one.good + one.quarantined + one.dropped for one in loaded), terms
    assert {"error", "loaded"} <= outcomes


def sparse(path):
    with path.open("wb") as file:
        file.truncate(refusal.MAX_FILE_BYTES + 1)


def bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("[Content_Types].xml", "<Types/>")
        with book.open("xl/worksheets/sheet1.xml", "w", force_zip64=True) as sheet:
            for _ in range(refusal.MAX_WORKBOOK_BYTES // 2**26 + 1):
                sheet.write(bytes(2**26))


PAST_A_LIMIT = {
    "huge.csv": sparse,
    "bomb.xlsx": bomb,
    "long.csv": lambda path: path.write_text("k,v\na," + "x" * 50 * refusal.MAX_RECORD_BYTES),
    "unclosed.csv": lambda path: path.write_text('k,v\na,"' + "x\n" * 10 * refusal.MAX_RECORD_BYTES),
    "long.jsonl": lambda path: path.write_text('{"k": "a", "v": "' + "x" * 50 * refusal.MAX_RECORD_BYTES + '"}\n'),
    "wide.csv": lambda path: path.write_text(
        "k,v" + "".join(f",c{n}" for n in range(50 * refusal.MAX_FILE_COLUMNS)) + "\n"
    ),
    "buried.csv": lambda path: path.write_text("title\n" * 101 + "k,v\na,1\n"),
    "broken.csv": lambda path: path.write_text("k,v\n" + "a,1,2,3\n" * 5 * refusal.MAX_BROKEN_RECORDS),
}
LOAD = """
import pathlib, re, sys
from tests.history.support import open_box
with open_box(pathlib.Path(sys.argv[1])) as box:
    [delivery] = box.declare().load_pending()
print(delivery.status, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_within_the_caps(name, tmp_path):
    path = tmp_path / "landing" / "src.item" / f"2025-01-01_{name}"
    path.parent.mkdir(parents=True)
    PAST_A_LIMIT[name](path)
    done = subprocess.run(
        [sys.executable, "-c", LOAD, tmp_path], cwd=ROOT, capture_output=True, text=True, timeout=MOST_SECONDS
    )
    path.unlink()
    assert done.returncode == 0, done.stderr
    status, megabytes = done.stdout.split()
    assert status == "refused" and int(megabytes) < MOST_MEGABYTES
