"""A project on PostgreSQL, through dbt and the command line. The tests follow on."""

import subprocess

import pytest
from starlette.testclient import TestClient

from benchmarks.postgres_server import PASSWORD
from breadcrumbs.explorer.server import make_app
from tests.support import Folder, contract

pytestmark = pytest.mark.postgres

SALES = "id,city,amount,note\n1,Oslo,1.50,a\n2,oslo,2,b\n3,Ål,7.25,Zebulon\n"
COLUMNS = {"ID": "integer", "City": "string", "amount": "decimal(10,2)", "note": "string"}
SOURCE = "{{ source('till', 'sales') }}"
FILES = {
    "breadcrumbs.yml": {"settle_seconds": 0, "capsule_storage": "shared"},
    "models/sources.yml": {"sources": [{"name": "till", "tables": [contract("sales", COLUMNS, ["ID"])]}]},
    "seeds/zones.csv": "city,zone\nOslo,1\n",
    "models/priced.sql": """
        {{ config(materialized='table', unique_key='id', indexes=[{'columns': ['city']}], grants={'select': ['public']},
            meta={'breadcrumbs': {'capsule_storage': 'inline'}}) }}
        select ID as Id, City, amount, json_build_object('a', amount) as doc from {{ source('till', 'sales') }}""",
    "models/shown.sql": "select id, city from {{ ref('priced') }}",
    "models/zoned.sql": """
        {{ config(materialized='table') }}
        select zone, count(*) as n from {{ ref('shown') }} left join {{ ref('zones') }} using (city) group by zone""",
    "models/noted.sql": "{{ config(materialized='table', unique_key='id') }} select id, note from " + SOURCE,
    "models/logged.sql": """
        {{ config(materialized='incremental') }}
        select id from {{ ref('noted') }}
        {% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}""",
    "models/totalled.sql": "{{ config(materialized='materialized_view') }} select sum(amount) as total from " + SOURCE,
    "models/recent.sql": "select * from {{ ref('logged') }}",
    "snapshots/kept.sql": """
        {% snapshot kept %} {{ config(unique_key='id', strategy='check', check_cols='all') }}
        select id, city from {{ ref('priced') }} {% endsnapshot %}""",
}


@pytest.fixture(scope="module")
def team(postgres, tmp_path_factory):
    folder, target = Folder.new(tmp_path_factory.mktemp("features"), FILES), postgres.new_database()
    reader = f"reader_{target['dbname']}"
    postgres.as_admin(
        f"create role {reader} login password '{PASSWORD}' in role pg_read_all_data",
        f"alter role {reader} set default_transaction_read_only = on",
        f"revoke temporary on database {target['dbname']} from public",
    )
    folder.write({"profiles.yml": {"shop": {"target": "dev", "outputs": {"dev": target}}}})
    folder.login, folder.reader = target, target | {"user": reader}
    folder.deliver("till.sales", "2025-01-31", SALES)
    folder.run()
    return folder


def test_a_patch_keeps_grants_and_indexes(team):
    team.cli("close", "january", "--cut", "2025-01-31")
    team.deliver("till.sales", "2025-02-28", SALES.replace("1.50", "4.00"))
    actions = team.run()
    assert (actions["priced"], actions["noted"], actions["zoned"]) == ("patched", "skipped", "skipped")
    assert team.value("select count(*) from pg_indexes where (schemaname, tablename) = ('public', 'priced')") == 1
    assert team.value("select has_table_privilege('public', 'priced', 'select')")
    assert team.rows("select cast(doc as varchar) from priced where id = 1") == [('{"a" : 4.00}',)]


def test_a_materialized_view_is_refreshed_and_has_no_capsule_to_go_stale(team):
    assert team.json("sql", "select * from totalled") == [{"total": 13.25}]


def test_the_three_queries_of_the_design(team):
    found = team.json("sql", "select id from priced where 'till.sales@2025-02-28#1' = any((trace).src_set)")
    [row] = team.json("sql", "select (trace).ops, (trace).build from priced where id = 1")
    by_run = f"select (trace).prov_hash, count(*) from priced where (trace).build.run_id = '{row['build']['run_id']}'"
    assert (found, row["ops"][0]) == ([{"id": 1}], "source:till.sales")
    assert [one["count"] for one in team.json("sql", f"{by_run} group by 1")] == [1]
    team.cli("sql", "with gone as (delete from priced returning id) select * from gone", expect=2)


def test_the_questions_take_a_column_without_equality(team):
    [cause] = team.json("why-changed", "priced", "doc", "--where", "id = 1", "--since", "january")["causes"]["page"]
    assert (cause["column"], cause["line"]) == ("amount", 2)
    assert team.json("explain", "priced", "doc", "--where", "id = 1", "--strict")["source_cells"]["count"] == 1
    reached = {m["name"]: m["rows"] for m in team.json("follow", "till.sales", "--where", "id = 3")["models"]}
    assert [row["id"] for row in reached["priced"]["page"]] == [3]
    compared = {model["name"]: model for model in team.json("compare", "january", "current", expect=1)["models"]}
    assert compared["priced"]["rows"]["columns"] == ["amount", "doc"]


def test_the_views_that_dbt_drops_with_a_table_come_back(team):
    team.execute("create view mine as select city from shown")
    team.dbt("build", "--select", "priced", "zoned", "kept", "--warn-error")  # of the capsule's type, for one
    assert team.value("select count(*) from mine") == 3
    team.edit("models/priced.sql", "amount, json", "amount + 0 as amount, json")
    assert "failed" not in team.run().values() and team.value("select count(*) from mine") == 3
    assert team.json("close", "january", "--verify")["intact"]
    team.execute("drop view shown")
    assert "shown" in [model["name"] for model in team.json("status", expect=1)["stale"]]
    assert team.run()["shown"] == "rebuilt"


def test_a_role_that_can_only_read_asks_and_explores(team, tmp_path):
    reader = Folder.new(
        tmp_path, FILES | {"models/priced.sql": (team.dir / "models/priced.sql").read_text()}, team.reader
    )
    assert reader.json("status")["stale"] == []
    found = reader.json("explain", "zoned", "n", "--where", "zone is null")
    assert (found["value"], found["gaps"]) == (2, [])
    assert "priced.doc" in {node["id"] for node in reader.json("blast", "till.sales.amount")["impacted"]}
    client = TestClient(make_app(reader.project), base_url="http://localhost")
    asked = {"table": "priced", "sort": "doc", "filters": '{"city": "OSL", "amount": ">3"}'}
    page = client.get("/api/rows", params=asked).json()
    [row] = page["rows"]
    cell = {"table": "priced", "column": "amount", "row": row["token"], "generation": page["generation"]}
    assert client.get("/api/explanation", params=cell).json()["source_cells"]["page"][0]["line"] == 2


def test_a_view_over_a_replay_outlives_the_next_one(team):
    team.cli("replay", "--cut", "2025-01-31", "--schema", "again", "--as-now", "kept")
    team.execute("create view looking_back as select amount from again.priced where id = 1")
    team.cli("replay", "--cut", "2025-02-28", "--schema", "again", "--as-now", "kept")
    assert team.value("select amount from looking_back") == 4


def test_an_erasure_reaches_every_table_and_no_password_is_stored(team):
    team.cli("erase", "till.sales", "--key", "3", "--change-closes", "--why", "request", expect=None)
    assert team.json("close", "january", "--verify")["intact"]
    assert team.rows("select schemaname from pg_matviews") == [("public",)]
    assert team.value("select total from again.totalled") == 6
    login = [f"--{name}={team.login[name]}" for name in ("host", "port", "dbname")]
    stored = subprocess.run(["pg_dump", "--username=admin", *login], capture_output=True, text=True, check=True).stdout
    assert "Oslo" in stored and "Zebulon" not in stored and PASSWORD not in stored
    logs = [path for path in team.dir.rglob("*") if path.suffix in (".log", ".db") and path.is_file()]
    assert logs and not any(PASSWORD.encode() in path.read_bytes() for path in logs)


def test_remove_leaves_plain_tables_that_dbt_builds(team):
    kept = {"over_model": "id from recent", "over_table": "id from logged", "over_source": "id from till.sales"}
    for name, sql in {**kept, "starred": "* from logged"}.items():
        team.execute(f"create view {name} as select {sql}")
    said = team.cli("remove").out
    assert all(team.value(f"select count(*) from {name}") for name in kept)
    assert said.count("was dropped") == 1 and "create view public.starred as" in said
    team.dbt("build")
    traced = "information_schema.columns where column_name = 'trace' and table_schema in ('public', 'till')"
    assert team.rows(f"select table_name from {traced}") == []
