"""A month of an ordinary project on PostgreSQL and on Delta."""

import uuid

import pytest

from breadcrumbs.runs.nodes import patch_table, rebuild
from breadcrumbs.util import clock
from tests.tracking.books import INCREMENTAL, SNAPSHOT, books
from tests.warehouse.spark import *  # noqa: F403
from tests.warehouse.spark import spark_target

MARCH = ("--where", "month = '03'")


def on_postgres(request, tmp_path):
    return books(tmp_path, INCREMENTAL, SNAPSHOT, connection=request.getfixturevalue("postgres").new_database()), "raw"


def on_delta(request, tmp_path):
    name = f"t{uuid.uuid4().hex[:8]}"
    settings = {"track": True, "ledger_schema": f"{name}_ledger", "vars": {"strategy": "merge"}}
    target = spark_target(request.getfixturevalue("spark_port")) | {"schema": name}
    formats = {kind: {"+file_format": "delta"} for kind in ("models", "snapshots")}
    folder = books(
        tmp_path, INCREMENTAL, SNAPSHOT, settings=settings, connection=target, raw=f"{name}_raw", project=formats
    )
    with folder.project.warehouse() as warehouse:
        for table in ("orders", "customers", "rates"):  # a plain `create table` gave Parquet
            warehouse.run(f"convert to delta {name}_raw.{table}")
        warehouse.run(f"alter table {name}_raw.orders set tblproperties (delta.enableChangeDataFeed = true)")
    return folder, f"{name}_raw"


@pytest.mark.parametrize(
    "engine",
    [
        pytest.param(on_postgres, marks=pytest.mark.postgres),
        pytest.param(on_delta, marks=[pytest.mark.spark, pytest.mark.soak]),
    ],
)
def test_a_month_is_closed_explained_repaired_and_erased_from(request, tmp_path, engine):
    folder, raw = engine(request, tmp_path)
    schema = folder.project.connection["schema"]
    assert folder.json("close", f"{raw}_before")["warnings"] == []
    then = clock.now()
    folder.execute(
        f"update {raw}.orders set amount = 15, synced = 2 where id = 1", f"delete from {raw}.customers where id = 2"
    )
    assert folder.run()["total"] == "patched"
    answer = folder.json("why-changed", "revenue", "usd", *MARCH, "--since", f"{raw}_before")
    [cause] = answer["causes"]["page"]
    assert answer["complete"] and (cause["key"], cause["before"], cause["after"]) == ({"id": 1}, 10, 15)

    folder.execute(f"delete from {raw}.orders where id = 2")
    folder.run()
    assert folder.json("why-missing", "stg", "--where", "id = 2")["reasons"][0]["kind"] == "deleted"
    assert folder.json("status", expect=1)["drifted"][0]["removed"] == 1
    folder.cli("drift", "lines", "--repair")
    assert folder.value(f"select usd from {schema}.revenue") == 15

    report = folder.json("erase", "raw.customers", "--key", "2", "--change-closes", "--why", "request")
    assert not [copy for copy in report["unreached"] if "holds a value" in copy or "tiers" in copy]
    assert folder.json("close", f"{raw}_before", "--verify")["intact"]
    folder.cli("replay", "--cut", then.date(), "--known-at", then.isoformat(), "--schema", f"{raw}_then", "--strict")
    assert folder.value(f"select usd from {raw}_then.revenue") == 30
    assert folder.rows(f"select name from {raw}_then.tiers") == [("Ada Quill",)]


@pytest.mark.postgres
def test_a_table_that_is_reloaded_under_a_build_leaves_the_model_stale(request, tmp_path, monkeypatch):
    """It has the same rows before and after, and none while the model reads it."""
    folder, _ = on_postgres(request, tmp_path)
    for name in ("models/lines.sql", "models/revenue.sql"):
        (folder.dir / name).unlink()
    folder.run()
    folder.execute("update raw.orders set amount = amount + 1")
    patch, close = rebuild.patch_table, rebuild.close_build

    def while_it_is_empty(session, work):
        folder.execute("create table raw.kept as select * from raw.orders", "delete from raw.orders")
        return patch(session, work)

    def reloading(session, work, record):
        if record.name == "total":
            folder.execute("insert into raw.orders select * from raw.kept")
        return close(session, work, record)

    with monkeypatch.context() as patched:
        patched.setattr(rebuild, "patch_table", while_it_is_empty)
        for module in (rebuild, patch_table):
            patched.setattr(module, "close_build", reloading)
        folder.run()
    assert "written to during its build" in folder.json("status", expect=1)["stale"][0]["reason"]
    folder.run()
    assert folder.value(f"select amount from {folder.project.connection['schema']}.total") == 32
