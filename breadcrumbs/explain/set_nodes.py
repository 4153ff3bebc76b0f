"""Builds the nodes whose inputs are a set of rows: aggregates, windows, subqueries, `intersect` and `except`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from breadcrumbs.explain.nodes import PAGE, ChoosingStep, Page, ValueNode
from breadcrumbs.rows.block import PICKS, RANKS
from breadcrumbs.rows.look_up_inputs import Lookup
from breadcrumbs.rows.plan_reads import Term, tie_keys
from breadcrumbs.rows.selection import Row, Rows
from breadcrumbs.rows.source_cells import Cells
from breadcrumbs.rows.trace_rows import trace_rows
from breadcrumbs.sql.steps import Aggregate, Call, Field, SetOperation, Step, Window

Entry = Callable[[Row, Term], ValueNode]


@dataclass(frozen=True)
class Part:
    """One set of rows among a node's inputs, with the term that is read from them."""

    rows: Rows
    term: Term
    role: str


@dataclass(eq=False, kw_only=True)
class SetNode(ValueNode):
    """A node for a value that is computed from a set of rows."""

    find: Callable[[], list[Part]]
    entry: Entry
    call: Call | None = None

    @cached_property
    def _parts(self) -> list[Part]:
        return self.find()

    @property
    def has_inputs(self) -> bool:
        return True

    @property
    def is_free(self) -> bool:
        return False

    def collect(self, cells: Cells, seen: set[str]) -> None:
        for part in self._parts:
            if part.role == "value":
                trace_rows(part.rows.search, part.rows, [part.term], cells)

    def inputs(self, offset: int = 0) -> Page:
        by_value = self.call is not None and self.call.distinct and self.call.name not in ("min", "max")
        by_value = by_value and all(part.term.field for part in self._parts)  # a constant has no values to list
        total, entries = 0, list[tuple[ValueNode, str]]()
        for part in self._parts:
            rows, field = part.rows.when(part.term.when), part.term.field
            listed = Aggregate(rows.step, {Field("value"): field}, {}) if by_value and field else rows.step
            start, room = max(offset - total, 0), PAGE - len(entries)
            nodes = self._groups(part, listed, start, room) if by_value else self._rows(part, rows, start, room)
            # A first page that is not full is the whole.
            if start == 0 and len(nodes) < room:
                total += len(nodes)
            else:
                total += rows.search.count(listed) if by_value else rows.search.size(rows)
            entries += [(node, part.role) for node in nodes]
        page = Page(total, entries, offset, "different values" if by_value else "rows")
        if offset == 0 and total == len(entries):
            self.equation = self._equation([node for node, _ in entries])
        return page

    def _rows(self, part: Part, rows: Rows, offset: int, limit: int) -> list[ValueNode]:
        if (few := rows.search.few(rows)) is not None:
            found = few[offset : offset + limit]
        else:
            found = rows.search.rows(rows.step, rows.plan, limit, offset) if limit else []
        lender = (rows.lender[0], rows.lender[1]) if rows.lender and isinstance(rows.lender[0], Row) else None
        return [self.entry(replace(row, lender=lender), part.term) for row in found]

    def _groups(self, part: Part, values: Step, offset: int, limit: int) -> list[ValueNode]:
        groups: list[ValueNode] = []
        for found in part.rows.search.fetch(values, values.fields, values.fields, limit, offset):
            (value,), field = found.values(), part.term.field
            assert field is not None
            same = [replace(part, rows=part.rows.having(field, value))]
            facts = (self.model, field.name, value, (*self.key, value.text), field.pii)
            groups.append(SetNode("group", *facts, find=same.copy, entry=self.entry))
        return groups

    def _equation(self, inputs: Sequence[ValueNode]) -> str | None:
        if self.call is None or self.value is None or self.call.name in (*RANKS, *PICKS):
            return None
        values, name = [node.value.shown for node in inputs if node.value], self.call.name
        added = " + ".join(f"({text})" if text.startswith("-") else text for text in values)
        if name == "sum" and values:
            return f"{added} = {self.value.shown}"
        if name in ("avg", "mean") and values:
            return f"({added}) / {len(values)} = {self.value.shown}"
        return f"{name}({', '.join(values) or f'{len(inputs)} rows'}) = {self.value.shown}"


def set_node(
    row: Row, term: Term, facts: dict[str, Any], members: Callable[[], list[tuple[Lookup, Rows]]], entry: Entry
) -> ValueNode:
    step, model = term.step, facts["model"]
    call = step.calls.get(term.field) if isinstance(step, Aggregate | Window) and term.field else None
    if isinstance(step, Aggregate):
        context = [ChoosingStep(model, "".join(step.entries), tuple((key, row.values[key]) for key in step.keys))]
    elif isinstance(step, Window):
        keys = map(row.plan.field_for, tie_keys(step, term.field))
        context = [ChoosingStep(model, "window", tuple((key, row.values[key]) for key in keys))]
    elif isinstance(step, SetOperation):
        context = [ChoosingStep(model, "".join(step.entries))]
    else:
        context = [ChoosingStep(model, "subquery", tuple((f, row.values[f]) for f in term.identity))]

    def find() -> list[Part]:
        return [
            Part(rows, rows.plan.terms[want], want.role)
            for lookup, rows in members()
            for want in lookup.wants
            if want.of is term.field
        ]

    kind = "window" if isinstance(step, Window) else "aggregate" if call else "group"
    expression = call.expr.label() if call else None
    facts["pii"] = facts["pii"] or bool(call and call.name not in ("count",) and call.expr.pii)
    return SetNode(kind, **facts, expression=expression, context=context, find=find, entry=entry, call=call)
