"""dbt's tests and the sensors' selection, where a pandas asset lies between models. The tests follow one another."""

import dagster as dg
import pytest

from breadcrumb_assets import running
from breadcrumb_assets.instance import dagster_home
from breadcrumb_sensors.glance import Glance
from breadcrumbs.runs.release import Scope, bring_up_to_date
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.staleness import standing
from breadcrumbs.util import clock
from tests.support import Folder

DOUBLED = {"name": "doubled", "columns": [{"name": "v", "data_tests": ["not_null"]}]}
FILES = {
    "breadcrumbs.yml": {
        "python_assets": {"main.doubled": {"function": "double.py:double", "inputs": {"rows": "base"}}}
    },
    "double.py": "def double(rows):\n    return rows.assign(v=rows.v * 2)\n",
    "models/base.sql": "select id, v from {{ source('raw', 'sales') }}",
    "models/last.sql": "select sum(if(v > 99, error('too large'), v)) as v from {{ source('frames', 'doubled') }}",
    "tests/agree.sql": "select 1 from {{ ref('last') }} where v <> (select 2 * sum(v) from {{ ref('base') }})",
    "models/sources.yml": {
        "sources": [
            {"name": "raw", "tables": [{"name": "sales"}]},
            {"name": "frames", "schema": "main", "tables": [DOUBLED]},
        ]
    },
}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("team"), FILES, models={"+materialized": "table"})
    folder.execute("create schema raw", "create table raw.sales as select * from (values (1, 1), (2, 2)) as t(id, v)")
    assert bring_up_to_date(folder.project, Request()).error is None
    return folder


def verdicts(team):
    with team.project.warehouse(read_only=True) as warehouse:
        return {test["name"]: test["status"] for test in standing(team.project, warehouse).tests}


def test_a_test_of_models_on_both_sides_waits_for_the_later_one(team):
    team.execute("update raw.sales set v = 5 where id = 2")
    assert bring_up_to_date(team.project, Request()).error is None
    assert team.value("select v from last") == 12 and set(verdicts(team).values()) == {"pass"}


def test_it_also_waits_where_other_steps_of_the_run_build_the_rest(team):
    team.execute("update raw.sales set v = 6 where id = 2")
    scope = Scope(chosen={"model.shop.base"}, elsewhere={"python.main.doubled", "model.shop.last"})
    outcome = bring_up_to_date(team.project, Request(), scope)
    assert outcome.error is None and "test.shop.agree" not in outcome.results


@pytest.mark.slow
def test_dagster_shows_what_was_built_before_a_model_that_fails_after_a_pandas_asset(team):
    team.execute("update raw.sales set v = 100 where id = 2")
    report = running.run(team.project)
    with dg.DagsterInstance.from_config(str(dagster_home(team.project))) as instance:
        events = instance.all_logs(report.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
        assert {event.dagster_event.asset_key.path[-1] for event in events} == {"base", "doubled"}
        assert instance.get_run_by_id(report.run_id).is_failure
    assert len(report.errors) == 1 and "too large" in report.errors[0]


def test_a_failed_test_of_a_pandas_asset_fails_the_run_and_holds_back_what_follows(team):
    team.execute("update raw.sales set v = null where id = 2")
    assert "source_not_null_frames_doubled_v: Got 1 result" in bring_up_to_date(team.project, Request()).error
    assert team.value("select v from last") == 12
    assert verdicts(team)["source_not_null_frames_doubled_v"] == "fail"


def test_a_sensor_selects_a_pandas_asset_that_the_run_will_have_to_build(team):
    def selected():
        with team.project.warehouse(read_only=True) as warehouse:
            return Glance(team.project, warehouse, clock.today()).selection(["model.shop.last"])[0]

    assert "python.main.doubled" not in selected()
    team.edit("double.py", "* 2", "+ rows.v")
    assert "python.main.doubled" in selected()
