"""A month is closed, signed, restated and handed over, by commands and in a browser."""

import csv
import os
import tarfile
from pathlib import Path

import pytest

from tests.evidence.support import Keys
from tests.servers import BREADCRUMBS, browser_page, serving
from tests.shipping.format_recipe import FORMATS
from tests.support import Folder, contract

pytestmark = pytest.mark.slow
SALES = "id,shop,buyer,amount\n1,north,Zebulon,1000.50\n2,north,Maren,200\n3,south,Tobias,40\n"
COLUMNS = {"id": "integer", "shop": "string", "buyer": {"data_type": "string", "meta": {"pii": True}}}
FILES = {
    "breadcrumbs.yml": {
        "settle_seconds": 0,
        "track": True,
        "signers": "allowed_signers",
        "approvers": "bob@example.com",
    },
    "models/all.yml": {
        "sources": [
            {"name": "pos", "tables": [contract("sales", COLUMNS | {"amount": "decimal(12,2)"}, ["id"])]},
            {"name": "raw", "tables": [{"name": "fees", "columns": [{"name": "id", "data_tests": ["unique"]}]}]},
        ],
        "models": [{"name": "revenue", "columns": [{"name": "fee", "data_tests": ["not_null"]}]}],
        "exposures": [
            {"name": "pack", "type": "dashboard", "owner": {"name": "Finance"}, "depends_on": ["ref('revenue')"]}
        ],
    },
    "models/sold.sql": """
        {{ config(materialized='incremental', unique_key='id') }} select * from {{ source('pos', 'sales') }}""",
    "models/revenue.sql": """
        select s.shop, sum(s.amount) as amount, max(s.buyer) as buyer, sum(f.fee) as fee
        from {{ ref('sold') }} as s left join {{ source('raw', 'fees') }} as f on f.id = s.id group by 1""",
}
WAIVED = ("--waive", "not_null_revenue_fee")


@pytest.fixture(scope="module", params=["duckdb", pytest.param("postgres", marks=pytest.mark.postgres)])
def books(request, tmp_path_factory):
    connection = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    folder = Folder.new(tmp_path_factory.mktemp("books"), FILES, connection)
    folder.engine, folder.keys = request.param, Keys(folder.dir)
    folder.execute("create schema raw", "create table raw.fees as select 1 as id, 5 as fee")
    folder.deliver("pos.sales", "2025-01-31", SALES)
    folder.cli("close", "january", *WAIVED)
    folder.untouched = folder.json("closes")
    folder.execute("update raw.fees set fee = 6")
    folder.deliver("pos.sales", "2025-01-31", SALES.replace("200", "250"))
    folder.changed = folder.json("closes"), folder.json("status")
    folder.cli("close", "january_2", "--restates", "january", *WAIVED)
    for role, key in (("preparer", "ann"), ("approver", "bob")):
        folder.signed = folder.json("sign", "january_2", "--as", role, "--key", folder.keys[key])
    folder.zip = folder.json("evidence", "january_2", "--out", folder.dir / "e.zip", "--with-data")["file"]
    return folder


def test_closes_and_status_follow_the_close_until_it_is_restated(books):
    assert [one["changed_since"] for one in (*books.untouched, *books.changed[0])] == [False, True]
    assert [(one["name"], one["tables"]) for one in books.changed[1]["changed_closes"]] == [("january", ["revenue"])]
    listed = [
        [one[key] for key in ("approved", "restates", "restated_by", "changed_since")] for one in books.json("closes")
    ]
    assert listed == [[False, None, "january_2", True], [True, "january", None, False]]
    assert "restated already" in books.cli("close", "third", "--restates", "january", expect=1).err
    assert "Did you mean" in books.cli("close", "third", "--restates", "janury", expect=2).err
    assert books.json("close", "january", "--verify")["intact"]


def test_the_signatures_hold_here_and_away_from_the_project(books, tmp_path):
    assert books.signed.items() >= {"close": "january_2", "role": "approver", "signer": "bob@example.com"}.items()
    assert books.json("close", "january_2", "--verify")["approved"]
    nowhere = Folder(tmp_path)
    found = nowhere.json("verify-evidence", books.zip, "--signers", books.keys.signers, "--strict")
    assert found["approved"] and {one["result"] for one in found["tables"]} == {"given", "same"}
    (other := tmp_path / "other").write_text(books.keys.signers.read_text().replace("bob@", "#"))
    assert "is not listed" in nowhere.cli("verify-evidence", books.zip, "--signers", other, expect=1).out
    refused = books.cli("sign", "january_2", "--as", "approver", "--key", books.keys["cy"], expect=1)
    assert "not one of the approvers" in refused.err


def test_a_sample_of_the_close_is_that_of_its_zip(books, tmp_path):
    asked = (
        "sample",
        "revenue",
        "--size",
        1,
        "--seed",
        3,
        "--weight",
        "amount",
        "--where",
        "shop = 'north'",
        "--strict",
    )
    here, there = books.json(*asked, "--schema", "january_2"), Folder(tmp_path).json(*asked, "--schema", books.zip)
    assert here == there and here["population"]["total"] == 1250.5 and here["rows"][0]["row"]["buyer"] != "Zebulon"
    rows = csv.DictReader(Folder(tmp_path).cli(*asked, "--schema", books.zip, "--csv").out.splitlines())
    lines = [(row["source_dataset"], row["source_line"]) for row in rows]
    assert lines == [("pos.sales", "2"), ("pos.sales", "3"), ("raw.fees", "")]


def looked_at(page, name, tmp_path):
    page.screenshot(path=Path(os.environ.get("SCREENSHOTS", tmp_path), f"{name}.png"), full_page=True)


def test_the_pages_of_a_close_and_of_its_zip(books, tmp_path):
    with browser_page(1280, 1100) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        with serving([BREADCRUMBS, "explore"], books.dir, tmp_path / "log") as (url, _):
            page.goto(f"{url}/#/close?version=close_january")
            page.get_by_text("would now have other figures: revenue").wait_for()
            assert all(
                text in page.locator("main").inner_text() for text in ("restated", "waived", "Nobody has signed")
            )
            looked_at(page, f"restated_{books.engine}", tmp_path)
        command = [BREADCRUMBS, "explore", books.zip, "--signers", books.keys.signers]
        with serving(command, tmp_path, tmp_path / "log") as (url, _):
            page.goto(url)
            page.get_by_role("button", name="Verify").click()
            page.get_by_text("matches its seal").wait_for()
            assert "bob@example.com" in page.locator("main").inner_text() and "not approved" not in page.content()
            looked_at(page, f"zip_{books.engine}", tmp_path)
            with page.expect_download() as download:
                page.get_by_role("button", name="Save the printable page").click()
            download.value.save_as(tmp_path / "evidence.html")
            page.locator("nav a", has_text="revenue").click()
            page.locator("tbody tr", has_text="north").locator("td.cell button").nth(1).click()
            page.locator("dialog .sources").get_by_text("file.csv").first.wait_for()
            page.get_by_text("complete, and computed again").wait_for()
            assert "Zebulon" not in page.content()
            looked_at(page, f"cell_{books.engine}", tmp_path)
        page.goto("about:blank")
        page.set_content((tmp_path / "evidence.html").read_text())
        assert "amount changed from 200.00 to 250.00" in page.content() and "Zebulon" not in page.content()
        looked_at(page, f"evidence_{books.engine}", tmp_path)
        assert errors == []


def test_a_seed_counts_as_a_change_to_what_was_reported_then_and_a_snapshot_is_a_gap_in_a_zip(tmp_path):
    report = {"name": "pack", "type": "dashboard", "owner": {"name": "Finance"}, "depends_on": ["ref('total')"]}
    files = {
        "breadcrumbs.yml": {},
        "seeds/rates.csv": "code,rate\nNO,1.5\n",
        "models/total.sql": "select sum(rate) as rate from {{ ref('rates') }}",
        "models/codes.sql": "select code from {{ ref('rates') }}",
        "models/pack.yml": {"exposures": [report]},
        "snapshots/kept.yml": {
            "snapshots": [
                {
                    "name": "kept",
                    "relation": "ref('rates')",
                    "config": {"unique_key": "code", "strategy": "check", "check_cols": "all"},
                }
            ]
        },
    }
    folder = Folder.new(tmp_path, files)
    folder.cli("close", "january")
    made = folder.json("evidence", "january", "--out", tmp_path / "e.zip", "--with-data")
    drawn = folder.json("sample", "kept", "--schema", made["file"], "--size", 1, "--seed", 1)
    assert drawn["rows"][0]["row"]["code"] == "NO" and "earlier runs" in drawn["gaps"][0]["reason"]
    assert not folder.json("closes")[0]["changed_since"]
    folder.edit("seeds/rates.csv", "1.5", "9.5")
    folder.edit("models/pack.yml", "total", "codes")
    folder.run()
    assert folder.json("closes")[0]["changes"] == {"datasets": ["rates"], "tables": ["total"], "unknown": []}


@pytest.mark.parametrize("version", [1, 2])
def test_a_close_of_an_earlier_format_is_signed_as_it_is(tmp_path, version):
    with tarfile.open(FORMATS / f"{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, keys = Folder(tmp_path), Keys(tmp_path)
    before = old.json("close", "january", "--verify")["entries"]
    old.write({"breadcrumbs.yml": {"settle_seconds": 0, "signers": "allowed_signers"}})
    for role, key in (("preparer", "ann"), ("approver", "bob")):
        old.cli("sign", "january", "--as", role, "--key", keys[key])
    old.cli("run", expect=None)
    found = old.json("close", "january", "--verify")
    assert found["approved"] and found["entries"] == before
    made = old.json("evidence", "january", "--out", tmp_path / "e.zip", "--with-data")
    assert old.json("verify-evidence", made["file"], "--signers", keys.signers)["approved"]
