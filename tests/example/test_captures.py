"""Tracked tables in Dagster. The tests follow on from one another."""

import time

import dagster as dg
import pytest

from breadcrumb_assets import build_defs
from breadcrumb_assets.instance import dagster_home
from breadcrumbs.engines.duckdb import engine
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.history.capture import Capturer
from breadcrumbs.util import clock
from tests.example.daemon import Daemon, error_of, key, names
from tests.support import Folder
from tests.tracking.books import INCREMENTAL, books, tag_of

pytestmark = pytest.mark.slow

ORDERS, CUSTOMERS, RATES = (f"raw/{name}__scd2" for name in ("orders", "customers", "rates"))
SENSORS = ("impact", "status", "arrival")
RECHECK = 100_000_000  # minutes


@dg.asset(key=["raw", "customers"])
def customers():
    """The team's own. No model reads its table."""
    return dg.MaterializeResult(data_version=dg.DataVersion(str(time.time_ns())))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = books(tmp_path_factory.mktemp("books"), INCREMENTAL, settings={"track": True, "recheck_minutes": RECHECK})
    folder.run()
    return folder


@pytest.fixture(scope="module")
def daemon(shop):
    with dg.DagsterInstance.from_config(str(dagster_home(shop.project))) as instance:
        yield Daemon(shop, instance, dg.Definitions.merge(build_defs(shop.dir), dg.Definitions(assets=[customers])))


@pytest.fixture
def opened(monkeypatch):
    opened, connect = [], engine.connect
    monkeypatch.setattr(engine, "connect", lambda *given: opened.append(1) or connect(*given))
    return opened


def shown(daemon, name):
    """Each materialization's tag and counts, oldest first."""
    records = daemon.instance.fetch_materializations(key(name), limit=100, ascending=True).records
    labels = ("tag", "good_count", "rows_added", "rows_changed", "rows_removed")
    return [tuple(record.asset_materialization.metadata[label].value for label in labels) for record in records]


def comes_to_rest(daemon, opened):
    said = [daemon.tick(name) for name in SENSORS]
    opened.clear()
    assert [daemon.tick(name) for name in SENSORS] == said and not opened
    assert daemon.unsynced() - {"raw/customers"} == set()
    return said[0]


def test_the_command_lines_captures_show_with_their_counts(shop, daemon, opened):
    assert shown(daemon, ORDERS) == [(tag_of(shop), 2, 2, 0, 0)]
    assert daemon.latest("lines").metadata["good_count"].value == 4
    assert "Every model is verified" in comes_to_rest(daemon, opened)
    assert len(shown(daemon, ORDERS)) == 1


def test_a_changed_table_is_noticed_by_its_fingerprint_and_built(shop, daemon, opened, monkeypatch):
    shop.execute("update raw.orders set amount = 11, synced = 2 where id = 1")
    with monkeypatch.context() as patched:
        patched.setattr(Capturer, "_differing", None)
        request = daemon.tick("impact")
    assert names(request.asset_selection) == {ORDERS, "stg", "total", "lines", "revenue"}
    assert request.tags["breadcrumbs/triggered_by"] == "raw.orders"
    assert daemon.launch("build", request).success and shop.value("select usd from revenue") == 31
    assert "Every model is verified" in comes_to_rest(daemon, opened)
    assert shown(daemon, ORDERS)[1:] == [(tag_of(shop), 2, 0, 1, 0)]


def test_the_same_rows_written_again_are_no_capture(shop, daemon, opened, monkeypatch):
    shop.execute("create or replace table raw.rates as select * from raw.rates order by currency desc")
    assert "Every model is verified" in comes_to_rest(daemon, opened)
    # As on PostgreSQL, where the fingerprint moves with any write.
    fingerprint = Capturer.fingerprint
    with monkeypatch.context() as patched:
        patched.setattr(
            Capturer, "fingerprint", lambda self: fingerprint(self) + "." * (self.table.name == "raw.customers")
        )
        daemon.cursors = {}
        assert daemon.launch("build", daemon.tick("impact")).success
        assert "Every model is verified" in comes_to_rest(daemon, opened)
    tag = tag_of(shop, "raw.customers")
    assert shown(daemon, CUSTOMERS) == [(tag, 2, 2, 0, 0), (tag, 2, 0, 0, 0)]


def test_a_table_that_no_model_reads_is_captured_by_a_sensor_a_schedule_and_a_person(shop, daemon, opened):
    schedule = daemon.defs.resolve_schedule_def("breadcrumbs_daily_cut")
    ways = (
        lambda: daemon.materialize("raw/customers") and daemon.launch("build", daemon.tick("impact")),
        lambda: daemon.launch(
            "build", *schedule.evaluate_tick(dg.build_schedule_context(daemon.instance)).run_requests
        ),
        lambda: daemon.materialize(CUSTOMERS),
    )
    for number, way in enumerate(ways, 3):
        shop.execute(f"insert into raw.customers values ({number}, 'New', 'tin')")
        assert names(event.asset_key for event in way().get_asset_materialization_events()) == {CUSTOMERS}
        assert shown(daemon, CUSTOMERS)[-1] == (tag_of(shop, "raw.customers"), number, 1, 0, 0)
    assert daemon.materialize("raw/customers").success and CUSTOMERS in daemon.unsynced()
    assert "Every model is verified" in comes_to_rest(daemon, opened)


def test_a_resting_server_is_asked_only_at_the_recheck(shop, daemon, opened, monkeypatch):
    monkeypatch.setattr(engine, "write_mark", lambda project: None)  # a loader's write leaves no sign
    comes_to_rest(daemon, opened)
    shop.execute("delete from raw.customers where id = 5")
    opened.clear()
    assert "verified" in daemon.tick("impact") and not opened
    later = time.time() + 60 * RECHECK
    monkeypatch.setattr(time, "time", lambda: later)
    assert names(daemon.tick("impact").asset_selection) == {CUSTOMERS}


def test_each_capture_by_plain_dbt_shows_and_so_does_drift(shop, daemon, opened):
    assert daemon.latest("lines").metadata["drift"].value == "none" and "drift" not in daemon.latest("total").metadata
    for change in ("update raw.rates set rate = 2 where currency = 'EUR'", "insert into raw.rates values ('GBP', 1)"):
        shop.execute(change)
        shop.dbt("build")
    daemon.tick("status")
    assert [counts for _, *counts in shown(daemon, RATES)][-2:] == [[2, 0, 1, 0], [3, 1, 0, 0]]
    shop.run()
    shop.cli("drift", expect=1)
    assert "Drifted from its full refresh: lines." in (said := comes_to_rest(daemon, opened)) and "verified" not in said
    assert daemon.latest("lines").metadata["drifted_rows"].value == 1
    shop.cli("drift", "lines", "--repair")
    assert "Every model is verified" in comes_to_rest(daemon, opened)
    assert daemon.latest("lines").metadata["drift"].value == "none"


def test_an_unchecked_model_is_called_that_until_it_is_checked(shop, daemon, opened):
    with shop.project.warehouse() as warehouse:
        builds = Builds.read(warehouse)
        builds.add(
            next(record for record in builds if record.relation.label == "main.lines").but(drift=None)
        )  # as a large one is
        builds.save(warehouse)
    assert "Not checked against its full refresh: lines." in comes_to_rest(daemon, opened)
    assert daemon.latest("lines").metadata["drift"].value == "unchecked"
    shop.cli("drift")
    assert "Every model is verified" in comes_to_rest(daemon, opened)
    assert daemon.latest("lines").metadata["drift"].value == "none"


def test_the_close_job_seals_now_or_a_cut_and_refuses_one_before_the_first_capture(shop, daemon, opened):
    def close(name, **config):
        return daemon.configured("close", "close_period", name=name, who="finance", **config)

    shop.execute("insert into raw.orders values (3, 1, '03', 'USD', 5, 3)")
    assert close("now").success and shop.value("select usd from close_now.revenue") == 47
    comes_to_rest(daemon, opened)
    assert shown(daemon, ORDERS)[-1] == (tag_of(shop), 3, 1, 0, 0)
    then = clock.now().isoformat()
    shop.execute("delete from raw.orders where id = 3")
    assert close("then", cut=str(clock.today()), known_at=then).success
    assert shop.value("select amount from close_then.total") == 36
    assert "raw.orders: its first capture is later" in error_of(close("early", cut="2020-01-31"))


def test_a_table_that_never_stands_still_is_captured_at_growing_pauses(tmp_path):
    files = {
        "breadcrumbs.yml": {"track": True},
        "models/raw.yml": {"sources": [{"name": "raw", "tables": [{"name": "dice"}]}]},
    }
    folder = Folder.new(tmp_path, files)
    folder.execute("create schema raw", "create view raw.dice as select random() as thrown")
    with dg.DagsterInstance.from_config(str(dagster_home(folder.project))) as instance:
        daemon = Daemon(folder, instance, build_defs(folder.dir, key_prefix="eu"))
        assert daemon.launch("build", daemon.tick("impact")).success
        assert "has changed again" in daemon.tick("impact")
        assert len(shown(daemon, "eu/raw/dice__scd2")) == 2  # for the plan, and at the pin


def test_a_selection_has_the_history_of_what_it_reads(shop):
    graph = build_defs(shop.dir, select="lines", exclude="source:raw.orders").resolve_asset_graph()
    assert names(graph.materializable_asset_keys) == {"lines", RATES}
