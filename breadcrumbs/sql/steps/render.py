"""Writes steps back as SQL. Every field gets a name of its own, so nothing can be ambiguous or captured."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

from breadcrumbs.sql.steps import spelling as dialects
from breadcrumbs.sql.steps.expression import Constant, Expr, Field, Part, Subquery
from breadcrumbs.sql.steps.step import Output, Step, fields_of

if TYPE_CHECKING:
    from breadcrumbs.sql.steps.scan import Cte, Scan

ReplaceScan = Callable[["Scan"], str | None]


def to_sql(output: Output, dialect: str, replace_scan: ReplaceScan | None = None) -> str:
    """The query as SQL. `replace_scan` may give a scan another relation or a parenthesised query to read."""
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


class Renderer:
    """Writes one tree of steps as a statement."""

    def __init__(
        self, dialect: str, replace_scan: ReplaceScan | None = None, ctes: Mapping["Cte", "Cte"] | None = None
    ) -> None:
        """`ctes` maps a CTE to a wider one, which starts with the same columns, to be written in its place."""
        self.dialect = dialect
        self._wider = ctes or {}
        self._replace_scan = replace_scan
        self._numbers = itertools.count(1)
        self._names: dict[Field, str] = {}
        self._ctes: dict[Cte, tuple[str, str]] = {}

    def quote(self, name: str) -> str:
        return dialects.quote(self.dialect, name)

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

    def relation(self, scan: "Scan") -> str:
        replaced = (self._replace_scan(scan) if self._replace_scan else None) or scan.table.rows
        return f"{replaced or dialects.relation_name(self.dialect, scan.table.relation)} as {self.alias()}"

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
        return step.render(self, set(fields)).select(items)

    def extend(self, step: Step, computed: Mapping[Field, Expr], needed: Set[Field]) -> Fragment:
        """The step's rows with more fields."""
        if not computed:
            return step.render(self, needed)
        below = step.render(self, {*needed, *fields_of(computed.values())})
        return self.nest(below.select(self.names(step.fields, needed) + self.items(computed)))

    def cte(self, cte: "Cte") -> str:
        cte = self._wider.get(cte, cte)
        if cte not in self._ctes:
            body = self.select(cte.output.step, cte.output.fields, [f"c{n}" for n in range(len(cte.output.fields))])
            hint = {None: "", True: "materialized ", False: "not materialized "}[cte.materialized]
            name = self.name(Field(cte.name))
            self._ctes[cte] = name, f"{name} as {hint}({body})"
        return self._ctes[cte][0]

    def statement(self, output: Output) -> str:
        names = [self.quote(name) for name in output.names] or [f"c{n}" for n in range(len(output.fields))]
        query = self.select(output.step, output.fields, names)
        definitions = ",\n".join(definition for _, definition in self._ctes.values())
        return f"with {definitions}\n{query}" if definitions else query
