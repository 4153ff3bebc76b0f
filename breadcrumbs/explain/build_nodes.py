"""Builds the graph's node for a value in a row, skipping steps that only pass the value on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from breadcrumbs.explain.nodes import PAGE, ChoosingStep, Page, SourceNode, ValueNode
from breadcrumbs.explain.set_nodes import set_node
from breadcrumbs.rows import (
    DIFFERS,
    NOT_FOUND,
    NOT_TOLD_APART,
    WHOLE,
    Block,
    Cells,
    Row,
    RowFinder,
    Search,
    Term,
    Value,
    dead_end,
)
from breadcrumbs.sql.steps import Expr, Field, Reference, Scan, SetOperation, Subquery
from breadcrumbs.sql.steps.tree import Part, part_label


@dataclass(eq=False, kw_only=True)
class Calculation(ValueNode):
    """A node for a value that is computed from other values of its row."""

    find: Callable[[], list[ValueNode]]
    has_inputs: bool = True

    @cached_property
    def _operands(self) -> list[ValueNode]:
        self.is_free = True
        return list({node.id: node for node in self.find()}.values())

    def inputs(self, offset: int = 0) -> Page:
        return Page(len(self._operands), [(node, "value") for node in self._operands[offset:]], offset)

    def collect(self, cells: Cells, seen: set[str]) -> None:
        for node in self._operands:
            node.collect_once(cells, seen)


class NodeBuilder:
    """Makes the nodes of one explanation's graph."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self._finder = RowFinder(search, PAGE)
        self._passed: dict[tuple[object, ...], ValueNode] = {}

    def entry(self, row: Row, term: Term) -> ValueNode:
        """Makes the node for a row that has just been found, with the steps that chose that row."""
        node = self.node(row, term)
        node.context[:0] = [found for found in _context(row) if found not in node.context]
        return node

    def node(self, row: Row, term: Term) -> ValueNode:
        facts = _facts(row, term)
        if term.matched:
            matched = row.values[term.matched].text is not None
            return self.node(row, term.inputs[0]) if matched else ValueNode("no_match", **facts)
        if term.borrowed and term.field and row.lender:
            return self.node(row.lender[0], row.lender[1].outer[term.field])
        if end := dead_end(self.search, term):
            return self._gap(facts | {"model": end[0]}, WHOLE, end[1])
        if isinstance(term.step, Scan) and self.search.is_source(term.step):
            return self._source(row, term, term.step)
        if _passes_on(term):
            key = (term.step or term.subquery, term.field, *facts["key"][2:])
            if key not in self._passed:
                self._passed[key] = self._pass_through(row, term, facts)
            return self._passed[key]
        if term.step or term.subquery:
            return set_node(self._finder, row, term, facts, self.entry)
        return self._calculation(row, term, facts)

    def _gap(self, facts: dict[str, Any], step: str, reason: str) -> ValueNode:
        self.search.gap(facts["model"], step, reason)
        return ValueNode("gap", **facts, gap=reason)

    def _calculation(self, row: Row, term: Term, facts: dict[str, Any]) -> ValueNode:
        used = [inner for inner in term.inputs if row.holds(inner.when)]
        if term.gap:
            self.search.gap(facts["model"], facts["label"], term.gap)
        if term.field is None:
            used = [inner for inner in used if not inner.matched or row.values[inner.matched].text is not None]
            if len(used) == 1:
                return self.node(row, used[0])
        facts["gap"] = term.gap
        if term.expr and term.field:
            equation = f"{_with_values(term.expr, row)} = {row.values[term.field].shown}"
            looked_at = [f for f in term.expr.fields if not any(row.plan.block.source_of(f) is t.field for t in used)]
            values = tuple((f, row.values[f]) for f in looked_at)
            context = [ChoosingStep(facts["model"], "condition", values)] if values else []
            facts |= {"expression": term.expr.label(), "equation": equation, "context": context}
        if not used:
            return ValueNode("calculation" if facts.get("context") else "constant" if term.field else "row", **facts)
        terms = (inner for root in used for inner in root.below() if not self.search.is_source(inner.step))
        is_free = not any(map(_passes_on, terms))
        kind = "calculation" if term.field else "row"
        return Calculation(kind, **facts, find=lambda: [self.node(row, inner) for inner in used], is_free=is_free)

    def _source(self, row: Row, term: Term, scan: Scan) -> ValueNode:
        origin, column = self.search.origins(scan.table), scan.columns[term.field] if term.field else None
        assert origin.source is not None
        found = self._finder.source_row(row, term, origin)
        dataset = origin.source.dataset
        key = (dataset, column, [value.text for value in found.identity], found.copy)
        value, pii = (row.values[term.field], term.field.pii) if term.field else (None, False)
        return SourceNode("source", dataset, column or "row", value, key, pii, row=found, column=column)

    def _pass_through(self, row: Row, term: Term, facts: dict[str, Any]) -> ValueNode:
        found = self._finder.candidates(row, term)
        if isinstance(term.step, Scan):
            facts["model"] = term.step.table.name
        if not found:
            return ValueNode("no_match", **facts) if term.subquery else self._gap(facts, WHOLE, NOT_FOUND)
        if found[1:] and not term.certain:
            self.search.gap(facts["model"], WHOLE, NOT_TOLD_APART)
        below = replace(found[row.copy % len(found)], lender=(row, term))
        self.search.check_ties(below)
        (inner,) = below.plan.terms.values()
        gaps = len(self.search.gaps)
        node = self.entry(below, inner)
        node.pii = node.pii or (isinstance(term.step, Scan) and facts["pii"])  # a model's own mark is not in its SQL
        widened = isinstance(term.step, SetOperation)
        if term.field and inner.field and not widened and not row.values[term.field].agrees(below.values[inner.field]):
            node.gap = node.gap or DIFFERS
            if len(self.search.gaps) == gaps:
                self.search.gap(facts["model"], facts["label"], DIFFERS)
        return node


def _passes_on(term: Term) -> bool:
    """Says whether a term is the value of just one row beyond its block."""
    if term.subquery:
        return term.subquery.kind == "scalar"
    return term.step.kind == "union" if isinstance(term.step, SetOperation) else isinstance(term.step, Scan | Reference)


def _facts(row: Row, term: Term) -> dict[str, Any]:
    block, found = row.plan.block, term.field
    place = list(block.origins).index(found) if found in block.origins else None
    lent = (each for inner in term.below() for outer in inner.outer.values() for each in outer.below())
    terms = (*term.below(), *lent)
    told_by = dict.fromkeys(f for inner in terms for f in (*inner.identity, inner.field, inner.matched) if f)
    step = list(block.steps).index(term.step) if term.step in block.steps else None
    key = (
        block.model,
        block.place,
        place,
        step,
        found and found.name,
        tuple(row.values[f].text for f in told_by),
        row.copy,
        # Equal values in a correlated query may rest on different cells of the enclosing rows.
        *([_facts(*row.lender)["key"]] if row.lender and block.root.outer else []),
    )
    value = row.values[found] if found else None
    return {
        "model": block.model,
        "label": found.name if found else "row",
        "value": value,
        "key": key,
        "pii": bool(found and found.pii),
    }


def _context(row: Row) -> Iterator[ChoosingStep]:
    block = row.plan.block
    yield from (ChoosingStep(block.model, entry) for entry in row.passed)
    for step in reversed(block.deciding):
        marker = block.steps[step]
        if step.entries and not (marker in row.values and marker and row.values[marker].text is None):
            read = dict.fromkeys(f for expr in step.expressions for f in expr.fields if f in row.values)
            yield ChoosingStep(block.model, step.entries[0], _told_apart(block, [(f, row.values[f]) for f in read]))


def _told_apart(block: Block, values: Sequence[tuple[Field, Value]]) -> tuple[tuple[Field, Value], ...]:
    """Puts its table's name before each column that shares its name, but not its value, with another."""

    def named(f: Field, value: Value) -> Field:
        step = block.all_origins.get(block.source_of(f))
        clashes = any(other.name == f.name and held.text != value.text for other, held in values)
        return f.renamed(f"{step.summary[0]}.{f.name}") if clashes and isinstance(step, Scan | Reference) else f

    return tuple((named(f, value), value) for f, value in values)


def _with_values(part: Part, row: Row) -> str:
    if isinstance(part, Subquery):
        part = row.plan.computed[Expr((part,))]
    if isinstance(part, Field):
        shown = row.values[part].shown
        return f"({shown})" if shown.startswith("-") else shown
    if isinstance(part, Expr):
        return "".join(_with_values(inner, row) for inner in part.parts)
    return part_label(part, False)
