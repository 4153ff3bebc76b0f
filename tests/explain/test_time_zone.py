"""On DuckDB dbt builds in the machine's time zone, so whatever runs a model's SQL again must too."""

import json
import time

import pytest

from tests.support import Folder, contract

DAILY = """{{ config(materialized='table') }}
    select cast(to_timestamp(sold) as date) as day, sum(amount) as total, list(to_timestamp(sold) order by id) as times
    from {{ source('till', 'sales') }} group by 1"""


@pytest.mark.slow
def test_in_tokyo_a_day_is_explained_and_erased_by_tokyos_hours_and_the_seal_holds_anywhere(tmp_path, monkeypatch):
    sales = contract("sales", dict.fromkeys(("id", "sold", "amount"), "bigint"), ["id"])
    files = {"models/sources.yml": {"sources": [{"name": "till", "tables": [sales]}]}, "models/daily.sql": DAILY}
    folder = Folder.new(tmp_path, files)
    folder.cli("init")
    folder.deliver("till.sales", "2025-01-31", "id,sold,amount\n1,0,5\n2,72000,7\n3,86400,9\n")
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        folder.in_own_process("run")
        folder.in_own_process("close", "january", "--cut", "2025-01-31", "--who", "controller")
        asked = ("explain", "daily", "total", "--where", "day = '1970-01-02'", "--json")
        found = json.loads(folder.in_own_process(*asked).stdout)
        folder.in_own_process("erase", "till.sales", "--key", "1", "--change-closes", "--why", "asked")
    time.tzset()
    assert found["complete"] and sorted(cell["line"] for cell in found["source_cells"]["page"]) == [3, 4]
    assert folder.rows("select cast(day as varchar), total from close_january.daily") == [("1970-01-02", 16)]
    folder.cli("close", "january", "--verify")


@pytest.mark.slow
def test_in_tokyo_a_source_view_that_changes_only_by_tokyos_hours_is_noticed(tmp_path, monkeypatch):
    model = "{{ config(materialized='table') }} select day from {{ source('till', 'days') }}"
    sources = {"sources": [{"name": "till", "tables": [{"name": "days"}]}]}
    folder = Folder.new(tmp_path, {"models/sources.yml": sources, "models/copied.sql": model})
    folder.cli("init")
    folder.execute("create schema till", "create table till.sales as select to_timestamp(0) as sold")
    folder.execute("create view till.days as select cast(cast(sold as date) as varchar) as day from till.sales")
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        folder.in_own_process("run")
        folder.execute("update till.sales set sold = to_timestamp(72000)")
        folder.in_own_process("run")
    time.tzset()
    assert folder.rows("select day from copied") == [("1970-01-02",)]
