import dagster as dg
import pytest

from breadcrumb_assets import build_defs
from tests.dbt_hook import existing
from tests.support import Folder

VALIDITY = {"valid_from": "from_date", "valid_to": "to_date", "surrogate_key": "price_sk"}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    tables = [{"name": "prices", "config": {"meta": {"breadcrumbs": {"history": VALIDITY}}}}, {"name": "orders"}]
    files = {
        "breadcrumbs.yml": {"select": "tag:pilot"},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": tables}]},
        "models/price.sql": """
            {{ config(materialized='table', tags='pilot') }}
            select shop, price from {{ source('raw', 'prices') }}""",
        "models/outside.sql": "{{ config(materialized='table') }} select * from {{ ref('price') }}",
        "models/totals.sql": """
            {{ config(materialized='table', tags='pilot', meta={'breadcrumbs': {'rollup': {'key': 'id'}}}) }}
            select shop, sum(amount) as amount from {{ source('raw', 'orders') }} group by shop""",
        "models/exported.sql": """
            {{ config(materialized='external', location='export.csv', tags='pilot') }}
            select * from {{ ref('price') }}""",
        "models/archived.sql": "{{ config(materialized='external', tags='pilot') }} select * from {{ ref('price') }}",
        "models/called.sql": "{{ config(materialized='table_function') }} select * from {{ ref('price') }}",
        "models/dated.sql": "{{ config(materialized='table') }} select date '{{ var('breadcrumbs_cut') }}' as cut",
        "models/batched.sql": """
            {{ config(materialized='incremental', incremental_strategy='microbatch', tags='pilot',
                      event_time='loaded_at', batch_size='year', begin='2025-01-01') }}
            select * from {{ source('raw', 'orders') }}""",
    }
    tables[1]["config"] = {"event_time": "loaded_at"}
    folder = Folder.new(tmp_path_factory.mktemp("team"), files, {"type": "duckdb", "path": "w.duckdb", "threads": 1})
    folder.execute(*existing.RAW)
    folder.run("--cut", "2025-05-31")
    return folder


def test_only_the_selected_models_are_traced(team):
    assert (team.columns("price"), team.columns("outside")) == (["shop", "price", "trace"], ["shop", "price"])


def test_roll_up_keys_are_kept_and_checked(team):
    assert team.rows("select source_keys, source_count from totals order by shop") == [([1], 1), ([2, 3], 2)]
    team.tamper("main.totals", "source_count = 9")
    check = dg.AssetCheckKey(dg.AssetKey("totals"), "rollup_counts_match")
    job = (
        build_defs(team.dir)
        .resolve_job_def("breadcrumbs_build")
        .get_subset(asset_selection=set(), asset_check_selection={check})
    )
    assert [found.passed for found in job.execute_in_process().get_asset_check_evaluations()] == [False]


def test_a_file_gets_a_capsule_only_if_it_can_hold_one(team):
    assert (team.dir / "export.csv").read_text() == "shop,price\na,5\n"
    assert team.value(f"select len(trace.src_set) from '{team.dir / 'archived.parquet'}'") == 1
    assert team.rows("select * from called()") == [("a", 5)]


def test_a_microbatch_model_is_traced(team):
    assert team.rows("select count(*), count(trace.prov_hash) from batched") == [(3, 3)]


def test_a_source_with_its_own_history_is_read_at_the_cut_and_so_is_the_variable(team):
    first = team.value("select trace.src_set from price")
    assert team.rows("select price, cast(cut as varchar) from price, dated") == [(5, "2025-05-31")]
    reasons = {model["name"]: model["reason"] for model in team.json("run", "--cut", "2025-06-01")["models"]}
    assert team.rows("select price, cast(cut as varchar) from price, dated") == [(6, "2025-06-01")]
    assert "reads the cut" in reasons["dated"]

    assert "raw.orders" in team.cli("replay", "--cut", "2025-05-31", "--schema", "may", expect=1).err
    replayed = team.json(
        "replay", "--cut", "2025-05-31", "--schema", "may", "--as-now", "raw.orders", "--as-now", "batched"
    )
    assert team.rows("select price, trace.src_set from may.price") == [(5, first)]
    assert not replayed["exact"]
    assert {"raw.orders", "batched"} <= {warning.split()[0] for warning in replayed["warnings"]}
