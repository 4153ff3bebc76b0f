"""Tracking as a run does it: what is captured, what follows from that, and what it never stops."""

import pytest

from tests.tracking.books import INCREMENTAL, SNAPSHOT, books, tag_of

pytestmark = pytest.mark.slow


def captured(folder):
    return sorted({name for (name,) in folder.rows("select dataset from ledger.deliveries where kind = 'capture'")})


def test_a_capture_is_dated_by_the_clock_and_no_difference_gives_no_tag(tmp_path, on):
    on("2026-03-31")
    folder = books(tmp_path, INCREMENTAL, SNAPSHOT)
    (folder.dir / "breadcrumbs.yml").unlink()
    assert "track: true" in folder.cli("init").out
    folder.run("--cut", "2020-01-01")
    assert tag_of(folder) == "raw.orders@2026-03-31#1" and folder.value("select amount from total") == 30
    assert captured(folder) == ["lines", "raw.customers", "raw.orders", "raw.rates", "tiers"]
    on("2026-04-01")
    folder.execute("create or replace table raw.orders as select * from raw.orders order by id desc")
    assert set(folder.run().values()) == {"skipped"} and tag_of(folder) == "raw.orders@2026-03-31#1"

    folder.execute("update raw.orders set customer = 9")
    assert folder.json("status", expect=1)["snapshots"]["raw.orders"] == "raw.orders@2026-04-01#1"
    assert {m["name"]: m["action"] for m in folder.json("plan")["models"]}["total"] == "skipped"
    report = folder.json("run")
    assert report["captures"] == [
        {"tag": "raw.orders@2026-04-01#1", "rows": 2, "added": 0, "changed": 2, "removed": 0, "notes": []}
    ]
    assert {m["name"]: m["action"] for m in report["models"]}["total"] == "skipped"
    versions = "select customer, valid_from::varchar, valid_to::varchar from ledger_captures.raw__orders__scd2"
    assert folder.rows(f"{versions} where id = 1 and known_to is null order by 1") == [
        (1, "2026-03-31", "2026-04-01"),
        (9, "2026-04-01", None),
    ]
    assert folder.json("run", "--verify")["verified"]["same"]


def test_plain_dbt_captures_what_a_selector_and_meta_choose(tmp_path):
    folder = books(tmp_path, INCREMENTAL, SNAPSHOT, settings={"track": "+tiers source:raw.orders"}, track=False)
    folder.dbt("build")
    assert captured(folder) == ["raw.customers", "raw.rates", "tiers"]
    assert set(folder.run().values()) == {"skipped"}
    folder.write({"breadcrumbs.yml": {"track": "lines"}})
    folder.run()
    assert "lines" in captured(folder)


def test_a_source_that_vanishes_is_emptied_or_changes_its_columns_loses_no_history(tmp_path, on):
    on("2026-03-01")
    folder = books(tmp_path, track={"key": ["id"], "cursor": "synced"})
    folder.run()
    steps = {
        "2026-03-02": ("alter table raw.orders drop synced", 30),
        "2026-03-03": ("alter table raw.orders alter amount type double using amount + 0.25", 30.5),
        "2026-03-04": ("delete from raw.orders", None),
        "2026-03-05": ("insert into raw.orders (id, month, amount) values (null, '03', 1), (null, '03', 1)", 2),
    }
    for day, (statement, total) in steps.items():
        on(day)
        folder.execute(statement)
        assert "no column synced" in folder.cli("run").err and folder.value("select sum(amount) from total") == total
    on("2026-03-06")
    folder.execute("drop schema raw cascade")
    folder.run(expect=1)  # as plain dbt fails
    for day, total in {"2026-03-01": 30, "2026-03-03": 30.5, "2026-03-04": None}.items():
        folder.cli("replay", "--cut", day, "--schema", "past")
        assert folder.value("select sum(amount) from past.total") == total


def test_a_source_that_cannot_be_captured_stops_no_build_and_has_no_past(tmp_path, on):
    on("2026-03-01")
    folder = books(tmp_path, {"models/stg.sql": "select month, amount from {{ source('raw', 'orders') }}"})
    view = "create view raw.orders as select *, cast(currency as integer) as broken from raw.stored"
    folder.run()
    on("2026-03-02")
    folder.execute("alter table raw.orders rename to stored", "update raw.stored set amount = 1", view)
    assert "raw.orders could not be captured" in folder.cli("run").err and folder.value("select amount from total") == 2
    on("2026-03-03")
    assert "raw.orders" in folder.cli("replay", "--cut", "2026-03-02", "--schema", "past", expect=1).err


def test_a_model_whose_source_was_written_during_its_build_is_not_verified(tmp_path):
    hook = "{{ config(materialized='table', pre_hook='update raw.orders set amount = amount + 1 where amount < 11') }}"
    folder = books(tmp_path, {"models/hooked.sql": hook + "select sum(amount) as amount from {{ ref('stg') }}"})
    folder.run(expect=None)
    assert "hooked" in [one["name"] for one in folder.json("status", expect=1)["stale"]]
    folder.run()
    assert folder.value("select amount from total") == folder.value("select amount from hooked") == 31


def test_what_a_cursor_or_a_fingerprint_misses_is_found_by_verify_and_by_a_close(tmp_path):
    for name, settings, meta in (
        ("cursor", {"track": True}, {"track": {"cursor": "synced"}}),
        ("fingerprint", {}, {"fingerprint": "max(synced)"}),
    ):
        folder = books(tmp_path / name, settings=settings, **meta)
        folder.run()
        folder.execute("update raw.orders set amount = 11 where id = 1")
        assert not folder.json("run", "--verify", expect=1)["verified"]["same"]
        assert "total" in [one["name"] for one in folder.json("status", expect=1)["stale"]]
        folder.run()
        assert folder.value("select amount from total") == 31 and folder.json("status")["stale"] == []
        folder.execute("update raw.orders set amount = 12 where id = 1")
        assert f"its {name} had missed" in folder.json("close", "now")["missed"][0]
        assert folder.value("select amount from close_now.total") == 32


def test_targets_that_share_a_database_keep_the_pasts_of_their_own_tables(tmp_path, on):
    on("2026-03-31")
    folder = books(tmp_path)
    outputs = {name: {"type": "duckdb", "path": "warehouse.duckdb", "schema": name} for name in ("dev", "prod")}
    folder.write({"profiles.yml": {"shop": {"target": "prod", "outputs": outputs}}})
    folder.edit("models/raw.yml", "schema: raw", "schema: \"{{ 'raw' if target.name == 'prod' else 'sample' }}\"")
    folder.execute(
        "create schema sample",
        "create table sample.orders as from raw.orders limit 1",
        "create table sample.customers as from raw.customers",
    )
    for target in ("prod", "dev"):
        folder.run("--target", target)
    on("2026-04-01")
    folder.execute("delete from raw.orders", "delete from sample.orders")
    for target, total in (("prod", 30), ("dev", 10)):
        folder.cli("replay", "--cut", "2026-03-31", "--schema", f"past_{target}", "--target", target)
        assert folder.value(f"select amount from past_{target}.total") == total


def test_a_broken_source_that_nothing_reads_stops_nothing(tmp_path):
    tables = [{"name": "file", "meta": {"external_location": "missing.csv"}}, {"name": "broken"}]
    folder = books(tmp_path, {"models/more.yml": {"sources": [{"name": "old", "schema": "raw", "tables": tables}]}})
    folder.execute("create table raw.x as select 1 as a", "create view raw.broken as from raw.x", "drop table raw.x")
    assert folder.run()["total"] == "rebuilt" and folder.json("status")["stale"] == []
    assert folder.json("close", "now")["warnings"] == []


def test_a_loaders_table_may_have_any_name(tmp_path):
    tables = [{"name": name, "quoting": {"identifier": True}} for name in ("Order Fees", "注文", "顧客")]
    reads = " union all ".join(f"select n from {{{{ source('sheets', '{table['name']}') }}}}" for table in tables)
    declared = {"sources": [{"name": "sheets", "schema": "raw", "tables": tables}]}
    folder = books(tmp_path, {"models/sheets.yml": declared, "models/fees.sql": reads})
    folder.execute(*(f'create table raw."{table["name"]}" as select 1 as n' for table in tables))
    assert folder.run()["fees"] == "rebuilt" and tag_of(folder, "sheets.注文").endswith("#1")
