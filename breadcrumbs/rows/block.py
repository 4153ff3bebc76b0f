"""Splits a query into blocks: runs of steps that end at scans, groupings and set operations."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from breadcrumbs.sql.steps import (
    Aggregate,
    Call,
    Cte,
    Expr,
    Field,
    Filter,
    Join,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    TableFunction,
    Unnest,
    Window,
    sql,
    walk,
)
from breadcrumbs.sql.steps.binding.functions import unsteady_call
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.walk import defining_steps, made_of

BARRIERS = (Scan, Reference, Aggregate, SetOperation)
PICKS = ("lag", "lead", "first_value", "last_value", "nth_value", "first", "last")
RANKS = ("row_number", "rank", "dense_rank", "rank_dense", "ntile", "percent_rank", "cume_dist")


@dataclass(frozen=True, eq=False, repr=False)
class Marked(Projection):
    """The side of an outer join that may find no row. Its one field is NULL only then."""


@dataclass(frozen=True, eq=False, repr=False)
class Subtotals(Aggregate):
    """A grouping with several sets, whose rows say which keys they leave out."""

    flags: Mapping[Field, Field] | None = None  # for each key, 1 where it is left out


def prepare(root: Step) -> Step:
    """The same rows, with the first use of each CTE written in place and with markers to tell rows apart by."""
    inlined: set[Cte] = set()

    def visit(step: Step) -> Step:
        if isinstance(step, Reference) and step.cte not in inlined:
            inlined.add(step.cte)
            body = step.cte.output
            return Projection(visit(body.step), {f: Expr((g,)) for f, g in zip(step.columns, body.fields, strict=True)})
        step = step.with_inputs([visit(below) for below in step.inputs])
        if isinstance(step, Join):
            left = _marked(step.left) if step.kind in ("right", "full") else step.left
            return step.with_inputs([left, _marked(step.right) if step.kind in ("left", "full") else step.right])
        if isinstance(step, Aggregate) and step.sets:
            flags = {key: Field("left_out") for key in step.keys}
            calls = {**step.calls, **{flag: call("grouping", step.keys[key]) for key, flag in flags.items()}}
            return Subtotals(step.input, step.keys, calls, step.sets, flags, entries=step.entries)
        return step

    return visit(root)


def _marked(side: Step) -> Step:
    return Marked(side, {Field("matched"): sql("1")})


class Block:
    """The steps from one root down to the nearest scans, groupings and set operations."""

    def __init__(self, root: Step, model: str, place: str = "") -> None:
        self.root, self.model, self.place = root, model, place
        self.steps: dict[Step, Field | None] = {}  # each with the marker that is NULL where it gave no row
        self._visit(root, None)
        self.origins = {f: step for step in self.steps for f in step.defined}

    def _visit(self, step: Step, marker: Field | None) -> None:
        self.steps[step] = marker = step.defined[0] if isinstance(step, Marked) else marker
        if not isinstance(step, BARRIERS):
            for below in step.inputs[:1] if isinstance(step, Join) and step.only_filters else step.inputs:
                self._visit(below, marker)

    def within(self, step: Step, root: Step, branch: object = "") -> "Block":
        """The block below one of this block's steps."""
        if lent := [f for f in step.outer if isinstance(step, Aggregate | Window) and f not in root.outer]:
            # Its calls read the enclosing row, so the rows below must be given that row too.
            root = Projection(root, {Field(f.name, f.pii): Expr((f,)) for f in lent})
        return Block(root, self.model, f"{self.place}/{list(self.steps).index(step)}.{branch}")

    @property
    def deciding(self) -> list[Step]:
        """The steps that decide which rows there are."""
        kinds = (Filter, Join, Unnest, TableFunction)
        return [step for step in self.steps if isinstance(step, kinds) or (isinstance(step, Sort) and step.drops_rows)]

    def source_of(self, field: Field) -> Field:
        """The field that this one only passes on."""
        while isinstance(step := self.origins.get(field), Projection) and (inner := step.computed[field].field):
            field = inner
        return field

    def definition(self, field: Field) -> Expr | None:
        step = self.origins.get(field)
        return made_of(step, field)[0] if isinstance(step, Projection | Window | Unnest | TableFunction) else None

    @cached_property
    def all_origins(self) -> dict[Field, Step]:
        return defining_steps(self.root)

    def definitions(self, fields: Iterable[Field]) -> Iterator[Expr]:
        """Every expression that goes into the fields' values, beyond this block too, as far as stored tables."""
        seen, waiting = set(), list(fields)
        while waiting:
            if (field := waiting.pop()) not in seen and field in self.all_origins:
                seen.add(field)
                for expr in made_of(self.all_origins[field], field):
                    yield expr
                    waiting += (*expr.fields, *expr.results)

    def closure(self, fields: Iterable[Field]) -> set[Field]:
        """The fields, and all in the block that they are computed from."""
        found, waiting = set(), list(fields)
        while waiting:
            if (field := waiting.pop()) not in found:
                found.add(field)
                waiting += expr.fields if (expr := self.definition(field)) else ()
        return found


def unsteady(dialect: str, expr: Expr) -> str | None:
    """A function in the expression, or in a subquery of it, that may give another value when run again."""
    inner = (e for sub in expr.subqueries for step in walk(sub.output.step) for e in step.expressions)
    texts = (leaf for each in (expr, *inner) for leaf in each.leaves() if isinstance(leaf, str))
    return unsteady_call(dialect, " ".join(texts))


def counts_rows(window: Call) -> bool:
    """Whether its frame goes by position, so that it depends on the order among ties."""
    frame = window.over.frame.label() if window.over and window.over.frame else ""
    whole = "unbounded preceding and unbounded following" in frame
    return (frame.startswith("rows") and not whole) or "exclude current" in frame or "exclude ties" in frame


def sees_ties(window: Call) -> bool:
    return window.name in (*PICKS, "row_number", "ntile") or counts_rows(window)


def relaxed(step: Step, *, keep_filters: bool = False) -> Step:
    """For a row that is known to be stored: it passed the last limit and subqueries, which are dear to run again."""
    if isinstance(step, Sort):
        return step.input if keep_filters else relaxed(step.input)
    if isinstance(step, Filter) and not keep_filters:
        return replace(step, conditions=tuple(test for test in step.conditions if not test.subqueries))
    return replace(step, input=relaxed(step.input, keep_filters=keep_filters)) if isinstance(step, Projection) else step
