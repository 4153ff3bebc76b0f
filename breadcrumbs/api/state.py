"""Defines the methods that say where a project stands, and what a run would do."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from breadcrumbs.api import arguments
from breadcrumbs.api.arguments import Date
from breadcrumbs.api.closes import Writer
from breadcrumbs.api.hold import reads
from breadcrumbs.errors import UsageError
from breadcrumbs.util import clock
from breadcrumbs.util.results import Rows

if TYPE_CHECKING:
    import datetime as dt

    from breadcrumbs.api.drift import DriftReport
    from breadcrumbs.api.reports import Coverage, Preview, RunReport, Status
    from breadcrumbs.deliveries.reconcile import Account


class ProjectState(Writer):
    """The standing of deliveries, models and tests."""

    @reads
    def status(self) -> "Status":
        """Gives the cut, the tags in force, held deliveries, stale and drifted models, and failing tests."""
        from breadcrumbs import deliveries
        from breadcrumbs.api.reports import Status, delivery_rows
        from breadcrumbs.runs.staleness import standing
        from breadcrumbs.state.history.contract import contracts
        from breadcrumbs.state.ledger.closes import entries
        from breadcrumbs.state.ledger.erasures import unfinished

        warehouse, closes = self.hold.warehouse, {}
        found, known = standing(self, warehouse), deliveries.deliveries(warehouse)
        pending = [f"{arrival.dataset}/{arrival.name}" for arrival in deliveries.pending(self, warehouse)]
        if entries(warehouse):
            from breadcrumbs.evidence.listing import changed_closes

            closes = dict(changed_closes(self, warehouse))
        return Status(
            cut=found.request.cut,
            snapshots=found.in_force,
            held=delivery_rows(one for one in known if one.status == "held"),
            refused=delivery_rows(deliveries.open_refusals(known, contracts(self.manifest))),
            pending=pending,
            unfinished_erasures=len(unfinished(warehouse)),
            stale=Rows(({"name": name, "reason": why} for name, why in found.stale.items()), ("name", "reason")),
            edited=found.edited,
            failing_tests=Rows(found.failing_tests),
            tests=Rows(found.tests),
            drifted=Rows({"name": name, **counts} for name, counts in found.drifted.items()),
            unchecked=Rows(({"name": name} for name in found.unchecked), ("name",)),
            changed_closes=Rows({"name": name, **vars(changes)} for name, changes in closes.items()),
        )

    @reads
    def plan(
        self,
        *,
        cut: Date | None = None,
        full: bool = False,
        files: Iterable[tuple[str, str | Path]] = (),
        date: Date | None = None,
    ) -> "RunReport":
        """Says what a run would do, and why. `files` are pairs of a dataset and a file, taken as if delivered."""
        from breadcrumbs.api.reports import RunReport
        from breadcrumbs.runs.plan import plan_with_pending
        from breadcrumbs.runs.request import Request

        request = Request(cut=arguments.date(cut or clock.today()), scoped=not full)
        candidates: dict[str, list[tuple[Path, dt.date | None]]] = {}
        for dataset, file in files:
            given = (arguments.existing(file), arguments.date(date) if date else None)
            candidates.setdefault(dataset, []).append(given)
        found = plan_with_pending(self, self.hold.warehouse, request, candidates)
        models = (
            {"name": self.manifest.nodes[key].name, "action": decision.action, "reason": decision.reason}
            for key, decision in found.decisions.items()
        )
        return RunReport.of(None, request.cut, found.deliveries, models)

    def drift(
        self, model: str | None = None, *, repair: bool = False, limit: int = 20, show_pii: bool = False
    ) -> "DriftReport":
        """Compares incremental models with their own full refresh. `repair` replaces one model's rows that differ."""
        from breadcrumbs.api.drift import DriftReport
        from breadcrumbs.audit import drift

        arguments.require_counts(limit=limit)
        if repair and model is None:
            raise UsageError("Name the model to repair: `breadcrumbs drift MODEL --repair`.")
        now = self._for_writing() if repair else self.afresh()
        if not (nodes := drift.drifting(now.manifest, model)):
            return DriftReport(Rows(), [])
        if not repair:
            return DriftReport(Rows(drift.find_drift(now, nodes, shown=limit, show_pii=show_pii)), [])
        one, error = drift.repair(now, nodes[0], shown=limit, show_pii=show_pii)
        return DriftReport(Rows([one]), [error] if error else [])

    @reads
    def reconcile(self) -> "Account":
        """Accounts for every record, from landing to each model."""
        from breadcrumbs.deliveries.reconcile import reconcile

        return reconcile(self, self.hold.warehouse)

    @reads
    def coverage(self) -> "Coverage":
        """Lists each model as exact or opaque, and how it stores its capsules, with the reasons."""
        from breadcrumbs.api.reports import Coverage
        from breadcrumbs.runs.coverage import coverage_of

        return Coverage(Rows(coverage_of(self, self.hold.warehouse)))

    @reads
    def preview(self, model: str, *, show_pii: bool = False) -> "Preview":
        """Gives the SQL that a model would be built with."""
        from breadcrumbs.api.reports import Preview
        from breadcrumbs.runs.coverage import traced_sql

        return Preview(model, *traced_sql(self, model, show_pii=show_pii))
