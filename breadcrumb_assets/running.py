"""Starts the two Dagster runs that the sensors would start, in this process and one after the other."""

import datetime as dt
import logging
import uuid
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from breadcrumb_assets.instance import dagster_home
from breadcrumbs import clock, deliveries
from breadcrumbs.options import has_contract
from breadcrumbs.project import Project
from breadcrumbs.runs.execute import account, execute
from breadcrumbs.runs.plan import make_plan
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.storage import switch_storage

if TYPE_CHECKING:
    import dagster as dg

    from breadcrumb_resources.keys import Keys

log = logging.getLogger("breadcrumbs")


@dataclass
class Report:
    run_id: str | None  # a plan has none
    cut: dt.date
    deliveries: "list[deliveries.Delivery]" = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        loaded = all(delivery.status == "loaded" for delivery in self.deliveries)
        return loaded and not self.errors and all(model["action"] != "failed" for model in self.models)


def run(project: Project, cut: dt.date | None = None, *, full: bool = False) -> Report:
    request = Request(cut=cut or clock.today(), scoped=not full)
    report = Report(request.run_id, request.cut)
    _load(project, report)
    with project.warehouse(read_only=True) as warehouse:
        plan = make_plan(project, warehouse, request)
    nodes = (project.manifest.nodes[key] for key in plan.selection)
    if any(node.kind != "source" or has_contract(node) for node in nodes):
        log.info("Building at the cut %s.", request.cut)
        tags = {
            "breadcrumbs/cut": str(request.cut),
            "breadcrumbs/full": str(full).lower(),
            "breadcrumbs/planned": "true",
        }
        tags |= {"breadcrumbs/triggered_by": ", ".join(plan.new_tags)} if plan.new_tags else {}
        report.errors += _launch(
            project, "breadcrumbs_build", request.run_id, tags, lambda k: k.to_build(plan.selection)
        )
        with project.warehouse(read_only=True) as warehouse:
            report.models = account(Session(project, warehouse, request, writes=False))
    else:
        # With nothing to materialize there is no Dagster run to start. The ledger still gets its entries.
        if any(key in project.manifest.tests_over for key in plan.selection):
            report.errors += filter(None, [execute(project, request, (), planned=True).error])
        with project.lock("build"), project.lock("dbt"), project.warehouse() as warehouse:
            session = Session(project, warehouse, request)
            switch_storage(session, project.manifest.built)
            session.settle_all()
            report.models = account(session)
    return report


def _load(project: Project, report: Report) -> None:
    with project.warehouse(read_only=True) as warehouse:
        datasets = {arrival.dataset for arrival in deliveries.pending(project, warehouse)}
    if not datasets:
        return
    run_id = str(uuid.uuid4())
    report.errors += _launch(project, "breadcrumbs_load", run_id, {}, lambda keys: keys.to_load(datasets))
    with project.warehouse(read_only=True) as warehouse:
        report.deliveries = [found for found in deliveries.deliveries(warehouse) if found.run_id == run_id]


def _launch(
    project: Project, job: str, run_id: str, tags: dict[str, str], choose: "Callable[[Keys], list[dg.AssetKey]]"
) -> list[str]:
    """Returns what went wrong."""
    import dagster as dg

    from breadcrumb_assets.defs import build_defs
    from breadcrumb_resources.keys import Keys

    with (
        warnings.catch_warnings(action="ignore"),
        dg.DagsterInstance.from_config(str(dagster_home(project))) as instance,
    ):
        result = (
            build_defs(project)
            .resolve_job_def(job)
            .execute_in_process(
                instance=instance,
                run_id=run_id,
                tags=tags,
                asset_selection=choose(Keys(project)),
                run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
                raise_on_error=False,
            )
        )
    failures = [event.step_failure_data.error for event in result.get_step_failure_events()]
    unsound = [
        f"The check {found.check_name} failed on {found.asset_key.to_user_string()}. {found.description or ''}".strip()
        for found in result.get_asset_check_evaluations()
        if not found.passed and found.severity == dg.AssetCheckSeverity.ERROR and "seconds" not in found.metadata
    ]  # dbt's tests are told in its own error
    return [*unsound, *(_told(error) for error in failures if error)] or (
        [] if result.success else [f"The run {run_id} failed."]
    )


def _told(error: Any) -> str:
    """Our own errors are told as they are. Any other is a bug, perhaps in a pandas asset, and keeps its traceback."""
    while error.cause and error.cls_name.startswith("Dagster"):
        error = error.cause
    expected = error.cls_name in ("Failure", "BreadcrumbsError", "UsageError", "EngineError")
    if expected or error.cls_name.startswith("Dagster"):
        return error.message.partition(": ")[2].strip()
    return f"{''.join(error.stack[-2:])}{error.message}".rstrip()
