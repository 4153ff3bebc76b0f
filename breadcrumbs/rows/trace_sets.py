"""Traces sets of rows down to their sources. They stay in the engine, in one temporary table for each step."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from breadcrumbs.rows.block import Block
from breadcrumbs.rows.gaps import NOT_FOUND, NOT_TOLD_APART, WHOLE
from breadcrumbs.rows.look_up_inputs import Lookup, into_branches, into_cte, into_groups, into_model, into_subquery
from breadcrumbs.rows.plan_reads import Term, Want
from breadcrumbs.rows.search import Search
from breadcrumbs.rows.selection import Row, Rows, Selection
from breadcrumbs.rows.source_cells import Cells
from breadcrumbs.rows.window_frames import into_frames
from breadcrumbs.sql.steps import Aggregate, Expr, Field, Join, Reference, Scan, SetOperation, Step, Values, Window
from breadcrumbs.sql.steps.expression import all_same
from breadcrumbs.sql.steps.walk import scans

MOST_QUERIES = 3000  # paths multiply through diamonds


def lookups(search: Search, selected: Selection, terms: Sequence[Term]) -> Iterator[Lookup]:
    """Yields the lookups for the input rows of terms that come from one step, other than a source."""
    step = terms[0].step
    if terms[0].subquery:
        yield into_subquery(selected, terms[0])
    elif isinstance(step, Scan):
        yield into_model(selected, step, search.shape(search.origins(step.table)), terms)
    elif isinstance(step, Reference):
        yield into_cte(selected, step, terms)
    elif isinstance(step, SetOperation):
        yield from into_branches(selected, step, terms, search.with_context)
    elif isinstance(step, Aggregate):
        yield from into_groups(selected, step, [term.field for term in terms])
    elif isinstance(step, Window):
        for term in terms:
            for result in [term.field] if term.field else step.calls:
                yield from into_frames(selected, step, result, as_context=term.field is None)


def dead_end(search: Search, term: Term) -> tuple[str, str] | None:
    """Names the model at which a stored value cannot be followed further, and why, if there is one."""
    if not isinstance(term.step, Scan):
        return None
    origin, column = search.origins(term.step.table), term.field and term.step.columns[term.field]
    if origin.source:
        return None
    if origin.gap or origin.query is None:
        return origin.table.name, origin.gap or "it has no SQL"
    if column and column not in search.shape(origin).fields:
        return origin.table.name, f"its SQL does not compute {column}"
    return None


def trace_rows(search: Search, rows: Rows, roots: Iterable[Term], cells: Cells) -> None:
    """Adds to `cells` the source cells that go into some terms, in all of the rows."""
    model = rows.plan.block.model
    by_origin: dict[tuple[object, Field | None], list[Term]] = {}
    for term in dict.fromkeys(term for root in roots for term in root.below()):
        if term.gap and rows.when(term.when).size():
            search.gap(model, term.field.name if term.field else "", term.gap)
        if term.borrowed and term.field and rows.lender:
            _trace_borrowed(search, rows.when(term.when), term.field, cells)
        elif term.whole and term.step:
            if rows.when(term.when).size():
                _trace_whole(search, term.step, model, cells)
        elif end := dead_end(search, term):
            if rows.when(term.when).size():
                search.gap(end[0], WHOLE, end[1])
        elif term.step or term.subquery:
            by_origin.setdefault((term.step or term, term.when), []).append(term)
    for (_, when), terms in by_origin.items():
        step = terms[0].step
        if isinstance(step, Scan) and search.is_source(step):
            cells.add_rows(rows.when(when), step, terms)
        elif search.queries > MOST_QUERIES:
            search.gap(model, step or "subquery", "there are too many paths to follow")
        else:
            _trace_inputs(search, rows.when(when), terms, cells)


def _trace_inputs(search: Search, rows: Rows, terms: Sequence[Term], cells: Cells) -> None:
    found = []
    for lookup in lookups(search, rows, terms):
        wants = tuple(want for want in lookup.wants if want.role == "value")
        if wants:
            lookup = replace(lookup, wants=wants)
            plan = search.plan(lookup)
            checked = lookup.must_cover or _is_union(terms[0].step)
            pairs = [(plan.field_for(theirs), own) for theirs, own in lookup.pairs] if checked else []
            lent = replace(terms[0], outer={f: term for each in terms for f, term in each.outer.items()})
            below = replace(search.keep(lookup, plan), lender=(rows, lent))
            found.append((below, pairs, checked))
    if found and all(checked for *_, checked in found):
        _check_found(search, rows, [(below, pairs) for below, pairs, _ in found], terms[0])
    for below, _, _ in found:
        trace_rows(search, below, below.plan.terms.values(), cells)


def _is_union(step: Step | None) -> bool:
    return isinstance(step, SetOperation) and step.kind == "union"


def _check_found(
    search: Search, rows: Rows, found: Sequence[tuple[Rows, list[tuple[Field, Field]]]], term: Term
) -> None:
    """Notes a gap unless every row was found again below, and a stored one as often as it is stored."""
    missing, (first, first_pairs) = rows.step, found[0]
    for below, pairs in found:
        step, fresh = below.apart()
        tests = all_same((rows.comparable(b, fresh[a]), rows.comparable(b, b)) for a, b in pairs)
        missing = Join(missing, step, "anti", tests)
    counted = [missing]
    if isinstance(term.step, Scan):
        same = [(Expr((own,)), own) for _, own in first_pairs]
        exact = search.shape(search.origins(term.step.table)).key is None
        counted += [first.step, rows.narrow(term.step, same, exact=exact) if rows.may_repeat else rows.step]
    lost, *sizes = search.counts(counted)
    if lost or len(set(sizes)) > 1:
        too_many = not lost and not term.certain and sizes[0] > sizes[1]
        search.gap(first.plan.block.model, WHOLE, NOT_TOLD_APART if too_many else NOT_FOUND)


def _trace_borrowed(search: Search, rows: Rows, field: Field, cells: Cells) -> None:
    """Traces a value that a correlated query took from the enclosing row."""
    assert rows.lender is not None
    lender, term = rows.lender
    if isinstance(lender, Row):
        constants = tuple(value.constant(search.dialect) for value in lender.values.values())
        step: Step = Values(tuple(lender.values), (constants,))
    else:
        step = lender.step
    pairs = [(Expr((f,)), f) for f in rows.plan.block.root.outer if f in step.fields]
    used = Rows(search, lender.plan, search.store(rows.narrow(step, pairs), step.fields), lender=lender.lender)
    trace_rows(search, used, [term.outer[field]], cells)


def _trace_whole(search: Search, step: Step, model: str, cells: Cells) -> None:
    for scan in scans(step):
        trace_lookup(search, Lookup(Block(scan, model), scan, (Want(),)), cells)


def trace_lookup(search: Search, lookup: Lookup, cells: Cells) -> None:
    """Fetches a lookup's rows, and adds to `cells` the source cells of all that it wants of them."""
    rows = search.keep(lookup, search.plan(lookup))
    trace_rows(search, rows, rows.plan.terms.values(), cells)
