"""Reads the cell on one side, and lists what keeps its value from being proven."""

import copy
from collections.abc import Mapping
from dataclasses import replace

from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.masking import PredicateFailed
from breadcrumbs.questions.open_orders import leaves_ties
from breadcrumbs.questions.pipeline import Code, Mixture
from breadcrumbs.questions.predicate import read_predicate
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows import WHOLE, Fetcher, Gap, Value
from breadcrumbs.rows.recorded import Integrity, Unrecoverable
from breadcrumbs.sql.steps import Filter, Output, Scan
from breadcrumbs.sql.steps.tree import fields_of
from breadcrumbs.state.ledger.closes import sealed_in

MOST_ROWS = 1000  # that the predicate may match in a mixture of two sides


class SideCell:
    """The asked-for cell, on one side of a comparison."""

    def __init__(self, side: Side, model: str, column: str, where: str | None, *, is_later: bool) -> None:
        self.side, self.record, state = side, side.find(model), side.state
        self.is_later = is_later
        self.gaps: list[Gap] = []
        table = state.builds.table(self.record.relation)
        if table is None:
            raise side.no_rows(self.record)
        try:
            self.rows: str | None = state.rows(self.record)
        except Unrecoverable as error:
            self.rows = None
            self.gap(f"its rows in {side.name} cannot be recovered: {error}")
        self.scan, self.tests = read_predicate(state.warehouse, replace(table, rows=self.rows), where)
        self.field = next((f for f, name in self.scan.columns.items() if name.lower() == column.lower()), None)
        try:
            self.values = self.read(self.rows) if self.rows else None
        except EngineError as error:
            raise PredicateFailed(table.name, error) from None
        if self.values and self.values[1:]:
            raise UsageError(f"--where matches several rows of {table.name} in {side.name}. Narrow it to one.")
        read = [*fields_of(self.tests), *filter(None, [self.field])]
        self.code = Code(state, self.record, {self.scan.columns[f] for f in read}, through_drift=True)
        self.afresh: list[Value] | None = None  # as a full refresh gives it, where a drifted model gives another
        self.stale = state.builds.behind(self.record)
        # The earlier side counts as it is stored: another target may rightly lag behind this folder.
        if is_later and side.is_current(self.record) and not self.stale:
            self.stale = state.workspace.stale_now(state.builds, [self.record]).get(self.record.name)
        if self.stale:
            self.gap(f"it is stale in {side.name}: {self.stale}")

    def gap(self, reason: str, *, differs: bool = False, model: str | None = None) -> None:
        self.gaps.append(Gap(model or self.record.name, WHOLE, reason, differs))

    def read(self, rows: str) -> list[Value]:
        """Gives the cell in each of these rows that the predicate matches."""
        fetcher, fields = Fetcher(self.side.state.warehouse), [self.field or self.scan.fields[0]]
        found = fetcher.fetch(Filter(self.scan, self.tests), fields, fields, MOST_ROWS, replace_scan=lambda _: rows)
        return [row[self.field] if self.field else Value(None, "") for row in found]

    def compute(self, mixture: Mixture) -> list[Value]:
        return self.read(self.code.rows(self.record, mixture))

    def own_inputs(self) -> Mixture | None:
        """Gives the rows that its inputs have on its own side, if none of them must be computed again."""
        given = {one.name: rows for one in self.code.inputs if (rows := self.side.state.given(one))}
        return given if len(given) == len(self.code.inputs) else None

    def with_steps(self, steps: Mapping[str, Output]) -> "SideCell":
        """Gives a cell that is computed by other steps."""
        cell = copy.copy(self)
        cell.code = copy.copy(self.code)
        cell.code.steps = dict(steps)
        return cell

    def check(self, computed: list[Value]) -> None:
        if self.values is None or agree(self.values, computed):
            return
        if self.code.drifted:
            self.afresh = computed
        else:
            self.gap(f"its SQL, run again on the sources of {self.side.name}, gives another value", differs=True)

    def check_side(self) -> None:
        """Notes what running the SQL again would not show: the inputs themselves may not be what they were."""
        side, state = self.side, self.side.state
        is_current, close = side.is_current(self.record), side.schema and sealed_in(state.warehouse, side.schema)
        if close or (is_current and self.is_later and not self.stale):
            integrity = Integrity(state.workspace, state.builds, close or None)
            gaps = integrity.gaps([*self.code.inputs, *([self.record] if close else ())])
            self.gaps += (replace(gap, reason=f"in {side.name}, {gap.reason}") for gap in gaps)
        if is_current:
            return
        for record in self.code.inputs:
            if state.erased_since(record):
                self.gap(f"a subject has been erased from it since {side.name}", model=record.name)
        if self.rows and not close and (self.record.is_view or not state.is_stored(self.record)):
            self._check_observed()
        if self.rows and not state.is_stored(self.record):
            self._check_ties()

    def _check_observed(self) -> None:
        """Notes a gap for each observed source that has changed since, which no run need have noticed."""
        observed = [one for one in self.code.inputs if one.kind == "source" and not (one.contract or one.history)]
        if self.side.state.seq:  # an earlier state reads a versioned one at its version
            observed = [one for one in observed if not one.version]
        tags = set(self.side.state.workspace.in_force().values()) if observed else set()
        for record in observed:
            if not tags.issuperset(record.verified_for):
                self.gap(f"it is no longer as it was in {self.side.name}, and keeps no history", model=record.name)

    def _check_ties(self) -> None:
        state, name = self.side.state, self.side.name

        def reading(scan: Scan) -> str | None:
            read = state.builds.get(scan.table.relation)
            return state.rows(read) if read else None

        for model in self.code.steps:
            if leaves_ties(Fetcher(state.warehouse), self.code.needed(model), reading):
                self.gap(f"an order leaves rows tied, and the run {name} may have chosen otherwise", model=model)


def agree(first: list[Value], second: list[Value]) -> bool:
    return len(first) == len(second) and all(map(Value.agrees, first, second))
