"""Looks up the input rows from which a step made some of its rows, for each kind of step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from breadcrumbs.rows.block import Block
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.plan_reads import Term, Want
from breadcrumbs.rows.selection import Pairs, Row, Selection
from breadcrumbs.sql.analysis.calls import ANY_ORDER, ANY_ROW, counted
from breadcrumbs.sql.analysis.prepare import prepare, subtotal_flags
from breadcrumbs.sql.steps import (
    Aggregate,
    Call,
    Expr,
    Field,
    Filter,
    Over,
    Reference,
    Scan,
    SetOperation,
    SortKey,
    Step,
    sql,
)
from breadcrumbs.sql.steps.tree import bare, joined

BY_LARGEST, BY_SMALLEST = ("arg_max", "argmax", "max_by"), ("arg_min", "argmin", "min_by")


@dataclass(frozen=True)
class Lookup:
    """A request for some rows of a block, and for some of their values."""

    block: Block
    rows: Step  # the block's rows that are meant
    wants: tuple[Want, ...]
    pairs: Pairs = ()
    also_read: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()  # in which to list the rows
    must_cover: bool = False  # each row above must be found here


def lookup(
    selected: Selection,
    block: Block,
    pairs: Pairs,
    wants: Sequence[Want],
    *,
    must_cover: bool = False,
    exact: bool = False,
) -> Lookup:
    return Lookup(block, selected.narrow(block.root, pairs, exact=exact), tuple(wants), pairs, must_cover=must_cover)


def passed_on(results: Sequence[Field | None], below: Callable[[Field], Field], role: str = "value") -> list[Want]:
    return [Want((Expr((below(result),)),) if result else (), of=result, role=role) for result in results]


def into_model(
    selected: Selection, scan: Scan, shape: ModelShape, terms: Sequence[Term], block: Block | None = None
) -> Lookup:
    results = [term.field for term in terms]
    # A set's values are checked by looking for them; a single row's are compared once it is found.
    checked = [] if isinstance(selected, Row) else [f for f in results if f and scan.columns[f] not in shape.shaky]
    pairs = [(Expr((shape.fields[scan.columns[f]],)), f) for f in dict.fromkeys((*terms[0].identity, *checked))]
    wants = passed_on(results, lambda f: shape.fields[scan.columns[f]])
    return lookup(selected, block or shape.block, pairs, wants, must_cover=True, exact=shape.key is None)


def into_cte(selected: Selection, step: Reference, terms: Sequence[Term]) -> Lookup:
    body = dict(zip(step.columns, step.cte.output.fields, strict=True))
    pairs = [(Expr((body[f],)), f) for f in terms[0].identity]
    block = selected.plan.block.within(step, prepare(step.cte.output.step))
    wants = passed_on([term.field for term in terms], body.__getitem__)
    return lookup(selected, block, pairs, wants, must_cover=True, exact=True)


def into_branches(
    selected: Selection, step: SetOperation, terms: Sequence[Term], with_context: bool
) -> Iterator[Lookup]:
    for place, branch in enumerate(step.branches):
        theirs = dict(zip(step.columns, branch.fields, strict=True))
        pairs = [(as_type_of(theirs[f], f, selected), f) for f in terms[0].identity if f in theirs]
        role = "context" if step.kind == "except" and place and not with_context else "value"
        wants = passed_on([term.field for term in terms], theirs.__getitem__, role)
        block = selected.plan.block.within(step, branch.step, place)
        yield lookup(selected, block, pairs, wants, exact=step.kind == "union")


def as_type_of(branch_field: Field, column: Field, selected: Selection) -> Expr:
    """Casts a branch's field to its union's type, since a union widens types and text must be compared as text."""
    if branch_field.type and branch_field.type == column.type:
        return Expr((branch_field,))
    kind = selected.type_of(column)
    is_untyped = "null" in kind.lower() or kind == "void"
    return Expr((branch_field,)) if is_untyped else sql("cast({} as {})", branch_field, kind)


def into_subquery(selected: Selection, term: Term) -> Lookup:
    subquery, plan = term.subquery, selected.plan
    assert subquery is not None
    shown = bare(subquery.output.fields)
    compared = list(zip(shown, map(plan.field_for, subquery.operands), strict=False))
    if subquery.operator == "=":
        pairs, tests = compared, tuple(sql("{} is not null", theirs) for theirs, _ in compared)
    else:
        pairs, tests = [], tuple(sql("{} {} {}", own, subquery.operator, theirs) for theirs, own in compared)
    place = f"{plan.block.place}/{subquery.output.summary}"
    block = Block(Filter(prepare(subquery.output.step), tests), plan.block.model, place)
    values = tuple(shown) if term.field and subquery.kind != "exists" else ()
    return lookup(selected, block, pairs, [Want(values, of=term.field)])


def into_groups(selected: Selection, step: Aggregate, results: Sequence[Field | None]) -> Iterator[Lookup]:
    block = selected.plan.block.within(step, step.input)
    for keys in dict.fromkeys(step.sets or [tuple(step.keys)]):
        groups: Selection | None = selected
        for key, flag in subtotal_flags(step).items():
            groups = groups.where(flag, int(key not in keys)) if groups else None
        if groups is None:
            continue
        pairs = [(Expr((step.keys[key],)), key) for key in keys]
        partition = (*(step.keys[key] for key in keys), *step.outer)
        wants = []
        for result in results:
            if result and result in step.calls:
                wants += inputs_of(step.calls[result], result, partition, groups if isinstance(groups, Row) else None)
            elif result is None or result in keys:
                wants += passed_on([result], step.keys.__getitem__)
        if wants:
            read = tuple(step.calls[result].expr for result in results if result and result in step.calls)
            yield replace(lookup(groups, block, pairs, wants), also_read=read or step.expressions)


def inputs_of(found: Call, result: Field, partition: tuple[Field, ...], row: Row | None) -> list[Want]:
    if found.name.startswith("grouping"):
        return []
    values, conditions = counted(found)
    eligible = sql("coalesce({}, false)", joined(" and ", [*(sql("({})", test) for test in conditions), "true"]))
    groups = (*bare(partition), eligible) if conditions else tuple(bare(partition))
    order, one_per = _deciding_order(found), None
    if found.name in ("min", "max") and len(found.arguments) == len(values) == 1:
        if row and result in row.values:
            best = row.values[result].test(row.plan.dialect, values[0])
        else:
            best = sql("({}) = {}({}) {}", values[0], found.name, values[0], Over(groups).text)
    elif order:
        rank = "cume_dist()" if found.name in ("last", "last_value") else "rank()"
        best, one_per = sql("{} {} = 1", rank, Over(groups, order).text), partition
    else:
        return [Want(values, conditions, result, one_per=partition if found.name in ANY_ROW else None)]
    others = Want(values, (*conditions, sql("not coalesce({}, false)", best)), result, "context")
    return [Want(values, (*conditions, best), result, one_per=one_per), *([others] if row else [])]


def _deciding_order(found: Call) -> tuple[SortKey, ...]:
    """Gives the order by which an aggregate such as `arg_max` picks its one row, or none if it has no such order."""
    if found.name in (*BY_LARGEST, *BY_SMALLEST) and len(found.arguments) == 2:
        return (SortKey(found.arguments[1], " desc" if found.name in BY_LARGEST else ""),)
    return found.order if found.name in ANY_ROW and found.name not in ANY_ORDER else ()
