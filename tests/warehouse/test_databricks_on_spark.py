"""The Databricks engine and adapter, against the stand-in with the local Spark behind it."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from breadcrumbs.conformance import engine_cases, record_cases
from breadcrumbs.conformance.sandbox import Sandbox
from breadcrumbs.conformance.suite import sandboxes
from breadcrumbs.errors import EngineError
from tests.history.support import make_project
from tests.warehouse import standin

pytestmark = pytest.mark.spark

SOURCES = """
sources:
  - name: src
    schema: SCHEMA
    tables:
      - {name: item, config: {meta: {breadcrumbs: {key: [k]}}}, columns: [{name: k}, {name: v}]}
"""


@pytest.fixture
def server(spark_project, tmp_path):
    with (
        spark_project.warehouse() as spark,
        standin.serving(standin.on_spark(spark), tmp_path / "volumes") as workspace,
    ):
        yield workspace


@pytest.mark.soak
def test_conformance_cases_that_use_what_differs_from_spark(server, tmp_path):
    with sandboxes(make_project(tmp_path / "project", server.target())) as sandbox:
        for case in (*engine_cases.CASES, record_cases.an_erased_key_is_gone_and_cannot_come_back):
            case(sandbox())
    assert any("using delta" in sql for sql in server.executed) and not list(server.folder.rglob("*.parquet"))


def test_a_lost_answer_writes_nothing_twice_and_the_hook_traces_under_the_adapter(server, tmp_path):
    pytest.importorskip("dbt.adapters.databricks")
    schema = f"uc_{uuid.uuid4().hex[:8]}"
    project = make_project(tmp_path / "project", {**server.target(), "schema": schema}, ledger_schema=schema)
    with project.warehouse() as warehouse:
        box = Sandbox(project, warehouse, schema).declare()
        box.deliver(1, "k,v\na,1\nb,2")
        server.faults = [("INSERT INTO .*__versions", "throttled"), ("INSERT INTO .*__versions", "answer lost")]
        with pytest.raises(EngineError, match="not sent again"):
            box.load_pending()
        assert [done.tag for done in box.load_pending()] == [box.tag(1)] and box.rows() == [("a", "1"), ("b", "2")]

        (project.dir / "models").mkdir()
        (project.dir / "models/sources.yml").write_text(SOURCES.replace("SCHEMA", schema))
        model = "{{ config(materialized='table') }} select k from {{ source('src', 'item') }} where v = '2'"
        (project.dir / "models/picked.sql").write_text(model)
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "DO_NOT_TRACK": "1"}
        command = [sys.executable, "-m", "tests.warehouse.dbt_on_standin", "run", "--no-send-anonymous-usage-stats"]
        done = subprocess.run(command, cwd=project.dir, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        traced = box.tuples(f"select k, trace.src_set, trace.ops from {schema}.picked")
    assert traced == [("b", [box.tag(1)], ["source:src.item", "filter:v = '2'", "select:k"])]
    written = [path for path in project.dir.rglob("*") if path.is_file() and path.name != "profiles.yml"]
    assert not [path for path in written if standin.TOKEN.encode() in path.read_bytes()]
