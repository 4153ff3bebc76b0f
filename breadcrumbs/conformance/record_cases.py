"""Tests how values are read, records are accounted for, and keys are erased."""

import datetime as dt
import json
from decimal import Decimal

from breadcrumbs.conformance.expect import expect
from breadcrumbs.conformance.sandbox import LENIENT, Sandbox
from breadcrumbs.deliveries.files.kept import kept_files
from breadcrumbs.deliveries.removal.erasure import erase


def every_record_is_good_quarantined_or_dropped(box: Sandbox) -> None:
    columns = {"k": "string", "v": "string", "n": "int"}
    box.declare(
        columns, filter="v <> 'test'", rules={"short": "length(v) < 6", "positive": "n > 0"}, lineage=True, **LENIENT
    )
    lines = ["k,v,n", "k1,red,1", "k1,blue,1", "k2,green,1", "k2,green,1", ",nokey,1", "", "k3,test,1", "k4,a,b,1"]
    done = box.load(1, "\n".join([*lines, 'k5,"two\nlines",-1', "k6,x,2.6", "NA,007,1"]), rows=10)
    expect("counts", (done.source, done.good, done.quarantined, done.dropped), (10, 2, 7, 1))
    expect("rows", box.rows(), [("NA", "007", 1), ("k2", "green", 1)])
    found = box.quarantine()
    expect("lines", [line for line, _, _ in found], [2, 3, 5, 6, 9, 10, 12])
    expect("a broken record", found[4][1:], (["has 4 fields where the header has 3"], "k4,a,b,1"))
    expect("every reason", found[5][1], ["breaks the rule short", "breaks the rule positive"])
    expect("the record as delivered", json.loads(found[6][2]), {"k": "k6", "v": "x", "n": "2.6"})
    expect("lineage", box.tuples(f"select distinct _run_id from {box.contract.quarantine}"), [("sandbox",)])
    expect("checks", box.failed_checks(), [])


def values_are_exact_or_quarantined(box: Sandbox) -> None:
    types = ("string", "int", "decimal(10,2)", "double", "date", "timestamp", "boolean")
    box.declare(dict(zip("kidfots", types, strict=True)), **LENIENT)
    awkward = "it's \\n ${x} 50% \u00e5\U0001f35e --"
    good = [
        f"{awkward};-7,0e0;1.234,5;0,1;31/01/2025;2025-03-30 02:30:00.123456;Yes",
        "zone; 1 000 ;(2,50);1e3;1 Feb 1500;2025-01-01T09:00:00+09:00;0",
        "zz;;;;;1 Jan 2025 1:05 pm;",
    ]
    bad = [
        "a;2147483648;;;;;",
        "b;;1,005;;;;",
        "c;;;1e999;;;",
        "d;;;;30/02/2025;;",
        "e;;;;2025-01-01 10:00;;",
        "f;;;;;;maybe",
    ]
    box.load(1, "\n".join(["k;i;d;f;o;t;s", *good, *bad]), totals={"i": 993})
    rows = [
        (awkward, -7, Decimal("1234.50"), 0.1, dt.date(2025, 1, 31), dt.datetime(2025, 3, 30, 2, 30, 0, 123456), True),
        ("zone", 1000, Decimal("-2.50"), 1000.0, dt.date(1500, 2, 1), dt.datetime(2025, 1, 1), False),
        ("zz", None, None, None, None, dt.datetime(2025, 1, 1, 13, 5), None),
    ]
    expect("values", box.rows(), rows)
    expect("the columns at fault", [reasons[0][0] for _, reasons, _ in box.quarantine()], list("idfoos"))


def deliveries_can_come_from_a_table(box: Sandbox) -> None:
    box.declare(
        {"k": "int", "v": "decimal(9,1)"},
        from_table={"table": f"{box.schema}.{box.table}_feed", "date_column": "as_of", "delivery_column": "batch"},
        **LENIENT,
    )
    feed = box.contract.relation.suffixed("_feed")
    box.warehouse.create_schema(feed)
    rows = "select date '2025-01-01' as as_of, 1 as batch, * from (values (1, 1.50), (2, 1.55)) as t (k, v)"
    box.warehouse.replace_table(feed, rows)
    expect("counts", [(d.tag, d.good, d.quarantined) for d in box.load_pending()], [(box.tag(1), 1, 1)])
    expect("rows, and nothing more to load", (box.rows(), box.load_pending()), ([(1, Decimal("1.5"))], []))
    box.warehouse.replace_table(feed, rows.replace("1.50", "2.50"))
    expect("an update in place", (len(box.load_pending()), box.rows()), (1, [(1, Decimal("2.5"))]))


def an_erased_key_is_gone_and_cannot_come_back(box: Sandbox) -> None:
    box.declare({"k": "int", "v": "string"}, **LENIENT)
    first = box.load(1, "k,v\n1,Secret\n1,Secret\n2,Other")
    done = erase(box.project, box.warehouse, box.dataset, ["1"], "steward", "asked to be forgotten")
    expect("erased", (done.versions, done.quarantined, len(done.files)), (1, 1, 1))
    again = box.load(2, "k,v\n2,Other\n001,Secret")
    expect("blocked", (again.source, again.good, again.dropped), (2, 1, 1))
    expect("what is left", (box.timeline(), box.quarantine()), ([(2, "Other", 1, None)], []))
    copies = [path.read_text() for delivery in (first, again) for path in kept_files(box.project, delivery).values()]
    expect("kept files", copies, ["k,v\n\n\n2,Other", "k,v\n2,Other\n\n"])
    expect("checks", box.failed_checks(), [])


CASES = (
    every_record_is_good_quarantined_or_dropped,
    values_are_exact_or_quarantined,
    deliveries_can_come_from_a_table,
    an_erased_key_is_gone_and_cannot_come_back,
)
