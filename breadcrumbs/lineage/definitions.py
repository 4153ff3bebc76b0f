"""A hash of how each column of a query is computed, the same however the SQL is laid out or its parts are named."""

import hashlib

from breadcrumbs.steps import (
    Aggregate,
    Expr,
    Field,
    Join,
    Project,
    Query,
    Reference,
    Scan,
    SetOperation,
    Step,
    Subquery,
    Window,
    walk,
)
from breadcrumbs.steps.expression import Constant, Part


def definitions(query: Query) -> tuple[dict[str, str], str]:
    """Those of the columns, and that of which rows there are."""
    if query.output is None:
        return {}, _hash(" ".join(query.sql.split()))
    hasher = _Hasher(query.output.step)
    columns = {name: hasher.field(f) for name, f in zip(query.columns, query.output.fields, strict=True)}
    return columns, hasher.rows(query.output.step)


def _hash(*texts: object) -> str:
    return hashlib.blake2b(repr(texts).encode(), digest_size=6).hexdigest()


class _Hasher:
    def __init__(self, root: Step) -> None:
        self._origin = {f: step for step in walk(root) for f in step.defined}
        self._known: dict[Field | Step, str] = {}

    def field(self, field: Field) -> str:
        if field not in self._known:
            self._known[field] = self._field(field, self._origin[field])
        return self._known[field]

    def _field(self, field: Field, step: Step) -> str:
        match step:
            case Scan():
                return _hash(step.table.name, step.columns[field].lower())
            case Project():
                return self.part(step.computed[field])
            case Aggregate() if field in step.keys:
                return self.field(step.keys[field])
            case Aggregate() | Window():
                return self.part(step.calls[field].expr)
            case Reference():
                return self.field(step.cte.output.fields[step.columns.index(field)])
            case SetOperation():
                return _hash([self.field(branch.fields[step.columns.index(field)]) for branch in step.branches])
        return _hash(step.defined.index(field), [self.part(expr) for expr in step.expressions])

    def part(self, part: Part) -> str:
        match part:
            case Field():
                return self.field(part)
            case Constant():
                return part.text
            case Subquery():
                return _hash(
                    self.part(part.lead), self.rows(part.output.step), [self.field(f) for f in part.output.fields]
                )
            case Expr():
                return self.field(part.field) if part.field else _hash([self.part(inner) for inner in part.parts])
        return part.lower()

    def rows(self, step: Step) -> str:
        if step not in self._known:
            self._known[step] = self._rows(step)
        return self._known[step]

    def _rows(self, step: Step) -> str:
        below = [self.rows(inner) for inner in step.inputs]
        match step:
            case Scan():
                return step.table.name
            case Reference():
                return self.rows(step.cte.output.step)
            case Project() | Window():
                return below[0]
            case Aggregate():
                sets = step.sets and [[self.field(key) for key in keys] for keys in step.sets]
                return _hash("group", below, sorted(map(self.field, step.keys)), sets)
            case SetOperation():
                return _hash(
                    step.kind, step.distinct, below, step.kind != "union" and [self.field(f) for f in step.columns]
                )
        kind = (step.kind, step.asof) if isinstance(step, Join) else type(step).__name__
        return _hash(kind, below, [self.part(expr) for expr in step.expressions])
