"""Time travel, erasure and removal on Delta, from the command line."""

import datetime as dt

import pytest

from breadcrumbs.engines.leases import build_lock
from breadcrumbs.engines.spark.delta import LOG_REMNANT
from breadcrumbs.runs.sources import observe
from tests.support import Folder, contract
from tests.warehouse.spark import files_that_hold, spark_target

pytestmark = [pytest.mark.spark, pytest.mark.soak]
TABLE = "{{ config(materialized='table', unique_key='id') }}"


def project_of(spark_project, tmp_path, table, models):
    schema = spark_project.settings.ledger_schema + "_shop"
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0, "ledger_schema": spark_project.settings.ledger_schema},
        "models/sources.yml": {"sources": [{"name": "till", "schema": schema, "tables": [table]}]},
        **{f"models/{name}.sql": sql for name, sql in models.items()},
    }
    target = spark_target(spark_project.connection["port"]) | {"schema": schema}
    return Folder.new(tmp_path / "shop", files, target), schema


def test_an_observed_source_is_replayed_and_explained_as_it_was_until_vacuum(spark_project, tmp_path):
    models = {"total": TABLE + "select 1 as id, sum(amount) as amount from {{ source('till', 'sales') }}"}
    folder, schema = project_of(spark_project, tmp_path, {"name": "sales"}, models)
    folder.execute(f"create schema {schema}", f"create table {schema}.sales as select 1 as id, 5 as amount")
    first, then = folder.json("run")["run_id"], dt.datetime.now(dt.UTC)
    folder.execute(f"insert overwrite table {schema}.sales select 1, 8")
    folder.run()
    replay = ("replay", "--cut", then.date(), "--known-at", then.isoformat(), "--schema", f"{schema}_then")
    why_changed = ("why-changed", "total", "amount", "--since", first)
    assert folder.json(*replay)["exact"]
    assert folder.value(f"select amount from {schema}_then.total") == 5
    found = folder.json(*why_changed)
    assert (found["before"], found["after"]) == (5, 8)

    with folder.project.warehouse() as warehouse, warehouse.without_retention():
        warehouse.run(f"vacuum {schema}.sales retain 0 hours")
    for question in (why_changed, ("explain", "total", "amount", "--schema", f"{schema}_then")):
        found = folder.json(*question, expect=None)
        assert not found["complete"] and "VACUUM" in str(found["gaps"])
    with folder.project.warehouse() as warehouse:
        assert "VACUUM" in observe.version_known_at(warehouse, folder.project.manifest.find("till.sales"), then)


def test_an_erasure_leaves_the_subject_in_no_data_file(spark_project, tmp_path):
    columns = {"id": "integer", "email": {"data_type": "string", "config": {"meta": {"pii": True}}}}
    models = {"people": TABLE + "select id, email from {{ source('till', 'customer') }}"}
    folder, schema = project_of(spark_project, tmp_path, contract("customer", columns, ["id"]), models)
    folder.deliver("till.customer", "2025-01-31", "id,email\n1,one@example.org\n2,two@example.org\n")
    folder.run()
    schemas = (schema, spark_project.settings.ledger_schema)
    assert {path.parent.name for path in files_that_hold(folder.project, schemas, "one@")} == {
        "customer__versions",
        "people",
    }
    report = folder.json("erase", "till.customer", "--key", "1", "--why", "asked", expect=None)
    assert files_that_hold(folder.project, schemas, "one@") == []
    assert folder.rows(f"select email from {schema}.people") == [("two@example.org",)]
    assert [copy for copy in report["unreached"] if "Delta" in copy or "VACUUM" in copy] == [LOG_REMNANT]


def test_a_redaction_keeps_a_sealed_total_and_leaves_other_tables_their_past(spark_project, tmp_path):
    columns = {"id": "integer", "email": {"data_type": "string", "config": {"meta": {"pii": True}}}, "paid": "integer"}
    models = {"total": TABLE + "select sum(paid) as paid from {{ source('till', 'customer') }}"}
    folder, schema = project_of(spark_project, tmp_path, contract("customer", columns, ["id"]), models)
    folder.deliver("till.customer", "2025-01-31", "id,email,paid\n1,uno@example.org,5\n2,two@example.org,7\n")
    folder.cli("close", schema)
    erase = ("erase", "till.customer", "--key", "1")
    assert folder.json(*erase, expect=1)["closes"][0]["figures"] == [{"column": "paid", "before": 12, "after": 7}]
    folder.cli(*erase, "--redact")
    assert files_that_hold(folder.project, (schema, spark_project.settings.ledger_schema), "uno@") == []
    assert folder.value(f"select paid from close_{schema}.total") == 12
    with folder.project.warehouse() as warehouse:
        assert warehouse.run(f"select paid from {schema}.total version as of 0") == [{"paid": 12}]


def test_remove_takes_the_capsule_from_an_incremental_model(spark_project, tmp_path):
    models = {"logged": "{{ config(materialized='incremental', file_format='delta') }} select 1 as id"}
    folder, schema = project_of(spark_project, tmp_path, {"name": "sales"}, models)
    folder.run()
    assert "Column mapping was switched on" in folder.cli("remove").out
    folder.dbt("run")
    with spark_project.warehouse() as warehouse:
        assert warehouse.query(f"select * from {schema}.logged") == [{"id": 1}, {"id": 1}]


def test_dbt_writes_nothing_for_a_build_that_loses_its_lease_on_the_way(spark_project, tmp_path):
    models = {"one": "{{ config(materialized='table', file_format='delta') }} select 1 as id"}
    folder, schema = project_of(spark_project, tmp_path, {"name": "sales"}, models)
    folder.run()
    lease = f"{spark_project.settings.ledger_schema}.{build_lock(folder.project.target)}"
    taken = f"create or replace view {lease} as select 'another' as holder"
    folder.edit("models/one.sql", "select 1", f'{{{{ config(pre_hook="{taken}") }}}} select 2')
    assert "lost its turn" in str(folder.json("run", expect=1))
    assert folder.rows(f"select id from {schema}.one") == [(1,)]
