"""The tests follow on from one another."""

import json
import os
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.lineage import revenue
from tests.support import Folder

pytestmark = pytest.mark.slow

FIGURES = """
    select count(*), count(distinct order_id), sum(quantity), sum(revenue_usd), sum(cost_usd),
        sum(revenue_usd - cost_usd)
    from fct_order_lines"""
BY_HEART = [(10, 8, 12, 820, 495, 325)]
OLD, NEW = "line_amount_usd", "gross_line_amount_usd"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("revenue"), revenue.FILES)
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        folder.received = server.events = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings(folder, openlineage={"file": "events.jsonl", "url": f"http://127.0.0.1:{server.server_port}"})
        folder.deliver("raw.order_lines", "2025-09-30", revenue.LINES.format(amount=OLD))
        folder.run()
        server.shutdown()
    settings(folder)
    return folder


def settings(folder, **values):
    folder.write({"breadcrumbs.yml": {"settle_seconds": 0, **values}})


def reached(shop, *arguments):
    return {node["id"]: node for node in shop.json("blast", *arguments)["impacted"]}


def test_the_amount_reaches_exactly_fifteen_nodes(shop):
    found = shop.json("blast", "order_lines.line_amount_usd")
    kinds = Counter(node["type"] for node in found["impacted"])
    assert kinds == {
        "source_column": 1,
        "raw_column": 1,
        "job": 1,
        "model_column": 1,
        "measure": 1,
        "metric": 2,
        "mart": 2,
        "report": 3,
        "consumer": 3,
    }
    assert found["complete"] and not any("cost" in node["id"] for node in found["impacted"])
    controller = found["impacted"][-1]
    assert controller["path"] == [
        *(
            "order_lines.line_amount_usd",
            "raw.order_lines.line_amount_usd",
            "fct_order_lines.revenue_usd",
            "measure:revenue",
        ),
        *(
            "metric:gross_revenue",
            "metric:gross_profit",
            "mart:margins",
            "report:margin_review",
            "consumer:Financial controller",
        ),
    ]
    assert controller["depth"] == len(controller["edges"]) == 8
    assert {
        "name": "Head of sales",
        "email": "sales_board@example.com",
        "role": "consumer",
        "why": ["report:sales_board: reads sales_board"],
    } in found["notify"]


def test_a_column_used_only_as_a_filter_reaches_revenue(shop):
    found = reached(shop, "order_lines.order_status")
    assert found["fct_order_lines.revenue_usd"]["edges"] == ["direct identity", "indirect filter"]
    assert "metric:gross_revenue" in found


def test_a_dimension_in_a_metrics_filter_reaches_that_metric_alone(shop):
    assert [key for key in reached(shop, "fct_order_lines.line_no") if key.startswith("metric")] == [
        "metric:first_line_units"
    ]


def test_upstream_from_a_consumer_ends_at_source_fields(shop):
    fields = {
        key for key, node in reached(shop, "Head of sales", "--upstream").items() if node["type"] == "source_column"
    }
    assert fields == {"order_lines.line_amount_usd", "order_lines.order_status"}


@pytest.mark.parametrize(
    ("form", "sign"),
    [("tree", "└─ consumer:Demand planner"), ("markdown", "### Consumers"), ("mermaid", "flowchart LR")],
)
def test_each_format_says_that_only_registered_consumers_are_known(shop, form, sign):
    text = shop.cli("blast", "raw.order_lines", "--format", form).out
    assert sign in text and "Only registered consumers" in text


def test_a_misspelt_name_gets_a_suggestion(shop):
    assert "Did you mean" in shop.cli("blast", "fct_order_lines.revenu_usd", expect=2).err


def test_storing_the_same_graph_again_adds_nothing(shop):
    found = shop.json("graph", "--store")
    assert (found["stored"], len(found["versions"])) == (False, 1)
    assert shop.json("check-change")["changes"] == []
    assert shop.json("graph", "--store", "--effective", "2025-01-01")["stored"]


def test_openlineage_events_reach_the_file_and_the_server(shop):
    written = [json.loads(line) for line in (shop.dir / "events.jsonl").read_text().splitlines()]
    assert written == shop.received and len(written) == 6
    [done] = [
        event for event in written if event["eventType"] == "COMPLETE" and event["job"]["name"] == "fct_order_lines"
    ]
    [output] = done["outputs"]
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 10
    assert [tag["value"] for tag in output["facets"]["tags"]["tags"]] == ["raw.order_lines@2025-09-30#1"]
    lineage = output["facets"]["columnLineage"]
    assert lineage["fields"]["revenue_usd"]["inputFields"][0]["field"] == OLD
    assert [(found["field"], found["transformations"][0]["subtype"]) for found in lineage["dataset"]] == [
        ("order_status", "FILTER")
    ]


@pytest.mark.skipif(
    "OPENLINEAGE_SPEC" not in os.environ, reason="set OPENLINEAGE_SPEC to the spec folder of OpenLineage's repository"
)
def test_openlineage_events_match_the_official_schemas(shop):
    from jsonschema import Draft202012Validator
    from referencing import Registry, Resource

    schemas = {
        path.name: json.loads(path.read_bytes()) for path in Path(os.environ["OPENLINEAGE_SPEC"]).rglob("*.json")
    }
    registry = Registry(retrieve=lambda url: Resource.from_contents(schemas[url.rpartition("/")[2]]))
    for event in shop.received:
        holders = [event["run"], event["job"], *event["inputs"], *event["outputs"]]
        facets = [
            facet
            for holder in holders
            for part in ("facets", "outputFacets")
            for facet in holder.get(part, {}).values()
        ]
        for value, url in [(event, event["schemaURL"]), *((facet, facet["_schemaURL"]) for facet in facets)]:
            Draft202012Validator(
                {"$ref": url}, registry=registry, format_checker=Draft202012Validator.FORMAT_CHECKER
            ).validate(value)


def test_a_rename_without_a_window_is_blocked_until_it_is_approved(shop):
    shop.write(
        {"models/sources.yml": revenue.sources(NEW), "models/fct_order_lines.sql": revenue.FACT.format(amount=NEW)}
    )
    text = shop.cli("check-change", expect=1).out
    assert "**Blocked.**" in text and "Demand planner, Financial controller, Head of sales" in text
    approval = {"change": f"raw.order_lines.{OLD}", "by": "Data council", "why": "agreed on 1 October"}
    settings(shop, approvals=[approval | {"consumer": "Head of sales"}])
    assert shop.json("check-change", expect=1)["changes"][0]["unapproved"] == ["Demand planner", "Financial controller"]
    settings(shop, approvals=[approval])
    assert shop.json("check-change")["passed"]


def test_the_figures_hold_through_a_rename_with_a_window_and_its_rollback(shop):
    assert shop.rows(FIGURES) == BY_HEART
    with socket.socket() as unanswered:  # a server that is down fails no run
        unanswered.bind(("127.0.0.1", 0))
        settings(shop, openlineage={"url": f"http://127.0.0.1:{unanswered.getsockname()[1]}"})
        shop.write({"models/sources.yml": revenue.sources(NEW, formerly={"name": OLD, "until": "2999-01-01"})})
        assert {change["kind"] for change in shop.json("check-change")["changes"]} == {"changed", "additive"}
        shop.deliver("raw.order_lines", "2025-10-01", revenue.LINES.format(amount=OLD))
        shop.deliver("raw.order_lines", "2025-10-02", revenue.LINES.format(amount=NEW))
        assert shop.run()["fct_order_lines"] == "rebuilt"
    assert shop.rows(FIGURES) == BY_HEART
    assert (
        len(reached(shop, f"order_lines.{NEW}"))
        == len(reached(shop, f"order_lines.{OLD}", "--as-of", "2025-06-01"))
        == 15
    )

    settings(shop)
    shop.write(
        {
            "models/sources.yml": revenue.sources(OLD, formerly=NEW),
            "models/fct_order_lines.sql": revenue.FACT.format(amount=OLD),
        }
    )
    shop.run()
    assert shop.rows(FIGURES) == BY_HEART


def test_changes_are_sorted_against_another_manifest(shop):
    shop.dbt("compile")
    shop.edit("models/fct_order_lines.sql", " quantity,", " quantity * 2 as quantity, 1 as one,")
    shop.edit("models/fct_order_lines.sql", ", cost_amount_usd as cost_usd", "")
    changes = shop.json("check-change", "--against", shop.dir / "target/manifest.json", expect=1)["changes"]
    assert {change["id"]: change["kind"] for change in changes if change["type"] == "model_column"} == {
        "fct_order_lines.cost_usd": "breaking",
        "fct_order_lines.quantity": "changed",
        "fct_order_lines.one": "additive",
    }
    assert changes[0]["unapproved"] == ["Financial controller"]
