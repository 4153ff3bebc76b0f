"""Writes steps back as SQL. Every field gets a name of its own, so nothing can be ambiguous or captured."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Protocol, assert_never, runtime_checkable

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps.expression import order_by
from breadcrumbs.sql.steps.kinds import (
    Aggregate,
    Cte,
    Filter,
    Join,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    TableFunction,
    Unnest,
    Values,
    Window,
    parsed,
)
from breadcrumbs.sql.steps.tree import Constant, Expr, Field, Output, Part, Step, Subquery, fields_of

ReplaceScan = Callable[[Scan], str | None]


def to_sql(output: Output, dialect: str, replace_scan: ReplaceScan | None = None) -> str:
    """Writes a query as SQL. `replace_scan` may give a scan another relation or a parenthesised query to read."""
    return Renderer(dialect, replace_scan).statement(output)


@dataclass(frozen=True)
class Fragment:
    """A `from` and a `where`, still open to more joins and conditions."""

    source: str
    conditions: tuple[str, ...] = ()
    is_join: bool = False

    def select(self, items: Sequence[str]) -> str:
        where = " where " + " and ".join(f"({text})" for text in self.conditions) if self.conditions else ""
        return f"select {', '.join(items) or '1 as one'}\nfrom {self.source}{where}"


@runtime_checkable
class NativeRows(Protocol):
    """A step that a rewrite adds, to read rows that the engine holds. All of its text is native."""

    relation: str  # a name, or a parenthesised query
    columns: Mapping[Field, str]


class Renderer:
    """Writes one tree of steps as a statement."""

    def __init__(
        self, dialect: str, replace_scan: ReplaceScan | None = None, ctes: Mapping[Cte, Cte] | None = None
    ) -> None:
        """Starts a statement. `ctes` maps a CTE to a wider one with the same first columns, to write in its place."""
        self._rules = dialect_named(dialect)
        self._wider = ctes or {}
        self._replace_scan = replace_scan
        self._numbers = itertools.count(1)
        self._names: dict[Field, str] = {}
        self._ctes: dict[Cte, tuple[str, str]] = {}

    def name(self, field: Field) -> str:
        if field not in self._names:
            stem = re.match(r"[A-Za-z_][A-Za-z0-9_]{0,30}", field.name)
            self._names[field] = f"{stem[0] if stem else 'f'}__{next(self._numbers)}"
        return self._names[field]

    def names(self, fields: Iterable[Field], needed: Set[Field]) -> list[str]:
        return [self.name(f) for f in fields if f in needed]

    def items(self, computed: Mapping[Field, Expr]) -> list[str]:
        return [f"{self.text(expr)} as {self.name(f)}" for f, expr in computed.items()]

    def alias(self) -> str:
        return f"t__{next(self._numbers)}"

    def text(self, part: Part) -> str:
        match part:
            case str():
                return part
            case Field():
                return self.name(part)
            case Constant():
                return part.text
            case Subquery():
                names = [f"c{n}" for n in range(len(part.output.fields))]
                whole = f"{self.text(part.lead)}({self.select(part.output.step, part.output.fields, names)})"
                return f"({whole})" if part.operands else whole
        return "".join([self.text(inner) for inner in part.parts])

    def nest(self, query: str) -> Fragment:
        return Fragment(f"({query}) as {self.alias()}")

    def select(self, step: Step, fields: Sequence[Field], names: Sequence[str]) -> str:
        items = [f"{self.name(f)} as {name}" for f, name in zip(fields, names, strict=True)]
        return self.rows(step, set(fields)).select(items)

    def cte(self, cte: Cte) -> str:
        cte = self._wider.get(cte, cte)
        if cte not in self._ctes:
            body = self.select(cte.output.step, cte.output.fields, [f"c{n}" for n in range(len(cte.output.fields))])
            hint = {None: "", True: "materialized ", False: "not materialized "}[cte.materialized]
            name = self.name(Field(cte.name))
            self._ctes[cte] = name, f"{name} as {hint}({body})"
        return self._ctes[cte][0]

    def statement(self, output: Output) -> str:
        names = [self._rules.quote(name) for name in output.names] or [f"c{n}" for n in range(len(output.fields))]
        query = self.select(output.step, output.fields, names)
        definitions = ",\n".join(definition for _, definition in self._ctes.values())
        return f"with {definitions}\n{query}" if definitions else query

    def rows(self, any_step: Step, needed: Set[Field]) -> Fragment:
        """Writes SQL that offers at least those of the needed fields that the step has."""
        match step := parsed(any_step):
            case Scan():
                return self._scan(step, needed)
            case Reference():
                items = [f"c{place} as {self.name(f)}" for place, f in enumerate(step.columns) if f in needed]
                return self.nest(Fragment(self.cte(step.cte)).select(items))
            case Values() if not step.columns:
                return self.nest("select 1 as one")
            case Values():
                rows = ", ".join(f"({', '.join(map(self.text, row))})" for row in step.rows)
                return Fragment(f"(values {rows}) as {self.alias()}({', '.join(map(self.name, step.columns))})")
            case TableFunction():
                names = ", ".join(map(self.name, step.columns))
                return Fragment(f"{self.text(step.function)} as {self.alias()}({names})")
            case Filter():
                below = self.rows(step.input, {*needed, *fields_of(step.conditions)})
                return replace(below, conditions=(*below.conditions, *map(self.text, step.conditions)))
            case Projection() | Window():
                return self._with_fields(step, needed)
            case Unnest():
                return self._unnest(step, needed)
            case Join():
                return self._join(step, needed)
            case Aggregate():
                return self._groups(step, needed)
            case SetOperation():
                return self._set_operation(step, needed)
            case Sort():
                return self._sort(step, needed)
            case _:
                if isinstance(any_step, NativeRows):
                    items = [f"{name} as {self.name(f)}" for f, name in any_step.columns.items() if f in needed]
                    return self.nest(Fragment(f"{any_step.relation} as {self.alias()}").select(items))
                assert_never(step)

    def _scan(self, scan: Scan, needed: Set[Field]) -> Fragment:
        items = [f"{self._rules.quote(name)} as {self.name(f)}" for f, name in scan.columns.items() if f in needed]
        replaced = (self._replace_scan(scan) if self._replace_scan else None) or scan.table.rows
        source = replaced or self._rules.relation_name(scan.table.relation)
        return self.nest(Fragment(f"{source} as {self.alias()}").select(items))

    def _with_fields(self, step: Projection | Window, needed: Set[Field]) -> Fragment:
        computed = {f: expr for f, expr in zip(step.defined, step.expressions, strict=True) if f in needed}
        if not computed:
            return self.rows(step.input, needed)
        below = self.rows(step.input, {*needed, *fields_of(computed.values())})
        return self.nest(below.select(self.names(step.input.fields, needed) + self.items(computed)))

    def _unnest(self, step: Unnest, needed: Set[Field]) -> Fragment:
        below = self.rows(step.input, {*needed, *fields_of(step.expressions)})
        items = self.names(step.input.fields, needed)
        for fields, expr in step.generators:
            names = ", ".join(map(self.name, fields))
            items.append(f"{self.text(expr)} as {names if len(fields) == 1 else f'({names})'}")
        return self.nest(below.select(items))

    def _join(self, step: Join, needed: Set[Field]) -> Fragment:
        needed = {*needed, *fields_of(step.conditions), *step.right.outer}
        left, right = self.rows(step.left, needed), self.rows(step.right, needed)
        if left.conditions:
            left = self.nest(left.select(self.names(step.left.fields, needed)))
        if right.conditions or right.is_join:
            right = self.nest(right.select(self.names(step.right.fields, needed)))
        target = f"lateral {right.source}" if step.lateral else right.source
        if step.kind == "inner" and not step.conditions:
            return Fragment(f"{left.source} cross join {target}", is_join=True)
        on = " and ".join(f"({text})" for test in step.conditions for text in self._quick(test)) or "true"
        if step.only_filters and not self._rules.has_semi_joins:
            found = f"{'not ' * (step.kind == 'anti')}exists (select 1 from {right.source} where {on})"
            return replace(left, conditions=(found,))
        kind = (self._rules.semi_join_prefix if step.only_filters else "") + step.kind
        return Fragment(f"{left.source} {'asof ' if step.asof else ''}{kind} join {target} on {on}", is_join=True)

    def _quick(self, condition: Expr) -> list[str]:
        """Gives the condition, and one that follows from it where the engine could not otherwise join by a hash."""
        text, hashed = self.text(condition), self._rules.hashed_sameness
        sides = [part for part in condition.parts if not isinstance(part, str)]
        between = "".join(part for part in condition.parts if isinstance(part, str)).strip("() ").lower()
        if hashed and between == "is not distinct from" and len(sides) == 2 and all(Expr((s,)).fields for s in sides):
            return [hashed.format(*(f"({self.text(side)})" for side in sides)), text]
        return [text]

    def _groups(self, step: Aggregate, needed: Set[Field]) -> Fragment:
        calls = {f: call.expr for f, call in step.calls.items() if f in needed}
        below = self.rows(step.input, {*step.keys.values(), *fields_of(calls.values())})
        grouped = {key: self.name(source) for key, source in step.keys.items()}
        items = [f"{source} as {self.name(key)}" for key, source in grouped.items()] + self.items(calls)
        if step.sets is None:
            groups = ", ".join(grouped.values())
        else:
            sets = ", ".join(f"({', '.join(grouped[key] for key in keys)})" for keys in step.sets)
            groups = f"grouping sets ({sets})"
        return self.nest(below.select(items or ["count(*) as n"]) + (f" group by {groups}" if groups else ""))

    def _set_operation(self, step: SetOperation, needed: Set[Field]) -> Fragment:
        places = [place for place, f in enumerate(step.columns) if f in needed or step.kind != "union"]
        names = [self.name(step.columns[place]) for place in places]
        selects, typed_by_use = [], self._rules.types_constants_by_use
        for branch in step.branches:
            fields = [branch.fields[place] for place in places]
            rows = self.rows(branch.step, set(fields))
            values = [(typed_by_use and self._bare_constant(branch.step, f)) or self.name(f) for f in fields]
            selects.append(rows.select([f"{value} as {name}" for value, name in zip(values, names, strict=True)]))
        return self.nest(f" {step.kind}{'' if step.distinct else ' all'} ".join(selects))

    def _bare_constant(self, step: Step, field: Field) -> str | None:
        """Gives the NULL or the quoted text that the branch's own select list has for a field."""
        while isinstance(step, Projection) and field not in step.computed:
            step = step.input
        value = step.computed[field] if isinstance(step, Projection) else None
        text = self.text(value) if value and not value.fields and not value.subqueries else ""
        return text if re.fullmatch(r"null|'([^']|'')*'", text, re.IGNORECASE) else None

    def _sort(self, step: Sort, needed: Set[Field]) -> Fragment:
        below = self.rows(step.input, {*needed, *fields_of(step.expressions)})
        items = self.names(step.fields, needed) or ["1 as one"]
        if step.distinct_on:
            items[0] = f"distinct on ({', '.join(map(self.name, step.distinct_on))}) {items[0]}"
        clauses = [*([order_by(step.keys)] if step.keys else []), *([step.limit] if step.limit else [])]
        return self.nest(" ".join([below.select(items), *map(self.text, clauses)]))
