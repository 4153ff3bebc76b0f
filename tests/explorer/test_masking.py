"""Rare values are planted in a project, and every response of the explorer is searched for them."""

import hashlib
import io
import json
import zipfile

import pytest
from starlette.testclient import TestClient

from breadcrumbs import deliveries
from breadcrumbs.explorer.server import ROUTES, make_app
from tests.support import Folder, contract

PLANTED = ("zqname", "zqmail", "zqliteral", "zqcomment", "zqquarantined", "zqrenamed")
PEOPLE = "id,name,email\n1,zqname,zqmail@x\n2,zqname2,zqmail2@x\n"
FIRST, SECOND, CLOSE = "crm.people@2025-01-31#1", "crm.people@2025-02-28#1", "close_january"
TABLES = {"crm.people": "name", "customers": "label", "totals": "total", "wide": "id"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """`customers.label` is marked only after the close, and after the last run."""
    email = {"data_type": "string", "config": {"meta": {"pii": True}}}
    people = contract("people", {"id": "integer", "name": "string", "email": email}, ["id"])
    sales = contract("sales", {"id": "integer", "person": "integer", "amount": "integer"}, ["id"])
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0},
        "models/sources.yml": {"sources": [{"name": "crm", "tables": [people, sales]}]},
        "models/customers.sql": """
            select id, name as label, email from {{ source('crm', 'people') }}
            where name <> 'zqliteral' -- as zqcomment asked""",
        "models/totals.sql": """
            select label, sum(amount) as total from {{ source('crm', 'sales') }} as sales
            join {{ ref('customers') }} as customers on customers.id = sales.person group by label""",
        "models/wide.sql": "pivot (select id, name from {{ source('crm', 'people') }}) on name using count(*)",
    }
    folder = Folder.new(tmp_path_factory.mktemp("shop"), files, models={"+materialized": "table"})
    folder.deliver("crm.people", "2025-01-31", PEOPLE + "x,zqquarantined,\n")
    folder.deliver("crm.sales", "2025-01-31", "id,person,amount\n1,1,5\n2,2,7\n")
    folder.deliver("crm.people", "2025-02-28", PEOPLE.replace("zqname2", "zqrenamed"))
    folder.deliver("crm.sales", "2025-02-28", "id,person,amount\n1,1,6\n2,2,much\n")
    folder.run()
    folder.cli("close", "january", "--cut", "2025-01-31")
    mark = {"name": "label", "config": {"meta": {"pii": True}}}
    folder.write({"models/marks.yml": {"models": [{"name": "customers", "columns": [mark]}]}})
    return folder


class Reader:
    def __init__(self, folder, *, show_pii=False):
        self.client = TestClient(make_app(folder.project, show_pii=show_pii), base_url="http://localhost")
        self.routes, self.texts = set(), []

    def get(self, route, **parameters):
        response = self.client.get(f"/api/{route}", params=parameters)
        self.texts += [str(response.headers), response.text]
        self.routes |= {route} if response.is_success else set()
        if response.content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(response.content))
            self.texts += [archive.read(name).decode() for name in archive.namelist()]
        return response

    def cell(self, table, column, version=""):
        page = self.get("rows", table=table, version=version).json()
        row = {"row": page["rows"][0]["token"], "generation": page["generation"]} if "rows" in page else {}
        return {"table": table, "column": column, "version": version, **row}

    def found(self):
        return {value for value in PLANTED if value in " ".join(self.texts).lower()}


def test_no_response_holds_a_planted_value(shop):
    reader = Reader(shop)
    for version, other in (("", CLOSE), (CLOSE, "")):
        for table, column in TABLES.items():
            cell = reader.cell(table, column, version)
            for route in ("table", "rows_csv", "explanation", "inputs", "cells", "cells_csv", "changed", "follow"):
                reader.get(route, **cell, other=other)
        reader.get("causes_csv", **reader.cell("totals", "total", version), other=other)
        reader.get("missing", table="customers", version=version, filters='{"id": "3"}')
    for route in (
        "stamp",
        "overview",
        "generation",
        "close",
        "since",
        "verify",
        "evidence",
        "names",
        "deliveries",
        "quarantine",
    ):
        reader.get(route, table="totals", version=CLOSE, tag=FIRST)
    for name in ("crm.people.name", "wide", "wide.zqnam"):
        reader.get("blast", name=name)
    reader.get("impact", tag=SECOND)
    reader.get("follow", tag=FIRST, file=reader.get("quarantine", tag=FIRST).json()["rows"][0]["file"], line=4)
    assert reader.routes == set(ROUTES)
    assert [text for text in reader.texts if any(value in text.lower() for value in PLANTED)] == []


def test_they_are_there_to_be_found_with_show_pii_and_still_stay_out_of_a_rows_address(shop):
    reader = Reader(shop, show_pii=True)
    cell = reader.cell("customers", "label")
    reader.get("quarantine", tag=FIRST)
    assert reader.found() == set(PLANTED) and "zq" not in cell["row"]
    columns = reader.get("table", table="customers").json()["columns"]
    assert [(column["personal"], column["masked"]) for column in columns] == [(False, False), *[(True, False)] * 2]
    typed = {"X-Typed": "filters=" + json.dumps({"label": "zqren"})}
    assert reader.client.get("/api/rows?table=customers", headers=typed).json()["count"] == 1


def test_a_rows_address_cannot_be_used_to_check_a_guess(shop):
    def unkeyed(*values):
        return hashlib.md5(json.dumps(values, separators=(",", ":")).encode()).hexdigest()

    reader = Reader(shop)
    assert unkeyed("1", "1", "6") in reader.cell("crm.sales", "id")["row"]
    assert unkeyed("1", "zqname", "zqmail@x") not in reader.cell("customers", "id")["row"]


def test_what_cannot_be_masked_is_refused_in_plain_words(shop):
    reader = Reader(shop)
    said = reader.get("rows", table="wide").json()["error"]
    assert "a pivot in wide" in said and "--show-pii" in said
    assert "masked" in reader.get("missing", table="totals", filters='{"label": "zq"}').json()["error"]
    assert reader.get("evidence", version=CLOSE, with_data="1").status_code == 400


def test_a_row_is_matched_across_versions_by_a_masked_key(shop):
    reader = Reader(shop)
    found = reader.get("changed", **reader.cell("totals", "total"), other=CLOSE).json()
    assert (found["key"], found["before"], found["after"]) == ({"label": "***"}, 5, 6)


def test_a_quarantined_correction_leads_to_the_record_that_stands_in_its_place(shop):
    reader, tag = Reader(shop), "crm.sales@2025-02-28#1"
    [record] = reader.get("quarantine", tag=tag).json()["rows"]
    found = reader.get("follow", tag=tag, file=record["file"], line=record["line"]).json()
    assert found["key"] == {"id": 2} and found["trail"]["chosen"]["rows"]["page"][0]["amount"] == 7


def test_a_group_is_not_paged_once_a_release_has_landed_behind_its_table(shop):
    reader = Reader(shop)
    cell = reader.cell("totals", "total")
    shop.deliver("crm.sales", "2025-03-31", "id,person,amount\n1,1,9\n")
    with shop.project.warehouse() as warehouse:
        deliveries.load_pending(shop.project, warehouse, "crm.sales", "load")
    assert {reader.get(route, **cell).status_code for route in ("inputs", "cells", "cells_csv", "rows_csv")} == {409}
