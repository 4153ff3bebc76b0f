"""What is built on history and tracing, on a small project on Spark and on DuckDB. The tests follow on."""

import pytest
from starlette.testclient import TestClient

from breadcrumbs.explorer.server import make_app
from tests.support import Folder, contract
from tests.warehouse.spark import spark_target

pytestmark = [pytest.mark.spark, pytest.mark.soak]

SALES = "id,city,amount,sold_at,note\n1,Oslo,1.50,2025-01-01 10:00:00,a\n2,Oslo,0,2025-01-02 10:00:00,b\n3,,7.25,,c\n"
COLUMNS = {"id": "integer", "city": "string", "amount": "decimal(10,2)", "sold_at": "timestamp", "note": "string"}
TABLE = "{{ config(materialized='table', unique_key='id') }}"
FILES = {
    "breadcrumbs.yml": {"settle_seconds": 0, "ledger_schema": "features_ledger"},
    "models/sources.yml": {"sources": [{"name": "till", "tables": [contract("sales", COLUMNS, ["id"])]}]},
    "seeds/zones.csv": "city,zone\nOslo,1\n",
    "models/priced.sql": TABLE
    + """
        select id, city, amount, cast(amount as double) / 3 as third, sold_at from {{ source('till', 'sales') }}""",
    "models/noted.sql": TABLE + "select id, note from {{ source('till', 'sales') }}",
    "models/zoned.sql": """
        select zone, sum(amount) as amount from {{ ref('priced') }} left join {{ ref('zones') }} using (city)
        group by zone""",
    "models/logged.sql": """
        {{ config(materialized='incremental') }}
        select id from {{ ref('noted') }}
        {% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}""",
}


@pytest.fixture(scope="module")
def spark(spark_port, tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("features"), FILES)
    outputs = {
        "dev": {"type": "duckdb", "path": "w.duckdb"},
        "spark": spark_target(spark_port) | {"schema": "features", "threads": 2},
    }
    folder.write({"profiles.yml": {"shop": {"target": "dev", "outputs": outputs}}})
    folder.deliver("till.sales", "2025-01-31", SALES)
    folder.run()
    folder.target = "spark"
    folder.run()
    return folder


def test_the_two_engines_compare_as_the_same(spark):
    found = spark.json("compare", "dev", "spark")
    assert found["same"] and all(model["same_snapshots"] for model in found["models"])


def test_a_release_skips_what_does_not_read_it_and_compare_names_the_key(spark):
    spark.deliver("till.sales", "2025-02-28", SALES.replace(",b\n", ",changed\n"))
    assert spark.run() == {
        "zones": "skipped",
        "priced": "skipped",
        "zoned": "skipped",
        "noted": "patched",
        "logged": "rebuilt",
    }
    assert "till.sales@2025-02-28#1" in spark.rows("select trace.src_set from features.zoned")[0][0]
    models = {model["name"]: model for model in spark.json("compare", "dev", "spark", expect=1)["models"]}
    assert models["priced"]["verdict"] == "other snapshots, same rows"
    assert (models["noted"]["rows"]["keys"], models["noted"]["rows"]["columns"]) == ([{"id": 2}], ["note"])
    changed = {
        model["name"]: model["rows_changed"] for model in spark.json("impact", "till.sales@2025-02-28#1")["models"]
    }
    assert (changed["noted"], changed["priced"]) == (1, 0)


def test_lineage_and_the_explorer_answer(spark):
    assert "zoned.amount" in {node["id"] for node in spark.json("blast", "till.sales.amount")["impacted"]}
    client = TestClient(make_app(spark.project), base_url="http://localhost")
    page = client.get(
        "/api/rows", params={"table": "priced", "sort": "amount", "filters": '{"city": "osl", "amount": ">1"}'}
    ).json()
    [row] = page["rows"]
    cell = {"table": "priced", "column": "amount", "row": row["token"], "generation": page["generation"]}
    assert client.get("/api/explanation", params=cell).json()["source_cells"]["page"][0]["line"] == 2


def test_a_close_is_sealed_and_verified(spark):
    spark.cli("close", "features", "--cut", "2025-01-31")
    assert spark.rows("select note from close_features.noted where id = 2") == [("b",)]
    assert spark.json("close", "features", "--verify")["intact"]


def test_a_changed_total_is_bridged(spark):
    spark.deliver("till.sales", "2025-03-31", SALES.replace("1.50", "4.00") + "4,Oslo,much,,d\n")
    spark.run()
    found = spark.json("why-changed", "zoned", "amount", "--where", "zone = 1", "--since", "features", "--strict")
    [cause], [line] = found["causes"]["page"], found["bridge"]
    assert (cause["key"], cause["column"], cause["line"]) == ({"id": 1}, "amount", 2)
    assert (line["datasets"], float(line["amount"])) == (["till.sales"], 2.5)


def test_a_missing_row_is_found_in_quarantine_and_another_is_followed(spark):
    [reason] = spark.json("why-missing", "priced", "--where", "id = 4", "--strict")["reasons"]
    assert (reason["kind"], reason["line"]) == ("quarantined", 5)
    reached = {m["name"]: m["rows"] for m in spark.json("follow", "till.sales", "--where", "id = 3")["models"]}
    assert [row["id"] for row in reached["priced"]["page"]] == [3]
    assert [(row["zone"], float(row["amount"])) for row in reached["zoned"]["page"]] == [(None, 7.25)]
