"""Dagster builds and tests just the nodes that are meant, whatever they are called."""

import dagster as dg
import pytest

from breadcrumb_assets import build_defs
from breadcrumb_assets.instance import dagster_home
from tests.example.daemon import Daemon, key, names
from tests.support import Folder

pytestmark = pytest.mark.slow

APPENDING = "{{ config(materialized='incremental', tags=['orders']) }} select 5 as fee"
# Each would gain a row if it were built, and each is matched by the name `orders` in some way.
OTHERS = ("fees", "packaged", "orders_v1", "prices_v1")


def checked(*tests):
    return {"columns": [{"name": "id", "data_tests": list(tests)}]}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    versions = {"name": "prices", "latest_version": 2, "versions": [{"v": 1}, {"v": 2}]}
    related = {"relationships": {"arguments": {"to": "ref('orders')", "field": "id"}}}
    twins = [{"accepted_values": {"name": name, "arguments": {"values": [1]}}} for name in ("größe", "grüße")]
    files = {
        "breadcrumbs.yml": {},
        "dbt_packages/orders/dbt_project.yml": {"name": "orders", "version": "1.0"},
        "dbt_packages/orders/models/packaged.sql": APPENDING,
        "models/orders.sql": "{{ config(materialized='table') }} select 1 as id",
        "models/orders/fees.sql": APPENDING,
        "models/orders/orders_v1.sql": APPENDING,
        "models/prices_v1.sql": APPENDING,
        "models/prices_v2.sql": "select 1 as id",
        "models/lines.sql": "{{ config(materialized='table') }} select id from {{ ref('orders') }}",
        "models/models.yml": {
            "models": [
                {"name": "orders", **checked("unique", "not_null")},
                {"name": "lines", **checked(related, *twins)},
                versions,
            ]
        },
        "tests/orders/is_one.sql": "select * from {{ ref('lines') }} where id <> 1",
    }
    folder = Folder.new(tmp_path_factory.mktemp("shop"), files)
    folder.run()
    with dg.DagsterInstance.from_config(str(dagster_home(folder.project))) as instance:
        yield Daemon(folder, instance, build_defs(folder.dir))


def checks_run(daemon, *checks):
    job = daemon.defs.resolve_implicit_global_asset_job_def()
    job = job.get_subset(asset_selection=set(), asset_check_selection=set(checks))
    return job.execute_in_process(instance=daemon.instance, raise_on_error=False)


def test_materializing_builds_no_folder_package_version_or_tag_of_that_name(daemon):
    result = daemon.materialize("orders", "prices_v2")
    assert result.success and len(result.get_asset_materialization_events()) == 2
    assert [daemon.folder.value(f"select count(*) from {name}") for name in OTHERS] == [1] * len(OTHERS)


def test_a_check_runs_its_own_test_and_builds_nothing(daemon):
    daemon.folder.tamper("main.orders", "id = null")
    result = checks_run(daemon, dg.AssetCheckKey(key("orders"), "unique_orders_id"))
    assert result.success and [found.check_name for found in result.get_asset_check_evaluations()] == [
        "unique_orders_id"
    ]
    result = checks_run(daemon, dg.AssetCheckKey(key("orders"), "not_null_orders_id"))
    assert [found.passed for found in result.get_asset_check_evaluations()] == [False]
    assert daemon.folder.value("select id from orders") is None


def test_tests_whose_names_dagster_would_spell_alike_are_each_a_check(daemon):
    checks = daemon.defs.resolve_asset_graph().asset_check_keys
    twins = [check for check in checks if check.name.startswith("gr")]
    assert len(twins) == len(checks_run(daemon, *twins).get_asset_check_evaluations()) == 2


def test_a_selection_by_path_starts_at_the_project_wherever_dagster_runs(daemon):
    graph = build_defs(daemon.folder.dir, select="path:models/orders", exclude="fees").resolve_asset_graph()
    assert names(graph.materializable_asset_keys) == {"orders_v1"}
