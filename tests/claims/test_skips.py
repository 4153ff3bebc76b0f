"""A model is skipped only on evidence. Each model here depends on something that its own text does not show."""

import hashlib
import shutil

import pytest

from tests.support import Folder

pytestmark = pytest.mark.slow

PASSWORD = "hunter2-quetzal"
SIDE = "{{ source('raw', 'side') }}"
PYTHON = "def model(dbt, session):\n    dbt.config(materialized='table')\n    "
MODELS = {
    "untouched": "select 1 as v",
    "when_executed": "select {% if execute %}{{ fee() }}{% else %}0{% endif %} as v",
    "passed_macro": "select {{ apply(tax) }} as v",
    "from_meta": "select {{ config.get('meta').factor }} as v",
    "own_columns": "select {{ model.columns | length }} as v",
    "spaced_var": "select {{ var ('b', 1) }} as v",
    "has_var": "select {{ 2 if var.has_var('b') else 1 }} as v",
    "nested_var": "select {{ var('outer') }} as v",
    "parent": "{{ config(alias='first') }} select 1 as v",
    "over_alias": "{{ config(materialized='view') }} select v from {{ ref('parent') }}",
    "renamed_source": "select v from {{ source('raw', 'feed') }}",
    "from_seed": "select lo as v from {{ ref('bounds') }}",
    "renamed_header": "select columns('^new|^old') as v from {{ ref('headed') }}",
    "same_output": "select {{ steady() }} as v",
    "hook_macro": "{{ config(post_hook='{{ bump(this) }}') }} select 0 as v",
    "same_hook": "{{ config(post_hook='update {{ this }} set v = {{ steady() }}') }} select 0 as v",
    "custom": "{{ config(materialized='scaled') }} select 1 as v",
    "growing": "{{ config(materialized='incremental') }} select 1 as v {{ 'where false' if is_incremental() }}",
    "hour": "select hour(timestamptz '2024-01-01 00:00:00+00') + 1 as v",
    "in_place": "select v from {{ source('raw', 'stamped') }}",
    "hook_reads": "{{ config(post_hook='update {{ this }} set v = (select max(v) from raw.side)') }} select 0 as v",
    "hook_unknown": "{{ config(post_hook='update {{ this }} set v = (select v from raw.unknown)') }} select 0 as v",
    "jinja_reads": "select {{ run_query('select max(v) from raw.side')[0][0] if execute else 0 }} as v",
    "jinja_view": "{{ config(materialized='view') }} {% set side = source('raw', 'side') %}"
    "select {{ run_query('select max(v) from ' ~ side)[0][0] if execute else 0 }} as v",
    "over_jinja_view": "select v from {{ ref('jinja_view') }}",
    "late_env": "select {{ env_var('LATE_' ~ run_query('select 7')[0][0]) if execute else 0 }} as v",
    "no_ref": "select v from main.in_place",
    "no_schema": "select v from no_ref",
    "secret_hook": "{{ config(pre_hook=\"select '{{ env_var('VAULT') }}'\") }} select 1 as v",
    "clock": "select 1 as v, '{{ modules.datetime.datetime.now() }}' as seen",
}
FILES = {
    **{f"models/{name}.sql": sql for name, sql in MODELS.items()},
    "models/python_reads.py": PYTHON + "return session.sql('select v from raw.side')",
    "models/python_frame.py": PYTHON + "df = dbt.ref('untouched').df()\n    return session.sql('select v from df')",
    "models/python_file.py": PYTHON + "return session.sql(f\"select {open('v.txt').read()} as v\")",
    "v.txt": "1",
    "breadcrumbs.yml": {},
    "macros/all.sql": """
        {% macro fee() %}1{% endmacro %}
        {% macro apply(f) %}{{ f() }}{% endmacro %}
        {% macro tax() %}1{% endmacro %}
        {% macro steady() %}1{% endmacro %}
        {% macro bump(table) %}update {{ table }} set v = 1{% endmacro %}
        {% test below(model, column_name) %}select 1 from {{ model }} where {{ column_name }} > 5{% endtest %}
        {% materialization scaled, default %}
          {% call statement('main') %}
            create or replace table {{ this }} as select * replace (v * 1 as v) from ({{ sql }})
          {% endcall %}
          {% do adapter.commit() %}
          {{ return({'relations': [this.incorporate(type='table')]}) }}
        {% endmaterialization %}""",
    "seeds/bounds.csv": "lo,hi\n1,9\n",
    "seeds/headed.csv": "old,other\n1,2\n",
    "models/all.yml": """
        sources:
          - name: raw
            tables:
              - {name: feed, identifier: feed_one}
              - {name: side}
              - {name: stamped, config: {loaded_at_field: loaded_at}}
        models:
          - {name: from_meta, config: {meta: {factor: 1}}}
          - {name: own_columns, columns: [{name: v}]}
          - {name: untouched, description: Before, columns: [{name: v, data_tests: [below]}]}
        """,
}
NAMES = [*MODELS, "python_reads", "python_frame", "python_file"]
VOLATILE = {"hook_unknown", "python_file", "clock"}
BY_DATA = {"in_place", "hook_reads", "jinja_reads", "jinja_view", "over_jinja_view", "no_ref", "no_schema"}
BY_DATA |= {"python_reads", "late_env", "hook_unknown", "python_file"}
BY_CODE = {"when_executed", "passed_macro", "from_meta", "own_columns", "spaced_var", "has_var", "nested_var", "parent"}
BY_CODE |= {"over_alias", "renamed_source", "from_seed", "renamed_header", "hook_macro", "custom"}


def built(report):
    return {model["name"] for model in report["models"] if model["action"] != "skipped"}


def holding(team, value):
    places = {node.name: node.relation for node in team.project.manifest.built}
    return {name for name in NAMES if team.rows(f"select v from {places[name]}") == [(value,)]}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    settings = {"TimeZone": "UTC", "http_proxy_password": PASSWORD}
    folder = Folder.new(
        tmp_path_factory.mktemp("team"),
        FILES,
        {"type": "duckdb", "path": "warehouse.duckdb", "threads": 2, "settings": settings},
        models={"+materialized": "table"},
        vars={"outer": "{{ var('inner') }}", "inner": 1},
    )
    tables = {"feed_one": 1, "feed_two": 2, "side": 1, "unknown": 1, "stamped": "date '2025-01-01' as loaded_at, 1"}
    folder.execute("create schema raw", *(f"create table raw.{k} as select {v} as v" for k, v in tables.items()))
    with pytest.MonkeyPatch.context() as folder.patched:
        folder.patched.setenv("LATE_7", "1")
        folder.patched.setenv("VAULT", PASSWORD)
        folder.run()
        yield folder


def test_only_what_cannot_be_watched_is_volatile_and_says_why(team):
    assert holding(team, 1) == set(NAMES)
    planned = {model["name"]: model["reason"] for model in team.json("plan")["models"] if model["action"] != "skipped"}
    assert planned == {
        "hook_unknown": "it is volatile: its hook reads raw.unknown, which dbt does not know of",
        "python_file": "it is volatile: its Python uses open()",
        "clock": "it is volatile: its Jinja reads the clock",
    }
    assert {model["name"] for model in team.json("coverage")["models"] if model["volatile"]} == VOLATILE


@pytest.mark.parametrize("name", ["hook_reads", "jinja_reads", "jinja_view", "over_jinja_view", "python_reads"])
def test_what_was_read_through_the_adapter_is_in_the_capsule_and_the_lineage(team, name):
    assert [tag.partition("@")[0] for tag in team.value(f"select trace.src_set from {name}")] == ["raw.side"]
    assert f"{name}.v" in {node["id"] for node in team.json("blast", "raw.side.v")["impacted"]}
    assert not team.json("explain", name, "v", "--where", "true", expect=None)["complete"]


def test_a_change_to_what_was_read_rebuilds_its_readers_alone(team):
    team.execute(*(f"update raw.{table} set v = 2" for table in ("side", "unknown", "stamped")))
    team.write({"v.txt": "2"})
    team.patched.setenv("LATE_7", "2")
    assert built(team.json("run")) == BY_DATA | VOLATILE
    assert holding(team, 2) == BY_DATA


def test_an_edit_rebuilds_what_comes_out_differently_and_nothing_else(team):
    for old, new in [("fee() %}1", "fee() %}2"), ("tax() %}1", "tax() %}2"), ("v = 1", "v = 2"), ("* 1", "* 2")]:
        team.edit("macros/all.sql", old, new)
    team.edit("macros/all.sql", "steady() %}1", "steady() %}{{ 3 - 2 }}")
    for old, new in [("feed_one", "feed_two"), ("r: 1", "r: 2"), ("[{name: v}]", "[{name: v}, {name: w}]")]:
        team.edit("models/all.yml", old, new)
    team.edit("models/all.yml", "Before", "After")
    team.edit("dbt_project.yml", "inner: 1", "inner: 2\n  b: 2")
    team.write({"models/parent.sql": "{{ config(alias='second') }} select 2 as v"})
    team.write({"seeds/bounds.csv": "hi,lo\n9,2\n", "seeds/headed.csv": "other,new\n1,2\n"})
    report = team.json("run")
    assert built(report) == BY_CODE | VOLATILE | {"bounds", "headed"}
    assert holding(team, 2) == BY_DATA | BY_CODE
    assert next(model for model in report["models"] if model["name"] == "bounds")["reason"] == "the seed's file changed"
    assert built(team.json("plan")) == VOLATILE


def test_no_secret_is_stored_nor_a_plain_hash_of_one(team):
    ledger = str([team.rows(f"select * from ledger.{table}") for table in ("builds", "runs", "graphs")])
    stored = ledger + (team.project.work_dir / "survey.json").read_text()
    assert PASSWORD not in stored and hashlib.sha256(PASSWORD.encode()).hexdigest()[:16] not in stored
    team.edit("profiles.yml", PASSWORD, "another")
    assert not any("engine" in model["reason"] for model in team.json("plan")["models"])


def test_a_copy_of_the_folder_reads_its_own_seed(team, tmp_path):
    copy = Folder(shutil.copytree(team.dir, tmp_path / "copy"))
    copy.write({"seeds/bounds.csv": "hi,lo\n9,3\n"})
    assert built(copy.json("run")) == VOLATILE | {"bounds", "from_seed"}
    assert copy.value("select v from from_seed") == 3


def test_a_setting_of_the_engine_is_code(team):
    team.edit("profiles.yml", "UTC", "Asia/Tokyo")
    team.run()
    assert team.value("select v from hour") == 10


def test_a_test_whose_macro_is_made_stricter_runs_again(team):
    team.edit("macros/all.sql", "> 5", "> 0")
    assert "below_untouched_v" in team.json("run", expect=1)["errors"][0]


def test_a_source_is_looked_at_after_the_hook_that_refreshes_it(tmp_path):
    files = {
        "breadcrumbs.yml": {},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [{"name": "side"}]}]},
        "models/copied.sql": f"{{{{ config(materialized='table') }}}} select v from {SIDE}",
    }
    team = Folder.new(tmp_path, files, **{"on-run-start": f"create or replace table {SIDE} as from raw.behind"})
    team.execute("create schema raw", "create table raw.behind as select 1 as v")
    team.run()
    team.execute("update raw.behind set v = 2")
    assert (team.run(), team.value("select v from copied")) == ({"copied": "rebuilt"}, 2)
    assert team.run() == {"copied": "skipped"}


def test_dbts_own_tests_do_not_make_an_idle_run_start_dbt(tmp_path, monkeypatch):
    tests = [
        "unique",
        "not_null",
        {"accepted_values": {"arguments": {"values": [1]}}},
        {"relationships": {"arguments": {"to": "ref('one')", "field": "id"}}},
    ]
    described = {"models": [{"name": "one", "columns": [{"name": "id", "data_tests": tests}]}]}
    files = {"models/one.sql": "select 1 as id", "models/schema.yml": described, "breadcrumbs.yml": ""}
    folder = Folder.new(tmp_path, files)
    folder.run()
    monkeypatch.setattr(
        "breadcrumbs.declared.dbt_command.Program", lambda *given: pytest.fail(f"dbt was started: {given}")
    )
    assert folder.run() == {"one": "skipped"}
