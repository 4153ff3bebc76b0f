"""Masks a review by the marks of both sides, so that a change cannot show personal data by taking its mark away."""

from dataclasses import replace
from typing import Any

from breadcrumbs.audit.columns import masked_totals
from breadcrumbs.errors import EngineError
from breadcrumbs.masking import Mask
from breadcrumbs.review.bench import Bench
from breadcrumbs.review.result import ModelReview, MovedRow, MovedValue
from breadcrumbs.util.results import Rows


class Masks:
    """One mask for each side's project, over all that the ledger has and that the sides have built so far."""

    def __init__(self, bench: Bench, *, is_on: bool) -> None:
        self.bench, self.is_on = bench, is_on
        self._made: tuple[int, list[Mask]] = 0, []

    @property
    def _masks(self) -> list[Mask]:
        known, plan = self.bench.known, self.bench.plan
        if self._made[0] != len(known.records) or not self._made[1]:
            manifests = {id(side.project): side.project.manifest for side in (plan.after, plan.before)}
            marked = [known.marked(manifest) for manifest in manifests.values()]
            self._made = len(known.records), [Mask(lambda one=one: one, is_on=self.is_on) for one in marked]  # type: ignore[misc]
        return self._made[1]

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
        mask, pii = self._masks[0], self.pii(found.name)

        def value(name: str, held: object) -> object:
            return mask.value(_without_secrets(mask, held), name.lower() in pii)

        def cell(one: MovedValue) -> MovedValue:
            return MovedValue(
                one.column, *(value(one.column, held) for held in (one.before, one.after, one.difference))
            )

        def row(one: MovedRow) -> MovedRow:
            key = {name: value(name, held) for name, held in one.key.items()}
            return replace(one, key=key, values=list(map(cell, one.values)))

        return replace(found, columns=Rows(masked_totals(found.columns, pii)), moved=Rows(map(row, found.moved)))

    def without_names(self, value: Any) -> Any:
        for mask in self._masks:
            value = mask.without_names(value)
        return value


def _without_secrets(mask: Mask, value: object) -> object:
    if isinstance(value, dict):
        return {name: _without_secrets(mask, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(mask, item) for item in value]
    return mask.computed(value)
