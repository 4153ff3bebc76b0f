"""Runs one explanation's queries, and collects its gaps."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import cast

from breadcrumbs.engines import Warehouse
from breadcrumbs.rows.block import PICKS, counts_rows
from breadcrumbs.rows.look_up_inputs import Lookup
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.origin import Origin, Origins
from breadcrumbs.rows.plan_reads import ReadPlan, tie_keys
from breadcrumbs.rows.selection import Row, Rows, Selection, TempTable
from breadcrumbs.rows.values import SIMPLE, Value
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.sameness import NO_EQUALITY
from breadcrumbs.sql.steps import (
    Aggregate,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Projection,
    Scan,
    Sort,
    SortKey,
    Step,
    Window,
    spelling,
    sql,
    to_sql,
    walk,
)
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.render import ReplaceScan

Found = dict[Field, Value]
FEW = 50
MOST_COPIED = 10_000
NOT_FOUND = "its SQL, run again, does not give the stored rows"
DIFFERS = "its SQL, run again, gives another value than the stored one"


@dataclass(frozen=True)
class Gap:
    """Something that an answer cannot claim: where, and why."""

    model: str
    step: str
    reason: str
    differs: bool  # what is stored disagrees with its SQL


class Search:
    """The connection, scratch tables and gaps of one explanation."""

    def __init__(self, warehouse: Warehouse, origins: Origins, with_context: bool = False) -> None:
        self.warehouse, self.dialect = warehouse, warehouse.dialect
        self.origins: Origins = cache(origins)
        self.with_context = with_context
        self.gaps: dict[Gap, None] = {}
        self.queries = 0
        self.sizes: dict[tuple[TempTable, tuple[tuple[Field, Value], ...]], int] = {}
        self._few: dict[TempTable, list[Row]] = {}
        self._shapes: dict[Origin, ModelShape] = {}
        self._types: dict[str, dict[str, str]] = {}
        self._temporary: list[str] = []
        self._limits_seen: set[Step] = set()

    def close(self) -> None:
        if self._temporary:
            self.warehouse.run("; ".join(f"drop table {name}" for name in self._temporary))
            self._temporary = []

    def gap(self, model: str, step: Step | str, reason: str) -> None:
        name = step if isinstance(step, str) else next(iter(step.entries), type(step).__name__.lower())
        self.gaps[Gap(model, name, reason, reason in (NOT_FOUND, DIFFERS))] = None

    def shape(self, origin: Origin) -> ModelShape:
        if origin not in self._shapes:
            assert origin.query is not None
            self._shapes[origin] = ModelShape(origin.table, origin.query)
        return self._shapes[origin]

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
        if limit is not None:
            clause = f"limit {limit}" + (f" offset {offset}" if offset else "")
            step = Sort(step, self._sort_keys(step, order, replace_scan), sql(clause))
        texts = {Field("text"): spelling.spell(self.dialect, "text", f) for f in fields}
        untyped = [
            f for f in fields if not (dialect_named(self.dialect).has_portable_types and SIMPLE.fullmatch(f.type))
        ]
        kinds = {Field("type"): spelling.spell(self.dialect, "type", f) for f in untyped}
        found = []
        for row in self.run(Output(Projection(step, texts | kinds), (*texts, *kinds)), replace_scan):
            named = (dialect_named(self.dialect).usual_type(str(kind)) for kind in row[len(fields) :])
            types = dict(zip(untyped, named, strict=False))
            found.append({f: Value(_text(text), types.get(f, f.type)) for f, text in zip(fields, row, strict=False)})
        return found

    def _sort_keys(
        self, step: Step, order: Iterable[Field | SortKey], replace_scan: ReplaceScan | None = None
    ) -> tuple[SortKey, ...]:
        """A value that has no order sorts by its text. Only the engine knows the type of a computed one."""
        order, by_text = list(order), set[Field]()
        unsure = tuple(dict.fromkeys(f for f in order if isinstance(f, Field) and not SIMPLE.fullmatch(f.type)))
        if unsure and not dialect_named(self.dialect).compares_all_types:
            described = self.warehouse.query_columns(to_sql(Output(step, unsure), self.dialect, replace_scan))
            by_text = {f for f, column in zip(unsure, described, strict=True) if NO_EQUALITY.fullmatch(column.type)}

        def by(field: Field) -> SortKey:
            value = spelling.spell(self.dialect, "text", field) if field in by_text else Expr((field,))
            return SortKey(value, " nulls last")

        return tuple(key if isinstance(key, SortKey) else by(key) for key in order)

    def size(self, rows: Rows) -> int:
        if rows.kept in self._few:
            return len(self.few(rows) or ())
        if (rows.kept, rows.tests) not in self.sizes:
            self.sizes[rows.kept, rows.tests] = self.count(rows.step)
        return self.sizes[rows.kept, rows.tests]

    def count(self, step: Step) -> int:
        return self.counts([step])[0]

    def counts(self, steps: Sequence[Step]) -> list[int]:
        """In one query."""
        totals = [Aggregate(step, {}, {Field("n"): call("count", "*")}) for step in steps]
        together = reduce(lambda left, right: Join(left, right, "inner"), totals[1:], cast(Step, totals[0]))
        return [int(str(n)) for n in self.run(Output(together, together.fields))[0]]

    def type_of(self, kept: TempTable, field: Field) -> str:
        if kept.relation not in self._types:
            self.queries += 1
            described = self.warehouse.query_columns(f"select * from {kept.relation} as kept")
            self._types[kept.relation] = {column.name: column.type for column in described}
        return self._types[kept.relation][kept.columns[field]]

    def plan(self, lookup: Lookup, shows_context: bool = False) -> ReadPlan:
        matched = [*(theirs for theirs, _ in lookup.pairs), *lookup.also_read]
        plan = ReadPlan(
            lookup.block,
            lookup.wants,
            matched,
            self.dialect,
            self.origins,
            self.shape,
            with_context=self.with_context,
        )
        plan.need(lookup.block.root.outer)
        plan.order = [SortKey(Expr((plan.field_for(key.expr),)), key.direction) for key in lookup.order]
        if shows_context:
            visible = set(lookup.rows.fields)
            deciding = (f for step in lookup.block.deciding for expr in step.expressions for f in expr.fields)
            plan.need(f for f in deciding if f in visible)
        for step, reason in plan.gaps:
            self.gap(lookup.block.model, step, reason)
        return plan

    def store(self, step: Step, fields: Sequence[Field], at_most: int | None = None) -> TempTable:
        """In a temporary table, where the engine has those and the rows are not too many. Otherwise as a query."""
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

    def keep(self, lookup: Lookup, plan: ReadPlan) -> Rows:
        """The lookup's rows, with only what is needed of them."""
        # Many rows of one source are quicker to scan again than to copy.
        first, *more = (step for step in walk(lookup.rows) if not isinstance(step, Filter | Projection))
        one_scan = not more and isinstance(first, Scan) and self.origins(first.table).source
        step = with_computed(lookup.rows, plan)
        rows = Rows(self, plan, self.store(step, list(plan.needed), MOST_COPIED if one_scan else None))
        self.check_ties(rows)
        for want, term in plan.terms.items():
            if want.one_per is not None and self.repeats(rows.when(term.when).step, [Expr((f,)) for f in want.one_per]):
                self.gap(plan.block.model, want.of.name if want.of else "", "several rows could have given the value")
        return rows

    def few(self, rows: Rows) -> list[Row] | None:
        """All the rows, if they are known to be few: one query then answers every question about them."""
        size = self.sizes.get((rows.kept, ()))
        if size is None or size > FEW:
            return None
        if rows.kept not in self._few:
            self._few[rows.kept] = self.rows(rows.kept, rows.plan, FEW) if size else []
        return [row for row in self._few[rows.kept] if all(row.values[f].text == value.text for f, value in rows.tests)]

    def rows(self, step: Step, plan: ReadPlan, limit: int, offset: int = 0) -> list[Row]:
        found = self.numbered(step, list(plan.needed), plan.identity, limit, offset, plan.order)
        return [Row(plan, values, copy) for values, copy in found]

    def numbered(
        self,
        step: Step,
        fields: Sequence[Field],
        identity: Sequence[Field],
        limit: int,
        offset: int,
        first: Sequence[SortKey] = (),
    ) -> list[tuple[Found, int]]:
        """A page of rows in an order that stays the same, each with the number of equal rows before it."""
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

    def check_ties(self, selected: Selection) -> None:
        """Where the SQL leaves an order open, the build may have settled it otherwise than this run does."""
        model = selected.plan.block.model
        for step, result in selected.plan.tied:
            keys, below = tie_keys(step, result), step.inputs[0]
            if isinstance(step, Sort) and step.limit and self._limit_cuts_ties(selected, step):
                self.gap(model, step, "the limit falls among rows that its order leaves tied")
            if isinstance(step, Sort) and not step.distinct_on:
                continue
            narrowing = keys
            if isinstance(step, Window) and result and (found := step.calls[result]).over:
                narrowing = list(found.over.partition) if found.name in PICKS or counts_rows(found) else keys
            near = selected.narrow(below, [(expr, selected.plan.field_for(expr)) for expr in narrowing])
            if self.repeats(near, [*keys, *(Expr((f,)) for f in below.outer)]):
                self.gap(model, f"window:{result.name}" if result else step, "its order leaves rows tied")

    def repeats(self, step: Step, keys: Sequence[Expr]) -> bool:
        held, size = {Field("key"): key for key in keys}, Field("n")
        groups = Aggregate(Projection(step, held), {Field("key"): f for f in held}, {size: call("count", "*")})
        return self.count(Filter(groups, (sql("{} > 1", size),))) > 0

    def _limit_cuts_ties(self, selected: Selection, step: Sort) -> bool:
        if step in self._limits_seen and not step.outer:
            return False
        self._limits_seen.add(step)
        keys = {f.renamed(): f for key in step.keys if (f := key.expr.field)}
        tests = tuple(sql("{} is not distinct from {}", theirs, own) for own, theirs in keys.items())
        candidates = Sort(step.input, step.keys, None, step.distinct_on) if step.distinct_on else step.input
        as_good = Join(candidates, Aggregate(step, keys, {}), "semi", tests)
        tied, taken = (self.count(selected.narrow(rows, ()) if step.outer else rows) for rows in (as_good, step))
        return tied > taken


def with_computed(step: Step, plan: ReadPlan) -> Step:
    return Projection(step, {f: expr for expr, f in plan.computed.items()})


def _text(value: object) -> str | None:
    return None if value is None else str(value)
