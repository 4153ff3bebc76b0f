"""Decides what the explorer may show. Every route asks here, and the marks themselves come from `Builds.pii`."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from breadcrumbs.catalog.marks import MASK
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.explain.constants import Constants, constants_of, masked_sql
from breadcrumbs.explain.masking import UNMASKABLE, refuse_unmaskable, why_unmaskable
from breadcrumbs.explain.model_gaps import builds_behind
from breadcrumbs.explain.state import State
from breadcrumbs.ledger.builds import Record
from breadcrumbs.ledger.journal import Delivery

WITHHELD = "The reason may quote personal data. `breadcrumbs status` gives it."


class Mask:
    def __init__(self, state: State, *, is_on: bool) -> None:
        self.state, self.builds, self.is_on = state, state.builds, is_on

    def columns(self, record: Record) -> frozenset[str]:
        """Gives the columns to hide, in lower case. Refuses a table whose names or other columns may be personal."""
        if not self.is_on:
            return frozenset()
        refuse_unmaskable(self.state, builds_behind(self.builds, record))
        return self.builds.pii(record)

    def sql(self, record: Record) -> str | None:
        if not self.is_on:
            return record.sql
        # The Jinja of an incremental model may have copied a value from its own table, as a watermark.
        return None if record.keeps_history and self.builds.pii(record) else masked_sql(self.builds, record)

    def constants(self, record: Record) -> Constants:
        """Says which constants the capsules of a table's rows may show."""
        return constants_of(self.builds, builds_behind(self.builds, record) if self.is_on else ())

    def hides_records(self, dataset: str) -> bool:
        """A record that broke a rule may have any value in any place, so one personal column hides it whole."""
        return bool(self._of_dataset.get(dataset))

    def reason(self, delivery: Delivery) -> str:
        """A refusal may quote the file, and a hold the total of a column."""
        hidden = self._of_dataset.get(delivery.dataset, ())
        quotes = delivery.status != "held" or any(name in delivery.reason.lower() for name in hidden)
        return WITHHELD if hidden and delivery.reason and quotes else delivery.reason

    @cached_property
    def _of_dataset(self) -> dict[str, frozenset[str]]:
        """Deliveries belong to no one build, so the marks of every build count."""
        found = {node.name: node.pii for node in self.state.workspace.manifest.sources if self.is_on}
        for record in (record for record in self.builds if record.kind == "source" and self.is_on):
            found[record.name] = self.builds.pii(record).union(found.get(record.name, ()))
        return found

    def without_names(self, value: Any) -> Any:
        """Hides, in JSON about lineage, the columns that may be named after personal values."""
        names = sorted(self._personal_names(), key=len, reverse=True) if self.is_on else []
        pattern = re.compile(rf"(?<=\.)({'|'.join(map(re.escape, names))})(?!\w)", re.IGNORECASE)
        return _each_text(value, lambda text: pattern.sub(MASK, text)) if names else value

    def _personal_names(self) -> Iterator[str]:
        for record in self.builds:
            if why_unmaskable(self.state, record):
                given = {column.name.lower() for read in self.builds.inputs(record) for column in read.columns}
                yield from (column.name for column in record.columns if column.name.lower() not in given)


def message(error: BreadcrumbsError, *, is_masked: bool) -> str:
    """Words an error for the page. The engine's message may quote a value, and dbt's a model."""
    said = str(error).replace("--where", "The choice")
    if is_masked and isinstance(error, EngineError):
        return "The warehouse refused the query. Its words may quote personal data, so only --show-pii shows them."
    if is_masked and re.match(r"dbt \w+ failed", said):
        return "dbt cannot read the project's files. `breadcrumbs plan` says why."
    return f"{said} To see it, start the explorer with --show-pii." if said.startswith(UNMASKABLE) else said


def _each_text(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
