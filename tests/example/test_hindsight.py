"""A month-end close, a later restatement, and what can be asked about them afterwards."""

import shutil

import pytest

from breadcrumbs.util import clock

pytestmark = pytest.mark.slow

SEPTEMBER = "2025-09-30"
CORRECTION = "erp.orders@2025-09-30#2"
TOTAL = "select sum(revenue_usd) from {}.revenue_by_country"


def by_name(report):
    return {model["name"]: model for model in report["models"]}


@pytest.fixture(scope="module")
def month(demo):
    demo.first = demo.json("run", "--cut", SEPTEMBER, "--full")
    demo.then = clock.now()
    demo.capsules = demo.rows("select distinct trace.src_set, trace.prov_hash from marts.revenue_by_country")
    demo.total = demo.value(TOTAL.format("marts"))
    demo.sealed = demo.json("close", "2025-09", "--cut", SEPTEMBER, "--who", "Financial controller")
    orders = next((demo.dir / "landing/erp.orders").glob("*.csv")).read_text().splitlines()
    paid = demo.value("select min(order_id) from integration.int_order_lines")
    orders[paid] = orders[paid].replace(",paid,", ",cancelled,")
    demo.deliver("erp.orders", SEPTEMBER, "\n".join(orders) + "\n")
    demo.refusal = demo.cli("close", "too early", "--cut", SEPTEMBER, expect=1).err
    demo.second = demo.json("run", "--cut", SEPTEMBER, "--verify")
    return demo


def test_a_close_waits_for_what_has_arrived(month):
    assert "erp.orders" in month.refusal and "is not loaded" in month.refusal


def test_a_close_waits_for_a_missing_delivery(month):
    assert "crm.customers has no delivery" in month.cli("close", "august", "--cut", "2025-08-31", expect=1).err


def test_a_scoped_run_verifies_against_a_full_rebuild(month):
    assert by_name(month.second)["int_order_lines"]["action"] == "patched"
    assert month.second["verified"]["same"] and len(month.second["verified"]["models"]) == len(month.second["models"])


def test_a_correction_leaves_the_close_alone(month):
    assert month.value(TOTAL.format("close_2025_09")) == month.total > month.value(TOTAL.format("marts"))
    assert month.json("close", "2025-09", "--verify")["intact"]
    assert month.sealed["who"] == "Financial controller" and "erp.orders@2025-09-30#1" in month.sealed["tags"]
    assert "sealed" in month.cli("replay", "--cut", SEPTEMBER, "--schema", "close_2025_09", expect=2).err
    assert "sealed already" in month.cli("close", "2025-09", "--cut", SEPTEMBER, expect=1).err


def test_the_close_is_compared_with_the_restatement(month):
    found = by_name(month.json("compare", "2025-09", "current", expect=1))
    assert found["int_customer"]["verdict"] == "same"
    assert found["int_orders"]["snapshots"]["only_in_b"] == [CORRECTION]
    assert (found["int_orders"]["rows"]["changed"], found["int_orders"]["rows"]["columns"]) == (1, ["order_status"])
    assert (found["int_order_lines"]["rows"]["only_in_a"], found["int_order_lines"]["same_steps"]) == (4, True)
    assert found["revenue_by_country"]["rows"]["columns"] == ["profit_usd", "revenue_usd", "units"]


def test_two_runs_are_compared_as_far_as_the_ledger_goes(month):
    found = by_name(month.json("compare", month.first["run_id"], month.second["run_id"][:8], expect=1))
    assert found["int_customer"]["verdict"] == "same"
    assert found["int_order_lines"]["rows"]["only_in_a"] == 4 and "no longer stored" in found["int_order_lines"]["note"]
    assert found["customer_overview"]["verdict"] == "unknown"


def test_impact_counts_rows_used_and_changed_and_names_consumers(month):
    report = month.json("impact", CORRECTION)
    found = by_name(report)
    assert (found["int_orders"]["rows_used"], found["int_orders"]["rows_changed"]) == (1, 1)
    assert (found["int_order_lines"]["rows_used"], found["int_order_lines"]["rows_removed"]) == (0, 4)
    assert "int_customer" not in found
    assert "Chief financial officer" in {notice["name"] for notice in report["consumers"]}
    assert "Did you mean" in month.cli("impact", "erp.orders@2025-09-30#9", expect=2).err


def test_a_replay_gives_what_was_known_then_and_says_that_the_code_has_changed(month):
    month.edit("models/marts/revenue_by_country.sql", "group by country_name", "where quantity > 0 group by 1")
    current = month.rows("select * from marts.revenue_by_country order by 1")
    replayed = month.json("replay", "--cut", SEPTEMBER, "--known-at", month.then.isoformat(), "--schema", "as_reported")
    assert month.value(TOTAL.format("as_reported")) == month.total
    assert (
        month.rows("select distinct trace.src_set, trace.prov_hash from as_reported.revenue_by_country")
        == month.capsules
    )
    assert month.rows("select * from marts.revenue_by_country order by 1") == current
    assert not replayed["exact"] and "code of revenue_by_country is not shown" in replayed["warnings"][0]


def test_a_refactor_is_told_apart_from_a_real_difference(month):
    found = by_name(month.json("compare", "close_2025_09", "as_reported"))["revenue_by_country"]
    assert (found["verdict"], found["steps"]["only_in_b"]) == ("other steps, same rows", ["filter:quantity > 0"])


@pytest.mark.parametrize("schema", ["marts", "ledger", "a b"])
def test_a_replay_never_takes_a_schema_that_is_in_use(month, schema):
    month.cli("replay", "--cut", SEPTEMBER, "--schema", schema, expect=2)


def test_two_targets_are_compared_by_their_hashes(month):
    month.edit("profiles.yml", "    spark:", "    copy: {type: duckdb, path: copy/warehouse.duckdb}\n    spark:")
    (month.dir / "copy").mkdir()
    shutil.copy(month.dir / "warehouse.duckdb", month.dir / "copy")
    assert month.json("compare", "duckdb", "copy")["same"]
    month.target = "copy"
    month.tamper("integration.int_customer", "region = 'Mars' where business_key = 'crm-1'")
    month.target = None
    rows = by_name(month.json("compare", "duckdb", "copy", expect=1))["int_customer"]["rows"]
    assert (rows["changed"], rows["columns"], rows["keys"]) == (1, ["region"], [{"business_key": "crm-1"}])


def test_follow_names_the_reports_that_show_what_a_row_went_into_and_their_owners(month):
    campaign = "report:reorder_campaign"
    line = month.json("follow", "erp.order_lines", "--where", "order_id = 7")
    assert (line["other_reports"], "report:board_pack" in line["reports"]) == ([campaign], True)
    assert "Campaign manager" not in [one["name"] for one in line["consumers"]]
    customer = month.json("follow", "crm.customers", "--where", "customer_id = 1")
    told = {(one["name"], one["email"]) for one in customer["consumers"]}
    assert campaign in customer["reports"] and ("Sales operations", "sales-operations@example.com") in told
    assert month.json("follow", "erp.orders", "--where", "order_status = 'cancelled'")["complete"]


def test_an_erasure_reaches_the_models_the_replay_and_the_close(month):
    erase = ("erase", "crm.customers", "--key", "1", "--why", "asked to be forgotten")
    assert "revenue_by_country" in month.cli(*erase, expect=1).out
    assert month.json(*erase, "--redact", "--dry-run")["closes"] == []
    assert month.json(*erase, "--change-closes")["unreached"] == []
    for schema, table in (
        ("integration", "int_customer"),
        ("marts", "customer_tiers"),
        ("as_reported", "int_orders"),
        ("close_2025_09", "customer_tiers"),
        ("close_2025_09", "customer_overview"),
    ):
        assert month.value(f"select count(*) from {schema}.{table} where business_key = 'crm-1'") == 0
    verified = month.json("close", "2025-09", "--verify")
    assert verified["intact"] and [entry["event"] for entry in verified["entries"]] == ["sealed", "erased"]


def test_verifying_a_close_finds_a_changed_table_and_a_changed_seal(month):
    month.execute("update close_2025_09.revenue_by_country set units = units + 1 where country_name = 'Norway'")
    month.execute("update ledger.closes set who = 'someone else' where event = 'sealed'")
    faults = month.json("close", "2025-09", "--verify", expect=1)["faults"]
    assert ["seal" in faults[0], faults[1].split(":")[0]] == [True, "revenue_by_country was changed"]


def test_verify_finds_a_table_that_is_not_what_a_full_rebuild_gives(month):
    month.tamper("marts.revenue_by_month", "july = 0")
    found = by_name(month.json("run", "--cut", SEPTEMBER, "--verify", expect=1)["verified"])
    assert [name for name, model in found.items() if not model["same_rows"]] == ["revenue_by_month"]
