"""Runs an erasure that also searches Dagster's files, and finishes one that was killed."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from breadcrumb_assets.instance import dagster_home, storage_settings
from breadcrumb_resources import backlog
from breadcrumbs.project import Project
from breadcrumbs.state.catalog.locations import main_target
from breadcrumbs.state.ledger.erasures import unfinished
from breadcrumbs.state.ledger.runs import last_run

if TYPE_CHECKING:
    from breadcrumbs.erasure.steps import ErasureOrder, ErasurePreview

log = logging.getLogger("breadcrumbs")


def erase(project: Project, order: "ErasureOrder", *, dry_run: bool) -> "tuple[ErasurePreview, dict[str, Any] | None]":
    """Erases one subject, and reports the copies that could not be reached. There is no report if nothing was done."""
    from breadcrumbs.erasure.steps import begin

    with project.lock("erasure"):
        preview = begin(project, order, dry_run=dry_run)
        return preview, _finish(project, preview.attempt) if preview.attempt else None


def finish_erasures(project: Project, *, wait: bool = True) -> None:
    """Finishes any erasure that was killed. Without `wait`, one that is under way is left to itself."""
    try:
        turn = project.lock("erasure").acquire(blocking=wait)
    except Timeout:
        return
    with turn:
        with project.warehouse(read_only=True) as warehouse:
            attempts = unfinished(warehouse)
            if attempts and main_target(project, warehouse) != project.target:
                return
        for attempt in attempts:
            log.warning("Finishing an erasure that was interrupted.")
            report = _finish(project, attempt)
            log.warning("The erasure %s is finished.", report["id"])
            for copy in report["unreached"]:
                log.warning("Not reached: %s", copy)


def _finish(project: Project, attempt: str) -> dict[str, Any]:
    from breadcrumbs.erasure.steps import Orchestrator, finish

    home = dagster_home(project)
    elsewhere = [
        f"Dagster's `{name}`, which {home / 'dagster.yaml'} sets, was not searched" for name in storage_settings(home)
    ]
    with project.lock(backlog.LOCK):  # so that no run moves from the backlog to the instance while both are searched
        report = finish(project, attempt, Orchestrator(partial(_rebuild, project), [home], elsewhere))
    return {name: value for name, value in report.items() if name not in ("found", "telling")}


def _rebuild(project: Project) -> None:
    from breadcrumbs.erasure.tables import rebuild_past_tests
    from breadcrumbs.lineage.publish import publish
    from breadcrumbs.runs.release import bring_up_to_date
    from breadcrumbs.runs.request import Request

    with project.warehouse(read_only=True) as warehouse:
        pinned = last_run(warehouse, project.target)
    if pinned is None:
        return
    request = Request(cut=pinned.cut)
    if error := bring_up_to_date(project, request).error:
        log.warning("%s", error)
        rebuild_past_tests(project, pinned.cut)
    publish(project, request.run_id, [node.name for node in project.manifest.built])
