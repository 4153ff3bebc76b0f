"""What changes a verdict or a result though no row's text does, and what a replay must not leave behind."""

import pytest

from tests.support import Folder, contract

pytestmark = pytest.mark.slow

MODELS = {
    "base": "select id, pay from {{ source('hr', 'pay') }}",
    "defining": "{{ config(post_hook='create or replace macro main.total() as (select sum(pay) from {{ this }})') }}"
    "from {{ ref('base') }}",
    "logging": "{{ config(sql_header='insert into raw.log values (1);') }} from {{ ref('base') }}",
    "shadowing": "{{ config(sql_header='create or replace temp macro sign(x) as x + (select n from raw.lim);') }}"
    "select sign(1) as v",
    "distinct_names": "select count(distinct s) as v from {{ source('raw', 'names') }}",
    "tagged": "select cast(union_tag(u) as varchar) as v from {{ source('raw', 'unions') }}",
    "typed": "select variant_typeof(x) as v from {{ source('raw', 'variants') }}",
    "letters": "select s {{ env_var('COLLATE', '') }} as s from (values ('a'), ('A')) t(s)",
    "distinct_letters": "select count(distinct s) as v from {{ ref('letters') }}",
    "described": "select count(*) as v from (describe {{ ref('base') }})",
    "summarized": "select count(*) as v from (summarize {{ ref('base') }})",
    "brief": "{{ config(materialized='ephemeral') }} select id from {{ source('raw', 'behind') }}",
    "child": "select 1 as id",
    "limited": "select 500 as id",
}
NOT_NULL = {"columns": [{"name": "id", "data_tests": ["not_null"]}]}
RELATED = {"relationships": {"arguments": {"to": "source('raw', 'parents')", "field": "id"}}}
FILES = {
    **{f"models/{name}.sql": sql for name, sql in MODELS.items()},
    "models/saved.py": "def model(dbt, session):\n    rows = dbt.ref('base').df()\n"
    "    rows.to_csv(f'{len(rows)}.csv')\n    return rows",
    "tests/over_the_limit.sql": "from {{ ref('limited') }} where id < (select n from raw.lim)",
    "tests/nothing_named.sql": "from raw.lim where n > 900",
    "breadcrumbs.yml": {"settle_seconds": 0},
    "models/schema.yml": {
        "sources": [
            {"name": "hr", "tables": [contract("pay", {"id": "integer", "pay": "integer"}, ["id"])]},
            {
                "name": "raw",
                "tables": [
                    *({"name": name} for name in ("names", "unions", "variants", "parents", "behind")),
                    {"name": "unread", **NOT_NULL},
                ],
            },
        ],
        "models": [
            {"name": "child", "columns": [{"name": "id", "data_tests": [RELATED]}]},
            {"name": "brief", **NOT_NULL},
        ],
    },
}
ENDING = {"on-run-end": "copy main.base to 'base.csv'"}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("team"), FILES, models={"+materialized": "table"}, **ENDING)
    folder.execute(
        "create schema raw",
        "create table raw.log (n integer)",
        "create table raw.lim as select 100 as n",
        "create table raw.names as from (values ('a'), ('A')) t(s)",
        "create table raw.unions as select cast(1 as union(a integer, b varchar)) as u",
        "create table raw.variants as select cast(date '2025-01-01' as variant) as x",
        *(f"create table raw.{name} as select 1 as id" for name in ("parents", "unread", "behind")),
    )
    folder.deliver("hr.pay", "2025-01-31", "id,pay\n1,10\n2,20\n")
    folder.deliver("hr.pay", "2025-02-28", "id,pay\n1,10\n2,200\n")
    folder.run()
    folder.execute(
        "update raw.lim set n = 200",
        "create or replace table raw.names as select s collate nocase as s from raw.names",
        "update raw.unions set u = cast('1' as varchar)",
        "update raw.variants set x = cast(cast('2025-01-01' as varchar) as variant)",
    )
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("COLLATE", "collate nocase")
        folder.run()
        yield folder


@pytest.mark.parametrize(
    ("model", "value"),
    [
        ("shadowing", 201),
        ("distinct_names", 1),
        ("distinct_letters", 1),
        ("tagged", "b"),
        ("typed", "VARCHAR"),
        ("described", 2),
        ("summarized", 2),
    ],
)
def test_a_model_has_what_plain_dbt_would_give(team, model, value):
    assert team.value(f"select v from {model}") == value


def test_a_replay_keeps_its_macros_and_headers_to_itself(team):
    logged = team.value("select count(*) from raw.log")
    as_now = [f"--as-now=raw.{name}" for name in ("names", "unions", "variants")]
    team.cli("replay", "--cut", "2025-01-31", "--schema", "january", *as_now)
    assert team.value("select sum(pay) from january.logging") == 30
    assert team.rows("select main.total(), count(*) from raw.log") == [(210, logged)]


def test_an_erasure_names_python_that_may_have_written_a_file(team):
    report = team.json("erase", "hr.pay", "--key", "2", "--who", "privacy", "--why", "asked", expect=None)
    assert any("saved" in line and ".to_csv" in line for line in report["unreached"])
    assert any("on-run-end" in line for line in report["unreached"])


def test_a_test_fails_when_it_would_under_plain_dbt(team):
    team.execute("update raw.parents set id = 2", "update raw.unread set id = null", "update raw.lim set n = 1000")
    team.execute("update raw.behind set id = null")
    errors = " ".join(team.json("run", expect=1)["errors"])
    failing = ("relationships_child", "not_null_raw_unread", "over_the_limit", "not_null_brief", "nothing_named")
    assert [name for name in failing if name not in errors] == []


def test_a_source_is_tested_though_no_model_is_due(tmp_path):
    sources = {"sources": [{"name": "raw", "tables": [{"name": "unread", **NOT_NULL}]}]}
    folder = Folder.new(tmp_path, {"breadcrumbs.yml": {}, "models/one.sql": "select 1 as v", "models/raw.yml": sources})
    folder.execute("create schema raw", "create table raw.unread as select 1 as id")
    folder.run()
    folder.execute("update raw.unread set id = null")
    assert "not_null_raw_unread" in folder.json("run", expect=1)["errors"][0]
    assert "not_null_raw_unread" in folder.cli("status", expect=1).out
