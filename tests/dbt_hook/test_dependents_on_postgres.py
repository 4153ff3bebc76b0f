"""What a user or a contract has hung on a model outlives the builds that we make or spare."""

import pytest

from breadcrumbs.state.catalog.shared_capsules import all_shared
from tests.support import Folder, contract

pytestmark = pytest.mark.postgres

SOURCE = "{{ source('till', 'sales') }}"
TABLE = "{{ config(materialized='table') }}"


@pytest.fixture
def folder(postgres, tmp_path):
    sales = contract("sales", {"id": "integer", "v": "integer"}, ["id"])
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0, "capsule_storage": "shared"},
        "models/sources.yml": {"sources": [{"name": "till", "tables": [sales]}]},
        "models/sold.sql": f"{TABLE} select id, v from {SOURCE}",
    }
    folder = Folder.new(tmp_path, files, postgres.new_database())
    folder.deliver("till.sales", "2025-01-01", "id,v\n1,1\n2,2\n")
    return folder


def send(folder, sql):
    with folder.project.warehouse() as warehouse:
        return [tuple(row.values()) for row in warehouse.run(sql)]


def test_a_materialized_view_over_our_own_table_is_kept(folder):
    folder.run()
    with folder.project.warehouse() as warehouse:
        [stored] = all_shared(warehouse).values()
    send(folder, f"create materialized view mine as select v from {stored.rows}")
    folder.edit("models/sold.sql", "id, v", "id, v + 1 as v")
    folder.run()
    assert (folder.value("select sum(v) from mine"), folder.value("select sum(v) from sold")) == (3, 5)


def test_a_table_with_a_policy_does_not_become_a_view(folder):
    folder.edit("breadcrumbs.yml", "shared", "inline")
    folder.run()
    send(folder, "alter table sold enable row level security; create policy few on sold using (id = 1)")
    folder.edit("breadcrumbs.yml", "inline", "shared")
    folder.write({"models/other.sql": "select 1 as n"})
    folder.run()
    assert send(folder, "select tablename, policyname from pg_policies") == [("sold", "few")]


def test_a_child_that_could_be_skipped_keeps_its_contracts_foreign_key(folder):
    def declared(name, **constraint):
        column = {"name": "id", "data_type": "integer", "constraints": [constraint]}
        return {"name": name, "config": {"contract": {"enforced": True}}, "columns": [column]}

    models = [declared("parent", type="primary_key")]
    models += [declared("child", type="foreign_key", to="ref('parent')", to_columns=["id"])]
    files = {f"models/{name}.sql": f"{TABLE} select id from {SOURCE}" for name in ("parent", "child")}
    folder.write({**files, "models/keys.yml": {"models": models}})
    keys = "select conrelid::regclass::text, confrelid::regclass::text from pg_constraint where contype = 'f'"
    folder.run()
    folder.edit("models/parent.sql", "select id", "select id + 0 as id")
    folder.run()
    assert send(folder, keys) == [("child", "parent")]
    assert set(folder.run().values()) <= {"skipped"}
    folder.edit("models/parent.sql", "id + 0", "id + 1")
    assert folder.run(expect=1)["child"] == "failed"  # as under plain dbt


def test_remove_leaves_a_table_of_a_model_that_was_deleted(folder):
    folder.write({"models/other.sql": "select 1 as n"})
    folder.run()
    (folder.dir / "models/sold.sql").unlink()
    project = folder.project
    _ = project.settings
    folder.cli("remove")
    with project.warehouse() as warehouse:
        assert warehouse.first_column("select tablename from pg_tables where schemaname ~ 'public|_rows'") == ["sold"]
        assert warehouse.value("select sum(v) from sold") == 3


def test_dbt_builds_where_the_server_reads_a_backslash_otherwise_than_we_do(folder):
    send(folder, f"alter database {folder.project.connection['dbname']} set standard_conforming_strings = off")
    folder.write({"models/sold.sql": f"{TABLE} select id, v * length('\\n') as v from {SOURCE}"})
    folder.run()
    folder.deliver("till.sales", "2025-01-02", "id,v\n1,5\n2,2\n")
    folder.run()
    assert folder.value("select sum(v) from sold") == 7


def test_a_materialized_view_is_edited_only_if_it_was_and_an_erasure_reaches_it(folder):
    folder.write({"models/sold.sql": f"{{{{ config(materialized='materialized_view') }}}} select id, v from {SOURCE}"})
    folder.run()
    assert folder.json("status")["edited"] == []
    report = folder.json("erase", "till.sales", "--key", "id=2", "--why", "asked", expect=None)
    assert folder.rows("select id from sold") == [(1,)] and "public.sold" not in str(report["unreached"])
    folder.edit("models/sold.sql", "id, v", "id, v + 1 as v")
    assert folder.json("status", expect=None)["edited"] == ["sold"]
