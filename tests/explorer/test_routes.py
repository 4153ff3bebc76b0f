import json
import random
import subprocess
import sys
import time

import pytest
from starlette.testclient import TestClient

from breadcrumbs.errors import BusyError
from breadcrumbs.explorer import reading, server
from tests.example.conftest import demo  # noqa: F401

HOSTILE = (
    "",
    "'",
    '"',
    "\\",
    "%",
    "\0",
    "; drop table marts.calendar; --",
    "{{ 1 }}",
    "../..",
    "-1",
    "1e999",
    "9" * 30,
)
HOSTILE += ("null", "[]", "{}", '{"#": 1}', '{"region": {"a": 1}}', "0.0.0.99", "é" * 300, "=null", ">x", "\ud800")


@pytest.fixture(scope="module")
def project(demo):  # noqa: F811
    return demo.project


@pytest.fixture(scope="module")
def client(project):
    return TestClient(server.make_app(project), base_url="http://127.0.0.1:3100")


def get(client, route, **parameters):
    response = client.get(f"/api/{route}", params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


def first_cell(client, table, column):
    page = get(client, "rows", table=table)
    return {"table": table, "column": column, "row": page["rows"][0]["token"], "generation": page["generation"]}


def everything_about_addresses(client):
    cell = first_cell(client, "customer_overview", "email_std")
    answers = [get(client, "rows", table=table) for table in ("crm.customers", "int_customer", "customer_overview")]
    answers += [get(client, route, **cell) for route in ("explanation", "inputs", "cells")]
    return [
        json.dumps(answer).lower() for answer in (*answers, get(client, "quarantine", tag="crm.customers@2025-09-30#1"))
    ]


def test_personal_data_and_quarantined_text_are_masked_unless_asked_for(client, project):
    assert not any("example.com" in text for text in everything_about_addresses(client))
    unmasked = TestClient(server.make_app(project, show_pii=True), base_url="http://localhost")
    assert all("example.com" in text for text in everything_about_addresses(unmasked))


@pytest.mark.parametrize("choice", [{"sort": "email_std"}, {"filters": '{"email_std": "shop1"}'}])
def test_a_masked_column_cannot_be_probed(client, choice):
    assert client.get("/api/rows", params={"table": "int_customer", **choice}).status_code == 400


def test_filters_compare_numbers_as_numbers(client):
    assert get(client, "rows", table="erp.orders", filters='{"order_id": "<= 12"}')["count"] == 12


def test_a_cell_is_the_same_however_the_preview_is_sorted(client):
    pages = [get(client, "rows", table="revenue_by_country", sort="units", descending=down) for down in (False, True)]
    assert [row["token"] for row in pages[0]["rows"]] == [row["token"] for row in reversed(pages[1]["rows"])]


@pytest.mark.parametrize(("sort", "down"), [("region", True), ("country_name", False), ("revenue_usd", True)])
def test_the_pages_of_a_sorted_table_hold_each_row_once_and_in_order(client, demo, sort, down):  # noqa: F811
    table = "int_customer" if sort != "revenue_usd" else "customer_revenue"
    pages = [get(client, "rows", table=table, sort=sort, descending=down, offset=at) for at in range(0, 200, 50)]
    place = [column["name"] for column in pages[0]["columns"]].index(sort)
    rows = [row for page in pages for row in page["rows"]]
    ordered = f"from {pages[0]['relation']} order by {sort} {'desc' if down else 'asc'} nulls last"
    assert [(row["cells"][place],) for row in rows] == demo.rows(f"select cast({sort} as varchar) {ordered}")
    assert {page["count"] for page in pages} == {len({row["token"] for row in rows})}


def test_a_cell_of_another_generation_is_refused(client):
    cell = first_cell(client, "revenue_by_country", "units") | {"generation": "earlier"}
    assert client.get("/api/explanation", params=cell).status_code == 409


@pytest.mark.parametrize(
    ("headers", "status"), [({"Host": "elsewhere.example"}, 400), ({"Sec-Fetch-Site": "cross-site"}, 403)]
)
def test_a_foreign_host_or_site_is_refused(client, headers, status):
    assert client.get("/api/overview", headers=headers).status_code == status


def test_nothing_can_be_posted_and_no_sql_is_taken(client):
    assert client.post("/api/rows").status_code == 405
    assert (
        client.get("/api/explanation", params={"table": "calendar", "column": "date_day", "where": "true"}).status_code
        == 400
    )


def test_no_request_crashes_the_server_or_changes_a_table(client):
    pick, cell = random.Random(1), first_cell(client, "revenue_by_country", "units")
    sound = {**cell, "name": "refdata.country.name", "tag": "erp.orders@2025-09-30#1"}
    for _ in range(150):
        name, value = pick.choice(list(server.Asked.model_fields)), pick.choice(HOSTILE)
        value = json.dumps({pick.choice(("units", "country_name")): value}) if name == "filters" else value
        route = pick.choice(("rows", "explanation", "inputs") if pick.random() < 0.7 else server.ROUTES)
        parameters = {**sound, name: value.encode(errors="ignore").decode()}
        assert client.get(f"/api/{route}", params=parameters).status_code in (200, 400, 409), (route, parameters)
    assert get(client, "rows", table="calendar")["count"] == 365


def test_a_layout_keeps_cards_apart_and_inputs_to_the_left(client):
    drawn = client.post("/api/layout", json={"sizes": [[200, 40], [300, 90], [100, 50]], "edges": [[1, 0], [2, 0]]})
    (root, _), (x1, y1), (x2, y2) = drawn.json()["centres"]
    assert max(x1 + 150, x2 + 50) < root - 100 and abs(y1 - y2) >= 70
    assert client.post("/api/layout", json={"sizes": [[1, 1]], "edges": [[0, 5]]}).status_code == 400


def test_the_rows_of_a_source_with_no_personal_column_are_shown_in_quarantine(client):
    assert "KW-" in get(client, "quarantine", tag="erp.order_lines@2025-09-30#1")["rows"][0]["record"]


def test_a_row_without_a_declared_key_is_followed_by_the_columns_that_tell_it_apart(client):
    found = get(client, "follow", **first_cell(client, "int_order_lines", "sku"))["trail"]
    assert found["key"] == {"order_id": 1, "line_no": 1} and found["chosen"]["rows"]["count"] == 1


def test_a_long_read_gives_way_to_a_run(project):
    script = f"from breadcrumbs.project import Project\nwith Project({str(project.dir)!r}).warehouse(): pass"
    with pytest.raises(BusyError), reading.reading(project) as warehouse:
        writer = subprocess.Popen([sys.executable, "-c", script])
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            warehouse.run("select sum(hash(n)) from range(100000000) as numbers (n)")
    assert writer.wait() == 0
