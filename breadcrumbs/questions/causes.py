"""Reads the source changes that reach a cell, a page at a time or as a stream."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from breadcrumbs.masking import Mask
from breadcrumbs.questions.cause_amounts import MOST_CAUSES, CauseAmounts
from breadcrumbs.questions.changed_rows import Input
from breadcrumbs.questions.pipeline import Mixture, Pipeline
from breadcrumbs.rows import Value
from breadcrumbs.sql.text import Column, Relation


@dataclass(frozen=True)
class Cause:
    """A changed cell, or a row that came or went. Such a row has no `column`, and its values are an object."""

    dataset: str
    key: dict[str, object]
    change: str  # added, removed, quarantined or changed
    column: str | None
    before: object
    after: object
    snapshot: str | None  # the delivery that brought the later row, or that removed the earlier one
    file: str | None
    line: int | None
    before_snapshot: str | None  # the one that had brought the earlier row
    before_file: str | None
    before_line: int | None
    item: int | None = None  # the number of the rows that it acts together with
    amount: Decimal | None = None  # what it moves the cell by


@dataclass(frozen=True)
class CauseItem:
    """Rows that act together, as a journal's header and its lines do, and what they move the cell by."""

    number: int
    amount: Decimal | None
    causes: int
    dataset: str  # of the first row to come, or the last to go: the header
    key: dict[str, object]


class Causes:
    """The changed source rows behind a changed cell."""

    def __init__(self, found: Mapping[Input, Relation], mask: Mask) -> None:
        self._found, self._mask = dict(sorted(found.items(), key=lambda item: item[0].dataset)), mask
        self._amounts: CauseAmounts | None = None

    def weigh(
        self, pipeline: Pipeline, total: Callable[[Mixture], Decimal | None], ends: tuple[Decimal, Decimal]
    ) -> None:
        """Has each cause get its amount, unless they are too many. `ends` is the cell with none and with all."""
        if 0 < self.count <= MOST_CAUSES:
            listed = []
            for one, rows in self._listings.items():
                shown = [*(column.name for column in one.shown(one.read)), None]
                listed += [(one, row["change"], shown[row["place"]], row["keys"]) for row in one.warehouse.query(rows)]
            self._amounts = CauseAmounts(pipeline, self._found, listed, total, ends)

    @property
    def item_count(self) -> int | None:
        """None where the causes have no amounts."""
        return len(self._amounts.items) if self._amounts else None

    def items(self, offset: int = 0, limit: int = 10) -> list[CauseItem]:
        """Lists some of the items, in the order in which they were applied."""
        if (amounts := self._amounts) is None:
            return []
        causes, found = [cause for one in self._found for cause in self._read(one)], []
        for number, places in list(enumerate(amounts.items, 1))[offset : offset + limit]:
            header = causes[places[0 if causes[places[0]].change == "added" else -1]]
            found.append(CauseItem(number, amounts.amount(places), len(places), header.dataset, header.key))
        return found

    def _weighed(self, causes: Iterable[Cause], offset: int = 0) -> Iterable[Cause]:
        if (amounts := self._amounts) is None:
            return causes
        placed = enumerate(list(causes), offset)  # whole, since an amount takes a statement
        return (replace(cause, item=amounts.item_of(n), amount=amounts.amount([n])) for n, cause in placed)

    @cached_property
    def _listings(self) -> dict[Input, str]:
        return {one: one.listing(rows) for one, rows in self._found.items()}

    @cached_property
    def _counts(self) -> dict[Input, int]:
        counted = "select count(*) from ({}) as causes"
        return {one: one.warehouse.value(counted.format(rows)) for one, rows in self._listings.items()}

    @property
    def count(self) -> int:
        return sum(self._counts.values())

    def page(self, offset: int = 0, limit: int = 10) -> list[Cause]:
        """Lists some of them, by dataset and then by key."""
        page, first = list[Cause](), offset
        for one, count in self._counts.items():
            if offset < count and len(page) < limit:
                page += self._read(one, f" limit {limit - len(page)} offset {offset}")
            offset = max(offset - count, 0)
        return list(self._weighed(page, first))

    def __iter__(self) -> Iterator[Cause]:
        return iter(self._weighed(cause for one in self._found for cause in self._read(one)))

    def _read(self, one: Input, clause: str = "") -> Iterator[Cause]:
        shown, columns = one.shown(one.read), {column.name: column for column in one.columns}
        key = [columns[name] for name in one.identity]
        rows = one.warehouse.stream(one.warehouse.translate(self._listings[one] + clause))
        next(rows)
        for change, place, keys, olds, news, *lines in rows:
            column = shown[place].name if place >= 0 else None
            old, new = (self._values(one, shown, texts) for texts in (olds, news))
            before = old[column] if column else None if change == "added" else old
            after = new[column] if column else new if change == "added" else None
            lines[3:] = [None] * 3 if change == "added" else lines[3:]
            yield Cause(one.dataset, self._values(one, key, keys), change, column, before, after, *lines)

    def _values(self, one: Input, columns: Sequence[Column], texts: Sequence[Any]) -> dict[str, object]:
        pairs = zip(columns, texts, strict=False)
        return self._mask.row({c.name: Value(text, c.type).python for c, text in pairs}, one.pii)
