"""Looks up the rows of a window function's frames. The engine itself says where each frame lies."""

from collections.abc import Iterator
from dataclasses import replace

from breadcrumbs.rows.look_up_inputs import Lookup, inputs_of, lookup
from breadcrumbs.rows.plan_reads import Want
from breadcrumbs.rows.selection import Row, Selection
from breadcrumbs.sql.analysis.calls import PICKS, RANKS, counted, counts_rows, tie_keys
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps import (
    Aggregate,
    Call,
    Cte,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Over,
    Projection,
    Reference,
    SortKey,
    Window,
    sql,
)
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.tree import bare, joined


def into_frames(selected: Selection, step: Window, result: Field, as_context: bool = False) -> Iterator[Lookup]:
    found, plan = step.calls[result], selected.plan
    over = found.over or Over()
    block = plan.block.within(step, step.input, list(step.calls).index(result))
    keys = [(expr, plan.field_for(expr)) for expr in tie_keys(step, result)]
    partitions = lookup(selected, block, keys[: len(over.partition)], ())
    partitions = replace(partitions, also_read=(found.expr,), order=over.order)
    if as_context or found.name in RANKS:
        ordered_by = () if as_context else tuple(key.expr for key in over.order)
        yield replace(partitions, wants=(Want(ordered_by, of=None if as_context else result),))
        return

    is_pick, is_extreme = found.name in PICKS, found.name in ("min", "max")
    values, conditions = ((found.arguments[0],), ()) if is_pick else counted(found)
    wants: tuple[Want, ...] = (Want(values, conditions, result),)
    if is_extreme and isinstance(selected, Row):
        wants, is_extreme = tuple(inputs_of(found, result, (), selected)), False
    if not (over.order or over.frame or is_pick or is_extreme):
        yield replace(partitions, wants=wants)
        return

    place, peers, first, last, value = (Field(name) for name in ("place", "peers", "first", "last", "value"))
    over = replace(over, partition=(*over.partition, *bare(step.outer)))
    ordered = Over(over.partition, over.order or (SortKey(sql("1")),))
    numbered = Window(partitions.rows, {place: call("row_number", over=ordered), peers: call("rank", over=ordered)})
    by_place = counts_rows(found) and over.frame and over.frame.label().startswith("rows")
    frame = replace(over, order=(SortKey(Expr((place,))),)) if by_place or found.name in ("lag", "lead") else over
    ends = {first: call("min", place, over=frame), last: call("max", place, over=frame)}
    if is_pick:
        ends = dict.fromkeys(ends, _same_pick(found, place, frame, plan.dialect))
    framed = Window(numbered, {**ends, value: replace(found, over=frame)})
    own = [*keys, *((Expr((f,)), f) for f in step.outer)]
    meant = selected.narrow(framed, own)

    groups = {Field("partition"): expr for expr in over.partition}
    shown = (*groups, first, last, *([value] if is_extreme else []), *([place, peers] if _excludes(over) else []))
    distinct = Aggregate(Projection(meant, groups), {f.renamed(): f for f in shown}, {})
    theirs = {f: f.renamed() for f in shown}
    frames = Reference(Cte("frames", Output(distinct, tuple(distinct.keys))), tuple(theirs.values()))
    tests = [sql("({}) is not distinct from {}", expr, theirs[f]) for f, expr in groups.items()]
    tests.append(sql("{} between {} and {}", place, theirs[first], theirs[last]))
    tests += [sql("({}) = {}", values[0], theirs[value])] if is_extreme else []
    if excluded := _excludes(over):
        other_row, other_peers = sql("{} <> {}", place, theirs[place]), sql("{} <> {}", peers, theirs[peers])
        tests.append(
            {"current": other_row, "group": other_peers}.get(excluded, sql("{} or not {}", other_peers, other_row))
        )
    yield replace(partitions, rows=Join(numbered, frames, "semi", tuple(tests)), wants=wants)
    if found.name in ("lag", "lead") and found.arguments[2:]:
        fallback = Want((found.arguments[2],), of=result)
        yield replace(partitions, rows=Filter(meant, (sql("{} is null", first),)), wants=(fallback,))


def _same_pick(found: Call, place: Field, over: Over, dialect: str) -> Call:
    """Rewrites a function such as `lag` to give the place of the row that it takes, in place of its value."""
    subject, closing = Expr((place,)), ")"
    if found.ignore_nulls:
        subject = sql("case when ({}) is not null then {} end", found.arguments[0], place)
        closing = dialect_named(dialect).ignore_nulls_ending
    arguments = joined(", ", (subject, *found.arguments[1:2]))
    order = sql(" order by {}", joined(", ", (key.text for key in found.order))) if found.order else Expr(())
    return replace(found, function=Expr((f"{found.name}(", arguments, order, closing)), over=over)


def _excludes(over: Over) -> str:
    words = over.frame.label().partition("exclude ")[2].split() if over.frame else []
    return words[0] if words and words[0] != "no" else ""
