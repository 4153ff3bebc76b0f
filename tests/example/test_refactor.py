"""What is said about a refactor claims no more than was compared."""

from tests.support import Folder

TABLE = "{{ config(materialized='table', unique_key='id') }} select id, n + 1 as m from {{ ref('numbers') }}"
LOG = "{{ config(materialized='incremental', unique_key='id') }} select id, m from {{ ref('sums') }}"


def test_a_refactor_is_neither_proved_before_it_is_built_nor_called_a_difference(tmp_path):
    files = {"seeds/numbers.csv": "id,n\n1,2\n", "models/sums.sql": TABLE, "models/log.sql": LOG}
    shop = Folder.new(tmp_path, {**files, "breadcrumbs.yml": ""})
    first = shop.json("run")["run_id"]
    assert shop.json("compare", first, "current")["warnings"] == []
    shop.edit("models/sums.sql", "n + 1", "1 + n")
    assert "edited since they were built: sums" in shop.cli("compare", first, "current").out
    assert "Not compared: log." in shop.cli("run", "--verify").out
    verdicts = {model["name"]: model["verdict"] for model in shop.json("compare", first, "current", expect=1)["models"]}
    assert verdicts["sums"] == "unknown"
