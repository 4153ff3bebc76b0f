"""The explorer in Chromium, on the example. SCREENSHOTS names a folder for the pictures."""

import os
from pathlib import Path

import pytest

from tests.example.conftest import demo  # noqa: F401
from tests.servers import BREADCRUMBS, browser_page, serving

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=document.title=1> {{ 1 + 1 }} =SUM(A1) O'Neill"


@pytest.fixture(scope="module")
def site(demo, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("explorer")
    demo.cli("close", "september", "--cut", "2025-09-30")
    with serving([BREADCRUMBS, "explore"], demo.dir, folder / "log") as (url, _), browser_page(1600, 950) as page:
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(error))
        page.visit = lambda path: page.goto(f"{url}/#/{path}")
        page.picture = lambda name: page.screenshot(path=Path(os.environ.get("SCREENSHOTS", folder), f"{name}.png"))
        yield page


@pytest.fixture
def page(site):
    yield site
    assert site.faults == []


def cell(page, row, place):
    return page.locator("tbody tr", has_text=row).locator("td.cell button").nth(place)


def test_a_table_is_sorted_and_filtered_and_shows_each_capsule(page):
    page.visit("table/int_customer")
    page.get_by_label("Filter country_code").fill("=NO")
    page.keyboard.press("Enter")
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
    assert "KW-" not in page.content()
    page.picture("impact")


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
    demo.run()
    page.get_by_text("this explanation is of its old rows").wait_for()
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


def test_a_filed_number_is_still_explained(page):
    page.get_by_label("Version").select_option("close_september")
    cell(page, "Czech Republic", 0).click()
    page.get_by_text("complete, and computed again").wait_for()
    assert "refdata.country@v2025-09-01#1" in page.locator(".card.source").first.inner_text()
