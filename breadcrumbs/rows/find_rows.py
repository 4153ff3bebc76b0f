"""Finds the rows, one step down, from which one row's value was made."""

from collections.abc import Sequence
from dataclasses import replace

from breadcrumbs.rows.block import Block
from breadcrumbs.rows.fetcher import Found
from breadcrumbs.rows.gaps import WHOLE
from breadcrumbs.rows.look_up_inputs import Lookup, into_groups, into_model
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.origin import Origin
from breadcrumbs.rows.plan_reads import Term, Want
from breadcrumbs.rows.search import Search
from breadcrumbs.rows.selection import Row, Rows, fetch_rows
from breadcrumbs.rows.source_cells import Cells, SourceRow, copies_of
from breadcrumbs.rows.trace_sets import dead_end, lookups, trace_lookup
from breadcrumbs.sql.analysis.prepare import relaxed
from breadcrumbs.sql.steps import Aggregate, Expr, Field, Projection, Scan, Sort, Step, Window
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.tree import bare


class RowFinder:
    """Finds the input rows of single rows, and remembers them for rows that are equal."""

    def __init__(self, search: Search, page: int) -> None:
        """`page` is how many rows are shown at a time."""
        self.search, self._page = search, page
        self._groups: dict[tuple[object, ...], list[tuple[Lookup, Rows]]] = {}
        self._found: dict[tuple[object, ...], list[Row]] = {}

    def members(self, row: Row, term: Term) -> list[tuple[Lookup, Rows]]:
        """Fetches the sets of rows from which an aggregate, a window or a subquery computed the term."""
        key = (term.step, term.field, *(row.values[f] for f in term.identity))
        if term.step and key in self._groups:
            return self._groups[key]
        found = lookups(self.search, row, [term])
        return [(each, self._keep(each, row, term)) for each in found]

    def source_row(self, row: Row, term: Term, origin: Origin) -> SourceRow:
        """Names the row of a source that the term reads."""
        found = SourceRow(origin, tuple(row.values[f] for f in term.identity))
        if row.copy and not (origin.source and origin.source.sk):
            return replace(found, copy=row.copy % copies_of(self.search, found))
        return found

    def _keep(self, lookup: Lookup, row: Row, term: Term, also: Sequence[Field] = ()) -> Rows:
        plan = self.search.plan(lookup, shows_context=True)
        plan.need(also)
        return replace(self.search.keep(lookup, plan), lender=(row, term))

    def candidates(self, row: Row, term: Term) -> list[Row]:
        """Finds the rows below that the term may pass its value on from. Equal rows share one search."""
        key = (term.step or term.subquery, term.field, *(row.values[f] for f in term.identity))
        if row.copy >= len(self._found.get(key, ())):
            found = self._stored_row(row, term, term.step) if isinstance(term.step, Scan) else None
            self._found[key] = self._find(row, list(lookups(self.search, row, [term]))) if found is None else found
        return self._found[key]

    def _find(self, row: Row, candidates: Sequence[Lookup]) -> list[Row]:
        """Fetches the rows that could be this one, as far as the one that is meant and a page more."""
        found: list[Row] = []
        for lookup in candidates:
            if len(found) <= row.copy:
                plan = self.search.plan(lookup, shows_context=True)
                found += fetch_rows(self.search, plan.over(lookup.rows), plan, row.copy + self._page + 1 - len(found))
        return found

    def _stored_row(self, row: Row, term: Term, scan: Scan) -> list[Row] | None:
        """Finds a stored row in a quicker way, which rests on its being stored. Gives None if there is none."""
        shape = self.search.shape(self.search.origins(scan.table))
        if shape.key is not None and shape.grouping and not any(isinstance(s, Window) for s in shape.block.steps):
            return self._stored_group(row, term, scan, shape, shape.grouping)
        deciding = shape.block.deciding
        if not any(isinstance(step, Sort) or any(test.subqueries for test in step.expressions) for step in deciding):
            return None
        block = Block(relaxed(shape.block.root), scan.table.name)
        found = self._find(row, [into_model(row, scan, shape, [term], block)])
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
        members = replace(members, also_read=(*members.also_read, *bare(read)))
        kept = self._keep(members, group, terms[0], read)
        parts = {Field("size"): kept.when(part.when) for part in kept.plan.terms.values()}
        counts = {f: call("count", "*", filter=next(iter(part.conditions), None)) for f, part in parts.items()}
        again = _only_projections(shape.block.root, replace(step, input=kept.kept, calls={**step.calls, **counts}))
        plan.need(counts)
        found = fetch_rows(self.search, plan.over(again), plan, 2)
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


def stored_value(search: Search, scan: Scan, values: Found, copy: int, field: Field | None) -> tuple[Row, Term]:
    """Starts from a row of a stored table: gives it with the term of one of its values or, with none, of itself."""
    want = Want((Expr((field,)),) if field else ())
    everything = tuple(bare(f for f in scan.fields if f.type))
    plan = search.plan(Lookup(Block(scan, scan.table.name), scan, (want,), also_read=everything))
    return Row(plan, values, copy), plan.terms[want]


def context_of(search: Search, scan: Scan, values: Found, copy: int) -> Cells:
    """Finds all source rows that a row of a stored table rests on."""
    cells, origin = Cells(search), search.origins(scan.table)
    row, whole = stored_value(search, scan, values, copy, None)
    (term,) = whole.inputs
    if end := dead_end(search, term):
        search.gap(end[0], WHOLE, end[1])
    elif origin.source:
        cells.add_row(SourceRow(origin, tuple(values[f] for f in term.identity), copy), None)
    else:
        shape = search.shape(origin)
        block = Block(relaxed(shape.block.root, keep_filters=True), scan.table.name)
        trace_lookup(search, into_model(row, scan, shape, [term], block), cells)
    return cells
