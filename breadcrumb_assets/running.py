"""Runs a release for the command line, and then has Dagster show it as the two runs that the sensors would start."""

import datetime as dt
import logging
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

from filelock import Timeout

from breadcrumbs.declared.options import has_contract
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project
from breadcrumbs.runs.events import Outcome
from breadcrumbs.runs.release import EVERYTHING, bring_up_to_date, load_all
from breadcrumbs.runs.request import Request
from breadcrumbs.state.ledger.journal import Delivery
from breadcrumbs.util import clock

log = logging.getLogger("breadcrumbs")


@dataclass
class Report:
    """What `run` or `plan` prints: the deliveries, captures, models and errors."""

    run_id: str | None  # a plan has none
    cut: dt.date
    deliveries: list[Delivery] = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    captures: list[Delivery] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        loaded = all(delivery.status == "loaded" for delivery in self.deliveries)
        return loaded and not self.errors and all(model["action"] != "failed" for model in self.models)


def run(project: Project, cut: dt.date | None = None, *, full: bool = False) -> Report:
    request, project = Request(cut=cut or clock.today(), scoped=not full), project.for_loading()
    with _turn(project):
        outcome = _only_load(project) if project.parse_error else _release(project, request)
        errors = list(outcome.errors.values())
        taken = (project.manifest.nodes[key] for key in outcome.selection)
        has_built = any(node.kind != "source" or has_contract(node) for node in taken)
        if outcome.load_id or has_built:
            from breadcrumb_assets.launch import show_release

            errors += show_release(project, request, outcome, has_built=has_built)
    return Report(request.run_id, request.cut, outcome.deliveries, outcome.models, errors, outcome.captures)


def _release(project: Project, request: Request) -> Outcome:
    from breadcrumbs.lineage.publish import publish, send_due

    outcome = bring_up_to_date(project, request, replace(EVERYTHING, may_repeat=True))
    if outcome.selection:
        publish(project, request.run_id, [node.name for node in project.manifest.built])
    else:
        send_due(project)
    return outcome


def _only_load(project: Project) -> Outcome:
    """Loads the files of a project that dbt cannot parse."""
    outcome, error = Outcome(), str(project.parse_error)
    with project.warehouse() as warehouse:
        load_all(project, warehouse, outcome)
    if not outcome.deliveries:
        raise BreadcrumbsError(error)
    outcome.fail(error)
    return outcome


def _turn(project: Project) -> AbstractContextManager[object]:
    """Waits for this machine's other `run`, so that Dagster hears of them in their order. The sensors wait too."""
    lock = project.lock("run")
    try:
        return lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another run of this project.")
        return lock.acquire()
