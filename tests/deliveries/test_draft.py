"""A drafted contract loads its own sample whole, with numbers as numbers, however the sample was saved."""

import csv
import io
import random

import pytest

from breadcrumbs.deliveries.draft import draft
from tests.deliveries.test_files import SAME, workbook
from tests.deliveries.test_packing import zipped


def drafted(box, name, content):
    """Drafts a contract for a sample, and loads the sample under it. Gives the types and the delivery."""
    (path := box.project.work_dir / name).write_bytes(content.encode() if isinstance(content, str) else content)
    [table] = draft(path, "src.item", {})[0]["sources"][0]["tables"]
    box.table += "x"
    box.dataset += "x"
    box.declare({one["name"]: one for one in table["columns"]}, **table["config"]["meta"]["breadcrumbs"])
    done = box.load(1, path)
    assert (done.status, done.good) == ("loaded", done.records), (name, done.reason, box.quarantine())
    return {one["name"]: one["data_type"] for one in table["columns"]}, done


def some(cases, everyday):
    return [pytest.param(one, marks=() if one in everyday else pytest.mark.soak) for one in cases]


@pytest.mark.parametrize("name", some(SAME, ("european.csv", "book.xlsx")))
def test_every_fixture_loads_under_its_draft(box, name):
    types, done = drafted(box, name, SAME[name])
    assert (types["code"], done.good) == ("string", 2) and types["amount"].startswith(("decimal", "double"))


@pytest.mark.parametrize(
    ("sample", "types"),
    [
        (",code,rate\n0,EUR,4.250\n1,USD,3.500\n", {"code": "string", "rate": "decimal(18,6)"}),
        ("land,rate\nNA,1.1\nDE,N/A\nFR,NA\n", {"land": "string", "rate": "decimal(18,6)"}),
        ("Account,Balance\n4000,10.00\n4010,20.00\nTotal,30.00", {"account": "string", "balance": "decimal(18,2)"}),
        ("H,20250101,BANK\nid,v\n1,5\n2,6\n3,7\n", {"id": "bigint", "v": "bigint"}),
        ("a;b\n1,5;1.200\n2,5;3.400\n", {"a": "decimal(18,6)", "b": "decimal(18,6)"}),
        ('k,n,on\na,"$1,200",01/02/2025\na,$5 DR,', {"k": "string", "n": "decimal(18,6)", "on": "string"}),
    ],
)
def test_numbers_are_drafted_as_numbers_and_codes_as_text(box, sample, types):
    assert drafted(box, "a.csv", sample)[0] == types


KINDS = {
    "bigint": lambda chance: str(chance.randrange(-5, 10**6)),
    "decimal": lambda chance: f"{chance.uniform(-9, 5000):,.{chance.choice([1, 2, 2, 4])}f}",
    "date": lambda chance: f"{chance.randint(13, 28)}/{chance.randint(1, 12):02}/2025",
    "string": lambda chance: chance.choice(["007", "NA", "Åse, Jr", 'a "b"', "two\nlines"]) + "x",
}


def saved(chance, rows):
    """Writes rows in one of the ways in which people save them."""
    if chance.random() < 0.3:
        rows = [["" if n == 0 else str(n), *row] for n, row in enumerate(rows)]
    rows = [["Monthly report"], []] * chance.randrange(2) + rows + [["***END OF FILE***"]] * chance.randrange(2)
    if chance.random() < 0.2:
        return "a.xlsx", workbook(S=rows)
    quoting, ending = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), chance.choice(["\n", "\r\n"])
    csv.writer(
        text := io.StringIO(), delimiter=chance.choice(",;\t|"), quoting=quoting, lineterminator=ending
    ).writerows(rows)
    return ("a.zip", zipped({"a.csv": text.getvalue()})) if chance.random() < 0.2 else ("a.csv", text.getvalue())


@pytest.mark.parametrize("seed", some(range(60), (0, 1, 2)))
def test_a_generated_sample_loads_whole_with_its_types(box, seed):
    chance = random.Random(seed)
    kinds, marks = chance.sample(list(KINDS), chance.randint(1, 4)), chance.choice([{}, str.maketrans(".,", ",.")])

    def cell(kind, n):
        text = KINDS[kind](chance)
        absent = chance.choice(["", "N/A"]) if n and kind != "string" and chance.random() < 0.2 else None
        return absent if absent is not None else text.translate(marks) if kind == "decimal" else text

    rows = [[f"k{n}", *(cell(kind, n) for kind in kinds)] for n in range(chance.randint(2, 9))]
    types, done = drafted(box, *saved(chance, [["id", *(f"a_{kind}" for kind in kinds)], *rows]))
    assert done.good == len(rows) and all(types[f"a_{kind}"].startswith(kind) for kind in kinds), types
