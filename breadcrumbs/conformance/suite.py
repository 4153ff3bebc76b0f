"""Runs the cases on a project's target, without touching the project's own schemas or files."""

import logging
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from breadcrumbs.conformance import engine_cases, history_cases, question_cases, record_cases, tracing_cases
from breadcrumbs.conformance.expect import Mismatch
from breadcrumbs.conformance.sandbox import Sandbox
from breadcrumbs.declared.settings import Settings
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.project import Project

log = logging.getLogger(__name__)

Case = Callable[[Sandbox], None]
CASES: tuple[Case, ...] = (
    *engine_cases.CASES,
    *history_cases.CASES,
    *record_cases.CASES,
    *tracing_cases.CASES,
    *question_cases.CASES,
)


@contextmanager
def sandboxes(like: Project) -> Iterator[Callable[[], Sandbox]]:
    """Makes sandboxes, each a dataset of its own, in one throwaway schema on the engine that `like` uses."""
    schema, staging = f"breadcrumbs_conformance_{uuid.uuid4().hex[:8]}", like.settings.staging
    with tempfile.TemporaryDirectory(dir=like.work_dir) as folder:
        Path(folder, "dbt_project.yml").touch()
        project = Project(folder, like.target)
        project.profile = like.profile
        project.connection = {**like.connection, "path": "conformance.duckdb", "attach": []}
        staging = str(like.dir / staging) if staging and "://" not in staging else staging
        project.settings = Settings(ledger_schema=schema, staging=staging, settle_seconds=0)
        with project.warehouse() as warehouse:
            try:
                yield lambda: Sandbox(project, warehouse, schema, f"item{uuid.uuid4().hex[:6]}")
            finally:
                warehouse.drop_schema(schema)


def run_suite(project: Project, only: str = "") -> list[dict[str, Any]]:
    chosen = [case for case in CASES if only.replace(" ", "_") in case.__name__]
    if not chosen:
        raise UsageError(f"No case has '{only}' in its name. Leave out --only to run them all.")
    with sandboxes(project) as sandbox:
        return [_outcome(case, sandbox()) for case in chosen]


def _outcome(case: Case, box: Sandbox) -> dict[str, Any]:
    name, started, problem = case.__name__.replace("_", " "), time.perf_counter(), ""
    log.info("Checking that %s", name)
    try:
        case(box)
    except (Mismatch, BreadcrumbsError) as error:
        problem = str(error)
    return {"case": name, "passed": not problem, "seconds": round(time.perf_counter() - started, 1), "problem": problem}
