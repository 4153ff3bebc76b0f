"""Where dbt can connect and we cannot, it builds untraced, and nothing that it built passes for verified."""

import pytest

from breadcrumbs.ledger.builds import UNTRACED
from breadcrumbs.runs.plan import make_plan
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.staleness import stale_models
from tests.support import Folder

pytestmark = pytest.mark.postgres

NO_DRIVER = "import sys; sys.modules['psycopg'] = None; from dbt.cli.main import cli; cli()"
FILES = {
    "breadcrumbs.yml": {"capsule_storage": "shared"},
    "models/first.sql": "{{ config(materialized='table') }} select {{ var('n', 1) }} as n",
    "models/second.sql": "{{ config(materialized='table') }} select n from {{ ref('first') }}",
    "models/merged.sql": """
        {{ config(materialized='incremental', incremental_strategy='merge', unique_key='k') }}
        select 1 as k, {{ var('n', 1) }} as n""",
    "models/apart.sql": "{{ config(materialized='table') }} select 0 as n",
}


def test_dbt_builds_untraced_and_the_next_run_does_not_trust_it(tmp_path, postgres, monkeypatch):
    target = postgres.new_database()
    folder = Folder.new(tmp_path, FILES, target)
    folder.dbt("run")
    with monkeypatch.context() as patched:
        patched.setattr("breadcrumbs.dbt_command.PROGRAM", NO_DRIVER)
        printed = folder.dbt("run", "--warn-error", "--select", "first", "merged", "--vars", "{n: 2}")
    assert printed.count("dbt runs untraced") == 1 and "data-breadcrumbs[postgres]" in printed
    project = folder.project
    with project.warehouse() as warehouse:
        assert warehouse.query(f"select * from {target['schema']}.first") == [{"n": 2}]
        assert warehouse.query(f"select * from {target['schema']}.merged") == [{"k": 1, "n": 2, "trace": None}]
        assert stale_models(project, warehouse) == {"first": UNTRACED, "merged": UNTRACED, "second": "first is stale"}
        decision = make_plan(project, warehouse, Request()).decisions["model.shop.first"]
    assert (decision.action, decision.reason) == ("rebuilt", UNTRACED)
