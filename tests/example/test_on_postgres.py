"""Dagster's jobs and sensors on a PostgreSQL server, with an S3 bucket for landing. The tests follow on."""

import socket

import dagster as dg
import pytest

from breadcrumb_assets import build_defs
from breadcrumb_assets.instance import dagster_home
from breadcrumbs.deliveries.files import remote
from breadcrumbs.engines.postgres import engine
from breadcrumbs.state.ledger import outbox
from tests.example.daemon import Daemon, error_of, names
from tests.s3 import new_bucket, s3  # noqa: F401
from tests.support import Folder, contract

pytestmark = pytest.mark.postgres

SENSORS = ("arrival", "impact", "status")
TABLE = "{{ config(materialized='table') }} "


@pytest.fixture(scope="module")
def daemon(postgres, s3, tmp_path_factory):  # noqa: F811
    bucket, unanswered = new_bucket(), socket.socket()
    unanswered.bind(("127.0.0.1", 0))
    rate = contract("rate", {"id": "int", "rate": "int", "note": "string"}, ["id"], max_deleted=0.3)
    tested = {"name": "rates", "columns": [{"name": "id", "data_tests": ["unique"]}]}
    settings = {"landing": f"{bucket.url}/landing", "kept": f"{bucket.url}/kept", "settle_seconds": 0}
    lineage = {"file": "events.jsonl", "url": f"http://127.0.0.1:{unanswered.getsockname()[1]}"}
    files = {
        "breadcrumbs.yml": {**settings, "recheck_minutes": 100_000_000, "openlineage": lineage},
        "models/sources.yml": {"sources": [{"name": "ref", "tables": [rate]}], "models": [tested]},
        "models/rates.sql": TABLE + "select id, rate from {{ source('ref', 'rate') }}",
        "models/notes.sql": TABLE + "select id, note from {{ source('ref', 'rate') }}",
    }
    folder = Folder.new(tmp_path_factory.mktemp("shop"), files, postgres.new_database())
    with unanswered, dg.DagsterInstance.from_config(str(dagster_home(folder.project))) as instance:
        daemon = Daemon(folder, instance, build_defs(folder.dir))
        daemon.bucket = bucket
        yield daemon


def load(daemon, date, *rows):
    daemon.bucket.put(f"landing/ref.rate/rate_{date}.csv", "\n".join(["id,rate,note", *rows, ""]))
    assert daemon.launch("load", daemon.tick("arrival")).success


def test_a_file_in_the_bucket_is_loaded_and_built(daemon):
    assert "Nothing new" in daemon.tick("arrival")
    load(daemon, "2025-01-31", "1,10,a", "2,20,b")
    assert daemon.launch("build", daemon.tick("impact")).success
    assert daemon.folder.rows("select id, rate from rates order by id") == [(1, 10), (2, 20)]
    assert daemon.unsynced() == daemon.unpassed() == set()


def test_an_overwritten_object_builds_only_what_it_changes(daemon):
    load(daemon, "2025-01-31", "1,11,a", "2,20,b")
    request = daemon.tick("impact")
    assert names(request.asset_selection) == {"ref/rate__pit", "ref/rate", "rates", "notes"}
    assert daemon.launch("build", request).success and daemon.folder.value("select sum(rate) from rates") == 31
    assert daemon.latest("notes").metadata["action"].value == "skipped"
    assert daemon.unsynced() == daemon.unpassed() == set()


def test_a_held_file_alerts_and_is_built_once_it_is_accepted(daemon):
    load(daemon, "2025-02-28", "1,11,a")
    assert "ref.rate@2025-02-28#1 is held" in error_of(daemon.launch("alert", daemon.tick("status")))
    signed = {"decision": "accept", "tag": "ref.rate@2025-02-28#1", "who": "operations", "why": "one was closed"}
    assert daemon.configured("decide", "decide_on_delivery", **signed).success
    assert daemon.launch("build", daemon.tick("impact")).success
    assert daemon.folder.rows("select id from notes") == [(1,)]


def test_the_schedule_and_the_close_job_run(daemon):
    schedule = daemon.defs.resolve_schedule_def("breadcrumbs_daily_cut")
    [request] = schedule.evaluate_tick(dg.build_schedule_context(daemon.instance)).run_requests
    assert daemon.launch("build", request).success
    assert daemon.configured("close", "close_period", name="now", who="finance").success
    assert daemon.folder.value("select rate from close_now.rates") == 11


def test_resting_sensors_list_the_bucket_once_and_leave_the_server_alone(daemon, monkeypatch):
    said = [daemon.tick(name) for name in SENSORS]
    assert "Every model is verified" in said[1] and daemon.unsynced() == daemon.unpassed() == set()
    listed, files = [], remote.Bucket.files
    monkeypatch.setattr(remote.Bucket, "files", lambda *given: listed.append(1) or files(*given))
    monkeypatch.setattr(engine, "connect", None)
    assert [daemon.tick(name) for name in SENSORS] == said and listed == [1]


def test_lineage_events_wait_only_for_the_transport_that_is_down(daemon):
    with daemon.folder.project.warehouse(read_only=True) as warehouse:
        waiting = outbox.due(warehouse, "dev")
    assert [batch.transport for batch in waiting] == ["http"] * 3
    assert (daemon.folder.dir / "events.jsonl").read_text().count('"eventType": "START"') == 8
