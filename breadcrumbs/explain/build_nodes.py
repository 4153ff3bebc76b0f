"""Builds the graph's node for a value in a row, skipping steps that only pass the value on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from breadcrumbs.explain.nodes import PAGE, ChoosingStep, Page, SourceNode, ValueNode
from breadcrumbs.explain.set_nodes import set_node
from breadcrumbs.rows.block import Block, relaxed
from breadcrumbs.rows.look_up_inputs import Lookup, into_groups, into_model
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.plan_reads import Term
from breadcrumbs.rows.search import DIFFERS, NOT_FOUND, Search, with_computed
from breadcrumbs.rows.selection import Row, Rows
from breadcrumbs.rows.source_cells import Cells, SourceRow, copies_of
from breadcrumbs.rows.trace_rows import NOT_TOLD_APART, dead_end, lookups
from breadcrumbs.rows.values import Value
from breadcrumbs.sql.steps import (
    Aggregate,
    Expr,
    Field,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    Subquery,
    Window,
)
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.tree import Part, part_label


@dataclass(eq=False, kw_only=True)
class Calculation(ValueNode):
    """A node for a value that is computed from other values of its row."""

    find: Callable[[], list[ValueNode]]
    free: bool

    @cached_property
    def _operands(self) -> list[ValueNode]:
        self.free = True
        return list({node.id: node for node in self.find()}.values())

    @property
    def has_inputs(self) -> bool:
        return True

    @property
    def is_free(self) -> bool:
        return self.free

    def inputs(self, offset: int = 0) -> Page:
        return Page(len(self._operands), [(node, "value") for node in self._operands[offset:]], offset)

    def collect(self, cells: Cells, seen: set[str]) -> None:
        for node in self._operands:
            node.collect_once(cells, seen)


class NodeBuilder:
    """Makes the nodes of one explanation's graph."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self._groups: dict[tuple[object, ...], list[tuple[Lookup, Rows]]] = {}
        self._found: dict[tuple[object, ...], list[Row]] = {}
        self._passed: dict[tuple[object, ...], ValueNode] = {}

    def entry(self, row: Row, term: Term) -> ValueNode:
        """The node for a row that has just been found, with what chose that row."""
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
            return self._gap(facts | {"model": end[0]}, "the whole model", end[1])
        if isinstance(term.step, Scan) and self.search.origins(term.step.table).source:
            return self._source(row, term, term.step)
        if _passes_on(term):
            key = (term.step or term.subquery, term.field, *facts["key"][2:])
            if key not in self._passed:
                self._passed[key] = self._pass_through(row, term, facts)
            return self._passed[key]
        if term.step or term.subquery:
            return set_node(row, term, facts, lambda: self._members(row, term), self.entry)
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
        free = not any(_passes_on(inner) for root in used for inner in root.below() if not self._is_source(inner))
        kind = "calculation" if term.field else "row"
        return Calculation(kind, **facts, find=lambda: [self.node(row, inner) for inner in used], free=free)

    def _is_source(self, term: Term) -> bool:
        return isinstance(term.step, Scan) and self.search.origins(term.step.table).source is not None

    def _source(self, row: Row, term: Term, scan: Scan) -> ValueNode:
        origin, column = self.search.origins(scan.table), scan.columns[term.field] if term.field else None
        assert origin.source is not None
        found = SourceRow(origin, tuple(row.values[f] for f in term.identity))
        if row.copy and not origin.source.sk:
            found = replace(found, copy=row.copy % copies_of(self.search, found))
        dataset = origin.source.dataset
        key = (dataset, column, [value.text for value in found.identity], found.copy)
        value, pii = (row.values[term.field], term.field.pii) if term.field else (None, False)
        return SourceNode("source", dataset, column or "row", value, key, pii, row=found, column=column)

    def _members(self, row: Row, term: Term) -> list[tuple[Lookup, Rows]]:
        key = (term.step, term.field, *(row.values[f] for f in term.identity))
        if term.step and key in self._groups:
            return self._groups[key]
        found = lookups(self.search, row, [term])
        return [(each, self._keep(each, row, term)) for each in found]

    def _keep(self, lookup: Lookup, row: Row, term: Term, also: Sequence[Field] = ()) -> Rows:
        plan = self.search.plan(lookup, shows_context=True)
        plan.need(also)
        return replace(self.search.keep(lookup, plan), lender=(row, term))

    def _pass_through(self, row: Row, term: Term, facts: dict[str, Any]) -> ValueNode:
        found = self._candidates(row, term)
        if isinstance(term.step, Scan):
            facts["model"] = term.step.table.name
        if not found:
            return ValueNode("no_match", **facts) if term.subquery else self._gap(facts, "the whole model", NOT_FOUND)
        if found[1:] and not term.certain:
            self.search.gap(facts["model"], "the whole model", NOT_TOLD_APART)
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

    def _candidates(self, row: Row, term: Term) -> list[Row]:
        """The rows of a page are often equal, and one search then serves them all."""
        key = (term.step or term.subquery, term.field, *(row.values[f] for f in term.identity))
        if row.copy >= len(self._found.get(key, ())):
            found = self._stored_row(row, term, term.step) if isinstance(term.step, Scan) else None
            self._found[key] = self._find(row, list(lookups(self.search, row, [term]))) if found is None else found
        return self._found[key]

    def _find(self, row: Row, candidates: Sequence[Lookup]) -> list[Row]:
        """The rows that could be this one, as far as the one that is meant and a page more."""
        found: list[Row] = []
        for lookup in candidates:
            if len(found) <= row.copy:
                plan = self.search.plan(lookup, shows_context=True)
                found += self.search.rows(with_computed(lookup.rows, plan), plan, row.copy + PAGE + 1 - len(found))
        return found

    def _stored_row(self, row: Row, term: Term, scan: Scan) -> list[Row] | None:
        """The quick ways, which rest on knowing that the row is in the stored table. None if they do not apply."""
        shape = self.search.shape(self.search.origins(scan.table))
        if shape.key is not None and shape.grouping and not any(isinstance(s, Window) for s in shape.block.steps):
            return self._stored_group(row, term, scan, shape, shape.grouping)
        deciding = shape.block.deciding
        if not any(isinstance(step, Sort) or any(test.subqueries for test in step.expressions) for step in deciding):
            return None
        found = self._find(
            row, [into_model(row, scan, shape, [term], Block(relaxed(shape.block.root), scan.table.name))]
        )
        limits = tuple(entry for step in deciding if isinstance(step, Sort) for entry in step.entries)
        return [replace(found[0], passed=limits)] if len(found) == 1 else None

    def _stored_group(self, row: Row, term: Term, scan: Scan, shape: ModelShape, step: Aggregate) -> list[Row]:
        """Reads the group's rows once, for its inputs and to compute its values again."""
        block = Block(_only_projections(shape.block.root), scan.table.name)
        lookup = into_model(row, scan, shape, [term], block)
        plan = self.search.plan(lookup)
        keys = {key: row.values[f] for f, name in scan.columns.items() if (key := (shape.key or {}).get(name))}
        results = [f for f in plan.needed if f in step.calls]
        terms = [inner for root in plan.terms.values() for inner in root.below() if inner.step is step]
        wanted = list(dict.fromkeys(inner.field for inner in terms))
        # `min` and `max` list their ties by the result, which is not known yet.
        shared = [f for f in wanted if not (f and f in step.calls and step.calls[f].name in ("min", "max"))]
        group = Row(plan, keys)
        members = next(into_groups(group, step, shared), None) if shared else None
        if members is None:
            return self._find(row, [lookup])
        read = [*step.keys.values(), *(f for result in results for f in step.calls[result].expr.fields)]
        members = replace(members, also_read=(*members.also_read, *(Expr((f,)) for f in read)))
        kept = self._keep(members, group, terms[0], read)
        parts = {Field("size"): kept.when(part.when) for part in kept.plan.terms.values()}
        counts = {f: call("count", "*", filter=next(iter(part.conditions), None)) for f, part in parts.items()}
        again = _only_projections(shape.block.root, replace(step, input=kept.kept, calls={**step.calls, **counts}))
        plan.need(counts)
        found = self.search.rows(with_computed(again, plan), plan, 2)
        for size, part in parts.items() if found else ():
            self.search.sizes[part.kept, part.tests] = int(found[0].values[size].text or 0)
        for result in shared if found else ():
            self._groups[step, result, *(found[0].values[key] for key in step.keys)] = [(members, kept)]
        passed = tuple(entry for skipped in shape.block.deciding for entry in skipped.entries)
        return [replace(each, passed=passed) for each in found]


def _only_projections(step: Step, grouping: Step | None = None) -> Step:
    if isinstance(step, Aggregate):
        return grouping or step
    below = _only_projections(step.inputs[0], grouping)
    return step.with_inputs([below]) if isinstance(step, Projection) else below


def _passes_on(term: Term) -> bool:
    """Whether it is the value of just one row beyond the block."""
    if term.subquery:
        return term.subquery.kind == "scalar"
    return isinstance(term.step, Scan | Reference) or (
        isinstance(term.step, SetOperation) and term.step.kind == "union"
    )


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
    return (
        "".join(_with_values(inner, row) for inner in part.parts) if isinstance(part, Expr) else part_label(part, False)
    )
