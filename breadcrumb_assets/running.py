"""Starts the two Dagster runs that the sensors would start, in this process and one after the other."""

import datetime as dt
import logging
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from breadcrumbs import deliveries
from breadcrumbs.declared.options import has_contract
from breadcrumbs.engines import sole_builder
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project
from breadcrumbs.runs.execute import account, execute
from breadcrumbs.runs.idle import repeated_run
from breadcrumbs.runs.nodes.storage import switch_storage
from breadcrumbs.runs.plan import Plan, plan_on
from breadcrumbs.runs.release import capture_all, captures_of, is_to_capture
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.state.ledger.builds import records_of_run
from breadcrumbs.state.ledger.journal import Delivery
from breadcrumbs.state.ledger.runs import record_repeat
from breadcrumbs.util import clock

if TYPE_CHECKING:
    from breadcrumb_assets.launch import Launcher

log = logging.getLogger("breadcrumbs")
PLANNED = {"breadcrumbs/planned": "true"}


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
    request = Request(cut=cut or clock.today(), scoped=not full)
    report, project = Report(request.run_id, request.cut), project.for_loading()
    with ExitStack() as held:
        held.enter_context(_turn(project))

        @cache
        def dagster() -> "Launcher":
            from breadcrumb_assets.launch import launcher

            return held.enter_context(launcher(project))

        _load(project, report, dagster)
        if project.parse_error and not report.deliveries:
            raise BreadcrumbsError(project.parse_error)
        if project.parse_error:
            report.errors.append(project.parse_error)
        else:
            _build(project, request, report, dagster)
    return report


def _turn(project: Project) -> AbstractContextManager[object]:
    """Waits for this machine's other `run`, whose work would make a plan out of date."""
    lock = FileLock(project.lock("run").lock_file, is_singleton=True)  # finishing an erasure starts a run within a run
    try:
        return lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another run of this project.")
        return lock.acquire()


def _load(project: Project, report: Report, dagster: "Callable[[], Launcher]") -> None:
    with project.warehouse(read_only=True) as warehouse:
        datasets = {arrival.dataset for arrival in deliveries.pending(project, warehouse)}
    if not datasets:
        return
    run_id = str(uuid.uuid4())
    report.errors += dagster().launch("breadcrumbs_load", run_id, PLANNED, dagster().keys.to_load(datasets))
    with project.warehouse(read_only=True) as warehouse:
        report.deliveries = [found for found in deliveries.deliveries(warehouse) if found.run_id == run_id]


def _plan(project: Project, request: Request, *, unless_behind: bool) -> tuple[Session, Plan, str | None] | None:
    """Also gives the run that this one would only repeat. Gives None if a tracked table is to be captured first."""
    with project.warehouse(read_only=True) as warehouse:
        draft = Session(project, warehouse, request, writes=False)
        stored, draft.sources.tracker.compares = dict(draft.builds.records), False
        if unless_behind and is_to_capture(draft):
            return None
        plan = plan_on(draft, stored)
        return draft, plan, None if plan.selection else repeated_run(draft, stored)


def _build(project: Project, request: Request, report: Report, dagster: "Callable[[], Launcher]") -> None:
    if not (planned := _plan(project, request, unless_behind=True)):
        capture_all(project, request)
        planned = _plan(project, request, unless_behind=False)
    assert planned is not None
    draft, plan, repeated = planned
    if repeated:
        with project.warehouse() as warehouse:
            record_repeat(warehouse, request.run_id, repeated)
        report.models = account(draft)
        from breadcrumbs.lineage.publish import send_due

        send_due(project)
        return
    nodes = (project.manifest.nodes[key] for key in plan.selection)
    kinds = {node.kind for node in nodes if node.kind != "source" or has_contract(node)}
    if kinds <= {"python"}:  # no step of a Dagster run would verify the rest
        if any(key in project.manifest.tests_over for key in plan.selection):
            report.errors += filter(None, [execute(project, request, (), planned=True).error])
        with sole_builder(project), project.lock("dbt"), project.warehouse() as warehouse:
            session = Session(project, warehouse, request)
            switch_storage(session, project.manifest.built)
            session.ready(session.sources_read())
            session.settle_all()
    if kinds:
        log.info("Building at the cut %s.", request.cut)
        tags = {
            "breadcrumbs/cut": str(request.cut),
            "breadcrumbs/full": str(not request.scoped).lower(),
            **PLANNED,
        }
        tags |= {"breadcrumbs/triggered_by": ", ".join(plan.new_tags)} if plan.new_tags else {}
        assets = dagster().keys.to_build(plan.selection)
        report.errors += dagster().launch("breadcrumbs_build", request.run_id, tags, assets)
    with project.warehouse(read_only=True) as warehouse:
        session = Session(project, warehouse, request, writes=False)
        session.builds.records.update(records_of_run(warehouse, request.run_id))  # a sensor's run may have followed
        report.models = account(session)
        report.captures = captures_of(warehouse, request.run_id)
