"""Goes from the edited models downstream, and builds and compares each that a difference can reach."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from breadcrumbs.errors import EngineError
from breadcrumbs.review import gaps
from breadcrumbs.review.bench import Bench, plain_sql_of
from breadcrumbs.review.differences import Compared, Comparer, on_one_side
from breadcrumbs.review.edits import Edit, spelt
from breadcrumbs.review.masks import Masks
from breadcrumbs.review.result import SAME, UNKNOWN, ModelReview
from breadcrumbs.runs.decide import affected_columns, more_than_its_steps
from breadcrumbs.sql.analysis.changes import Change
from breadcrumbs.sql.capsule import TRACE
from breadcrumbs.sql.text import words_in
from breadcrumbs.state.ledger.builds import Record

AS_FULL_REFRESH = "It is incremental, and both sides are its full refresh."
CARRIED_ON = "It is a dbt snapshot, and each side is what its next build makes of the stored versions."


class Walk:
    """The comparison of all that the edits can reach. Its results are not masked yet."""

    def __init__(self, bench: Bench, edits: Mapping[str, Edit], masks: Masks) -> None:
        self.bench, self.plan, self.masks = bench, bench.plan, masks
        self.sides = self.plan.before, self.plan.after
        self.edits = {name: edit for name, edit in edits.items() if edit.now}
        self.models: dict[str, ModelReview] = {}
        self.changes: dict[str, Change] = {}  # what a reader can see of each that differs
        self.gaps: list[str] = []
        self._noisy: set[str] = set()  # not reached, but built on each side, and volatile or made from such

    def run(self) -> None:
        waiting = self.plan.downstream(self.edits)
        self.bench.hold_sources(waiting)
        while waiting:
            ready = [name for name in waiting if not self._inputs(name).intersection(waiting)] or waiting
            due = list(filter(self._is_due, ready))
            if self._need_dbt(due):  # starting it costs more than most builds, so it gets all that is left at once
                due, ready = [name for name in waiting if name in due or name not in ready], waiting
            waiting = [name for name in waiting if name not in ready]
            self.plan.apart.update(due)
            self.plan.undecided = set(waiting)
            self.bench.provide(dict.fromkeys(self.sides, due))
            for name in ready:
                if name in due and self._is_due(name):
                    self._compare(name)
                else:
                    self._pass_over(name)

    def _inputs(self, name: str) -> set[str]:
        return {read for side in self.sides for read in side.inputs.get(name, ())}

    def _need_dbt(self, names: Sequence[str]) -> bool:
        after = self.plan.after
        nodes = [node for node in map(after.nodes.get, names) if node and node.kind not in ("source", "python")]
        return bool(nodes) and not all(map(partial(plain_sql_of, self.bench.session(after, ())), nodes))

    def _is_due(self, name: str) -> bool:
        return name in self.edits or self._is_reached(name)

    def _is_reached(self, name: str) -> bool:
        """Whether what differs in its inputs can change a model whose own code is the same."""
        changes = {read: self.changes[read] for read in self._inputs(name) if read in self.changes}
        ground, node = self.bench.ground, self.plan.after.nodes[name]
        record = ground.tables[name] if any(name in side.as_stored for side in self.sides) else None
        compiled = self.plan.after.project.survey.compiled.get(node.id)
        texts = [record.sql or ""] if record else compiled.branches if compiled else [""]
        if not texts or any(TRACE in words_in(text) for text in texts):  # a capsule differs where rows do not
            return bool(self._inputs(name) & self.plan.apart)
        if (
            not changes
            or record is None
            or not record.finished
            or record.side_inputs
            or more_than_its_steps(node, record)
        ):
            return bool(changes)
        return affected_columns(ground.builds, record, changes) != set()

    def _pass_over(self, name: str) -> None:
        is_near = not self._inputs(name).isdisjoint(self.changes)
        reason = "it reads no column that differs" if is_near else "its code and its inputs are the same"
        self.models[name] = ModelReview(name, SAME, 0, 0, 0, reason=reason)
        record = self.plan.after.tables.get(name) if name in self.plan.apart else None
        if record and (record.unrepeatable or self._inputs(name) & self._noisy):
            self._noisy.add(name)

    def _compare(self, name: str) -> None:
        before, after = (side.tables.get(name) for side in self.sides)
        record, edit = after or before, self.edits.get(name)
        assert record is not None
        if record.kind == "source":  # which shows in its readers
            self.changes[name] = Change("it is declared otherwise")
            return
        found = self._compared(before, after)
        if edit and not edit.certain and before and after and self._has_same_sql(before, after):
            edit = edit if after.keeps_history or "hooks" in after.code else None
        causes = sorted(self._inputs(name).intersection(self.changes))
        doubts = list(gaps.of_model(self.bench, found, edit, bool(causes)))
        if noisy := sorted(self._inputs(name) & self._noisy):
            doubts.append(f"{name} reads {', '.join(noisy)}, which may differ from run to run whatever the code.")
        follows = f"it reads {', '.join(causes)}" if causes else "its code and its inputs are the same"
        self.models[name] = replace(
            found.review,
            verdict=UNKNOWN if doubts and found.review.verdict == SAME else found.review.verdict,
            edited=edit is not None,
            reason=edit.reason if edit else follows,
            notes=[*found.review.notes, *(self._notes(after) if before and after else ())],
        )
        self.gaps += doubts
        self.changes |= {name: found.change} if found.change else {}

    def _compared(self, before: Record | None, after: Record | None) -> Compared:
        warehouse, records = self.bench.warehouse, [record for record in (before, after) if record]
        name = records[0].name
        try:
            if not all(record.columns and warehouse.exists(record.relation) for record in records):
                return self._not_compared(name, "one side has no table of it")
            with warehouse.settings.as_dbt(self.plan.after.project):
                if before and after:
                    return Comparer(self.bench.known, self.sides).compare(
                        warehouse, before, after, self.masks.pii(name)
                    )
                return on_one_side(warehouse, before, after)
        except EngineError as error:
            return self._not_compared(name, self.masks.error(error))

    def _not_compared(self, name: str, why: str) -> Compared:
        self.gaps.append(f"The rows of {name} could not be compared: {why}.")
        return Compared(ModelReview(name, UNKNOWN), Change("it is not known"))

    def _has_same_sql(self, before: Record, after: Record) -> bool:
        known = self.bench.known
        one, other = (spelt(record.afresh.sql or "", known.dialect, known.get) for record in (before, after))
        return bool(one) and one == other

    def _notes(self, after: Record) -> Iterator[str]:
        if after.materialized == "incremental":
            yield AS_FULL_REFRESH
        elif after.kind == "snapshot":
            yield CARRIED_ON
