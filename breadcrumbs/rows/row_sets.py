"""Keeps sets of values in scratch tables, and narrows steps to the rows that have them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.rows.fetcher import Fetcher, TempTable
from breadcrumbs.rows.selection import FEW, Extent
from breadcrumbs.sql.steps import Aggregate, Call, Expr, Field, Filter, Join, Output, Projection, Step, sql, to_sql
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.render import ReplaceScan


@dataclass(frozen=True)
class RowSet:
    """A set of distinct tuples of values, in a scratch table."""

    warehouse: Warehouse
    relation: str  # native
    width: int

    @classmethod
    def of(
        cls,
        warehouse: Warehouse,
        parts: Iterable[tuple[Step, Sequence[Expr]]],
        worlds: Iterable[ReplaceScan | None] = (None,),
    ) -> "RowSet":
        """Stores the values of each part's expressions in its step's rows, with the tables read as in each world."""
        outputs, width = [], 0
        for step, expressions in parts:
            held = {Field("held"): expr for expr in expressions or [sql("1")]}
            outputs.append(Output(Projection(step, held), tuple(held)))
            width = len(expressions)
        texts = dict.fromkeys(to_sql(output, warehouse.dialect, world) for world in worlds for output in outputs)
        together = " union all ".join(f"select * from ({text}) as part" for text in texts)
        stored = warehouse.scratch(Native(f"select distinct * from ({together}) as parts"))
        return cls(warehouse, warehouse.name(stored), width)

    def step(self, fields: Sequence[Field]) -> TempTable:
        return TempTable(self.relation, {f: f"c{n}" for n, f in enumerate(fields)})

    @cached_property
    def _survey(self) -> tuple[bool, list[Extent]]:
        fetcher, fields = Fetcher(self.warehouse), [Field("held") for _ in range(self.width or 1)]
        few = fetcher.fetch(self.step(fields), fields, limit=FEW + 1)
        if len(few) <= FEW:
            columns = (tuple(dict.fromkeys(row[f] for row in few)) for f in fields)
            return not few, [Extent(any(value.text is None for value in values), values) for values in columns]
        calls: dict[Field, Call] = {Field("nulls"): call("count", "*", filter=sql("{} is null", f)) for f in fields}
        [row] = fetcher.fetch(Aggregate(self.step(fields), {}, calls), list(calls))
        return False, [Extent(bool(row[nulls].python), ()) for nulls in calls]

    @property
    def is_empty(self) -> bool:
        return self._survey[0]

    def narrow(self, step: Step, expressions: Sequence[Expr]) -> Step:
        """Keeps the step's rows in which the expressions have one of the tuples."""
        fields, hints, tests = [Field("held") for _ in expressions], [], []
        for expr, field, extent in zip(expressions, fields, self._survey[1], strict=False):
            tests.append(sql("({}) is not distinct from {}" if extent.has_null else "({}) = {}", expr, field))
            hints += extent.hints(self.warehouse.dialect, expr)
        return Join(Filter(step, tuple(hints)), self.step(fields), "semi", tuple(tests))
