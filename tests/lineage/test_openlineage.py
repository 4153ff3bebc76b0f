"""OpenLineage's events, as a receiver on loopback gets them."""

import datetime as dt
import json
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from breadcrumbs.lineage import openlineage, publish
from breadcrumbs.lineage.openlineage import store_namespace
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.util import clock
from tests.history.support import make_project
from tests.runs.workshop import Workshop


@pytest.mark.parametrize(
    ("target", "namespace"),
    [
        ({"type": "spark", "host": "h", "port": 10000}, "spark://h:10000"),
        ({"type": "spark", "host": "h"}, "spark://h:10001"),
        ({"type": "postgres", "host": "h", "port": 6543}, "postgres://h:6543"),
        ({"type": "databricks", "host": "https://h/", "port": 443}, "databricks://h"),
        ({"type": "duckdb", "path": "a.duckdb"}, "duckdb://a.duckdb"),
    ],
)
def test_a_server_is_named_with_its_port(target, namespace):
    assert store_namespace(target) == namespace


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answer(event)
        self.server.events += [event] * (status == 200)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.events, server.answer = [], lambda event: 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def shop(tmp_path, server, monkeypatch):
    project = make_project(tmp_path, openlineage={"url": f"http://127.0.0.1:{server.server_port}"})
    with project.warehouse() as warehouse:
        warehouse.execute("create schema src")
        warehouse.execute("create table src.Item as select 1 as Kind, date '2020-01-01' as since, null::date as until")
        shop = Workshop(project, warehouse)
        shop.source("Item", {}, ["Kind"])
        shop.data["sources"]["Item"]["meta"] = {
            "breadcrumbs": {"history": {"valid_from": "since", "valid_to": "until"}}
        }
        shop.model("First", "select kind as k from {Item}")
        shop.model("second", "select k from {First}")
        for module in (publish, openlineage):
            monkeypatch.setattr(module, "connect", lambda *given, **named: nullcontext(warehouse))
        monkeypatch.setattr(publish, "store_built_graph", lambda project: None)
        yield shop


def built(shop, *steps):
    run_id = shop.run()["First"].run_id
    for names in steps or [["First", "second"]]:
        publish.publish(shop.project, run_id, names)
    return run_id


def told(server):
    return [(event["job"]["name"], event["eventType"]) for event in server.events]


def test_events_have_their_parent_the_builds_times_and_names_in_their_own_case(shop, server):
    before, run_id, after = clock.now(), built(shop), clock.now()
    events = server.events
    assert told(server)[::5] == [("breadcrumbs_build", "START"), ("breadcrumbs_build", "COMPLETE")]
    parents = {event["run"]["facets"]["parent"]["run"]["runId"] for event in events[1:-1]}
    assert parents == {events[0]["run"]["runId"], events[-1]["run"]["runId"]} == {run_id}
    times = [dt.datetime.fromisoformat(event["eventTime"]).replace(tzinfo=None) for event in events]
    assert before < times[0] <= times[1] < times[2] < times[4] == times[5] < after
    [output] = events[2]["outputs"]
    [field] = output["facets"]["columnLineage"]["fields"]["k"]["inputFields"]
    assert [read["name"] for read in events[2]["inputs"]] == [field["name"]] == ["src.Item"]
    assert (output["name"].rpartition(".")[2], field["field"]) == ("First", "Kind")


def test_each_step_of_a_run_is_a_parent_that_ends_once(shop, server):
    run_id = built(shop, ["First"], ["First", "second"])
    parents = [event["run"]["runId"] for event in server.events if event["job"]["name"] == "breadcrumbs_build"]
    assert len(server.events) == 8 and parents[:2] == [run_id] * 2 and parents[2] == parents[3] != run_id


def test_events_that_cannot_be_sent_go_later_in_order_and_as_they_were(shop, server):
    server.answer = lambda event: 503
    first = built(shop)
    shop.warehouse.execute("insert into src.Item values (2, date '2020-01-01', null)")
    second = built(shop)
    assert server.events == []
    server.answer = lambda event: 200
    for _ in range(2):
        publish.send_due(shop.project)
    assert [event["run"]["runId"] for event in server.events[::6]] == [first, second] and len(server.events) == 12
    counts = [event["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] for event in server.events[2::6]]
    assert counts == [1, 2]


def test_an_event_that_the_server_will_never_take_holds_up_no_other(shop, server):
    server.answer = lambda event: 422 if event["job"]["name"] == "First" else 200
    built(shop)
    publish.send_due(shop.project)
    assert [name for name, _ in told(server)] == ["breadcrumbs_build", "second", "second", "breadcrumbs_build"]
    assert shop.warehouse.value("select count(*) from ledger.outbox where status = 'refused'") == 1


def test_the_parent_fails_with_a_model(shop, server):
    run_id = shop.run()["First"].run_id
    builds = Builds.read(shop.warehouse)
    builds.add(next(record for record in builds if record.name == "second").but(action="failed"))
    builds.save(shop.warehouse)
    publish.publish(shop.project, run_id, ["First", "second"])
    assert told(server)[-2:] == [("second", "FAIL"), ("breadcrumbs_build", "FAIL")]
