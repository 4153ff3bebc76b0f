"""Says why a cell differs between two sides: which source rows, which code, and how much each dataset did."""

import decimal
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.questions.bridge import EXACT, NOISE, BridgeLine, RatioPart, bridge, is_amount, ratio_bridge
from breadcrumbs.questions.causes import Causes
from breadcrumbs.questions.changed_rows import Input
from breadcrumbs.questions.find_causes import CauseFinder, TooManyPaths
from breadcrumbs.questions.pipeline import Mixture, Pipeline
from breadcrumbs.questions.ratio import ratio_of
from breadcrumbs.questions.side_cell import SideCell, agree
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows import WHOLE, Gap, Value
from breadcrumbs.rows.recorded import Unrecoverable
from breadcrumbs.sql.text import Relation, quote
from breadcrumbs.state.catalog.checksums import NUMBER

DRIFTED = "it differs from its full refresh, so a listed change may not have reached the cell. See `breadcrumbs drift`"
WIDE = "its changed rows could not be narrowed to those that reach the cell, so some that are listed may not"


@dataclass(frozen=True)
class CellChange:
    """The answer of `why-changed`."""

    model: str
    column: str
    since: str
    until: str
    before: object
    after: object
    row: str  # kept, appeared, went, absent, or unknown where a side's rows cannot be recovered
    changed: bool | None
    causes: Causes
    changed_models: list[str] = field(default_factory=list)  # whose code differs in what it does for this cell
    dated_models: list[str] = field(default_factory=list)  # whose SQL differs only in the cut that it reads
    withdrawn: list[str] = field(default_factory=list)  # the causes' deliveries that only the earlier side had
    is_amount: bool = False  # a sum or a count, so it has a bridge
    bridge: list[BridgeLine] = field(default_factory=list)
    numerator: RatioPart | None = None  # of a ratio or an average, whose bridge goes through these two
    denominator: RatioPart | None = None
    gaps: list[Gap] = field(default_factory=list)
    stale: bool = False

    @property
    def code_changed(self) -> bool:
        return bool(self.changed_models)

    @property
    def complete(self) -> bool:
        return not self.gaps


def why_changed(since: Side, until: Side, model: str, column: str, where: str | None) -> CellChange:
    """Compares one cell on two sides. Its `causes` can be read until the later side's connection closes."""
    mask = until.state.workspace.mask
    for side in (until, since):
        mask.require([side.find(model)], side.state.builds)
    with mask.errors():
        new = SideCell(until, model, column, where, is_later=True)
        old = SideCell(since, new.record.name, column, where, is_later=False)
    named = new.field or old.field
    if named is None:
        raise unknown(f"column of {new.record.name} named", column, [one.name for one in new.record.columns])
    if old.values == new.values == []:
        raise UsageError(f"--where matches no row of {new.record.name} on either side.")
    is_personal = any(cell.field and cell.field.pii for cell in (old, new))
    before, after = (mask.value(cell.values[0].python, is_personal) if cell.values else None for cell in (old, new))
    known = old.values is not None and new.values is not None
    row = "unknown" if not known else "appeared" if not old.values else "kept" if new.values else "went"
    changed = not _same(old.values or [], new.values or []) if known else None
    change = CellChange(
        new.record.name, named.name, since.name, until.name, before, after, row, changed, Causes({}, mask)
    )
    try:
        old.check_side()
        new.check_side()
        change = _explained(change, old, new)
    except (Unrecoverable, EngineError) as error:
        said = mask.error(error) if isinstance(error, EngineError) else str(error)
        new.gap(f"it cannot be computed again: {said}")
    gaps = list(dict.fromkeys([*old.gaps, *new.gaps, *old.code.gaps, *new.code.gaps, *change.gaps]))
    if not gaps and (doubt := _unexplained(change)):
        gaps.append(Gap(change.model, WHOLE, doubt))
    if mask.hides(is_personal):
        change = replace(change, bridge=[], numerator=None, denominator=None)
    return replace(change, gaps=gaps, stale=bool(old.stale or new.stale))


def _unexplained(change: CellChange) -> str | None:
    """Guards against a change that is too small for the checks of floating-point numbers to have seen."""
    lines = [*change.bridge, *(line for part in (change.numerator, change.denominator) if part for line in part.bridge)]
    if any(not (line.datasets or line.models or line.drifted or line.rounding) for line in lines):
        return "a part of the change is not explained"
    if change.changed and not (change.changed_models or change.dated_models or change.causes.count):
        return "no change of data or code was found that explains it"
    return None


def _explained(change: CellChange, old: SideCell, new: SideCell) -> CellChange:
    pipeline = Pipeline(old.side, new.side, old.code, new.code)
    change = replace(
        change, changed_models=pipeline.changed_models, dated_models=pipeline.dated_models, gaps=pipeline.gaps
    )
    if new.field is None:
        return change
    try:
        start = new.compute(pipeline.mixture())
    except EngineError:
        new.gap("the later code cannot be run on the earlier data")
        return change
    if (pipeline.other_sql or not pipeline.is_local) and (given := old.own_inputs()) is not None:
        old.check(old.compute(given))
    if not pipeline.other_sql and not pipeline.gaps:
        old.check(start)
    search = _CauseSearch(pipeline, new, start)
    found = search.find()
    for one in found:
        if one.gap:
            new.gaps.append(Gap(one.record.name, WHOLE, f"its rows changed, and {one.gap}"))
    told = {one: rows for one, rows in found.items() if not one.gap}
    change = replace(change, causes=Causes(told, new.side.state.workspace.mask))
    change = replace(change, withdrawn=[tag for one in found for tag in one.withdrawn()])
    drifted = sorted({name for cell in (old, new) if cell.afresh is not None for name in cell.code.drifted})
    if old.values is None or new.values is None:
        return _with_drift(change, drifted)
    if not is_amount(new.code.steps, change.model, change.column):
        return _with_drift(change if drifted else _as_ratio(change, old, new, pipeline), drifted)
    fresh = [cell.values if cell.afresh is None else cell.afresh for cell in (old, new)]
    totals = {"before": _total(fresh[0] or []), "start": _total(start), "after": _total(fresh[1] or [])}
    totals |= {"stored before": _total(old.values), "stored after": _total(new.values)}
    alone = {one.dataset: _total(values) for one, values in search.alone.items()}
    amounts = {name: total for name, total in (totals | alone).items() if total is not None}
    if len(amounts) < len(totals | alone):
        new.gap("it is not always a finite number, so it has no bridge")
        return change
    together = partial(_together, pipeline, new, list(found))
    is_hidden = new.side.state.workspace.mask.hides(new.field.pii or (old.field and old.field.pii))
    if len(told) == len(found) and not is_hidden:
        change.causes.weigh(
            pipeline, lambda mixture: _total(new.compute(mixture)), (amounts["start"], amounts["after"])
        )
    lines = bridge(amounts, {name: amounts[name] for name in alone}, together, pipeline.other_sql, new.field.type)
    with decimal.localcontext(EXACT):
        missed = amounts["stored after"] - amounts["after"] - amounts["stored before"] + amounts["before"]
    if not (drifted and missed):
        return replace(change, is_amount=True, bridge=lines)
    lines.append(BridgeLine((), missed, drifted=tuple(drifted)))
    return _with_drift(replace(change, is_amount=True, bridge=lines), drifted)


def _together(pipeline: Pipeline, cell: SideCell, inputs: list[Input], noise: Decimal) -> list[str]:
    """Names the datasets whose changes do something else after all the others' than they do alone."""

    def total(applied: Iterable[Input]) -> Decimal:
        return _total(cell.compute(pipeline.mixture({one: one.new for one in applied}))) or Decimal(0)

    acting = []
    if inputs[2:]:
        with decimal.localcontext(EXACT):
            both_ends = total([]) + total(inputs)
            apart = {one: total([one]) + total(other for other in inputs if other is not one) for one in inputs}
            acting = [one for one in inputs if abs(apart[one] - both_ends) > noise]
    return [one.dataset for one in (acting if acting[1:] else inputs)]


def _as_ratio(change: CellChange, old: SideCell, new: SideCell, pipeline: Pipeline) -> CellChange:
    """Bridges a ratio of amounts, or an average, if its row has one on both sides."""
    then, now = (ratio_of(cell.code.steps, change.model, change.column) for cell in (old, new))
    before, after = (_total(cell.values) if cell.values and cell.values[0].text else None for cell in (old, new))
    given = old.own_inputs()
    if not (then and now and change.changed) or before is None or after is None or given is None:
        return change
    numerator, denominator = (
        _part(old.with_steps(earlier), new.with_steps(later), given, pipeline)
        for earlier, later in ((then.numerator, now.numerator), (then.denominator, now.denominator))
    )
    lines = numerator and denominator and ratio_bridge(numerator, denominator, now.factor, (before, after))
    return replace(change, bridge=lines, numerator=numerator, denominator=denominator) if lines else change


def _part(old: SideCell, new: SideCell, given: Mixture, pipeline: Pipeline) -> RatioPart | None:
    newest = {one: one.new for one in pipeline.changed}
    cells = {"before": old.compute(given), "start": new.compute(pipeline.mixture())}
    cells["after"] = new.compute(pipeline.mixture(newest))
    cells |= {one.dataset: new.compute(pipeline.mixture({one: one.new})) for one in newest}
    amounts = {name: total for name, values in cells.items() if (total := _total(values)) is not None}
    if len(amounts) < len(cells):
        return None
    alone, together = (
        {one.dataset: amounts[one.dataset] for one in newest},
        partial(_together, pipeline, new, [*newest]),
    )
    return RatioPart(
        amounts["before"], amounts["after"], bridge(amounts, alone, together, pipeline.other_sql, "double")
    )


def _with_drift(change: CellChange, drifted: list[str]) -> CellChange:
    return replace(change, gaps=[*change.gaps, *(Gap(name, WHOLE, DRIFTED) for name in drifted)])


class _CauseSearch:
    """Looks ever more widely, until applying the causes alone to the old data is seen to give the new value."""

    def __init__(self, pipeline: Pipeline, cell: SideCell, start: list[Value]) -> None:
        self.pipeline, self.cell, changed = pipeline, cell, pipeline.changed
        self.newest = pipeline.mixture({one: one.new for one in changed})
        self._computed = {tuple(pipeline.mixture().values()): start}
        self.singly = {one: pipeline.mixture({one: one.new}) for one in changed}
        self.alone = {one: self._compute(mixture) for one, mixture in self.singly.items()}
        cell.check(self._compute(self.newest))

    def _compute(self, mixture: Mixture) -> list[Value]:
        key = tuple(mixture.values())
        if key not in self._computed:
            self._computed[key] = self.cell.compute(mixture)
        return self._computed[key]

    def find(self) -> dict[Input, Relation]:
        pipeline, cell = self.pipeline, self.cell
        assert cell.field is not None
        worlds = [pipeline.world(pipeline.mixture(), pipeline.since), pipeline.world(self.newest, pipeline.until)]
        for strict in (True, True, False, False):
            try:
                CauseFinder(pipeline.warehouse, pipeline.models, worlds, strict=strict).find(
                    cell.scan, cell.tests, cell.field
                )
            except (TooManyPaths, EngineError):
                break
            found = self._causes()
            failing = self._failing(found)
            if not failing:
                return found
            worlds += map(pipeline.world, failing)
        return self._everything()

    def _causes(self) -> dict[Input, Relation]:
        return {one: rows for one in self.pipeline.changed if (rows := one.causes())}

    def _failing(self, found: Mapping[Input, Relation]) -> list[Mixture]:
        """Lists the mixtures in which the causes do not do all that the changes do, together or for one dataset."""
        applied = {one: one.with_only(rows) for one, rows in found.items()}
        pairs = [(self.pipeline.mixture(applied), self.newest)]
        for one, whole in self.singly.items():
            pairs.append((self.pipeline.mixture({one: applied.get(one, one.old)}), whole))
        return [one for pair in pairs if not _same(*map(self._compute, pair)) for one in pair]

    def _everything(self) -> dict[Input, Relation]:
        warehouse = self.pipeline.warehouse
        for one in self.pipeline.changed:
            items = ", ".join(f"{quote(name)} as c{n}" for n, name in enumerate(one.identity))
            one.reached = [warehouse.name(warehouse.scratch(f"select {items} from {one.changes}"))]
            one.read = {c.name for c in one.columns if c.name.lower() in self.cell.code.read[one.record.name]}
        found = self._causes()
        self.cell.gaps += [Gap(one.record.name, WHOLE, WIDE) for one in found]
        return found


def _same(first: list[Value], second: list[Value]) -> bool:
    """Says whether values agree, and floating-point numbers differ only by what the order of adding does."""
    pairs = ((one.python, other.python) for one, other in zip(first, second, strict=False))
    floats = ((a, b) for a, b in pairs if isinstance(a, float) and isinstance(b, float) and not math.isnan(a))
    return agree(first, second) and all(math.isclose(a, b, rel_tol=NOISE, abs_tol=NOISE) for a, b in floats)


def _total(values: list[Value]) -> Decimal | None:
    """Adds up the rows' cells. A missing row or a NULL counts as nothing."""
    total = Decimal(0)
    for value in values:
        if value.text is not None:
            if not NUMBER.match(value.type) or not Decimal(value.text).is_finite():
                return None
            total = EXACT.add(total, Decimal(value.text))
    return total
