"""The times and names in OpenLineage's events."""

import datetime as dt

import pytest

from breadcrumbs import clock
from breadcrumbs.lineage.openlineage import Events, store_namespace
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


def test_events_have_the_builds_times_and_a_sources_own_name(tmp_path):
    project = make_project(tmp_path)
    with project.warehouse() as warehouse:
        warehouse.execute("create schema src")
        warehouse.execute("create table src.item as select 1 as k, date '2020-01-01' as since, null::date as until")
        shop = Workshop(project, warehouse)
        shop.source("item", {}, ["k"])
        shop.data["sources"]["item"]["meta"] = {
            "breadcrumbs": {"history": {"valid_from": "since", "valid_to": "until"}}
        }
        shop.model("first", "select k from {item}")
        shop.model("second", "select k from {first}")
        before = clock.now()
        run_id = shop.run()["first"].run_id
        after = clock.now()
        events = list(Events(project, warehouse, "jobs", run_id).of(["first", "second"]))
    times = [dt.datetime.fromisoformat(event.eventTime).replace(tzinfo=None) for event in events]
    assert before < times[0] < times[1] < times[3] < after
    [field] = events[1].outputs[0].facets["columnLineage"].fields["k"].inputFields
    assert [read.name for read in events[1].inputs] == [field.name] == ["src.item"]
