"""A release on an unedited project starts no dbt, and ends as it would with it. The tests follow one another."""

import time

import pytest

from breadcrumbs.declared import dbt_command
from tests.support import Folder, contract

pytestmark = pytest.mark.slow

WARNING = {"accepted_values": {"arguments": {"values": [1, 2, 3], "quote": False}, "config": {"severity": "warn"}}}
FILES = {
    "breadcrumbs.yml": {"settle_seconds": 0, "capsule_storage": "shared"},
    "models/base.sql": "select id, v from {{ source('erp', 'sales') }}",
    "models/after.sql": "{{ config(unique_key='id') }} select id, 6 // v as v, cast(to_timestamp(v) as varchar) as t "
    "from {{ ref('base') }} where v <> 9 or error('nine')",
    "models/inline.sql": "{{ config(meta={'breadcrumbs': {'capsule_storage': 'inline'}}) }} "
    "select sum(v) as v from {{ ref('after') }}",
    "models/shown.sql": "{{ config(materialized='view') }} select * from {{ ref('after') }}",
    "tests/wary.sql": "{{ config(severity='warn') }} select id from {{ ref('base') }} "
    "where if(v = 8, error('eight'), false)",
    "models/schema.yml": {
        "sources": [{"name": "erp", "tables": [contract("sales", {"id": "integer", "v": "integer"}, ["id"])]}],
        "models": [
            {
                "name": "base",
                "columns": [
                    {"name": "id", "data_tests": ["unique"]},
                    {"name": "v", "data_tests": ["not_null", WARNING]},
                ],
            }
        ],
    },
}


class Team(Folder):
    day = 0

    def release(self, v, expect=0):
        """Returns each model's action, and whether dbt built or tested anything."""
        self.day += 1
        self.deliver("erp.sales", f"2025-01-{self.day:02}", f"id,v\n1,1\n2,{v}\n")
        started, call = [], dbt_command.Program
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr(dbt_command, "Program", lambda *given: (started.append(given[1][0]), call(*given))[1])
            self.report = self.json("run", expect=expect)
        return {model["name"]: model["action"] for model in self.report["models"]}, "build" in started


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = Team.new(tmp_path_factory.mktemp("team"), FILES, models={"+materialized": "table"})
    assert folder.release(1)[1]
    return folder


ALL_WELL = {"base": "patched", "after": "patched", "inline": "rebuilt", "shown": "rebuilt"}


def test_patches_rebuilds_views_and_tests_need_no_dbt(team):
    assert team.release(2) == (ALL_WELL, False)
    assert team.rows("select v from inline") == [(9,)]
    assert team.json("status")["stale"] == [] and set(team.run("--verify").values()) == {"skipped"}


def test_a_run_with_nothing_to_do_writes_one_row_and_still_names_a_side(team):
    tables = [name for (name,) in team.rows("select table_name from duckdb_tables() where schema_name = 'ledger'")]
    count = f"select {' + '.join(f'(select count(*) from ledger.{name})' for name in tables)}"
    before, idle = team.value(count), team.json("run")
    assert team.value(count) == before + 1
    assert {model["action"] for model in idle["models"]} == {"skipped"}
    team.release(3)
    compared = team.json("compare", idle["run_id"], team.report["run_id"], expect=1)
    assert {model["name"] for model in compared["models"]} == set(ALL_WELL)
    changed = team.json("why-changed", "inline", "v", "--where", "true", "--since", idle["run_id"])
    assert (changed["before"], changed["after"], changed["complete"]) == (9, 8, True)


@pytest.mark.parametrize("view", ["erp.sales", "erp.sales__pit"])
def test_a_run_with_nothing_else_to_do_makes_a_dropped_source_view_again(team, view):
    team.execute(f"drop view {view}")
    assert set(team.run().values()) == {"skipped"}
    assert team.value(f"select count(*) from {view}") == 2


def test_a_warning_is_dbts_to_give_and_holds_nothing_back(team):
    assert team.release(6) == (ALL_WELL, True)


def test_a_failed_test_is_dbts_to_report_and_holds_back_what_follows(team):
    actions, _ = team.release("", expect=1)
    assert actions == {**dict.fromkeys(ALL_WELL, "failed"), "base": "patched"}
    assert "not_null_base_v: Got 1 result" in team.report["errors"][0]
    assert team.rows("select v from after order by id") == [(6,), (1,)]


def test_a_test_that_only_warns_holds_back_what_follows_if_it_cannot_be_run(team):
    actions, _ = team.release(8, expect=1)
    assert actions["after"] == "failed" and "eight" in team.report["errors"][0]


def test_a_failed_model_is_dbts_to_report(team):
    actions, _ = team.release(9, expect=1)
    assert actions["after"] == actions["inline"] == "failed" and "nine" in team.report["errors"][0]
    team.release(3)


@pytest.mark.parametrize("name, value", [("DBT_STORE_FAILURES", "true"), ("DBT_FAIL_FAST", "true")])
def test_a_flag_in_the_environment_goes_to_dbt(team, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    team.run()
    assert team.release(1 + team.day % 2)[1]


def test_the_time_zone_is_dbts(team, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        team.run()
        team.deliver("erp.sales", "2025-02-01", "id,v\n1,2\n2,3\n")
        said = team.in_own_process("run")
    time.tzset()
    assert "Patched after" in said.stderr
    assert team.rows("select t from after order by id") == [("1970-01-01 09:00:02+09",), ("1970-01-01 09:00:03+09",)]
