import pytest

from tests.dbt import existing
from tests.support import Folder

VALIDITY = {"valid_from": "from_date", "valid_to": "to_date", "surrogate_key": "price_sk"}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    tables = [{"name": "prices", "config": {"meta": {"breadcrumbs": {"history": VALIDITY}}}}, {"name": "orders"}]
    files = {
        "breadcrumbs.yml": {"select": "tag:pilot"},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": tables}]},
        "models/price.sql": "{{ config(materialized='table', tags='pilot') }} select shop, price from {{ source('raw', 'prices') }}",
        "models/outside.sql": "{{ config(materialized='table') }} select * from {{ ref('price') }}",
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


def test_a_microbatch_model_is_traced(team):
    assert team.rows("select count(*), count(trace.prov_hash) from batched") == [(3, 3)]


def test_a_source_with_its_own_history_is_read_at_the_cut_and_so_is_the_variable(team):
    first = team.value("select trace.src_set from price")
    assert team.rows("select price, cast(cut as varchar) from price, dated") == [(5, "2025-05-31")]
    reasons = {model["name"]: model["reason"] for model in team.json("run", "--cut", "2025-06-01")["models"]}
    assert team.rows("select price, cast(cut as varchar) from price, dated") == [(6, "2025-06-01")]
    assert "reads the cut" in reasons["dated"]

    replayed = team.json("replay", "--cut", "2025-05-31", "--schema", "may")
    assert team.rows("select price, trace.src_set from may.price") == [(5, first)]
    assert not replayed["exact"]
    assert [warning.split()[0] for warning in replayed["warnings"]] == ["raw.orders", "batched"]
