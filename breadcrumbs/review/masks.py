"""Masks a review by the marks of both sides, so that a change cannot show personal data by taking its mark away."""

from dataclasses import replace
from functools import partial
from typing import Any

from breadcrumbs.audit.columns import NUMBER, ColumnDifference, masked_totals
from breadcrumbs.errors import EngineError
from breadcrumbs.masking import Mask
from breadcrumbs.review.bench import Bench
from breadcrumbs.review.result import REMOVED, ModelReview, MovedRow, MovedValue
from breadcrumbs.util.results import Rows
from breadcrumbs.util.secrets import MASK, variables_in


class Masks:
    """One mask for each side's project, over all that the ledger has and that the sides have built so far."""

    def __init__(self, bench: Bench, *, is_on: bool) -> None:
        self.bench, self.is_on = bench, is_on
        self._made: dict[int, list[Mask]] = {}  # by the count of records that they know

    @property
    def _masks(self) -> list[Mask]:
        known, plan = self.bench.known, self.bench.plan
        if (count := len(known.records)) not in self._made:
            manifests = dict.fromkeys(side.project.manifest for side in (plan.after, plan.before))
            self._made = {count: [Mask(partial(known.marked, one), is_on=self.is_on) for one in manifests]}
        return self._made[count]

    def pii(self, name: str) -> set[str]:
        """Names a model's personal columns, in lower case."""
        plan = self.bench.plan
        records = (plan.before.tables.get(name), plan.after.tables.get(name), plan.ground.last_built.get(name))
        return {column for mask in self._masks for record in records if record for column in mask.columns(record)}

    def error(self, error: EngineError) -> str:
        return next((mask for mask in self._masks if mask.builds.has_pii), self._masks[0]).error(error)

    def model(self, found: ModelReview) -> ModelReview:
        if not found.columns:
            return found
        pii, unknown = self.pii(found.name), self._may_hold_old_secrets(found)

        def value(name: str, held: object) -> object:
            return MASK if name.lower() in pii else self._without_secrets(held)

        def earlier(name: str, held: object) -> object:
            return MASK if name in unknown and held is not None else value(name, held)

        def cell(one: MovedValue) -> MovedValue:
            before, after = earlier(one.column, one.before), value(one.column, one.after)
            return MovedValue(one.column, before, after, None if MASK in (before, after) else one.difference)

        def row(one: MovedRow) -> MovedRow:
            key = {name: (earlier if one.change == REMOVED else value)(name, held) for name, held in one.key.items()}
            return replace(one, key=key, values=list(map(cell, one.values)))

        def column(one: ColumnDifference) -> ColumnDifference:
            before = MASK if one.name in unknown and one.before is not None else self._without_secrets(one.before)
            return replace(one, before=before, after=self._without_secrets(one.after))

        columns = Rows(map(column, masked_totals(found.columns, pii)))
        return replace(found, columns=columns, moved=Rows(map(row, found.moved)))

    def without_names(self, value: Any) -> Any:
        for mask in self._masks:
            value = mask.without_names(value)
        return value

    def _may_hold_old_secrets(self, found: ModelReview) -> set[str]:
        """Names the columns where the earlier side may show what a variable held then, which cannot be searched for."""
        plan = self.bench.plan
        records = (plan.table(plan.before, name) or plan.ground.tables.get(name) for name in plan.before.inputs)
        holders = [one.name for one in records if one and variables_in(one.sql)]
        if not (holders and found.name in plan.downstream(holders)):
            return set()
        later: list[tuple[str, object]] = [(one.name, one.after) for one in found.columns]
        later += [(one.column, one.after) for row in found.moved for one in row.values]
        texts = {one.name for one in found.columns if not NUMBER.fullmatch(one.type_before or "")}
        return texts | {name for name, held in later if self._without_secrets(held) == MASK}

    def _without_secrets(self, value: Any) -> Any:
        """Hides a value from the environment that a model has put into its rows."""
        shown = self._masks[0].text(str(value))
        return value if value is None or shown == str(value) else shown if isinstance(value, str) else MASK
