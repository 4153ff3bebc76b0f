"""A replay reads nothing from outside its cut without saying so."""

import pytest

from tests.support import Folder, contract

pytestmark = pytest.mark.slow

TOTAL = "select sum(pay) as pay from "
ASKS = "select {{ run_query('select sum(pay) from main.base')[0][0] if execute else 0 }} as pay"
EXACT = {
    "hinted": "-- depends_on: {{ ref('base') }}\n" + TOTAL + "main.base",
    "unhinted": "select sum(main.base.pay) as pay from main.base",
    "bare": TOTAL + "base",
    "direct": TOTAL + "hr.pay",
    "asked": "-- depends_on: {{ ref('base') }}\n" + ASKS,
    "hooked": "{{ config(post_hook=['update {{ this }} set pay = (select sum(pay) from main.base)', "
    "'insert into main.log select * from {{ this }}']) }} select 0 as pay",
}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    source = {"name": "hr", "tables": [contract("pay", {"id": "integer", "pay": "integer"}, ["id"])]}
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0},
        "models/sources.yml": {"sources": [source]},
        "models/base.sql": "select id, pay from {{ source('hr', 'pay') }}",
        **{f"models/{name}.sql": sql for name, sql in EXACT.items()},
    }
    folder = Folder.new(tmp_path_factory.mktemp("team"), files, models={"+materialized": "table"})
    folder.execute("create table main.log (pay integer)")
    folder.deliver("hr.pay", "2025-01-31", "id,pay\n1,10\n2,20\n3,40\n")
    folder.deliver("hr.pay", "2025-02-28", "id,pay\n1,10\n2,20\n3,400\n")
    folder.run()
    return folder


def test_a_table_named_without_ref_is_read_at_the_cut(team):
    assert team.json("close", "january", "--cut", "2025-01-31")["warnings"] == []
    for schema, total in (("main", 430), ("close_january", 70)):
        assert {name: team.value(f"select pay from {schema}.{name}") for name in EXACT} == dict.fromkeys(EXACT, total)
    assert team.rows("select * from main.log") == [(430,)]


def test_a_replay_of_the_same_code_is_exact(team):
    assert team.json("replay", "--cut", "2025-01-31", "--schema", "again")["exact"]


def test_a_cut_before_any_build_is_held_against_the_first(team):
    team.edit("models/direct.sql", "sum(pay)", "max(pay)")
    team.run()
    replayed = team.json("replay", "--cut", "2025-01-31", "--schema", "again")
    assert not replayed["exact"] and replayed["warnings"][0].startswith("The code of direct")


def test_a_close_records_the_models_that_read_the_clock_or_rest_on_one(team):
    team.write({"models/stamped.sql": "select '{{ run_started_at }}' as seen", "models/after.sql": "from main.stamped"})
    warnings = team.json("close", "restated", "--cut", "2025-01-31")["warnings"]
    assert warnings == [
        "stamped may differ from run to run: its Jinja reads the clock.",
        "These models are not exact: stamped, after.",
    ]


def test_a_hook_s_work_in_a_close_outlasts_an_erasure(team):
    team.write({"models/raised.sql": "{{ config(post_hook='update {{ this }} set pay = pay + 1') }} from main.base"})
    team.cli("close", "raised", "--cut", "2025-01-31")
    unreached = team.json("erase", "hr.pay", "--key", "1", "--change-closes", "--why", "asked", expect=None)[
        "unreached"
    ]
    assert team.rows("select pay from close_raised.raised order by 1") == [(21,), (41,)]
    assert team.value("select pay from close_raised.hooked") == 60
    assert "close_raised.asked" in str(unreached) and team.json("close", "raised", "--verify")["intact"]
