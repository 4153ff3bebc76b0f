"""The figures that evidence shows, what later deliveries do to a close, and how a restatement is explained."""

import json

import pytest

from breadcrumbs.conformance.sandbox import day
from breadcrumbs.evidence.listing import changed_closes, list_closes
from breadcrumbs.evidence.verify import verify_evidence
from tests.evidence.support import members, seal, written
from tests.history.support import make_project
from tests.runs.workshop import Workshop

KINDS = {"id": "integer", "account_id": "integer", "amount": "decimal(12,2)", "qty": "integer", "note": "string"}
LINES = "id,account_id,amount,qty,note\n1,10,1000.50,1,a\n2,10,200,2,b\n3,20,40,3,c\n"
TOTALS = "select account_id, sum(amount) as total, sum(amount) / count(*) as mean from {lines} group by 1"


@pytest.fixture
def shop(tmp_path):
    project = make_project(tmp_path)
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.source("entries", KINDS, ["id"])
        shop.load("entries", 5, LINES)
        shop.data["exposures"] = {"pack": {"name": "board_pack", "depends_on": {"nodes": ["totals"]}}}
        shop.model("lines", "select * from {entries} where amount < 5000")
        shop.model("notes", "select note from {entries}")
        shop.model("totals", TOTALS)
        shop.cut = day(5)
        seal(shop)
        yield shop


def changes(shop):
    return [(one.name, one.changed_since, one.changes.tables) for one in list_closes(shop.project, shop.warehouse)]


def test_the_page_opens_with_the_reported_tables_and_totals_only_amounts(shop):
    found = members(written(shop, with_data=False))
    tables = {table["table"]: table for table in json.loads(found["close.json"])["tables"]}
    totals = {name: {f["name"]: f["total"] for f in table["figures"].values()} for name, table in tables.items()}
    assert totals == {
        "src__entries": {"amount": "1240.5"},
        "lines": {"amount": "1240.5"},
        "notes": {},
        "totals": {"account_id": None, "total": "1240.5", "mean": None},
    }
    first, tie = found["index.html"].decode().split("<h2>")[1:3]
    assert all(text in first for text in ("board_pack", ">1,200.50<", ">40.00<", ">1,240.50<"))
    assert tie.index(">totals<") < tie.index("lines<") < tie.index("src.entries<")


@pytest.mark.parametrize(
    ("date", "text", "tables"),
    [
        (6, LINES.replace("200", "201"), []),  # after the cut
        (5, LINES.replace(",b", ",other"), []),  # no report reads it
        (5, LINES + "4,10,9000,1,d\n", []),  # filtered out
        (4, LINES.replace("200", "201"), []),  # a later snapshot is in force
        (5, LINES.replace("200", "201"), ["totals"]),
    ],
)
def test_a_close_has_changed_only_if_a_reported_figure_would(shop, date, text, tables):
    shop.load("entries", date, text)
    assert changes(shop) == changes(shop) == [("shut", bool(tables), tables)]
    shop.load("entries", 5, LINES.replace(",a\n", ",again\n"))
    assert changes(shop) == [("shut", False, [])]


def test_what_cannot_be_computed_again_may_have_changed(shop, monkeypatch):
    seal(shop, {"lines": {"post_hooks": ("select 1",)}}, name="hooked")
    shop.load("entries", 5, LINES.replace(",b", ",other"))
    monkeypatch.setattr("breadcrumbs.evidence.listing.QUICK_ROWS", 1)
    assert [name for name, _ in changed_closes(shop.project, shop.warehouse)] == ["shut", "hooked"]
    assert [one.changes.unknown for one in list_closes(shop.project, shop.warehouse)] == [[], ["totals"]]
    assert [name for name, _ in changed_closes(shop.project, shop.warehouse)] == ["hooked"]


def test_a_restatement_shows_each_difference_with_its_rows_and_its_code(shop):
    shop.load("entries", 5, LINES.replace("200", "250") + "4,30,7000,1,d\n")
    shop.model("lines", "select * from {entries} where amount < 8000")
    seal(shop, name="shut_2", restates="shut")
    found = members(out := written(shop, name="shut_2"))
    assert verify_evidence(out).complete
    restated = json.loads(found["close.json"])["restatement"]["totals"]
    assert (restated["added"], restated["changed"], restated["totals"]) == (1, 1, {"total": ["1240.5", "8290.5"]})
    moved, mean, new = restated["cells"]
    assert (moved["row"], moved["before"], moved["after"]) == ("account_id = 10", "1200.50", "1250.50")
    [cause] = moved["causes"]
    assert (cause["amount"], cause["change"]) == ("50.00", "amount changed from 200.00 to 250.00")
    assert cause["delivered"].startswith("src.entries@2025-01-05#2") and cause["delivered"].endswith("line 3")
    assert mean["bridge"] == [["the numerator (src.entries)", "25.00"]] and new["models"] == ["lines"]
    assert restated["code"]["lines"].count("shut_2") == 2 and "shut_2_2" not in restated["code"]["lines"]
    assert "+select" in restated["code"]["lines"] and b"amount &lt; 8000" in found["index.html"]
    listed = [(one.restates, one.restated_by) for one in list_closes(shop.project, shop.warehouse)]
    assert listed == [(None, "shut_2"), ("shut", None)] and list(changed_closes(shop.project, shop.warehouse)) == []
    assert b"restated by" in members(written(shop))["index.html"]


def test_a_single_row_of_totals_that_moves_is_one_changed_row(shop):
    shop.model("totals", "select sum(amount) as total from {lines}")
    seal(shop, name="first")
    shop.load("entries", 5, LINES.replace("200", "250"))
    seal(shop, name="second", restates="first")
    restated = json.loads(members(written(shop, name="second"))["close.json"])["restatement"]["totals"]
    assert (restated["added"], restated["changed"], restated["cells"][0]["count"]) == (0, 1, 1)


def test_a_drifted_model_is_held_against_its_own_full_refresh(shop):
    drift = [{"name": "totals", "same": False, "added": 0, "changed": 1, "removed": 0}]
    seal(shop, name="drifted", drift=drift)
    shop.warehouse.execute("update drifted.totals set total = 0")
    for text, unknown in ((LINES.replace(",b", ",other"), []), (LINES.replace("200", "201"), ["totals"])):
        shop.load("entries", 5, text)
        found = list_closes(shop.project, shop.warehouse)[1].changes
        assert (found.tables, found.unknown) == ([], unknown)
