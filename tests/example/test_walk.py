"""The real daemon and web server: drop the spare release, and watch. SCREENSHOTS names a folder for the pictures."""

import os
import shutil
import subprocess
from pathlib import Path

import dagster as dg
import pytest

from breadcrumb_assets.instance import dagster_home
from tests.servers import BREADCRUMBS, browser_page, free_port, serving, wait_for

pytestmark = pytest.mark.soak


def materialize(page, instance, *, succeeds):
    """Presses the button on an asset's page, and waits for its run."""
    by_hand = dg.RunsFilter(job_name="__ASSET_JOB")
    before = len(instance.get_runs(by_hand))
    page.get_by_role("button", name="Materialize").first.click()

    def ended():
        page.wait_for_timeout(500)  # the page's requests wait while Playwright is not being called
        runs = instance.get_runs(by_hand)
        return len(runs) > before and runs[0].is_finished and runs[0]

    assert wait_for(ended, "its run", 120).is_success == succeeds


def test_a_dropped_release_is_built_and_shown_and_a_held_file_is_plain_to_see(demo, tmp_path):
    pictures = Path(os.environ.get("SCREENSHOTS", tmp_path))
    with (
        serving([BREADCRUMBS, "ui"], demo.dir, tmp_path / "ui.log") as (url, _),
        dg.DagsterInstance.from_config(str(dagster_home(demo.project))) as instance,
    ):
        shutil.copy(demo.dir / "spare/country_2025-11-01.csv", demo.dir / "landing/refdata.country")
        by_sensor = dg.RunsFilter(tags={"dagster/sensor_name": "breadcrumbs_impact"})

        def rebuilt():
            demo.json("status", expect=None)  # a reader shares the file with the runs, by waiting
            return [run for run in instance.get_runs(by_sensor) if run.is_finished]

        [run] = wait_for(rebuilt, "the sensor's rebuild")
        assert run.is_success and dg.AssetKey(["marts", "calendar"]) not in run.asset_selection
        assert demo.value("select country_name from integration.int_customer where business_key = 'crm-1'") == "Czechia"

        (demo.dir / "landing/refdata.country/country_2025-12-01.csv").write_text("code,name,region,keywords\n")
        alerts = dg.RunsFilter(job_name="breadcrumbs_alert")

        with browser_page(2000, 1000) as page:
            page.goto(f"{url}/runs")
            page.get_by_text("breadcrumbs_impact").first.wait_for()
            page.screenshot(path=pictures / "runs.png")

            page.goto(f"{url}/assets/integration/int_customer")
            for text in ("prov_hash", "refdata.country changed in name", "quarantined_count"):
                page.get_by_text(text).first.wait_for()
            page.screenshot(path=pictures / "metadata.png")

            page.goto(f"{url}/assets/integration/int_customer?view=checks")
            for text in ("prov_hash_matches", "unique_int_customer_business_key"):
                page.get_by_text(text).first.wait_for()
            page.screenshot(path=pictures / "checks.png")

            page.goto(f"{url}/assets/marts/customer_revenue?view=lineage")  # it was skipped, and so was a child
            page.get_by_text("4 / 4 Passed").nth(3).wait_for()

            wait_for(lambda: [run for run in instance.get_runs(alerts) if run.is_failure], "the held file's alert")
            page.goto(f"{url}/assets/integration/int_customer?view=lineage&lineageScope=upstream&lineageDepth=5")
            for text in ("Failed", "2 / 3 Passed"):
                page.get_by_text(text).first.wait_for()
            page.get_by_text("Materialized", exact=True).nth(11).wait_for()
            assert not page.get_by_text("Unsynced").count()
            page.screenshot(path=pictures / "lineage.png")

            page.set_viewport_size({"width": 1280, "height": 900})
            page.goto(f"{url}/assets/refdata/country__landing")
            [held] = demo.json("status", expect=1)["held"]
            told = page.get_by_text(held["reason"]).first
            told.wait_for()
            box = told.bounding_box()
            assert "breadcrumbs_decide" in told.inner_text() and box["x"] + box["width"] < 1280 - 300  # the sidebar's
            page.screenshot(path=pictures / "held.png")

            materialize(page, instance, succeeds=False)
            page.reload()
            page.get_by_text("Failed in").first.wait_for()
            page.screenshot(path=pictures / "still-held.png")
            page.set_viewport_size({"width": 2000, "height": 1000})

            demo.execute("update billing.credit_notes set amount_usd = 130 where credit_note_id = 2")
            wait_for(lambda: len(rebuilt()) > 1, "the sensor's capture")
            page.goto(f"{url}/assets/billing/credit_notes__scd2")
            for text in ("rows_changed", demo.json("status", expect=1)["snapshots"]["billing.credit_notes"]):
                page.get_by_text(text).first.wait_for()
            page.screenshot(path=pictures / "capture.png")

            page.goto(f"{url}/assets/integration/int_credit_notes")
            page.get_by_text("drifted_rows").first.wait_for()
            page.screenshot(path=pictures / "drift.png")

            page.goto(f"{url}/assets/integration/int_credit_notes?view=lineage")
            page.get_by_text("Materialized", exact=True).nth(1).wait_for()
            assert not page.get_by_text("Unsynced").count()
            page.screenshot(path=pictures / "tracked.png")

            demo.run("--cut", "2025-10-31")
            page.goto(f"{url}/assets/marts/revenue_by_country")
            materialize(page, instance, succeeds=True)
            demo.edit("models/marts/revenue_by_month.sql", "select", "select 1 as one,")
            page.goto(f"{url}/locations/breadcrumb_assets.definitions/sensors/breadcrumbs_impact")
            page.get_by_text("Edited since it was built: revenue_by_month").first.wait_for(timeout=120_000)
            page.screenshot(path=pictures / "edited.png")
            assert demo.json("status", expect=1)["cut"] == "2025-10-31"

        second = subprocess.run([BREADCRUMBS, "ui", "--port", str(free_port())], cwd=demo.dir, capture_output=True)
        assert second.returncode == 1 and b"running on this project already" in second.stderr
