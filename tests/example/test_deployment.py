"""A small project in a team's own Dagster, off the happy path. The tests follow on from one another."""

import datetime as dt
import os
import re
import shutil
import signal
import threading
import time
from dataclasses import replace

import dagster as dg
import pytest
from dagster._utils.interrupts import capture_interrupts
from dagster.components.testing import create_defs_folder_sandbox
from dagster_dbt import DagsterDbtTranslator

from breadcrumb_assets import build_defs
from breadcrumb_assets.component import BreadcrumbsComponent
from breadcrumb_assets.instance import dagster_home
from breadcrumb_resources.project import ProjectResource
from breadcrumbs.declared import survey
from breadcrumbs.engines.duckdb import engine
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.util import clock
from tests.example.daemon import Daemon, error_of, key, names
from tests.servers import wait_for
from tests.support import ROOT, Folder, contract

pytestmark = pytest.mark.slow

TODAY = clock.today()
SENSORS = ("arrival", "impact", "status")
LANDING, SCD2, PIT = (f"ref/rate__{stage}" for stage in ("landing", "scd2", "pit"))
RATE = contract(
    "rate", {"id": "int", "rate": "int", "note": "string"}, ["id"], max_deleted=0.3, objectives={"fresh_days": 30}
)
TABLE = "{{ config(materialized='table') }} "
MERGED = "{{ config(materialized='incremental', unique_key='id') }} "
# It goes on only once the file `gate` is there.
GATED = """
import os, time
def model(dbt, session):
    while not os.path.exists("gate"):
        time.sleep(0.05)
    return dbt.ref("rates")
"""


@dg.asset(key=["raw", "feed"])
def feed():
    """The team's own, upstream of ours."""
    return dg.MaterializeResult(data_version=dg.DataVersion(str(time.time_ns())))


@dg.asset(deps=["rates"], automation_condition=dg.AutomationCondition.any_deps_updated())
def forecast():
    """And downstream."""


def land(folder, days_ago, *rows):
    text = "\n".join(["id,rate,note", *rows, ""])
    folder.write({f"landing/ref.rate/rate_{TODAY - dt.timedelta(days_ago)}.csv": text})
    return f"ref.rate@{TODAY - dt.timedelta(days_ago)}#1"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    sources = [{"name": "ref", "tables": [RATE]}, {"name": "raw", "tables": [{"name": "feed"}]}]
    tested = {"name": "rates", "columns": [{"name": "id", "data_tests": ["unique"]}]}
    files = {
        "breadcrumbs.yml": "settle_seconds: 0\nrecheck_minutes: 100000000\n",
        "models/sources.yml": {"sources": sources, "models": [tested]},
        "models/rates.sql": TABLE + "select id, rate from {{ source('ref', 'rate') }}",
        "models/notes.sql": TABLE + "select id, note from {{ source('ref', 'rate') }}",
        "models/fed.sql": MERGED + "select 1 as id, v from {{ source('raw', 'feed') }}",
    }
    folder = Folder.new(tmp_path_factory.mktemp("shop"), files)
    folder.execute("create schema raw", "create table raw.feed as select 1 as v")
    land(folder, 20, "1,10,a", "2,20,b", "3,30,c")
    folder.run()
    return folder


@pytest.fixture(scope="module")
def daemon(shop):
    with dg.DagsterInstance.from_config(str(dagster_home(shop.project))) as instance:
        defs = dg.Definitions.merge(build_defs(shop.dir), dg.Definitions(assets=[feed]))
        yield Daemon(shop, instance, defs)


def load_and_build(daemon):
    assert daemon.launch("load", daemon.tick("arrival")).success
    return daemon.launch("build", daemon.tick("impact"))


def test_a_teams_upstream_asset_starts_a_build_only_if_it_changed_the_table(shop, daemon):
    assert daemon.materialize("raw/feed").success and daemon.unsynced() == {"fed"}
    assert "verified" in daemon.tick("impact") and "Nothing needs" in daemon.tick("status")
    assert daemon.unsynced() == daemon.unpassed() == set()
    shop.execute("update raw.feed set v = 2")
    daemon.materialize("raw/feed")
    daemon.tick("status")
    assert daemon.unsynced() == {"fed"}
    assert daemon.launch("build", daemon.tick("impact")).success
    assert shop.value("select v from fed") == 2 and daemon.unsynced() == set()


def test_an_idle_tick_opens_no_connection_and_still_notices_what_it_was_not_told(shop, daemon, monkeypatch):
    opened, connect = [], engine.connect
    monkeypatch.setattr(engine, "connect", lambda *given: opened.append(1) or connect(*given))

    def asking():
        counts = [(len(opened), daemon.tick(name), len(opened)) for name in SENSORS]
        return [after > before for before, _, after in counts]

    asking()
    assert asking() == [False] * 3
    daemon.cursors = {"impact": "typed by hand"}
    assert (asking(), asking()) == ([True] * 3, [False] * 3)
    shop.execute("create table raw.other as select 1 as v")
    assert (asking(), asking()) == ([True] * 3, [False] * 3)
    monkeypatch.delattr(engine, "write_mark")  # as on an engine that has no file
    assert (asking(), asking()) == ([True] * 3, [False] * 3)
    shop.execute("drop table raw.other")
    assert (asking(), asking()) == ([True] * 3, [False] * 3)
    later = time.time() + 60 * 100000000
    monkeypatch.setattr(time, "time", lambda: later)
    assert (asking(), asking()) == ([True] * 3, [False] * 3)


def test_a_held_file_fails_an_alert_once_and_leaves_the_pit_as_it_was(shop, daemon):
    tag, history = land(shop, 19, "1,10,a"), daemon.latest(SCD2)
    assert daemon.launch("load", daemon.tick("arrival")).success
    assert daemon.unsynced() == set() and daemon.latest(SCD2) == history
    assert daemon.unpassed() == {f"{LANDING}:deliveries_are_settled"}
    request = daemon.tick("status")
    assert names(request.asset_selection) == {LANDING}
    assert f"{tag} is held" in error_of(daemon.launch("alert", request))
    assert "Still in need" in daemon.tick("status")


def test_the_manuals_failure_sensor_tells_a_person(daemon):
    guide = (ROOT / "docs/guides/run-in-production.md").read_text()
    [example] = re.findall(r"(@dg.run_failure_sensor.*?)\ndefs = ", guide, re.S)
    told, [run] = [], daemon.instance.get_runs(dg.RunsFilter(job_name="breadcrumbs_alert"))
    exec(example, scope := {"dg": dg, "print": lambda *parts: told.append("\n".join(parts))})
    [failure] = daemon.instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_FAILURE)
    context = dg.build_run_status_sensor_context("tell", failure.dagster_event, daemon.instance, run)
    scope["tell_someone"](context.for_run_failure())
    assert len(told) == 1 and "ref.rate needs attention" in told[0]


@pytest.mark.parametrize(("who", "why"), [("", ""), ("operations", "  ")])
def test_a_decision_must_be_signed(shop, daemon, who, why):
    [held] = shop.json("status", expect=1)["held"]
    result = daemon.configured("decide", "decide_on_delivery", decision="accept", tag=held["tag"], who=who, why=why)
    assert "`why`, for the record" in error_of(result) and shop.json("status", expect=1)["held"] == [held]


def test_an_accepted_file_shows_as_loaded(shop, daemon):
    [held] = shop.json("status", expect=1)["held"]
    signed = {"decision": "accept", "tag": held["tag"], "who": "operations", "why": "two were closed"}
    assert daemon.configured("decide", "decide_on_delivery", **signed).success
    shown = daemon.latest(SCD2).metadata
    assert re.search("loaded.*two were closed", shown["deliveries"].value) and shown["good_count"].value == 1
    assert (daemon.unpassed(), daemon.unsynced()) == (set(), {PIT})
    assert daemon.launch("build", daemon.tick("impact")).success and daemon.unsynced() == set()


def test_what_is_done_outside_dagster_shows_and_a_future_file_leaves_nothing_unsynced(shop, daemon):
    shop.write({"landing/ref.rate/rate_2999-01-01.csv": "other,columns\n1,2\n"})
    land(shop, -100, "1,5,a")
    daemon.launch("load", daemon.tick("arrival"))
    assert "is refused" in error_of(daemon.launch("alert", daemon.tick("status")))
    shop.cli("reject", shop.json("status", expect=1)["refused"][0]["tag"])
    assert "no snapshot in force" in daemon.tick("impact") and "Nothing needs" in daemon.tick("status")
    assert daemon.unpassed() == daemon.unsynced() == set()


def test_a_check_follows_the_ledger_where_only_its_verdict_changed(shop, daemon):
    for fails in (True, False):
        with shop.project.warehouse() as warehouse:
            builds = Builds.read(warehouse)
            [test] = shop.project.manifest.tests["model.shop.rates"]
            record = next(record for record in builds if record.name == "rates")
            builds.add(record.but(tests=replace(record.tests, failed=(test["unique_id"],) * fails)))
            builds.save(warehouse)
        daemon.tick("status")
        assert daemon.unpassed() == ({"rates:unique_rates_id"} if fails else set())


def test_a_late_dataset_has_a_freshness_policy_and_fails_an_alert(daemon, monkeypatch):
    policy = daemon.defs.resolve_asset_graph().get(key(SCD2)).freshness_policy
    assert policy.fail_window.to_timedelta() == dt.timedelta(31)
    monkeypatch.setattr(clock, "today", lambda: TODAY + dt.timedelta(12))
    daemon.cursors = {}
    assert "age_days is 31 against 30" in error_of(daemon.launch("alert", daemon.tick("status")))


def test_a_file_in_a_mistyped_folder_gets_a_warning(shop, daemon):
    shop.write({"landing/ref.rates/rate_2025-01-01.csv": "id\n", "landing/loose.csv": "id\n"})
    for said in (daemon.tick("arrival"), shop.cli("status").err):
        assert "Did you mean ref.rate?" in said and "loose.csv is not loaded" in said
    shutil.rmtree(shop.dir / "landing/ref.rates")
    (shop.dir / "landing/loose.csv").unlink()


def test_a_persons_build_holds_the_sensors_back_and_a_teams_condition_sees_ours(shop, daemon):
    defs = dg.Definitions.merge(daemon.defs, dg.Definitions(assets=[forecast]))
    before = dg.evaluate_automation_conditions(defs, daemon.instance)
    land(shop, 18, "1,11,a")
    daemon.launch("load", daemon.tick("arrival"))
    job = daemon.defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection={key("rates")})
    run = daemon.instance.create_run_for_job(job, asset_selection={key("rates")})
    assert "under way" in daemon.tick("impact")
    daemon.instance.report_run_canceled(run)
    assert daemon.launch("build", daemon.tick("impact")).success
    after = dg.evaluate_automation_conditions(defs, daemon.instance, cursor=before.cursor)
    assert after.get_num_requested(forecast.key) == 1
    assert daemon.latest("notes").metadata["action"].value == "skipped"
    assert daemon.unpassed() == daemon.unsynced() == set()


def test_a_damaged_table_is_reported_by_a_skip_and_mended_by_a_person(shop, daemon):
    shop.tamper("main.rates", "rate = 0")
    shop.execute("delete from rates")
    assert "0 rows where its builds left 1" in error_of(daemon.materialize("rates", full="False"))
    assert shop.json("reconcile", expect=1)["gaps"]
    shop.tamper("main.notes", "note = 'forged'")
    shop.execute("delete from fed")
    assert "fed had 0 rows where its build left 1" in error_of(daemon.materialize("rates", "notes", "fed"))
    assert shop.rows("select rate, note from rates join notes using (id)") == [(11, "a")]


@pytest.mark.parametrize(("tags", "said"), [({"cut": "soon"}, "must be a date"), ({"full": "y e s"}, "true or false")])
def test_a_wrong_tag_gets_a_plain_message(daemon, tags, said):
    assert re.match(rf"\S*Failure: The tag .* {said}", error_of(daemon.materialize("rates", **tags)))


def test_what_a_failed_run_never_touched_shows_as_the_ledger_has_it(daemon):
    assert "rates:unique_rates_id" in daemon.unpassed()
    daemon.tick("status")
    assert daemon.unpassed() == daemon.unsynced() == set()


def test_a_close_with_a_wrong_date_gets_one_too(daemon):
    assert "must be a date" in error_of(daemon.configured("close", "close_period", name="q", cut="soon", who="finance"))


def test_a_bad_ref_stops_no_load_and_the_error_names_the_model(shop, daemon, monkeypatch):
    shop.write({"models/broken.sql": "select * from {{ ref('nowhere') }}"})
    tag = land(shop, 17, "1,12,a")
    assert re.search("broken.*nowhere", error_of(load_and_build(daemon)))
    assert tag[:-2] in daemon.latest(SCD2).metadata["deliveries"].value
    with monkeypatch.context() as patched:
        patched.setattr(survey, "run_dbt", None)  # it is not started again until a file changes
        assert build_defs(shop.dir).resolve_asset_graph().has(key("rates"))
    land(shop, 16, "1,12,a")
    report = shop.json("run", expect=1)
    assert report["deliveries"][0]["status"] == "loaded" and re.search("broken.*nowhere", report["errors"][0], re.S)
    shop.edit("models/sources.yml", "fresh_days: 30", "fresh_days: 29")
    with pytest.raises(BreadcrumbsError, match="nowhere"):  # nobody knows what the contract is now
        daemon.tick("arrival")
    (shop.dir / "models/broken.sql").unlink()


def test_a_running_build_shows_its_log_and_events_and_keeps_them_when_cancelled(shop, daemon):
    shop.write({"models/gated.py": GATED})
    daemon.defs, seen = dg.Definitions.merge(build_defs(shop.dir), dg.Definitions(assets=[feed])), []
    request = dg.RunRequest(
        asset_selection=[key("rates"), key("gated")], tags={"breadcrumbs/full": "True", "breadcrumbs/cut": str(TODAY)}
    )

    def logs():
        runs = daemon.instance.get_runs(dg.RunsFilter(tags=request.tags))
        found = daemon.instance.all_logs(runs[0].run_id) if runs else []
        began = any(re.search("START python.*gated", entry.user_message) for entry in found)
        return began and [entry.asset_materialization for entry in found if entry.asset_materialization]

    def cancel():
        try:
            seen.extend(wait_for(lambda: ended.is_set() or logs(), "dbt's log and the first model's event", 120))
        finally:
            if not ended.is_set():
                os.kill(os.getpid(), signal.SIGINT)

    ended = threading.Event()
    threading.Thread(target=cancel).start()
    try:
        with capture_interrupts():
            assert not daemon.launch("build", request).success
    finally:
        ended.set()
    assert [(event.asset_key, event.metadata["reason"].value) for event in seen] == [
        (key("rates"), "every row was asked for")
    ]
    assert shop.value("select rate from rates") == 12  # dbt has let the warehouse go
    daemon.tick("status")
    assert not any(name.startswith("rates:") for name in daemon.unpassed())
    (shop.dir / "models/gated.py").unlink()


class Translator(DagsterDbtTranslator):
    def get_asset_spec(self, manifest, unique_id, project):
        spec = super().get_asset_spec(manifest, unique_id, project)
        if unique_id != "model.shop.rates":
            return spec
        return spec.replace_attributes(key="prices", group_name="money").merge_attributes(deps=["approval"])


class Counted(ProjectResource):
    def project(self):
        OPENED.append(self.target)
        return super().project()


OPENED = []


def test_two_sets_of_definitions_share_a_code_location_and_each_builds_only_its_selection(shop, daemon):
    ours = build_defs(
        shop.dir,
        name="eu",
        key_prefix="eu",
        dagster_dbt_translator=Translator(),
        select="rates notes",
        exclude="notes",
        resources={"eu": Counted(project_dir=str(shop.dir), target="dev")},
        default_sensor_status=dg.DefaultSensorStatus.STOPPED,
        default_schedule_status=dg.DefaultScheduleStatus.STOPPED,
    )
    both = dg.Definitions.merge(ours, build_defs(shop.dir))
    dg.Definitions.validate_loadable(both)
    assert {one.default_status.value for one in (*ours.sensors, *ours.schedules)} == {"STOPPED"}
    prices = both.resolve_asset_graph().get(key("eu/prices"))
    assert (prices.group_name, names(prices.parent_keys)) == ("money", {"eu/ref/rate", "approval"})
    eu = Daemon(shop, daemon.instance, ours, "eu")
    land(shop, 16, "1,13,b")
    built = load_and_build(eu).get_asset_materialization_events()
    assert names(event.asset_key for event in built) == {"eu/ref/rate__pit", "eu/ref/rate", "eu/prices"}
    assert shop.rows("select rate, note from rates join notes using (id)") == [(13, "a")]
    assert "verified" in eu.tick("impact") and OPENED
    # To the other set, that was work done elsewhere.
    daemon.defs = both
    daemon.tick("status")
    assert (
        daemon.latest("rates").tags["dagster/data_version"] == daemon.latest("eu/prices").tags["dagster/data_version"]
    )
    assert "notes" in daemon.unsynced() and not {"rates", PIT} & daemon.unsynced()
    assert not any(name.startswith("rates:") for name in daemon.unpassed())


def test_the_component_is_set_up_from_yaml(shop):
    attributes = {
        "project": str(shop.dir),
        "name": "shop",
        "select": "rates",
        "translation": {"group_name": "{{ node.resource_type }}s"},
        "translation_settings": {"enable_asset_checks": False},
        "default_schedule_status": "STOPPED",
    }
    contents = {"type": "breadcrumb_assets.component.BreadcrumbsComponent", "attributes": attributes}
    with create_defs_folder_sandbox() as sandbox:
        path = sandbox.scaffold_component(BreadcrumbsComponent, defs_yaml_contents=contents)
        with sandbox.load_component_and_build_defs(path) as (_, defs):
            graph = defs.resolve_asset_graph()
            assert graph.get(key("rates")).group_name == "models" and not graph.has(key("notes"))
            assert not any(check.name.startswith("unique") for check in graph.asset_check_keys)
            assert defs.resolve_schedule_def("shop_daily_cut").default_status == dg.DefaultScheduleStatus.STOPPED
