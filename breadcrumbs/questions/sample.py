"""Draws rows of a close for an auditor, and vouches each to the source rows that it rests on.

A row's draw is the SHA-256 of the seed, the row's own hash and which copy of it that is. So the same seed gives the
same rows on every engine, however they are stored.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.engines import Native
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.explain import Cell, row_token_sql
from breadcrumbs.explain.explain_cell import explain_cell
from breadcrumbs.masking import PredicateFailed
from breadcrumbs.questions.amounts import find_amounts, totals_of
from breadcrumbs.questions.predicate import read_predicate
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows import Gap, Value
from breadcrumbs.rows.recorded import Integrity
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps import Filter, Output, to_sql
from breadcrumbs.sql.text import Column
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.catalog.sealed_checksums import row_digest
from breadcrumbs.state.history.store import listed
from breadcrumbs.state.ledger.closes import sealed_in

MOST_ROWS = 1000
SOURCE_COLUMNS = ("dataset", "key", "snapshot", "file", "line")


@dataclass(frozen=True)
class Population:
    """The rows from which a sample is drawn."""

    count: int
    total: object  # of the weight or, without one, of the only amount
    totals: dict[str, object]  # of each amount
    weightless: int  # rows that cannot be drawn, since their weight is zero or empty


@dataclass(frozen=True)
class DrawnRow:
    """A row of a sample, with the first of the source rows that it rests on."""

    row: dict[str, object]
    sources: list[dict[str, Any]]
    source_count: int
    complete: bool  # its source rows are all known


class Sample:
    """A seeded draw from one table, without replacement."""

    def __init__(self, side: Side, model: str, size: int, seed: int, weight: str | None, where: str | None) -> None:
        if not 1 <= size <= MOST_ROWS:
            raise UsageError(f"A sample has from 1 to {MOST_ROWS:,} rows.")
        state, self.record = side.state, side.find(model)
        self._side, self._warehouse, self._mask = side, state.warehouse, state.workspace.mask
        self._mask.require([self.record])
        self._pii, self._weight = state.builds.pii(self.record), weight and self._column(weight)
        if (table := state.builds.table(self.record.relation)) is None:
            raise side.no_rows(self.record)
        scan, tests = read_predicate(self._warehouse, table, where)
        chosen = Output(Filter(scan, tests), tuple(scan.columns), tuple(scan.columns.values()))
        self._rows = (
            f"(\n{to_sql(chosen, self._warehouse.dialect)}\n)" if where else self._warehouse.name(table.relation)
        )
        self._columns = list(self.record.columns)
        close = sealed_in(self._warehouse, self.record.relation.schema)
        self.gaps: list[Gap] = []
        self._note(Integrity(state.workspace, state.builds, close).gaps([self.record]))
        try:
            self.population, self._drawn = self._population(), self._draw(size, seed)
        except EngineError as error:
            raise PredicateFailed(table.name, error) if where else error from None

    def _note(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            if gap.differs and (dialect := self._side.state.workspace.translated_from):
                gap = Gap(gap.model, gap.step, f"{gap.reason} exactly, perhaps as it was translated from {dialect}")
            self.gaps += [] if gap in self.gaps else [gap]

    def _column(self, name: str) -> Column:
        columns = {column.name.lower(): column for column in self.record.columns}
        if name.lower() not in columns:
            raise unknown(f"column of {self.record.name} named", name, [c.name for c in self.record.columns])
        if not NUMBER.match(columns[name.lower()].type):
            raise UsageError(f"--weight takes a column of numbers, and {name} is {columns[name.lower()].type}.")
        return columns[name.lower()]

    @property
    def _size(self) -> str:
        """Writes native SQL for a row's weight."""
        if not self._weight:
            return "1"
        double = self._warehouse.native_type("double")
        return f"abs(cast({self._warehouse.quote(self._weight.name)} as {double}))"

    def _population(self) -> Population:
        amounts = find_amounts(self._side.state.builds, self._side.records())
        columns = [c for c in self._columns if c == self._weight or (self.record.name, c.name.lower()) in amounts]
        found = zip(columns, totals_of(self._warehouse, self._rows, columns), strict=True)
        totals = self._mask.row({column.name: total and Decimal(total) for column, total in found}, self._pii)
        counts = f"count(*) as n, count(case when {self._size} > 0 then 1 end) as weighty"
        [row] = self._warehouse.run(f"select {counts} from {self._rows} as t")
        only = self._weight.name if self._weight else columns[0].name if len(columns) == 1 else ""
        return Population(row["n"], totals.get(only), totals, row["n"] - row["weighty"])

    def _draw(self, size: int, seed: int) -> list[tuple[dict[str, object], str, int]]:
        """Gives each drawn row's values, its token, and which copy of it that is."""
        warehouse, spellings = self._warehouse, dialect_named(self._warehouse.dialect).spellings
        digest, text = row_digest(warehouse, self._columns), spellings["text"].format
        hashed = f"select {digest} as d, {self._size} as w from {self._rows} as t where {self._size} > 0"
        copies = f"select d, w, row_number() over (partition by d order by d) - 1 as nth from ({hashed}) as hashed"
        draw = spellings["sha256"].format(f"'{seed:d}:' || d || ':' || {text('nth')}")
        # The least of -ln(u) / w, for a uniform u, is a draw in proportion to w.
        uniform = (
            f"cast({spellings['from_hex'].format('substr(draw, 1, 13)')} + 1 as {warehouse.native_type('double')})"
        )
        order = f"-ln({uniform} / 4503599627370496) / w asc, " if self._weight else ""
        order += spellings["from_hex"].format("substr(draw, 1, 15)")
        drawn = f"select d, nth from (select *, {draw} as draw from ({copies}) as copies) as r order by {order}"
        with warehouse.settings.printing_alike(in_utc=False):
            chosen = [(row["d"], row["nth"]) for row in warehouse.run(f"{drawn} asc limit {size}")]
            among = f"{digest} in ({listed(['', *(d for d, _ in chosen)])})"
            rows = warehouse.scratch(
                Native(f"select {digest} as breadcrumbs_d, t.* from {self._rows} as t where {among}")
            )
        values = ", ".join(f"{text(warehouse.quote(c.name))} as c{n}" for n, c in enumerate(self._columns))
        token = row_token_sql(self._columns, self._pii, warehouse.dialect)
        query = f"select distinct breadcrumbs_d as d, {token} as token, {values} from {warehouse.name(rows)} as t"
        found = {row["d"]: list(row.values())[1:] for row in warehouse.run(query)}
        return [(self._shown(found[d][1:]), found[d][0], nth) for d, nth in chosen]

    def _shown(self, texts: list[str | None]) -> dict[str, object]:
        pairs = zip(self._columns, texts, strict=True)
        return self._mask.row({column.name: Value(text, column.type).python for column, text in pairs}, self._pii)

    def rows(self, limit: int | None) -> Iterator[DrawnRow]:
        """Yields the rows in the order of their draw, each with up to `limit` source rows. It adds to `gaps`."""
        for values, token, copy in self._drawn:
            cell = Cell(self.record.name, self._columns[0].name, row=token, copy=copy, schema=self._side.schema)
            with explain_cell(self._side.state.workspace, cell) as explanation:
                found = explanation.cells("context", 0, limit or MOST_ROWS)
                if limit is None and found["count"] > MOST_ROWS:
                    found = explanation.cells("context", 0, found["count"])
                self._note(Gap(**gap) for gap in explanation.context_gaps)
            sources = [{name: one[name] for name in SOURCE_COLUMNS} for one in found["page"]]
            yield DrawnRow(values, sources, found["count"], found["complete"])
