"""Where dbt can connect and we cannot, it builds untraced, and nothing that it built passes for verified."""

import pytest

from breadcrumbs.dbt_hook import untraced
from breadcrumbs.runs.staleness import stale_models
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import UNTRACED
from tests.history.support import make_project
from tests.runs.workshop import Workshop
from tests.support import Folder

NO_DRIVER = "import sys; sys.modules['psycopg'] = None; from dbt.cli.main import cli; cli()"
FILES = {
    "breadcrumbs.yml": {"capsule_storage": "shared"},
    "models/first.sql": "{{ config(materialized='table') }} select {{ var('n', 1) }} as n",
    "models/merged.sql": """
        {{ config(materialized='incremental', incremental_strategy='merge', unique_key='k') }}
        select 1 as k, {{ var('n', 1) }} as n""",
    "snapshots/kept.sql": """
        {% snapshot kept %} {{ config(unique_key='k', strategy='check', check_cols='all') }}
        select 1 as k, 1 as n union all select 2, {{ var('n', 1) }} {% endsnapshot %}""",
    "models/apart.sql": "{{ config(materialized='table') }} select 0 as n",
}


@pytest.mark.postgres
def test_dbt_builds_untraced_and_tells_the_ledger(tmp_path, postgres, monkeypatch):
    target = postgres.new_database()
    folder = Folder.new(tmp_path / "shop", FILES, target)
    folder.dbt("build")
    with monkeypatch.context() as patched:
        patched.setattr("breadcrumbs.declared.dbt_command.PROGRAM", NO_DRIVER)
        printed = folder.dbt("build", "--exclude", "apart", "--vars", "{n: 2}")
    assert printed.count("dbt runs untraced") == 1 and "data-breadcrumbs[postgres]" in printed
    with make_project(tmp_path / "reader", target).warehouse() as warehouse:
        schema, builds = target["schema"], Builds.read(warehouse)
        assert warehouse.query(f"select * from {schema}.first") == [{"n": 2}]
        assert warehouse.query(f"select * from {schema}.merged") == [{"k": 1, "n": 2, "trace": None}]
        versions = warehouse.query(f"select k, n, (trace).prov_hash is null as blank from {schema}.kept order by k, n")
    assert [tuple(row.values()) for row in versions] == [(1, 1, False), (2, 1, False), (2, 2, True)]
    assert {record.name for record in builds if builds.behind(record) == UNTRACED} == {"first", "merged", "kept"}


def test_status_and_the_next_run_do_not_trust_what_was_built_untraced(tmp_path):
    project = make_project(tmp_path)
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        for name, sql in {
            "first": "select 1 as n",
            "second": "select n from {first}",
            "apart": "select 0 as n",
        }.items():
            shop.model(name, sql)
        shop.run()
        warehouse.run(untraced._entries("duckdb", "ledger.builds", "plain", [project.manifest.find("first")]))
        assert stale_models(project, warehouse) == {"first": UNTRACED, "second": "first is stale"}
        assert shop.actions() == {"first": "rebuilt", "second": "rebuilt", "apart": "skipped"}
