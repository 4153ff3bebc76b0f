"""The example's definitions, driven as the daemon drives them."""

import datetime as dt
import itertools
import os
import shutil
import time

import dagster as dg
import pytest
from dagster_graphql.test.utils import define_out_of_process_context, execute_dagster_graphql

from breadcrumb_assets.instance import dagster_home
from breadcrumb_resources.project import LAST_ENDED
from breadcrumb_sensors import impact, ticks
from breadcrumbs import deliveries
from breadcrumbs.runs import execute
from breadcrumbs.sql.capsule import prov_hash
from tests.example.daemon import Daemon, key, names
from tests.support import ROOT, Folder

COUNTRY = "refdata.country@v2025-10-01#1"
SPARE = "spare/country_2025-11-01.csv"
CAPSULE_CHECKS = {"trace_is_present", "run_id_is_set", "src_set_is_not_empty", "prov_hash_matches"}


@pytest.fixture(scope="module")
def daemon(demo):
    with dg.DagsterInstance.from_config(str(dagster_home(demo.project))) as instance:
        yield Daemon(demo, instance)


def test_the_demo_ends_with_a_capsule_and_what_to_try(demo):
    assert "union:crm+erp" in demo.printed and "Try next:" in demo.printed


def test_the_three_queries_of_the_design_answer(demo):
    used = demo.json("sql", f"select * from integration.int_customer where array_contains(trace.src_set, '{COUNTRY}')")
    assert len(used) == demo.value("select count(*) from integration.int_customer") > 0
    assert "crm.customers@2025-09-30#2" in used[0]["trace"]["src_set"]
    [row] = demo.json("sql", "select trace.ops, trace.build from integration.int_customer where business_key = 'crm-1'")
    assert "filter:is_active = 1" in row["ops"]
    run = row["build"]["run_id"]
    hashes = "select trace.prov_hash, count(*) from integration.int_orders "
    hashes += f"where trace.build.run_id in ('{run}', 'B') group by 1"
    assert len(demo.json("sql", hashes)) == 1


def test_a_line_is_followed_to_people_and_a_cancelled_one_to_none_who_read_reports(demo):
    paid = demo.json("follow", "erp.order_lines", "--where", "order_id = 7 and line_no = 1", "--limit", 1)
    counts = {model["name"]: model["rows"]["count"] for model in paid["models"]}
    assert (counts["revenue_by_country"], counts["customer_tiers"], paid["complete"]) == (1, None, False)
    assert "Tax manager" in [one["name"] for one in paid["consumers"]]
    cancelled = demo.json("follow", "erp.orders", "--where", "order_id = 5", "--strict")
    assert ([model["name"] for model in cancelled["models"]], cancelled["reports"]) == (["int_orders"], [])
    assert "cancelled" in demo.cli("follow", "erp.orders", "--where", "order_id = 5", "--csv").out.splitlines()[1]
    [reason] = demo.json("why-missing", "int_order_lines", "--where", "order_id = 5", "--strict")["reasons"]
    assert (reason["kind"], reason["values"]) == ("filtered", {"order_status": "cancelled"})
    demo.cli("why-missing", "customer_tiers", "--where", "business_key = 'none'", "--strict", "--csv", expect=1)


def test_an_edit_of_a_pandas_asset_alone_leaves_the_rest_verified(demo, tmp_path):
    copy = Folder(shutil.copytree(demo.dir, tmp_path / "copy"))
    copy.run()
    copy.edit("python/customer_tiers.py", "def customer_tiers", "# edited\ndef customer_tiers")
    actions = copy.run()
    assert (actions.pop("customer_tiers"), set(actions.values())) == ("rebuilt", {"skipped"})


@pytest.mark.slow
def test_a_release_of_the_countries_starts_no_dbt(demo, tmp_path, monkeypatch):
    copy = Folder(shutil.copytree(demo.dir, tmp_path / "copy"))
    copy.run()
    copy.cli("deliver", "refdata.country", copy.dir / SPARE, "--date", "2025-11-01")
    monkeypatch.setattr(execute, "dbt_program", None)
    actions = copy.run()
    assert (actions["int_customer"], actions["int_credit_notes"]) == ("patched", "skipped")


def test_sql_refuses_to_write(demo):
    assert "only reads" in demo.cli("sql", "drop table marts.calendar", expect=2).err


def test_the_graph_reads_from_landing_to_consumers(daemon):
    graph = daemon.defs.resolve_asset_graph()
    chain = (
        "refdata/country__landing refdata/country__scd2 refdata/country__pit refdata/country integration/int_customer "
    )
    chain += (
        "integration/int_orders integration/int_order_lines metric/gross_revenue metric/gross_profit report/board_pack "
    )
    chain = [key(name) for name in (chain + "consumer/chief_financial_officer").split()]
    assert all(parent in graph.get(child).parent_keys for parent, child in itertools.pairwise(chain))
    bare = (
        node for node in graph.asset_nodes if not (node.description and node.kinds and node.group_name != "default")
    )
    assert names(node.key for node in bare) == {"billing/credit_notes"}  # the key is left for a team's loader to define


@pytest.mark.parametrize("name", ["integration/int_customer", "marts/customer_tiers", "exposure/customer_overview"])
def test_the_io_manager_records_what_the_warehouse_holds(demo, daemon, name):
    event, table = daemon.latest(name), name.replace("/", ".")
    metadata = {label: value.value for label, value in event.metadata.items()}
    [(tags, rows)] = demo.rows(f"select trace.src_set, count(*) from {table} group by all")
    assert metadata["dagster/row_count"] == metadata["capsules"][0]["rows"] == rows
    assert metadata["prov_hash"] == event.tags["dagster/data_version"] == prov_hash(tags)
    assert metadata["source_count"] == metadata["good_count"] + metadata["quarantined_count"] > metadata["good_count"]
    assert [column.name for column in metadata["dagster/column_schema"].columns] == demo.columns(table)
    assert metadata["dagster/column_lineage"].deps_by_column["business_key"]


def test_the_trace_crosses_the_python_boundary(demo):
    [(ops, tags)] = demo.rows("select distinct trace.ops, trace.src_set from marts.customer_tiers")
    assert ops[-1] == "opaque:python customer_tiers" and COUNTRY in tags


def test_every_check_ran_and_passed(daemon):
    checks = daemon.defs.resolve_asset_graph().asset_check_keys
    assert {check.name for check in checks if check.asset_key == key("marts/customer_tiers")} == CAPSULE_CHECKS
    assert "unique_int_customer_business_key" in {check.name for check in checks}
    results = {check: daemon.instance.get_latest_asset_check_evaluation_record(check) for check in checks}
    assert [check for check, found in results.items() if not (found and found.status.value == "SUCCEEDED")] == []


def test_sensors_rest_while_there_is_nothing_to_do(daemon):
    assert "Nothing new" in daemon.tick("arrival") and "verified" in daemon.tick("impact")


def test_a_dropped_file_is_loaded_again_after_a_failure_and_rebuilds_only_what_it_touches(demo, daemon, monkeypatch):
    shutil.copy(demo.dir / SPARE, demo.dir / "landing/refdata.country")
    daemon.cursors.pop("impact")  # it does not list the folder while it rests
    assert "about to be loaded" in daemon.tick("impact")
    request = daemon.tick("arrival")
    assert names(request.asset_selection) == {
        f"refdata/country__{stage}" for stage in ("landing", "quarantine", "scd2")
    }
    with monkeypatch.context() as patched:
        patched.setattr(deliveries, "load_pending", lambda *arguments: 1 / 0)
        assert not daemon.launch("load", request).success
    assert "tried again" in daemon.tick("arrival")
    monkeypatch.setattr(ticks, "FIRST_PAUSE", 0)
    assert daemon.launch("load", daemon.tick("arrival")).success

    with monkeypatch.context() as patched:  # a stream of files holds the build up for only so long
        patched.setattr(impact, "is_under_way", lambda context, keys, job: job == "breadcrumbs_load")
        assert "about to be loaded" in daemon.tick("impact")
        patched.setattr(impact, "LONGEST_WAIT", dt.timedelta(0))
        request = daemon.tick("impact")
    assert request.tags["breadcrumbs/triggered_by"] == "refdata.country@v2025-11-01#1"
    assert names(request.asset_selection) == {
        *("refdata/country__pit", "refdata/country", "integration/int_customer", "integration/int_orders"),
        *(
            "integration/int_order_lines",
            "marts/revenue_by_country",
            "exposure/customer_overview",
            "exposure/country_overview",
        ),
        *("marts/customer_revenue", "marts/revenue_by_month", "marts/customer_tiers"),  # which the run skips
    }
    result = daemon.launch("build", request)
    assert result.success
    assert {event.asset_key for event in result.get_asset_materialization_events()} == set(request.asset_selection)
    observed = {
        event.asset_key: event.asset_observation_data.asset_observation
        for event in result.get_asset_observation_events()
    }
    assert names(observed) == {
        "marts/customer_revenue",
        "marts/revenue_by_month",
        "marts/customer_tiers",
        "billing/credit_notes",
    }
    assert "does not read" in observed[key("marts/revenue_by_month")].metadata["reason"].value
    patched = daemon.latest("integration/int_customer").metadata
    assert (patched["action"].value, patched["rows_changed"].value, patched["capsule_count"].value) == ("patched", 1, 2)
    assert "verified" in daemon.tick("impact")


def test_a_skipped_asset_keeps_its_checks_and_its_code_version(daemon):
    assert daemon.latest("marts/customer_tiers").metadata["action"].value == "skipped"
    assert daemon.unpassed() == set()
    version = daemon.defs.resolve_asset_graph().get(key("marts/customer_tiers")).code_version
    assert version and daemon.latest("marts/customer_tiers").tags["dagster/code_version"] == version


def test_no_asset_shows_as_stale_afterwards(demo, daemon, monkeypatch):
    monkeypatch.setenv("BREADCRUMBS_PROJECT", str(demo.dir))
    with define_out_of_process_context(
        str(ROOT / "breadcrumb_assets/definitions.py"), "defs", daemon.instance
    ) as context:
        nodes = execute_dagster_graphql(context, "{assetNodes {assetKey {path} isMaterializable staleStatus}}").data
    assert {node["staleStatus"] for node in nodes["assetNodes"] if node["isMaterializable"]} == {"FRESH"}


def test_a_failed_trace_check_stops_what_is_downstream(demo, daemon):
    demo.tamper("marts.customer_revenue", "trace = null where business_key = 'crm-1'")
    selection = [key("marts/customer_revenue"), key("exposure/customer_overview"), key("marts/customer_tiers")]
    result = daemon.launch("build", dg.RunRequest(asset_selection=selection, tags={"breadcrumbs/full": "false"}))
    assert not result.success and not result.get_asset_materialization_events()
    assert [found.check_name for found in result.get_asset_check_evaluations() if not found.passed] == [
        "trace_is_present"
    ]
    assert daemon.launch("build", daemon.tick("impact")).success
    assert demo.json("status")["stale"] == []


def test_a_held_delivery_shows_and_is_settled_from_dagster(demo, daemon):
    demo.deliver("refdata.country", "2025-12-01", "code,name,region,keywords\n")
    result = daemon.launch("load", daemon.tick("arrival"))
    assert [found.check_name for found in result.get_asset_check_evaluations() if not found.passed] == [
        "deliveries_are_settled"
    ]
    [held] = demo.json("status", expect=1)["held"]
    config = {"decision": "reject", "tag": held["tag"], "who": "operations", "why": "empty file"}
    job = daemon.defs.resolve_job_def("breadcrumbs_decide")
    assert job.execute_in_process({"ops": {"decide_on_delivery": {"config": config}}}).success
    assert demo.json("status")["held"] == []


def test_a_run_whose_process_died_is_failed_and_holds_nothing_up(daemon, monkeypatch):
    job = daemon.defs.resolve_job_def("breadcrumbs_load")
    run = daemon.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=job.run_tags)
    assert "under way" in daemon.tick("arrival")
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    with daemon.folder.project.lock(f"run-{run.run_id}"):
        assert "under way" in daemon.tick("arrival")
    ended = daemon.folder.project.work_dir / LAST_ENDED
    os.utime(ended, (later, later))  # it has let its lock go, and is about to be recorded as ended
    assert "under way" in daemon.tick("arrival")
    ended.unlink()
    assert "Nothing new" in daemon.tick("arrival")
    assert daemon.instance.get_run_by_id(run.run_id).is_failure


def test_the_schedule_moves_the_cut_so_that_a_release_takes_effect(demo, daemon):
    demo.run("--cut", "2025-10-31")
    schedule = daemon.defs.resolve_schedule_def("breadcrumbs_daily_cut")
    [request] = schedule.evaluate_tick(dg.build_schedule_context(daemon.instance)).run_requests
    assert daemon.launch("build", request).success
    assert demo.value("select country_name from integration.int_customer where business_key = 'crm-1'") == "Czechia"


def test_a_run_builds_what_its_plan_skipped_if_a_parent_changed_by_more_than_was_foreseen(demo):
    demo.tamper("integration.int_order_lines", "region = 'Mars' where business_key = 'crm-1'")
    demo.deliver("refdata.country", "2025-11-02", (demo.dir / SPARE).read_text().replace("Czechia", "Česko"))
    planned = {model["name"]: model["action"] for model in demo.json("plan")["models"]}
    reasons = {model["name"]: model["reason"] for model in demo.json("run")["models"]}
    assert planned["revenue_by_month"] == "skipped"
    assert "region; the rows in question were computed again" in reasons["revenue_by_month"]


def test_a_teams_own_asset_merges_in_and_gets_a_capsule(demo, daemon):
    @dg.asset(
        key=["sales", "largest"],
        ins={"revenue": dg.AssetIn(key("marts/revenue_by_country"))},
        io_manager_key="breadcrumbs_io_manager",
    )
    def largest(revenue):
        return revenue.sort_values("revenue_usd").tail(1)

    merged = dg.Definitions.merge(daemon.defs, dg.Definitions(assets=[largest]))
    assert merged.resolve_implicit_global_asset_job_def().execute_in_process(asset_selection=[largest.key]).success
    assert "refdata.country@v2025-11-02#1" in demo.value("select trace.src_set from sales.largest")


def test_a_failed_count_check_stops_what_is_downstream(demo, daemon):
    demo.execute("delete from erp.order_lines__rejects")
    demo.deliver(
        "erp.order_lines",
        "2025-10-31",
        next((demo.dir / "landing/erp.order_lines").glob("*.csv")).read_text().replace(",4.95,", ",5.95,"),
    )
    before = demo.value("select sum(revenue_usd) from marts.revenue_by_country")
    for _ in range(2):
        assert "quarantine" in " ".join(demo.json("run", expect=1)["errors"])
    assert demo.value("select sum(revenue_usd) from marts.revenue_by_country") == before
