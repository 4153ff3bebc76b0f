"""What is said about a refactor claims no more than was compared."""

import pytest

from tests.support import Folder

pytestmark = pytest.mark.slow

TABLE = "{{ config(materialized='table', unique_key='id') }} select id, n + 1 as m from {{ ref('numbers') }}"
LOG = "{{ config(materialized='incremental', unique_key='id') }} select id, m from {{ ref('sums') }}"


def test_a_refactor_is_neither_proved_before_it_is_built_nor_called_a_difference(tmp_path):
    files = {"seeds/numbers.csv": "id,n\n1,2\n", "models/sums.sql": TABLE, "models/log.sql": LOG}
    shop = Folder.new(tmp_path, {**files, "breadcrumbs.yml": ""})
    first = shop.json("run")["run_id"]
    assert shop.json("compare", first, "current")["warnings"] == []
    shop.edit("models/sums.sql", "n + 1", "1 + n")
    assert "edited since they were built: sums" in shop.cli("compare", first, "current").out
    assert shop.json("run", "--verify")["verified"]["same"]
    verdicts = {model["name"]: model["verdict"] for model in shop.json("compare", first, "current", expect=1)["models"]}
    assert verdicts["sums"] == "unknown"


def test_a_step_that_no_row_of_a_patched_table_takes_any_more_is_only_in_the_close(tmp_path):
    reader = "{{ config(materialized='table', unique_key='id') }} select id, m from {{ ref('sums') }}"
    files = {"seeds/numbers.csv": "id,n\n1,2\n", "models/sums.sql": TABLE, "models/reader.sql": reader}
    shop = Folder.new(tmp_path, {**files, "breadcrumbs.yml": ""})
    shop.cli("run")
    shop.cli("close", "before", "--cut", "2025-09-30")
    assert "Did you mean before?" in shop.cli("close", "may", "--verify", expect=2).err
    shop.edit("models/sums.sql", "n + 1", "1 + n")
    assert {model["name"]: model["action"] for model in shop.json("run")["models"]}["reader"] == "patched"
    compared = {model["name"]: model for model in shop.json("compare", "before", "current")["models"]}
    assert compared["reader"]["steps"] == {"only_in_a": ["derive:m=n + 1"], "only_in_b": ["derive:m=1 + n"]}
