"""Commands that meet one another, a port in use, or a disk that takes no more."""

import resource
import socket
import sqlite3
import subprocess
from contextlib import closing
from functools import partial

import dagster as dg
import pytest

from breadcrumb_assets import launch
from breadcrumbs.runs.release import bring_up_to_date
from breadcrumbs.runs.request import Request
from tests.servers import BREADCRUMBS, free_port
from tests.support import Folder, contract

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0},
        "models/sources.yml": {"sources": [{"name": "ref", "tables": [contract("rate", {"id": "int"}, ["id"])]}]},
        "models/rates.sql": "{{ config(materialized='table') }} select id from {{ source('ref', 'rate') }}",
    }
    folder = Folder.new(tmp_path_factory.mktemp("shop"), files)
    folder.deliver("ref.rate", "2025-01-01", "id\n1\n")
    folder.run()
    return folder


def start(shop, *arguments, **options):
    command = [BREADCRUMBS, *map(str, arguments)]
    return subprocess.Popen(command, cwd=shop.dir, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_a_second_run_waits_for_the_first_and_both_succeed(shop):
    shop.deliver("ref.rate", "2025-01-02", "id\n2\n")
    with start(shop, "run") as first:
        assert "Loading" in first.stderr.readline()
        assert shop.run() == {"rates": "skipped"}
        printed, _ = first.communicate()
    assert first.returncode == 0 and "failed" not in printed and shop.value("select id from rates") == 2


def test_a_run_tells_what_it_did_though_another_build_followed_at_once(shop, monkeypatch):
    shop.deliver("ref.rate", "2025-01-03", "id\n3\n")
    launched = launch.Launcher.launch

    def followed(self, job, *given):
        launched(self, job, *given)
        if job == "breadcrumbs_build":
            bring_up_to_date(shop.project, Request())

    monkeypatch.setattr(launch.Launcher, "launch", followed)
    assert shop.run()["rates"] in ("patched", "rebuilt")


@pytest.mark.parametrize(
    ("arguments", "is_edited", "said"),
    [
        (["run", "--full"], False, "File too large"),
        (["demo", "../demo"], False, "File too large"),
        (["status"], True, "File too large"),  # dbt is the one that is refused
    ],
)
def test_a_limit_on_the_size_of_files_gets_a_message_and_no_traceback(shop, arguments, is_edited, said):
    if is_edited:
        shop.edit("models/rates.sql", "select", "select ")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (50_000, 50_000))
    with start(shop, *arguments, preexec_fn=limit) as command:
        _, printed = command.communicate()
    error = printed[printed.index("Error: ") :]
    assert command.returncode == 1 and "Traceback" not in printed and said in error and error.count("\n") == 1


@pytest.mark.parametrize("stays_full", [True, False])
def test_a_disk_that_fills_during_a_step_gets_one_too(shop, monkeypatch, stays_full):
    handle, refused = dg.DagsterInstance.handle_new_event, []

    def full(self, event, **named):
        if event.dagster_event_type != dg.DagsterEventType.STEP_START and not (refused and stays_full):
            return handle(self, event, **named)
        refused.append(event)
        with closing(sqlite3.connect(":memory:")) as tiny:
            return tiny.executescript("pragma max_page_count = 1; create table events (body)")

    monkeypatch.setattr(dg.DagsterInstance, "handle_new_event", full)
    said = shop.cli("run", "--full", "--wait", expect=1)
    [error] = (line for line in (said.err + said.out).splitlines() if "disk is full" in line)
    assert error.startswith("Error: Dagster cannot keep its runs") and 'File "' not in said.err + said.out


def test_the_next_run_is_sound(shop):
    assert shop.json("run", "--verify")["verified"]["same"]


def test_the_ui_refuses_a_port_in_use_and_a_project_that_has_one(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Address already in use" in shop.cli("ui", "--port", taken.getsockname()[1], expect=1).err
    with shop.project.lock("ui"):
        assert "running on this project already" in shop.cli("ui", "--port", free_port(), expect=1).err
