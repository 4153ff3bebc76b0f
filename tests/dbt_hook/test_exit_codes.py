"""An exit code of 0 means that all was shown. The tests follow on from one another."""

import pytest

from tests.support import Folder, contract

pytestmark = pytest.mark.slow

FILES = {
    "breadcrumbs.yml": {"settle_seconds": 0},
    "models/schema.yml": {
        "sources": [{"name": "hr", "tables": [contract("pay", {"id": "integer", "pay": "double"}, ["id"])]}],
        "models": [{"name": "base", "columns": [{"name": "id", "data_tests": ["low"]}]}],
    },
    "macros/low.sql": "{% test low(model, column_name) %}select 1 from {{ model }} where id > 5{% endtest %}",
    "models/base.sql": "select id, pay from {{ source('hr', 'pay') }}",
    "models/total.sql": "select 'all' as who, sum(pay) as pay from {{ ref('base') }}",
}
RECURSIVE = """
    with recursive up(n) as (select min(id) from {{ ref('base') }}
    union all select n + 1 from up where n < 3) from up"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("team"), FILES, models={"+materialized": "table"})
    folder.deliver("hr.pay", "2025-01-31", "id,pay\n1,0.1\n2,0.2\n")
    folder.run()
    return folder


def verdicts(team, expect):
    return {
        model["name"]: model["verdict"] for model in team.json("run", "--verify", expect=expect)["verified"]["models"]
    }


def test_strict_passes_where_all_is_exact(team):
    team.cli("coverage", "--strict")
    team.cli("blast", "hr.pay.id", "--strict")
    team.cli("close", "sound", "--cut", "2025-01-31", "--strict")


def test_the_last_digits_of_a_sum_are_told_apart_from_a_difference(team):
    team.tamper("main.total", "pay = 0.3")
    assert verdicts(team, 0) == {"base": "same", "total": "same but for last digits"}
    team.tamper("main.total", "pay = 0.3000001")
    assert verdicts(team, 1)["total"] == "different"


def test_a_failing_test_is_named_and_what_it_holds_back_is_not_verified(team):
    team.edit("macros/low.sql", "> 5", "> 1")
    team.edit("models/total.sql", "'all'", "'everyone'")
    assert verdicts(team, 1) == {"base": "same", "total": "unknown"}
    failing = team.json("status", expect=1)["failing_tests"]
    assert failing == [{"name": "low_base_id", "model": "base", "holds_back": ["total"]}]
    team.edit("macros/low.sql", "> 1", "> 5")
    team.run()
    team.cli("status")


def test_what_cannot_be_verified_is_named(team):
    team.write({"models/stamped.sql": "select now() as seen", "models/counted.sql": RECURSIVE})
    said = team.cli("run", "--verify", expect=1).out
    assert "Not shown to be the same: stamped." in said


def test_strict_fails_on_what_is_opaque_incomplete_or_not_exact(team):
    for command in (["coverage"], ["blast", "hr.pay.id"]):
        team.cli(*command)
        team.cli(*command, "--strict", expect=1)
    assert not team.json("replay", "--cut", "2025-01-31", "--schema", "again", "--strict", expect=1)["exact"]
    assert "Nothing was sealed" in team.cli("close", "unsound", "--cut", "2025-01-31", "--strict", expect=1).err
    team.cli("close", "unsound", "--verify", expect=2)


def test_a_replay_of_only_some_rows_is_refused(team, monkeypatch):
    monkeypatch.setenv("DBT_EMPTY", "true")
    assert "DBT_EMPTY" in team.cli("close", "hollow", "--cut", "2025-01-31", expect=1).err


def test_dbts_full_refresh_is_honoured(team, monkeypatch):
    team.write({"models/growing.sql": "{{ config(materialized='incremental') }} select 1 as v"})
    team.run()
    team.execute("insert into growing (v) values (2)")
    monkeypatch.setenv("DBT_FULL_REFRESH", "true")
    team.run()
    assert team.rows("select v from growing") == [(1,)]


def test_a_hook_that_may_see_the_capsule_is_warned_of_first(team):
    team.write({"models/dumped.sql": "{{ config(post_hook=\"export database 'dump'\") }} select 1 as v"})
    said = team.cli("run").err
    assert said.index("A hook of dumped may see the capsule") < said.index("OK created") and "trace: false" in said
