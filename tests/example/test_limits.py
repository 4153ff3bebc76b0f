"""Our sensors within what a deployment allows: a tick's time, a bucket's listings, a launcher, Dagster's interface."""

import ast
import inspect
import time

import dagster as dg
import dagster_dbt
import pytest
from dagster._annotations import is_public

from breadcrumb_assets import build_defs, status
from breadcrumb_assets.instance import dagster_home
from breadcrumb_resources.internals import HOST_TAG
from breadcrumbs.deliveries.files import landing
from breadcrumbs.runs import plan
from tests.example.daemon import Daemon, names
from tests.support import ROOT, Folder, contract

TABLE = "{{ config(materialized='table') }} "
CLASSES = (
    *(dg.DagsterInstance, dg.Definitions, dg.JobDefinition, dg.AssetsDefinition, dg.ExecuteInProcessResult),
    *(dg.AssetExecutionContext, dg.OpExecutionContext, dg.OutputContext, dg.InputContext, dg.InitResourceContext),
    *(dg.SensorEvaluationContext, dg.ConfigurableResource, dg.DagsterEvent, dagster_dbt.DagsterDbtTranslator),
)
# What has no public equivalent. The manual lists them.
UNMARKED = {
    "resources/internals.py": {"get_latest_asset_check_evaluation_record", "report_run_failed", "resolve_job_def"},
    "breadcrumb_assets/mirror.py": {"asset_materialization", "asset_observation"},  # of what public methods return
}


def unmarked_uses(source):
    """Imports from inside Dagster's packages, and names that its classes have but do not mark as public."""
    members = [(name, inspect.getattr_static(kind, name)) for kind in CLASSES for name in dir(kind)]
    methods = [
        (name, one) for name, one in members if inspect.isfunction(one) or isinstance(one, property | staticmethod)
    ]
    unmarked = {name for name, _ in methods} - {name for name, one in methods if is_public(one)}
    # Our own objects, and Python's, have these too.
    unmarked -= {
        "__init__",
        "copy",
        "dict",
        "json",
        "resource",
        "settings",
        "description",
        "tags",
        "events",
        "manifest",
    }
    unmarked -= {"graph", "nodes", "owners", "asset_selection"}
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr in unmarked:
            found.add(node.attr)
        modules = [node.module] if isinstance(node, ast.ImportFrom) else []
        modules += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        found |= {module for module in modules if module.startswith("dagster") and "." in module}
    return found


def test_only_dagsters_public_interface_is_used():
    files = [path for name in ("breadcrumb_assets", "sensors", "resources") for path in (ROOT / name).rglob("*.py")]
    found = {path.relative_to(ROOT).as_posix(): unmarked_uses(path.read_text()) for path in files}
    assert {name: uses for name, uses in found.items() if uses} == UNMARKED


@pytest.mark.parametrize(
    "source",
    [
        "from dagster_dbt.utils import select_unique_ids",
        "import dagster._core.events",
        "context.step_context",
        "instance.event_log_storage",
        "instance.run_launcher",
    ],
)
def test_a_private_name_is_found(source):
    assert unmarked_uses(source)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    rate = contract("rate", {"id": "int", "rate": "int", "note": "string"}, ["id"])
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0, "recheck_minutes": 100_000_000},
        "models/sources.yml": {"sources": [{"name": "ref", "tables": [rate]}]},
        "models/rates.sql": TABLE + "select id, rate from {{ source('ref', 'rate') }}",
        "models/notes.sql": TABLE + "select id, note from {{ source('ref', 'rate') }}",
        "models/apart.sql": TABLE + "select 1 as id",
    }
    folder = Folder.new(tmp_path_factory.mktemp("shop"), files)
    folder.deliver("ref.rate", "2025-01-01", "id,rate,note\n1,0,a\n")
    folder.run()
    with dg.DagsterInstance.from_config(str(dagster_home(folder.project))) as instance:
        yield Daemon(folder, instance, build_defs(folder.dir))


@pytest.mark.slow
def test_a_build_is_planned_by_its_run_and_not_in_a_tick(daemon, monkeypatch):
    daemon.folder.deliver("ref.rate", "2025-02-03", "id,rate,note\n1,3,a\n")
    assert daemon.launch("load", daemon.tick("arrival")).success
    with monkeypatch.context() as patched:
        patched.setattr(plan, "_forecast", None)
        request = daemon.tick("impact")
    assert names(request.asset_selection) == {"ref/rate__pit", "ref/rate", "rates", "notes"}
    assert request.tags["breadcrumbs/triggered_by"] == "ref.rate@2025-02-03#1"
    assert daemon.launch("build", request).success and daemon.folder.value("select rate from rates") == 3
    assert daemon.latest("notes").metadata["action"].value == "skipped"
    assert "Every model is verified" in daemon.tick("impact") and daemon.unsynced() == daemon.unpassed() == set()


@pytest.mark.slow
def test_the_schedule_moves_the_cut_with_no_plan(daemon, monkeypatch):
    daemon.folder.run("--cut", "2025-01-31")
    schedule = daemon.defs.resolve_schedule_def("breadcrumbs_daily_cut")
    with monkeypatch.context() as patched:
        patched.setattr(plan, "_forecast", None)
        [request] = schedule.evaluate_tick(dg.build_schedule_context(daemon.instance)).run_requests
    assert daemon.launch("build", request).success and daemon.folder.value("select rate from rates") == 3


@pytest.mark.slow
def test_a_large_project_is_shown_over_several_ticks(daemon, monkeypatch):
    with dg.DagsterInstance.ephemeral() as instance:
        fresh = Daemon(daemon.folder, instance, daemon.defs)
        monkeypatch.setattr(status, "MOST_AT_ONCE", 3)
        assert "More assets" in fresh.tick("status") and fresh.unsynced()
        assert "Nothing needs" in fresh.tick("status") and fresh.unsynced() == fresh.unpassed() == set()


@pytest.mark.slow
def test_only_one_resting_sensor_lists_the_landing_folder(daemon, monkeypatch):
    listed, arrivals = [], landing.arrivals
    monkeypatch.setattr(landing, "arrivals", lambda *given: listed.append(1) or arrivals(*given))
    for _ in range(2):
        counts = [(listed.clear(), daemon.tick(name), len(listed))[-1] for name in ("arrival", "impact", "status")]
    assert counts == [1, 0, 0]


@pytest.mark.slow
def test_a_persons_run_wakes_the_sensors_wherever_it_ran(daemon, monkeypatch):
    job = daemon.defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection={dg.AssetKey("rates")})
    assert "verified" in daemon.tick("impact")
    run = daemon.instance.create_run_for_job(job)
    assert "under way" in daemon.tick("impact")
    daemon.instance.report_run_canceled(run)


@pytest.mark.slow
def test_no_launcher_is_made_and_a_run_on_another_machine_is_left_alone(daemon, monkeypatch):
    job = daemon.defs.resolve_job_def("breadcrumbs_load")
    tags = {**job.run_tags, HOST_TAG: "another"}
    run = daemon.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTING, tags=tags)
    monkeypatch.setattr(dg.DagsterInstance, "run_launcher", property(lambda self: pytest.fail("It was made.")))
    assert "under way" in daemon.tick("arrival")
    later = time.time() + 200
    monkeypatch.setattr(time, "time", lambda: later)
    assert "Nothing new" in daemon.tick("arrival")  # it never began
    started = daemon.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=tags)
    daemon.cursors = {}
    assert "under way" in daemon.tick("arrival")
    assert not any(daemon.instance.get_run_by_id(one.run_id).is_finished for one in (run, started))
