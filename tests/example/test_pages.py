"""What Dagster's pages show after a person acts on them. The tests follow on from one another."""

import datetime as dt

import dagster as dg
import pytest

from breadcrumb_assets import build_defs
from breadcrumb_assets.instance import dagster_home
from breadcrumbs.util import clock
from tests.example.daemon import Daemon, error_of, key, names
from tests.support import Folder, contract

pytestmark = pytest.mark.slow

SEPTEMBER = dt.date(2025, 9, 30)
LANDING = "ref/rate__landing"
TABLE = "{{ config(materialized='table') }} "


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    tables = [contract(name, {"id": "int", "rate": "int"}, ["id"], max_deleted=0.3) for name in ("rate", "fee")]
    tested = {"name": "rates", "columns": [{"name": "id", "data_tests": ["unique"]}]}
    asset = {"function": "double.py:double", "inputs": {"total": "total"}}
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0, "python_assets": {"main.doubled": asset}},
        "double.py": "def double(total):\n    return total * 2\n",
        "models/sources.yml": {"sources": [{"name": "ref", "tables": tables}], "models": [tested]},
        "models/rates.sql": TABLE + "select id, rate from {{ source('ref', 'rate') }}",
        "models/total.sql": TABLE + "select sum(rate)::int as rate from {{ ref('rates') }}",
        "models/fees.sql": TABLE + "select id, rate from {{ source('ref', 'fee') }}",
        **{f"landing/ref.{name}/{name}_2025-09-30.csv": "id,rate\n1,9\n" for name in ("rate", "fee")},
        **{f"landing/ref.{name}/{name}_2025-10-31.csv": "id,rate\n1,10\n" for name in ("rate", "fee")},
    }
    folder = Folder.new(tmp_path_factory.mktemp("shop"), files)
    folder.run("--cut", SEPTEMBER)
    return folder


@pytest.fixture(scope="module")
def daemon(shop):
    with dg.DagsterInstance.from_config(str(dagster_home(shop.project))) as instance:
        yield Daemon(shop, instance, build_defs(shop.dir))


def settle(daemon):
    """Does what the impact and status sensors would, until they rest."""
    while isinstance(request := daemon.tick("impact"), dg.RunRequest):
        assert daemon.launch("build", request).success
    daemon.tick("status")


def standing(shop):
    rates = (shop.value(f"select rate from {table}") for table in ("ref.rate", "total", "fees"))
    return dt.date.fromisoformat(shop.json("status", expect=None)["cut"]), *rates


@pytest.mark.parametrize("asset", ["rates", "main/doubled"])
def test_materializing_one_asset_builds_only_that_at_the_cut_in_force(shop, daemon, asset):
    sources = daemon.latest("ref/rate"), daemon.latest("ref/fee")
    built = daemon.materialize(asset).get_asset_materialization_events()
    assert names(event.asset_key for event in built) == {asset}
    assert daemon.latest(asset).metadata["cut"].value == str(SEPTEMBER)
    settle(daemon)
    assert standing(shop) == (SEPTEMBER, 9, 9, 9)
    assert (daemon.latest("ref/rate"), daemon.latest("ref/fee")) == sources
    assert daemon.unpassed() == daemon.unsynced() == set()


def test_a_held_file_moves_no_cut_and_its_page_says_why_and_who_decides(shop, daemon):
    shop.write({"landing/ref.rate/rate_2025-11-30.csv": "id,rate\n"})
    assert daemon.launch("load", daemon.tick("arrival")).success
    settle(daemon)
    assert standing(shop) == (SEPTEMBER, 9, 9, 9)
    [held] = shop.json("status", expect=1)["held"]
    shown = daemon.latest(LANDING).metadata["deliveries"].value.replace("\\", "")
    assert held["reason"] in shown and "breadcrumbs_decide" in shown and "|" not in shown
    shop.cli("reject", held["tag"])


def test_a_landing_asset_stays_red_while_its_file_is_refused(shop, daemon):
    shop.write({"landing/ref.rate/rate_2025-12-31.csv": "other,columns\n1,2\n"})
    daemon.launch("load", daemon.tick("arrival"))
    assert not daemon.launch("alert", daemon.tick("status")).success
    before = daemon.latest(LANDING)
    assert "is refused" in error_of(daemon.materialize(LANDING)) and daemon.latest(LANDING) == before
    assert "Still in need" in daemon.tick("status")
    # With models after it the step must succeed, since an unsettled file stops nothing.
    assert daemon.materialize(LANDING, "ref/rate__scd2", "ref/rate__pit", "ref/rate", "rates").success
    assert "is refused" in error_of(daemon.launch("alert", daemon.tick("status")))
    assert "Still in need" in daemon.tick("status")
    shop.cli("reject", shop.json("status", expect=1)["refused"][0]["tag"])
    settle(daemon)
    assert standing(shop) == (SEPTEMBER, 9, 9, 9) and daemon.unpassed() == set()


def test_a_new_delivery_is_left_to_the_sensor_which_moves_the_cut(shop, daemon):
    shop.write({"landing/ref.rate/rate_2026-01-31.csv": "id,rate\n1,11\n"})
    daemon.launch("load", daemon.tick("arrival"))
    assert daemon.materialize("fees").success and standing(shop) == (SEPTEMBER, 9, 9, 9)
    settle(daemon)
    assert standing(shop) == (clock.today(), 11, 11, 10)


def test_sources_that_a_cut_moves_are_checked_though_they_were_not_selected(shop, daemon):
    assert daemon.materialize("rates", cut=str(SEPTEMBER)).success
    assert daemon.unpassed() == set()
    settle(daemon)
    assert standing(shop) == (SEPTEMBER, 9, 9, 9)


def test_the_whole_job_moves_the_cut_as_the_command_line_does(shop, daemon):
    assert daemon.launch("build", dg.RunRequest(tags={"breadcrumbs/full": "false"})).success
    assert standing(shop) == (clock.today(), 11, 11, 10)


def test_checks_show_as_passed_where_a_run_that_began_later_ended_first(shop, daemon, monkeypatch):
    request = dg.RunRequest(
        asset_selection=[*map(key, ("ref/rate__pit", "ref/rate", "rates", "total", "main/doubled"))]
    )
    request = request.with_replaced_attrs(tags={"breadcrumbs/planned": "true"})
    create = dg.DagsterInstance.create_run_for_job

    def overtaken(*given, **named):
        monkeypatch.undo()
        run = create(*given, **named)
        assert daemon.launch("build", request).success
        return run

    monkeypatch.setattr(dg.DagsterInstance, "create_run_for_job", overtaken)
    assert daemon.launch("build", request).success
    assert daemon.unpassed() == set()


def test_checks_that_a_cancelled_run_never_came_to_show_again(daemon):
    selection = {key("ref/rate__pit"), key("ref/rate"), key("rates")}
    job = daemon.defs.resolve_job_def("breadcrumbs_build").get_subset(asset_selection=selection)
    daemon.instance.report_run_canceled(daemon.instance.create_run_for_job(job, asset_selection=selection))
    assert "ref/rate__pit:one_row_per_key" in daemon.unpassed()
    daemon.tick("status")
    assert daemon.unpassed() == set()


def test_the_sensors_tell_of_an_edit_and_of_a_model_that_has_no_asset_yet(shop, daemon):
    shop.edit("models/fees.sql", "select id, rate", "select id, rate + 1 as rate")
    shop.write({"models/added.sql": "select 1 as id"})
    for said in (daemon.tick("impact"), daemon.tick("status")):
        assert "Edited since it was built: fees." in said and "verified" not in said
        assert "until the code location is reloaded: added." in said
    (shop.dir / "models/added.sql").unlink()
    assert daemon.materialize("fees").success
    assert "Every model is verified" in daemon.tick("impact")
