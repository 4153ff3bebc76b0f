"""Says why a model has no row that meets a predicate, or that it has one."""

from dataclasses import dataclass, field

from breadcrumbs.errors import EngineError
from breadcrumbs.masking import PredicateFailed
from breadcrumbs.questions.blame import Blame
from breadcrumbs.questions.conditions import Conditions
from breadcrumbs.questions.earlier_losses import EarlierLosses
from breadcrumbs.questions.find_loss import NO_TRACE, LossFinder
from breadcrumbs.questions.predicate import alternatives, read_predicate
from breadcrumbs.questions.reasons import Inquiry, Reason
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows import Gap
from breadcrumbs.sql.steps import Filter, Scan


@dataclass(frozen=True)
class Missing:
    """The answer of `why-missing`."""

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


def why_missing(side: Side, model: str, where: str) -> Missing:
    """Finds where each row that meets the predicate was lost, unless the model has such a row."""
    inquiry, record = Inquiry(side), side.find(model)
    table = inquiry.builds.table(record.relation)
    if table is None:
        raise side.no_rows(record)
    inquiry.mask.require([record], inquiry.builds)
    scan, tests = read_predicate(inquiry.warehouse, table, where)
    with inquiry.mask.errors():
        try:
            rows = inquiry.fetcher.count(Filter(scan, tests))
        except EngineError as error:
            raise PredicateFailed(table.name, error) from None
    if rows:
        return Missing(record.name, rows)
    found: list[Reason] = []
    for one in alternatives(where, inquiry.warehouse.dialect):
        with inquiry.warehouse.scratch_space():
            found += _losses(inquiry, record.name, *read_predicate(inquiry.warehouse, table, one))
    reasons = list({repr(reason): reason for reason in [*found, *inquiry.corrections]}.values())
    stale = inquiry.builds.behind(record)
    if side.is_current(record) and not stale:
        stale = side.state.workspace.stale_now(inquiry.builds, [record]).get(record.name)
    if stale and not any(reason.kind == "stale" for reason in reasons):
        inquiry.gap(record.name, f"it is stale, so a run may yet bring the row: {stale}")
    if not (reasons or inquiry.gaps):
        inquiry.gap(record.name, "no place was found where the row was lost")
    return Missing(record.name, 0, reasons, list(dict.fromkeys(inquiry.gaps)), bool(stale))


def _losses(inquiry: Inquiry, model: str, scan: Scan, tests: Conditions) -> list[Reason]:
    inquiry.fetcher.queries, inquiry.doubts = 0, []
    furthest = LossFinder(inquiry, model).why(scan, tests)
    if all(reason.kind in NO_TRACE for reason in furthest) and (near := Blame(inquiry, model).near_match(scan, tests)):
        return near
    if not any(reason.model for reason in furthest):
        return furthest  # no wanted row reached a model
    try:
        found = [*furthest, *EarlierLosses(inquiry, model).of(scan, tests)]
        listed = {reason.loss for reason in found}
        for name in (name for name, reason in inquiry.doubts if reason.loss not in listed):
            inquiry.gap(name, "rows that meet part of the predicate were lost before its join. Ask with fewer columns")
        while inquiry.partners:
            name, other, sought = inquiry.partners.pop(0)
            with inquiry.beside_the_point():
                found += EarlierLosses(inquiry, name).of(other, sought)
        return found
    except EngineError:
        inquiry.gap(model, "the engine refused the search for other rows that were lost")
        return furthest
