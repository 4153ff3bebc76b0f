"""Builds the nodes whose inputs are a set of rows: aggregates, windows, subqueries, `intersect` and `except`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from breadcrumbs.explain.nodes import PAGE, ChoosingStep, Page, ValueNode
from breadcrumbs.rows import Cells, Row, RowFinder, Rows, Search, Term, trace_rows
from breadcrumbs.sql.analysis.calls import PICKS, RANKS, tie_keys
from breadcrumbs.sql.steps import Aggregate, Call, Field, SetOperation, Step, Window

Entry = Callable[[Row, Term], ValueNode]


@dataclass(frozen=True)
class InputRows:
    """One set of rows among a node's inputs, with the term that is read from them."""

    rows: Rows
    term: Term
    role: str


@dataclass(eq=False, kw_only=True)
class SetNode(ValueNode):
    """A node for a value that is computed from a set of rows."""

    search: Search
    find: Callable[[], list[InputRows]]
    entry: Entry
    call: Call | None = None
    has_inputs: bool = True
    is_free: bool = False

    @cached_property
    def _parts(self) -> list[InputRows]:
        return self.find()

    def collect(self, cells: Cells, seen: set[str]) -> None:
        for part in self._parts:
            if part.role == "value":
                trace_rows(self.search, part.rows, [part.term], cells)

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
                total += self.search.count(listed) if by_value else rows.size()
            entries += [(node, part.role) for node in nodes]
        page = Page(total, entries, offset, "different values" if by_value else "rows")
        if offset == 0 and total == len(entries):
            self.equation = self._equation([node for node, _ in entries])
        return page

    def _rows(self, part: InputRows, rows: Rows, offset: int, limit: int) -> list[ValueNode]:
        lender = (rows.lender[0], rows.lender[1]) if rows.lender and isinstance(rows.lender[0], Row) else None
        return [self.entry(replace(row, lender=lender), part.term) for row in rows.page(offset, limit)]

    def _groups(self, part: InputRows, values: Step, offset: int, limit: int) -> list[ValueNode]:
        groups: list[ValueNode] = []
        for found in self.search.fetch(values, values.fields, values.fields, limit, offset):
            (value,), field = found.values(), part.term.field
            assert field is not None
            same = [replace(part, rows=part.rows.having(field, value))]
            facts = (self.model, field.name, value, (*self.key, value.text), field.pii)
            groups.append(SetNode("group", *facts, search=self.search, find=same.copy, entry=self.entry))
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


def set_node(finder: RowFinder, row: Row, term: Term, facts: dict[str, Any], entry: Entry) -> ValueNode:
    """Makes the node for a term that is computed from a set of rows. Those are fetched only when it is asked."""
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

    def find() -> list[InputRows]:
        return [
            InputRows(rows, rows.plan.terms[want], want.role)
            for lookup, rows in finder.members(row, term)
            for want in lookup.wants
            if want.of is term.field
        ]

    kind = "window" if isinstance(step, Window) else "aggregate" if call else "group"
    facts |= {"expression": call.expr.label() if call else None, "context": context}
    facts["pii"] = facts["pii"] or bool(call and call.name != "count" and call.expr.pii)
    return SetNode(kind, **facts, search=finder.search, find=find, entry=entry, call=call)
