"""Sends steps to the engine as queries: to read their rows, to count them, or to keep them in a temporary table."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import cast

from breadcrumbs.engines import Warehouse
from breadcrumbs.rows.values import Value
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.sameness import NO_EQUALITY, SIMPLE
from breadcrumbs.sql.steps import (
    Aggregate,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Projection,
    Sort,
    SortKey,
    Step,
    sql,
    to_sql,
)
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.render import ReplaceScan
from breadcrumbs.sql.steps.spelling import spell

Found = dict[Field, Value]  # one row


@dataclass(frozen=True, eq=False, repr=False)
class TempTable(Step):
    """Reads rows that the engine holds, in a temporary table or as a parenthesised query."""

    relation: str
    columns: Mapping[Field, str]

    @property
    def defined(self) -> tuple[Field, ...]:
        return tuple(self.columns)


class Fetcher:
    """Runs the queries of one answer, and counts them. If it has stored rows, it must be closed."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.dialect = warehouse, warehouse.dialect
        self.queries = 0
        self.sizes: dict[tuple[TempTable, tuple[tuple[Field, Value], ...]], int] = {}  # of the rows with those values
        self._rules = dialect_named(self.dialect)
        self._types: dict[str, dict[str, str]] = {}
        self._temporary: list[str] = []

    def close(self) -> None:
        if self._temporary:
            self.warehouse.run("; ".join(f"drop table {name}" for name in self._temporary))
            self._temporary = []

    def run(self, output: Output, replace_scan: ReplaceScan | None = None) -> list[list[object]]:
        self.queries += 1
        return [list(row.values()) for row in self.warehouse.run(to_sql(output, self.dialect, replace_scan))]

    def fetch(
        self,
        step: Step,
        fields: Sequence[Field],
        order: Iterable[Field | SortKey] = (),
        limit: int | None = None,
        offset: int = 0,
        replace_scan: ReplaceScan | None = None,
    ) -> list[Found]:
        """Reads some fields of a step's rows, each as the engine prints it. The order counts only with a limit."""
        if limit is not None:
            clause = f"limit {limit}" + (f" offset {offset}" if offset else "")
            step = Sort(step, self._sort_keys(step, order, replace_scan), sql(clause))
        texts = {Field("text"): spell(self.dialect, "text", f) for f in fields}
        untyped = [f for f in fields if not (self._rules.has_portable_types and SIMPLE.fullmatch(f.type))]
        kinds = {Field("type"): spell(self.dialect, "type", f) for f in untyped}
        found = []
        for row in self.run(Output(Projection(step, texts | kinds), (*texts, *kinds)), replace_scan):
            named = (self._rules.usual_type(str(kind)) for kind in row[len(fields) :])
            types = dict(zip(untyped, named, strict=False))
            found.append({f: Value(_text(text), types.get(f, f.type)) for f, text in zip(fields, row, strict=False)})
        return found

    def _sort_keys(
        self, step: Step, order: Iterable[Field | SortKey], replace_scan: ReplaceScan | None = None
    ) -> tuple[SortKey, ...]:
        """Makes sort keys. A value with no order sorts by its text; only the engine knows a computed one's type."""
        order, by_text = list(order), set[Field]()
        unsure = tuple(dict.fromkeys(f for f in order if isinstance(f, Field) and not SIMPLE.fullmatch(f.type)))
        if unsure and not self._rules.compares_all_types:
            described = self.warehouse.query_columns(to_sql(Output(step, unsure), self.dialect, replace_scan))
            by_text = {f for f, column in zip(unsure, described, strict=True) if NO_EQUALITY.fullmatch(column.type)}

        def by(field: Field) -> SortKey:
            value = spell(self.dialect, "text", field) if field in by_text else Expr((field,))
            return SortKey(value, " nulls last")

        return tuple(key if isinstance(key, SortKey) else by(key) for key in order)

    def count(self, step: Step) -> int:
        return self.counts([step])[0]

    def counts(self, steps: Sequence[Step]) -> list[int]:
        """Counts the rows of each step, in one query."""
        totals = [Aggregate(step, {}, {Field("n"): call("count", "*")}) for step in steps]
        together = reduce(lambda left, right: Join(left, right, "inner"), totals[1:], cast(Step, totals[0]))
        return [int(str(n)) for n in self.run(Output(together, together.fields))[0]]

    def type_of(self, kept: TempTable, field: Field) -> str:
        if kept.relation not in self._types:
            self.queries += 1
            described = self.warehouse.query_columns(f"select * from {kept.relation} as kept")
            self._types[kept.relation] = {column.name: column.type for column in described}
        return self._types[kept.relation][kept.columns[field]]

    def store(self, step: Step, fields: Sequence[Field], at_most: int | None = None) -> TempTable:
        """Keeps rows in a temporary table or, if the engine has none or the rows are too many, as a query."""
        query = to_sql(Output(step, tuple(fields)), self.dialect)
        columns = {f: f"c{n}" for n, f in enumerate(fields)}
        kept, limit = TempTable(f"breadcrumbs_{uuid.uuid4().hex}", columns), f" limit {at_most + 1}" if at_most else ""
        if (size := self.warehouse.store_temporarily(kept.relation, query + limit)) is not None:
            self.queries += 1
            self._temporary.append(kept.relation)
            if not at_most or size <= at_most:
                self.sizes[kept, ()] = size
                return kept
        return TempTable(f"({query})", columns)

    def numbered(
        self,
        step: Step,
        fields: Sequence[Field],
        identity: Sequence[Field],
        limit: int,
        offset: int,
        first: Sequence[SortKey] = (),
    ) -> list[tuple[Found, int]]:
        """Reads a page of rows in an order that stays the same, each with the number of equal rows before it."""
        found = self.fetch(step, fields, [*first, *identity], limit, offset)
        keys = [[values[f] for f in identity] for values in found]
        copies = [keys[:at].count(key) for at, key in enumerate(keys)]
        if offset and found:
            # The page may begin in the middle of a run of equal rows.
            equal = Filter(step, tuple(found[0][f].test(self.dialect, f) for f in identity))
            if self.count(equal) > keys.count(keys[0]):
                earlier = Sort(step, self._sort_keys(step, [*first, *identity]), sql(f"limit {offset}"))
                before = self.count(equal.with_inputs([earlier]))
                copies = [copy + before * (key == keys[0]) for copy, key in zip(copies, keys, strict=True)]
        return list(zip(found, copies, strict=True))

    def repeats(self, step: Step, keys: Sequence[Expr]) -> bool:
        held, size = {Field("key"): key for key in keys}, Field("n")
        groups = Aggregate(Projection(step, held), {Field("key"): f for f in held}, {size: call("count", "*")})
        return self.count(Filter(groups, (sql("{} > 1", size),))) > 0


def _text(value: object) -> str | None:
    return None if value is None else str(value)
