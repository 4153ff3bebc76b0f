"""Says why a model has no row that meets a predicate, or that it has one."""

from dataclasses import dataclass, field

from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.explain.explain_cell import reads_observed
from breadcrumbs.explain.search import Gap
from breadcrumbs.questions.find_loss import LossFinder
from breadcrumbs.questions.predicate import cannot_run, read_predicate
from breadcrumbs.questions.reasons import Inquiry, Reason
from breadcrumbs.questions.sides import Side
from breadcrumbs.steps import Filter


@dataclass(frozen=True)
class Missing:
    model: str
    rows: int  # that meet the predicate
    reasons: list[Reason] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    stale: bool = False

    @property
    def found(self) -> bool:
        return self.rows > 0

    @property
    def complete(self) -> bool:
        return not self.gaps


def why_missing(side: Side, model: str, where: str, *, mask_pii: bool = False) -> Missing:
    inquiry, record = Inquiry(side, mask_pii=mask_pii), side.find(model)
    table = inquiry.builds.table(record.relation)
    if table is None:
        raise UsageError(f"{record.name} has no rows in {side.name}: {record.reason}.")
    scan, tests = read_predicate(inquiry.warehouse, table, where)
    try:
        rows = inquiry.search.count(Filter(scan, tests))
    except EngineError as error:
        raise cannot_run(table, where, error) from None
    if rows:
        return Missing(record.name, rows)
    with inquiry.warehouse.scratch_space():
        found = LossFinder(inquiry, record.name).why(scan, tests)
    reasons = list({repr(reason): reason for reason in found}.values())
    stale = inquiry.builds.behind(record)
    if side.is_current(record) and not stale:
        stale = side.state.workspace.stale(reads_observed(inquiry.builds, record)).get(record.name)
    if stale and not any(reason.kind == "stale" for reason in reasons):
        inquiry.gap(record.name, f"it is stale, so a run may yet bring the row: {stale}")
    if not (reasons or inquiry.gaps):
        inquiry.gap(record.name, "no place was found where the row was lost")
    return Missing(record.name, 0, reasons, list(dict.fromkeys(inquiry.gaps)), bool(stale))
