"""The explorer in Chromium, on the example. SCREENSHOTS names a folder for the pictures."""

import csv
import os
import re
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote_plus

import pytest

from breadcrumbs.evidence.verify import verify_evidence
from tests.example.conftest import demo  # noqa: F401
from tests.servers import BREADCRUMBS, browser_page, serving

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=document.title=1> {{ 1 + 1 }} =SUM(A1) O'Neill"


@pytest.fixture(scope="module")
def site(demo, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("explorer")
    counting = "select currency, count(*) as orders from {{ source('erp', 'orders') }} group by currency"
    demo.write({"models/marts/orders_by_currency.sql": counting})
    demo.write({"models/marts/country_codes.sql": "select code from {{ source('refdata', 'country') }}"})
    demo.edit("models/integration/int_customer.sql", "is_active = 1", "is_active = 1 and email <> 'vip@example.com'")
    demo.run()
    demo.cli("close", "september", "--cut", "2025-09-30")
    with serving([BREADCRUMBS, "explore"], demo.dir, folder / "log") as (url, _), browser_page(1280, 800) as page:
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(error))
        page.addresses = []
        page.on("request", lambda request: page.addresses.append(request.url))
        page.visit = lambda path: page.goto(f"{url}/#/{path}")
        page.picture = lambda name: page.screenshot(path=Path(os.environ.get("SCREENSHOTS", folder), f"{name}.png"))
        yield page


@pytest.fixture
def page(site):
    yield site
    assert site.faults == []


def cell(page, row, place):
    return page.locator("tbody tr", has_text=row).locator("td.cell button").nth(place)


def settle(page):
    page.locator("main:not([inert]) h1").wait_for()


def type_filter(page, column, text):
    page.get_by_label(f"Filter {column}").fill(text)
    page.keyboard.press("Enter")


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return download.value


def rows_in(download):
    return list(csv.DictReader(download.path().read_text().splitlines()))


def test_a_table_is_sorted_and_filtered_and_shows_each_capsule(page):
    page.visit("table/int_customer")
    type_filter(page, "country_code", "=NO")
    page.get_by_text("7 rows", exact=True).wait_for()
    for _ in range(2):
        with page.expect_response("**/api/rows*"):
            page.get_by_role("button", name="business_key").click()
    page.locator("[aria-sort=descending]").wait_for()
    keys = page.locator("tbody td:first-child").all_inner_texts()
    assert keys == sorted(keys, reverse=True) and "@example.com" not in page.content()
    page.picture("table")
    page.locator("button.trace").first.click()
    assert "union:crm+erp" in page.locator(".capsule:popover-open").inner_text()
    page.picture("capsule")
    page.keyboard.press("Escape")


def test_a_filter_and_a_sort_outlast_a_reload_and_back_undoes_them(page):
    page.reload()
    page.get_by_text("7 rows", exact=True).wait_for()
    assert page.get_by_label("Filter country_code").input_value() == "=NO"
    exported = rows_in(saved(page, "Export CSV"))
    assert [row["business_key"] for row in exported] == page.locator("tbody td:first-child").all_inner_texts()
    assert {row["email_std"] for row in exported} == {"***"}
    page.go_back()
    page.locator("[aria-sort=ascending]").wait_for()
    page.evaluate("history.go(-2)")
    page.get_by_text("1 to 50 of 188 rows").wait_for()
    assert page.get_by_label("Filter country_code").input_value() == ""


def test_a_filter_takes_what_people_type_or_says_what_is_wrong(page, demo):  # noqa: F811
    page.visit("table/erp.orders")
    for text, count in (("> 1,000", "1,000"), ("!= 5", "1,999"), ("<= 1 500", "1,500"), ("<> 5", "1,999")):
        type_filter(page, "order_id", text)
        page.get_by_text(f"of {count} rows").wait_for()
    type_filter(page, "order_id", "> 1,5")
    page.get_by_text("'1,5' is not one").wait_for()
    assert page.locator("tbody tr").count() == 0
    page.get_by_text("Show all rows").click()
    page.get_by_text("of 2,000 rows").wait_for()
    type_filter(page, "order_status", "paid ")
    paid = demo.value("select count(*) from erp.orders where order_status = 'paid'")
    page.get_by_text(f"of {paid:,} rows").wait_for()


def test_a_filter_on_a_personal_column_outlasts_a_reload_and_stays_out_of_every_address(page):
    def call_it_personal(route):  # as --show-pii gives it
        answer = route.fetch().json()
        answer["columns"][1]["personal"] = True
        route.fulfill(json=answer)

    page.route("**/api/rows*", call_it_personal)
    page.visit("table/int_customer")
    type_filter(page, "name", "=Saffron Kitchens 1")
    page.get_by_text("1 row", exact=True).wait_for()
    page.reload()
    page.get_by_text("1 row", exact=True).wait_for()
    page.unroute("**/api/rows*")
    assert "Saffron" not in " ".join([page.url, *page.addresses])


def test_a_cell_opens_its_explanation_and_escape_returns_to_it(page):
    page.visit("table/revenue_by_country")
    chosen = cell(page, "Namibia", 2)
    chosen.click()
    page.get_by_text("complete, and computed again").wait_for()
    assert page.locator("dialog h1 strong").inner_text() == chosen.inner_text()
    root, source = (page.locator(f".card.{kind}").first.bounding_box() for kind in ("root", "source"))
    assert source["x"] < root["x"]
    page.picture("explanation")

    page.locator(".card.root").get_by_text("›").click()
    page.locator(".card.root").get_by_text("6 to 10 of").wait_for()
    page.locator(".sources").get_by_text("Next").click()
    page.locator(".sources").get_by_text("6 to 10 of").wait_for()

    before = page.locator(".card.root").bounding_box()
    page.get_by_label("Zoom in").click()
    assert page.locator(".card.root").bounding_box()["width"] > before["width"]
    page.keyboard.press("Escape")
    page.locator("dialog").wait_for(state="detached")
    assert chosen.evaluate("cell => cell === document.activeElement")


def test_an_explanation_is_opened_by_the_keyboard_and_by_its_address(page):
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    page.get_by_text("complete, and computed again").wait_for()
    title, address = page.locator("dialog h1").inner_text(), page.url
    assert title.startswith("revenue_by_country.units = ")
    page.goto("about:blank")
    page.goto(address)
    page.get_by_text("complete, and computed again").wait_for()
    assert page.locator("dialog h1").inner_text() == title
    assert sum(int(row["value"]) for row in rows_in(saved(page, "Export source cells"))) == int(title.split()[-1])
    page.keyboard.press("Escape")
    page.wait_for_url(re.compile("revenue_by_country$"))
    page.go_back()
    page.locator("dialog .card.root").wait_for()
    page.go_forward()
    page.locator("dialog").wait_for(state="detached")


def test_a_join_is_told_in_the_users_own_names(page):
    page.visit("table/int_order_lines?f.order_id=%3D7")
    cell(page, "2025", 9).click()
    page.locator(".card.source").first.wait_for()
    assert "order_id = 7" in page.locator(".card.root .context").inner_text()
    assert not re.search(r"[a-z]_\d", page.locator(".sheet").inner_html())


def test_a_count_shows_the_rows_that_it_counted(page):
    page.visit("table/orders_by_currency")
    chosen = cell(page, "GBP", 1)
    chosen.click()
    page.locator(".card.source").first.wait_for()
    assert "NULL" not in page.locator("dialog").inner_text()
    assert "order_id = " in page.locator(".card.source").first.inner_text()
    assert f"of {chosen.inner_text()} counted rows" in page.locator(".sources").inner_text()
    page.visit("table/revenue_by_country")


def test_inputs_beyond_the_budget_are_traced_on_request(page):
    def cut_short(route):
        answer = route.fetch().json()
        [root] = [node for node in answer["graph"]["nodes"] if node["id"] == answer["graph"]["root"]]
        answer["graph"] |= {"nodes": [root | {"expanded": False}], "edges": []}
        route.fulfill(json=answer)

    page.route("**/api/explanation*", cut_short, times=1)
    cell(page, "Namibia", 1).click()
    page.get_by_text("Trace earlier inputs").click()
    page.locator(".card.source").first.wait_for()
    page.keyboard.press("Escape")


def test_a_pandas_step_is_shown_as_incomplete(page):
    page.visit("table/customer_tiers")
    cell(page, "gold", 1).click()
    assert "Python" in page.locator("dialog .warning").inner_text()
    page.picture("incomplete")
    page.keyboard.press("Escape")


def test_the_other_pages(page):
    page.visit("lineage/erp.order_lines.unit_price")
    page.locator(".card.consumer", has_text="Chief financial officer").wait_for()
    page.picture("blast")
    page.get_by_role("link", name="Deliveries").click()
    page.get_by_role("cell", name="crm.customers@2025-09-30#1").wait_for()
    page.picture("deliveries")
    page.locator("td a", has_text="erp.order_lines@2025-09-30#1").click()
    page.get_by_text("quantity_is_positive").wait_for()
    assert "KW-" in page.content()  # the dataset has no personal column
    page.picture("impact")


def test_a_quarantined_line_a_missing_row_and_a_source_row_are_each_accounted_for(page):
    page.get_by_text("Where did it go?").first.click()
    page.get_by_text("Its key is order_id = 11, line_no = 2").wait_for()
    page.visit("table/int_order_lines")
    page.get_by_text("Why is a row missing?").click()
    page.get_by_role("button", name="Find out").click()
    page.get_by_text("Type a value into at least one field").wait_for()
    page.get_by_label("order_id", exact=True).fill("11")
    page.get_by_label("line_no", exact=True).fill("2")
    page.keyboard.press("Enter")
    page.get_by_text("breaks the rule quantity_is_positive").wait_for()
    page.reload()
    assert page.locator(".headline").inner_text() == "int_order_lines has no such row. complete"
    page.visit("table/erp.orders")
    page.get_by_text("Where did it go?").first.click()
    assert "France" in page.locator("section", has_text="revenue_by_country").inner_text()
    assert (
        "at least" in page.locator(".headline").inner_text() and "Python" in page.locator("main .warning").inner_text()
    )


def test_the_sql_hides_a_literal_that_meets_a_personal_column(page):
    page.visit("table/int_customer")
    page.get_by_text("Why is a row missing?").wait_for()
    page.locator("h1", has_text="int_customer").wait_for()
    page.get_by_text("SQL of the run").click()
    assert "is_active = 1 and email <> ?" in page.locator("details pre").inner_text()
    assert "vip@" not in page.content()


@pytest.mark.parametrize("width", [1280, 375])
def test_every_page_fits(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    paths = ("deliveries", "impact/erp.order_lines@2025-09-30%231", "lineage/refdata.country.name")
    paths += ("missing/int_orders?f.order_id=5", "close?version=close_september", "table/int_order_lines")
    # Only a table of rows may scroll sideways, in its own frame.
    cut_off = """[...document.querySelectorAll("body *")].filter((one) => !one.closest(".scroll > *, .sheet, #skip"))
        .filter((one) => one.getBoundingClientRect().right > innerWidth + 1).map((one) => one.outerHTML.slice(0, 80))"""
    for path in paths:
        with page.expect_response("**/api/overview*"):
            page.visit(path)
        settle(page)
        assert page.evaluate(cut_off) == [], path
    cell(page, "2025", 9).click()
    root = page.locator(".card.root")
    page.get_by_text("complete, and computed again").wait_for()
    assert page.evaluate(cut_off) == [] and 0 < root.bounding_box()["x"] < width - root.bounding_box()["width"]
    page.set_viewport_size({"width": 1280, "height": 800})


def test_a_rebuild_disables_an_open_explanation_and_a_late_answer_is_discarded(page, demo):  # noqa: F811
    page.visit("table/revenue_by_country")
    cell(page, "Czech Republic", 2).click()
    held = []
    page.route("**/api/inputs*", lambda route: held.append((route, route.fetch())), times=1)
    page.locator(".card.root").get_by_text("›").click()
    page.wait_for_timeout(2000)
    demo.deliver(
        "refdata.country",
        "2025-11-01",
        (demo.dir / "spare/country_2025-11-01.csv").read_text().replace("Czechia", MARKUP),
    )
    orders = next((demo.dir / "landing/erp.orders").iterdir()).read_text()
    demo.deliver("erp.orders", "2025-11-01", orders.replace("paid", "cancelled", 1).rpartition("\n2000,")[0] + "\n")
    demo.run()
    page.get_by_text("this explanation is of its old rows").wait_for()
    page.locator("nav a", has_text="erp.orders").get_by_text("1,999").wait_for()
    held[0][0].fulfill(response=held[0][1])
    page.wait_for_timeout(500)
    assert "1 to 5 of" in page.locator(".card.root").inner_text()
    assert page.locator(".card.root").get_by_text("›").is_disabled()
    page.picture("rebuilt")
    page.keyboard.press("Escape")
    assert cell(page, "Czech Republic", 2).is_disabled()


def test_data_is_shown_as_text(page):
    page.get_by_text("Show its new rows").click()
    cell(page, "onerror", 0).click()
    page.locator(".card.source").first.wait_for()
    assert page.locator("dialog h1 strong").inner_text() == MARKUP
    assert page.locator("main img, dialog img").count() == 0 and page.title() == "Data Breadcrumbs"
    page.keyboard.press("Escape")


def test_a_changed_total_is_drawn_as_a_bridge_from_the_close(page):
    cell(page, "France", 2).click()
    page.get_by_text("Why did it change?").click()
    page.locator(".waterfall").wait_for()
    assert page.locator(".waterfall [role=rowheader]").all_inner_texts() == ["september", "erp.orders", "current"]
    figures = page.locator(".waterfall b").all_inner_texts()
    before, step, after = (Decimal(figure.replace(",", "")) for figure in figures)
    assert figures[0] == f"{before:,}" != str(before)
    first, fall, last = (bar.bounding_box() for bar in page.locator(".waterfall i").all())
    assert before + step == after and step < 0
    assert (last["width"] + fall["width"], fall["x"]) == pytest.approx(
        (first["width"], last["x"] + last["width"]), abs=1
    )
    [cause] = rows_in(saved(page, "Export CSV"))
    assert (cause["before"], cause["after"], cause["line"]) == ("paid", "cancelled", "2")
    page.picture("changed")


def test_a_page_that_is_out_of_date_exports_nothing_and_a_link_finds_its_moved_total(page, demo):  # noqa: F811
    demo.cli("replay", "--cut", "2025-09-30", "--schema", "meanwhile")
    page.get_by_role("button", name="Export CSV").click()
    page.get_by_text("have changed since this page was shown").wait_for()
    page.visit("table/revenue_by_country?version=close_september")
    sealed = cell(page, "France", 2).inner_text()
    cell(page, "France", 2).click()
    page.get_by_text("complete, and computed again").wait_for()
    page.goto(page.url.replace("version=close_september&", ""))
    page.get_by_text(f"It was {sealed} when this link was made").wait_for()
    page.locator(".card.root").wait_for()
    assert page.locator("dialog h1 strong").inner_text() != sealed
    assert "cast(" not in page.locator("dialog").inner_text()
    page.picture("moved")
    page.keyboard.press("Escape")


def test_a_skipped_table_is_explained_from_the_build_that_wrote_it(page):
    page.visit("table/country_codes")
    page.locator("main header .tag", has_text="refdata.country@v2025-11-01#1").wait_for()
    cell(page, "CZ", 0).click()
    page.get_by_text("complete, and computed again").wait_for()
    told = page.locator("dialog").inner_text()
    assert "refdata.country@v2025-10-01#1" in told and "2025-11-01" not in told
    page.visit("table/revenue_by_country")
    page.locator("h1", has_text="revenue_by_country").wait_for()


def test_a_filed_number_is_still_explained(page):
    page.get_by_label("Version").select_option("close_september")
    cell(page, "Czech Republic", 0).click()
    page.get_by_text("complete, and computed again").wait_for()
    assert "refdata.country@v2025-09-01#1" in page.locator(".card.source").first.inner_text()


def test_no_link_leaves_the_close(page):
    for path in ("", "lineage/int_customer", "deliveries", "impact/erp.order_lines@2025-09-30%231", "close"):
        if path:
            with page.expect_response("**/api/overview*"):
                page.visit(f"{path}?version=close_september")
            settle(page)
        links = page.locator("a[href]").evaluate_all("links => links.map((link) => link.getAttribute('href'))")
        assert len(links) > 20 and all("version=close_september" in link for link in links), path


def test_a_close_shows_its_seal_and_gives_its_evidence(page, demo):  # noqa: F811
    seal = demo.value("select seal from ledger.closes")
    assert "not approved" in page.locator("h1").inner_text() and seal in page.locator("main").inner_text()
    page.get_by_role("button", name="Verify").click()
    page.get_by_text("matches its seal").wait_for()
    found = verify_evidence(saved(page, "Download evidence").path(), None, 60)
    page.get_by_text(found.sha256).wait_for()
    assert found.intact and "The SQL of int_customer is withheld" in page.locator("main .warning").inner_text()
    page.picture("close")


def test_a_close_opens_in_a_broken_working_copy_and_a_later_mark_masks_it(page, demo):  # noqa: F811
    name = demo.value("select name from close_september.int_customer where business_key = 'crm-1'")
    marks = {"models": [{"name": "int_customer", "columns": [{"name": "name", "config": {"meta": {"pii": True}}}]}]}
    demo.write({"models/broken.sql": "select * from {{ ref('nowhere') }}", "models/marks.yml": marks})
    page.get_by_text("This page may be out of date").wait_for()
    page.addresses.clear()
    page.visit("table/int_customer?version=close_september&f.business_key=%3Dcrm-1")
    page.get_by_text("1 row", exact=True).wait_for()
    assert "cannot be parsed" in page.locator("#context").inner_text()
    cell(page, "crm-1", 1).click()
    assert "crm.customers.name\n***" in page.locator(".card.source").inner_text()
    assert name not in unquote_plus(" ".join([page.url, page.content(), *page.addresses]))
    with page.expect_response("**/api/impact*"):
        page.visit("impact/erp.order_lines@2025-09-30%231?version=close_september")
    page.get_by_text("quantity_is_positive").wait_for()
