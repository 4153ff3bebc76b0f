"""What reaches a model behind a CTE's name, a pragma, a package's settings or another model's hook."""

import duckdb
import pytest

from breadcrumbs.sql.steps.binding.functions import VOLATILE
from tests.support import Folder, contract

pytestmark = pytest.mark.slow

SHADOWING = "with base as (select * from base) select sum(pay) as v from base"
SHADOWED = ("cte_in_sql", "cte_in_hook", "cte_elsewhere", "cte_recursive")
MODELS = {
    "base": "select id, pay from {{ source('hr', 'pay') }}",
    "cte_in_sql": SHADOWING,
    "cte_in_hook": f"{{{{ config(post_hook='update {{{{ this }}}} set v = ({SHADOWING})') }}}} select 0 as v",
    "cte_elsewhere": "select sum(pay) + (with base as (select 0) from base) as v from base",
    "cte_recursive": "with recursive base as (select sum(pay) as v from base union from base) from base",
    "pragma": "select {{ run_query(\"pragma table_info('raw.side')\") | length if execute else 0 }} as v",
    "started": "select epoch_ms(pg_postmaster_start_time()) as v",
    "written": "select 1 as v",
    "writer": "{{ config(post_hook=\"update {{ ref('written') }} set v = v + (from {{ ref('cte_in_sql') }}) - 70\") }}"
    "select 1 as v",
    "reader": "select max(w.v) as v from {{ ref('written') }} as w, {{ ref('writer') }}",
    "own_name": "{{ config(alias='aliased') }} select '{{ this.name }}' as v",
    "parent_s_name": "select distinct '{{ ref('base') }}' as v from {{ ref('base') }}",
    "brief": "{{ config(materialized='ephemeral', alias='fleeting') }} from {{ ref('base') }}",
    "plain_view": "{{ config(materialized='view', alias='shown') }} from {{ ref('brief') }}",
    "cut_in_config": "{{ config(meta={'cut': var('breadcrumbs_cut')}) }} select '{{ config.get('meta').cut }}' as v",
    "clock_in_config": "{{ config(post_hook='update {{ this }} set v = ' ~ run_started_at.timestamp()) }}"
    "select 0e0 as v",
    "salted": "select md5(id || '{{ env_var('SALT') }}') as v, id + 7 as w from {{ ref('base') }}",
    "mended": "select 1 as v",
    "logged": "{{ config(post_hook='insert into raw.log from {{ this }}') }} from {{ ref('base') }}",
    "exported": "{{ config(post_hook=\"copy {{ this }} to 'out.csv'\") }} from {{ ref('base') }}",
}
FILES = {
    **{f"models/{name}.sql": sql for name, sql in MODELS.items()},
    "breadcrumbs.yml": {"settle_seconds": 0},
    "models/sources.yml": {
        "sources": [{"name": "hr", "tables": [contract("pay", {"id": "integer", "pay": "integer"}, ["id"])]}]
    },
    "packages.yml": {"packages": [{"local": "kit"}]},
    "dbt_packages/kit/dbt_project.yml": {
        "name": "kit",
        "version": "1.0",
        "models": {"+meta": {"factor": "{{ env_var('KIT_FACTOR') }}"}},
    },
    "dbt_packages/kit/models/packaged.sql": "select {{ config.get('meta').factor }} as v",
}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """Built for January, and then for February, with no file of the project edited."""
    folder = Folder.new(tmp_path_factory.mktemp("team"), FILES, models={"+materialized": "table"})
    folder.execute("create schema raw", "create table raw.side (a integer)", "create table raw.log (id int, pay int)")
    with pytest.MonkeyPatch.context() as folder.patched:
        folder.patched.setenv("KIT_FACTOR", "1")
        folder.patched.setenv("SALT", "a-rare-salt")
        folder.deliver("hr.pay", "2025-01-31", "id,pay\n1,10\n2,20\n3,40\n")
        folder.run()
        folder.first_moment = folder.value("select v from clock_in_config")
        folder.deliver("hr.pay", "2025-02-28", "id,pay\n1,10\n2,20\n3,400\n")
        folder.execute("alter table raw.side add column b integer")
        folder.actions = folder.run()
        yield folder


def values(team, names, schema="main"):
    return {team.value(f"select v from {schema}.{name}") for name in names}


def test_a_table_is_an_input_though_a_cte_has_its_name(team):
    assert values(team, SHADOWED) == {430}


def test_what_a_pragma_reports_is_asked_again(team):
    assert values(team, ["pragma"]) == {2}


def test_a_function_of_the_engine_that_reads_the_clock_is_volatile(team):
    assert team.actions["started"] == "rebuilt"


def test_every_function_that_the_engine_calls_volatile_is_taken_so():
    listed = duckdb.sql("select function_name from duckdb_functions() where stability = 'VOLATILE'").fetchall()
    assert {name for (name,) in listed} - VOLATILE == {"error"}  # which gives no value


def test_a_config_that_reads_the_clock_is_parsed_again(team):
    assert team.value("select v from clock_in_config") != team.first_moment


def test_the_environment_that_a_package_s_settings_read_is_code(team):
    team.patched.setenv("KIT_FACTOR", "2")
    team.run()
    assert values(team, ["packaged"]) == {2}


def test_a_model_that_another_s_hook_writes_to_is_built_again_with_its_readers(team):
    assert values(team, ["written", "reader"]) == {361}
    assert not team.json("status")["stale"]


def test_a_capsule_does_not_show_a_value_from_the_environment(team):
    ops = " ".join(team.value("select distinct trace.ops from salted"))
    assert "md5(id || ?)" in ops and "id + 7" in ops


def test_a_new_hook_of_the_project_that_writes_to_a_model_is_run(team):
    team.edit("dbt_project.yml", "models:", "on-run-end: [\"update {{ ref('mended') }} set v = v + 1\"]\nmodels:")
    team.run()
    assert values(team, ["mended"]) == {2}


def test_a_close_reads_shadowed_tables_at_its_cut_and_names_what_differs_there(team):
    warnings = team.json("close", "january", "--cut", "2025-01-31")["warnings"]
    assert values(team, SHADOWED, "close_january") == {70}
    assert values(team, ["cut_in_config"], "close_january") == {"2025-01-31"}
    inexact = set(warnings[-1].removeprefix("These models are not exact: ").rstrip(".").split(", "))
    assert inexact == {
        "pragma",
        "started",
        "clock_in_config",
        "written",
        "writer",
        "reader",
        "own_name",
        "parent_s_name",
        "mended",
    }


def test_an_erasure_lists_what_a_hook_copied_elsewhere(team):
    unreached = team.json("erase", "hr.pay", "--key", "1", "--change-closes", "--why", "asked", expect=None)[
        "unreached"
    ]
    assert {
        "earlier builds of exported copied rows to a file, which may still hold the subject",
        "earlier builds of logged copied rows to raw.log, which may still hold the subject",
    } <= set(unreached)
