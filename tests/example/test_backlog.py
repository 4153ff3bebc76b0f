"""`run` ends before Dagster has heard of it, and a process of its own tells it."""

import os
import subprocess
import sys

import dagster as dg
import pytest

from breadcrumb_assets import launch
from breadcrumb_assets.catch_up import catch_up, main
from breadcrumb_assets.instance import dagster_home
from breadcrumb_resources import backlog
from breadcrumbs.errors import BreadcrumbsError
from tests.example.daemon import Daemon
from tests.servers import wait_for
from tests.support import Folder, contract

SECRET = "hunter2-and-more"
FILES = {
    "breadcrumbs.yml": "",
    "models/sources.yml": {"sources": [{"name": "ref", "tables": [contract("rate", {"id": "integer"}, ["id"])]}]},
    "models/rates.sql": "select id, '{{ env_var('SALT') }}' = '' as bare from {{ source('ref', 'rate') }}",
    "models/rates.yml": {"models": [{"name": "rates", "columns": [{"name": "id", "data_tests": ["unique"]}]}]},
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("SALT", SECRET)
        folder = Folder.new(tmp_path_factory.mktemp("backlog"), FILES, models={"+materialized": "table"})
        folder.deliver("ref.rate", "2025-01-01", "id\n1\n")
        folder.run()
        assert not backlog.waiting(folder.project)  # the first waits, or `ui` could meet a half-made instance
        folder.days = iter(range(2, 28))
        yield folder


@pytest.fixture
def daemon(shop):
    with dg.DagsterInstance.from_config(str(dagster_home(shop.project))) as instance:
        yield Daemon(shop, instance)


def deliver(shop):
    """Delivers one more row than the last time, and gives how many."""
    day = next(shop.days)
    shop.deliver("ref.rate", f"2025-01-{day:02}", "id\n" + "".join(f"{n}\n" for n in range(day)))
    return day


def run_unshown(shop, monkeypatch):
    """As if the process that tells Dagster were killed at once."""
    rows = deliver(shop)
    with monkeypatch.context() as patched:
        patched.setattr(backlog, "start", lambda project: None)
        return shop.json("run")["run_id"], rows


def assert_shown(daemon, run_id, rows):
    assert not backlog.waiting(daemon.folder.project)
    assert daemon.instance.get_runs(dg.RunsFilter(tags={"breadcrumbs/run_id": run_id}))[0].is_success
    said = daemon.latest("rates").metadata
    assert said["dagster/row_count"].value == sum(one["rows"] for one in said["capsules"].value) == rows
    assert daemon.latest("ref/rate__pit").metadata["dagster/row_count"].value == rows
    assert daemon.unsynced() == set() and daemon.unpassed() == set()


def test_the_command_never_imports_dagster_and_its_run_appears_all_the_same(shop, daemon):
    rows = deliver(shop)
    command = [sys.executable, "-X", "importtime", "-m", "breadcrumb_assets.cli", "run"]
    done = subprocess.run(command, cwd=shop.dir, capture_output=True, text=True, check=True)
    assert "| sqlglot" in done.stderr and "| dagster" not in done.stderr
    wait_for(lambda: not backlog.waiting(shop.project), "Dagster", 120)
    assert_shown(daemon, done.stdout.split()[-5], rows)


def test_runs_are_shown_in_order_as_they_were_without_the_warehouse_or_the_projects_files(shop, daemon, monkeypatch):
    (first, fewer), (second, rows) = run_unshown(shop, monkeypatch), run_unshown(shop, monkeypatch)
    assert not any(SECRET in path.read_text() for path in backlog.waiting(shop.project))
    project, hidden = shop.project, [shop.dir / name for name in ("warehouse.duckdb", "models", "breadcrumbs.yml")]
    assert project.target
    for path in hidden:
        path.rename(f"{path}.away")
    try:
        catch_up(project)
        assert not any(path.exists() for path in hidden)
    finally:
        for path in hidden:
            os.rename(f"{path}.away", path)
    assert_shown(daemon, second, rows)
    earlier = daemon.instance.fetch_materializations(dg.AssetKey("rates"), limit=2).records[1]
    assert (earlier.run_id, earlier.asset_materialization.metadata["dagster/row_count"].value) == (first, fewer)


def test_a_run_that_was_half_shown_is_shown_whole_once_a_sensor_finds_it(shop, daemon, monkeypatch):
    run_id, rows = run_unshown(shop, monkeypatch)
    handle = dg.DagsterInstance.handle_new_event

    def killed(self, event, **named):
        if event.run_id == run_id and event.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION:
            raise SystemExit
        return handle(self, event, **named)

    with monkeypatch.context() as patched, pytest.raises(BreadcrumbsError, match="interrupted"):
        patched.setattr(dg.DagsterInstance, "handle_new_event", killed)
        catch_up(shop.project)
    monkeypatch.setattr(backlog, "start", catch_up)
    assert "about to be shown" in daemon.tick("status")
    assert_shown(daemon, run_id, rows)
    assert daemon.tick("status") == "Nothing needs attention."


def test_a_failure_to_show_is_told_by_the_next_run_and_holds_no_sensor_up(shop, daemon, monkeypatch):
    first, _ = run_unshown(shop, monkeypatch)
    with monkeypatch.context() as patched:
        patched.setattr(launch, "show_release", lambda *_: 1 / 0)
        main(str(shop.dir), "dev")
    assert not backlog.resume(shop.project)
    monkeypatch.setattr(backlog, "start", catch_up)
    rows = deliver(shop)
    said = shop.cli("run", "--json")
    assert "could not be shown in Dagster" in said.err and "ZeroDivisionError" in said.err
    assert_shown(daemon, said.json["run_id"], rows)
    assert daemon.instance.get_run_by_id(first).is_success and "could not be shown" not in shop.cli("run").err


def test_what_another_version_left_holds_no_run_up(shop, daemon):
    backlog.add(shop.project, '{"finished": {"of": "another shape"}}')
    rows = deliver(shop)
    said = shop.cli("run", "--wait", "--json")
    assert "Another version left a run" in said.err
    assert_shown(daemon, said.json["run_id"], rows)


def test_a_check_that_fails_ends_the_command_with_1_before_dagster_hears_of_it(shop, daemon, monkeypatch):
    shop.execute("insert into ref.rate__versions select * replace (sk + 1000000 as sk) from ref.rate__versions")
    deliver(shop)
    monkeypatch.setattr(backlog, "start", lambda project: None)
    assert "The check versions_do_not_overlap failed on ref.rate" in shop.cli("run", expect=1).out
    catch_up(shop.project)
    assert any("versions_do_not_overlap" in name for name in daemon.unpassed())
