"""Runs a release for the command line, and leaves it in the backlog for Dagster to show."""

import datetime as dt
import logging
import os
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace

from filelock import Timeout

from breadcrumb_assets.catch_up import catch_up
from breadcrumb_assets.erasing import finish_erasures
from breadcrumb_assets.finished import has_built, inspect, to_text
from breadcrumb_assets.instance import dagster_home, is_new
from breadcrumb_resources import backlog
from breadcrumb_resources.findings import Findings, Inspector
from breadcrumbs.api.reports import RunReport
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.lineage.current import is_graph_stored
from breadcrumbs.lineage.publish import publish, send_due
from breadcrumbs.project import Project
from breadcrumbs.runs.events import Ending, Opened, Outcome
from breadcrumbs.runs.release import EVERYTHING, load_all, release
from breadcrumbs.runs.request import Request
from breadcrumbs.state.ledger.erasures import unfinished
from breadcrumbs.util import clock
from breadcrumbs.util.files import is_url

log = logging.getLogger("breadcrumbs")


def run(project: Project, cut: dt.date | None = None, *, full: bool = False, wait: bool = False) -> RunReport:
    """Loads, builds and checks. With `wait` it returns only once Dagster has the run."""
    request, project = Request(cut=cut or clock.today(), scoped=not full), project.for_loading()
    with _turn(project):
        work = _Run(project, request)
        outcome = work.outcome()
        if work.findings:
            backlog.add(project, to_text(project, request, outcome, work.findings))
    errors = [*outcome.errors.values(), *(fault for fault in work.faults if fault not in (outcome.error or ""))]
    try:
        _hand_over(project, wait)
    except BreadcrumbsError as error:
        errors.append(str(error))
    return RunReport.of(request.run_id, request.cut, outcome.deliveries, outcome.models, errors, outcome.captures)


def _hand_over(project: Project, wait: bool) -> None:
    if not backlog.waiting(project):
        return
    # A container ends with its first process, and a project that keeps its files in a bucket may have no lasting disk.
    if wait or os.getpid() == 1 or is_url(project.settings.kept) or is_new(dagster_home(project)):
        log.info("Recording the run in Dagster, which takes a while in a project with many tests.")
        catch_up(project)
        return
    with suppress(FileNotFoundError):
        why = backlog.failure_note(project).read_text(encoding="utf-8")
        log.warning("Warning: An earlier run could not be shown in Dagster. %s", why)
    backlog.start(project)


class _Run:
    """One release, and the checks that follow it on the same connection."""

    def __init__(self, project: Project, request: Request) -> None:
        self.project, self.request = project, request
        self.findings: Findings | None = None  # unless there is nothing to show
        self.faults: list[str] = []

    def outcome(self) -> Outcome:
        project = self.project
        if project.parse_error:
            finish_erasures(project)
        outcome = _only_load(project) if project.parse_error else self._release()
        if outcome.load_id and not self.findings:
            with project.warehouse(read_only=True) as warehouse:
                self._inspect(Inspector(project, warehouse), outcome)
        return outcome

    def _release(self, *, may_be_erasing: bool = True) -> Outcome:
        project, has_graph = self.project, True
        with closing(release(project, self.request, replace(EVERYTHING, may_repeat=True))) as events:
            for event in events:
                match event:
                    case Opened(warehouse) if may_be_erasing and unfinished(warehouse):
                        events.close()
                        finish_erasures(project)
                        return self._release(may_be_erasing=False)
                    case Ending(session, outcome):
                        has_graph = not outcome.selection or is_graph_stored(project, session.warehouse, session.builds)
                        if outcome.load_id or has_built(project, outcome):
                            self._inspect(Inspector.of(project, session), outcome)
        assert isinstance(event, Outcome)
        if event.selection:
            publish(project, self.request.run_id, [node.name for node in project.manifest.built], has_graph=has_graph)
        else:
            send_due(project)
        return event

    def _inspect(self, inspector: Inspector, outcome: Outcome) -> None:
        self.faults, self.findings = inspect(inspector, outcome), inspector.found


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
