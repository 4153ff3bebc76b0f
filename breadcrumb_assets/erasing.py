"""Runs an erasure with Dagster as its orchestrator, and finishes one that was killed."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from filelock import Timeout

from breadcrumb_assets.instance import dagster_home
from breadcrumbs.ledger.erasures import unfinished
from breadcrumbs.ledger.runs import last_run
from breadcrumbs.project import Project
from breadcrumbs.settings import read_yaml

log = logging.getLogger("breadcrumbs")
STORAGE_SETTINGS = ("storage", "run_storage", "event_log_storage", "schedule_storage", "compute_logs")


def erase(project: Project, dataset: str, key: Sequence[str], who: str, why: str, *, absent: bool) -> dict[str, Any]:
    """Erases one subject, and reports the copies that could not be reached."""
    from breadcrumbs.erasure.steps import Order, begin

    with project.lock("erasure"):
        return _finish(project, begin(project, Order(dataset, key, who, why), absent=absent))


def finish_erasures(project: Project, *, wait: bool = True) -> None:
    """Finishes any erasure that was killed. A build must not `wait` for one under way, which may have started it."""
    try:
        turn = project.lock("erasure").acquire(blocking=wait)
    except Timeout:
        return
    with turn:
        with project.warehouse(read_only=True) as warehouse:
            attempts = unfinished(warehouse)
        for attempt in attempts:
            log.warning("Finishing an erasure that was interrupted.")
            report = _finish(project, attempt)
            log.warning("The erasure %s is finished.", report["id"])
            for copy in report["unreached"]:
                log.warning("Not reached: %s", copy)


def _finish(project: Project, attempt: str) -> dict[str, Any]:
    from breadcrumbs.erasure.steps import Orchestrator, finish

    home = dagster_home(project)
    settings = (read_yaml(home / "dagster.yaml") if (home / "dagster.yaml").exists() else None) or {}
    elsewhere = [
        f"Dagster's `{name}`, which {home / 'dagster.yaml'} sets, was not searched"
        for name in STORAGE_SETTINGS
        if name in settings
    ]
    report = finish(project, attempt, Orchestrator(partial(_rebuild, project), [home], elsewhere))
    return {name: value for name, value in report.items() if name != "found"}


def _rebuild(project: Project) -> None:
    from breadcrumb_assets.running import run

    with project.warehouse(read_only=True) as warehouse:
        pinned = last_run(warehouse, project.target)
    for error in run(project, pinned.cut).errors if pinned else ():
        log.warning("%s", error)
