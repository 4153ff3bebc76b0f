"""A model with shared capsules is a view, and whatever takes it for a table gets one. The tests follow on."""

import pytest

from tests.support import Folder

pytestmark = pytest.mark.slow

PLAIN = "select * from {{ ref('shops') }}"
USED = ("written", "indexed", "emptied", "numbered", "growing")
KEPT_INLINE = {
    "hooked": ("post_hook='select 1'", "it has hooks"),
    "described": ("persist_docs={'relation': true}", "it has the setting persist_docs"),
    "adding": ("materialized='incremental'", "it runs its own materialization (incremental)"),
}
FILES = {
    "seeds/shops.csv": "shop,n\na,1\nb,2\n",
    **{f"models/{name}.sql": PLAIN for name in (*USED, "untouched")},
    **{f"models/{name}.sql": f"{{{{ config({given}) }}}} {PLAIN}" for name, (given, _) in KEPT_INLINE.items()},
    "models/writing.sql": """
        {{ config(post_hook="update {{ ref('written') }} set n = n + 10") }} select 1 as n from {{ ref('written') }}""",
    "tests/by_place.sql": "select rowid from {{ ref('numbered') }} where rowid > 1",
    "macros/upkeep.sql": """
        {% macro upkeep() %}
          {% do run_query("create index by_shop on " ~ ref('indexed') ~ " (shop)") %}
          {% do adapter.truncate_relation(ref('emptied')) %}{% do adapter.commit() %}
        {% endmacro %}""",
}
COPYING = """
    {% macro duckdb__create_table_as(temporary, relation, compiled_code, language='sql') %}
      create table {{ relation }} as
      select copy, m.* from ({{ compiled_code }}) as m, range(2) as copies(copy){{ '' if kwargs }}
    {% endmacro %}"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("team"), FILES, models={"+materialized": "table"})
    folder.cli("init")
    folder.dbt("build")
    return folder


def views(team):
    return {
        name
        for (name,) in team.rows("select view_name from duckdb_views() where schema_name = 'main' and not internal")
    }


def test_coverage_says_why_a_model_stays_inline(team):
    found = {model["name"]: (model["storage"], model["storage_reason"]) for model in team.json("coverage")["models"]}
    assert found["untouched"] == ("shared", "")
    assert all(found[name] == ("inline", reason) for name, (_, reason) in KEPT_INLINE.items())
    assert found["numbered"] == ("inline", "something has used it as a table since it was built")


def test_hooks_tests_and_operations_get_a_table(team):
    team.dbt("run-operation", "upkeep")
    assert views(team) == {"growing", "untouched"}
    assert team.rows("select n, trace is not null from written order by n") == [(11, True), (12, True)]
    assert team.rows("from emptied") == [] and team.rows("select index_name from duckdb_indexes()") == [("by_shop",)]


def test_a_table_that_becomes_incremental_keeps_its_rows(team):
    team.write({"models/growing.sql": "{{ config(materialized='incremental') }} " + PLAIN})
    team.dbt("run", "--select", "growing")
    assert team.value("select count(*) from growing") == 4


def test_a_macro_that_replaces_dbts_has_its_say(team):
    team.run()
    team.write({"macros/copying.sql": COPYING})
    team.run(expect=None)
    assert team.value("select count(*) from untouched") == 4
    (team.dir / "macros/copying.sql").unlink()


def test_remove_leaves_plain_tables(team):
    team.dbt("build", "--full-refresh")
    rows = team.rows("from untouched")
    assert "untouched" in views(team)
    team.cli("remove")
    assert views(team) == set() and team.rows("from untouched") == rows
    assert team.rows("from duckdb_tables() where schema_name = 'ledger_rows'") == []
