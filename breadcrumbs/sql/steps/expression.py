"""Defines expressions: SQL text in the query's own dialect, with every column reference resolved to a Field."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Union

if TYPE_CHECKING:
    from breadcrumbs.sql.steps.step import Output

NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(e[+-]?\d+)?")


@dataclass(frozen=True)
class StructLayout:
    """A struct's members, and how many lists deep it lies."""

    members: tuple[str, ...]
    depth: int = 0

    def nested(self, levels: int) -> "StructLayout | None":
        """The layout inside so many more lists, or fewer."""
        return StructLayout(self.members, self.depth + levels) if self.depth + levels >= 0 else None


@dataclass(frozen=True, eq=False)
class Field:
    """One value in a step's rows. A single step defines it, and the steps above pass it on."""

    name: str
    pii: bool = False
    type: str = ""  # known only for a table's own columns
    is_capsule: bool = False
    layout: StructLayout | None = None  # of a computed struct

    def renamed(self, name: str) -> "Field":
        return Field(name, self.pii, self.type, self.is_capsule, self.layout)


@dataclass(frozen=True)
class Constant:
    """A literal, exactly as it was written."""

    text: str
    private: bool = field(default=False, compare=False)  # it prints as `?` wherever it stands


Part = Union[str, Field, Constant, "Expr", "Subquery"]


@dataclass(frozen=True)
class Expr:
    """A piece of SQL, as text and the fields and subqueries within it."""

    parts: tuple[Part, ...]
    # Its nested expressions are not compared with one another, as in `a and b`, so each is masked on its own.
    separate: bool = field(default=False, compare=False, kw_only=True)

    @property
    def field(self) -> Field | None:
        """The field, if the expression is nothing more."""
        only = self.parts[0] if len(self.parts) == 1 else None
        return only.field if isinstance(only, Expr) else only if isinstance(only, Field) else None

    def leaves(self) -> Iterator[Part]:
        for part in self.parts:
            if isinstance(part, Expr):
                yield from part.leaves()
            else:
                yield part
                if isinstance(part, Subquery):
                    yield from (leaf for operand in part.operands for leaf in operand.leaves())

    @cached_property
    def subqueries(self) -> tuple["Subquery", ...]:
        return tuple(dict.fromkeys(leaf for leaf in self.leaves() if isinstance(leaf, Subquery)))

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """What it reads from the row, through correlated subqueries too."""
        found = [leaf for leaf in self.leaves() if isinstance(leaf, Field)]
        return tuple(dict.fromkeys(found + [f for subquery in self.subqueries for f in subquery.output.step.outer]))

    @cached_property
    def pii(self) -> bool:
        return any(
            leaf.pii if isinstance(leaf, Field) else any(f.pii for f in leaf.output.fields)
            for leaf in self.leaves()
            if isinstance(leaf, Field | Subquery)
        )

    def label(self, masked: bool = False) -> str:
        """For people, and the same however the SQL was laid out. Literals beside personal data print as `?`."""
        masked = masked or (not self.separate and self.pii)
        return "".join(part_label(part, masked) for part in self.parts)


@dataclass(frozen=True)
class Choice(Expr):
    """`case`, `if` or `coalesce`: the value of the first branch whose condition holds. `else` has no condition."""

    branches: tuple[tuple[Expr | None, Expr], ...]


@dataclass(frozen=True)
class Struct(Expr):
    """An expression that makes a struct, with the expression of each member."""

    members: tuple[tuple[str, Expr], ...]  # by lower-case name
    names: tuple[str, ...] = ()  # as they were written


@dataclass(frozen=True)
class ListOf(Expr):
    """`[a, b]`, where each element is a struct or a field."""

    elements: tuple[Expr, ...]


@dataclass(frozen=True)
class ElementsOf(Expr):
    """`unnest(items)`"""

    items: Expr


@dataclass(frozen=True)
class Member(Expr):
    """`base.a.b`"""

    base: Expr
    path: tuple[str, ...]  # lower-case


@dataclass(frozen=True, eq=False)
class Subquery:
    """A query inside an expression, with the whole test that it is part of."""

    output: "Output"
    kind: str  # scalar, array, exists, in, any or all
    operands: tuple[Expr, ...] = ()  # what its columns are compared with
    operator: str = "="

    @property
    def lead(self) -> Expr:
        """The text in front of the parenthesised query."""
        if not self.operands:
            return Expr(() if self.kind == "scalar" else (f"{self.kind} ",))
        left = self.operands[0] if len(self.operands) == 1 else sql("({})", joined(", ", self.operands))
        return Expr((left, " in " if self.kind == "in" else f" {self.operator} {self.kind} "))


@dataclass(frozen=True)
class SortKey:
    """One term of an `order by`."""

    expr: Expr
    direction: str = ""  # such as " desc nulls first"

    @property
    def text(self) -> Expr:
        return Expr((self.expr, self.direction))


@dataclass(frozen=True)
class Over:
    """A window's partition, order and frame."""

    partition: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    frame: Expr | None = None

    @property
    def text(self) -> Expr:
        clauses = [sql("partition by {}", joined(", ", self.partition))] if self.partition else []
        clauses += [order_by(self.order)] if self.order else []
        return sql("over ({})", joined(" ", [*clauses, *([self.frame] if self.frame else [])]))


@dataclass(frozen=True)
class Call:
    """An aggregate or window function."""

    name: str  # lower-case
    function: Expr  # as it is written, up to `filter` and `over`
    arguments: tuple[Expr, ...] = ()
    distinct: bool = False
    order: tuple[SortKey, ...] = ()
    filter: Expr | None = None
    over: Over | None = None
    ignore_nulls: bool = False

    @cached_property
    def expr(self) -> Expr:
        parts = [self.function, *([sql("filter (where {})", self.filter)] if self.filter else [])]
        return joined(" ", [*parts, *([self.over.text] if self.over else [])])


def sql(template: str, *parts: Part) -> Expr:
    """An expression from text in which each `{}` stands for one of the parts."""
    texts = template.split("{}")
    woven = [piece for text, part in zip(texts, (*parts, ""), strict=True) for piece in (text, part)]
    return Expr(tuple(piece for piece in woven if piece != ""))


def joined(separator: str, parts: Iterable[Part]) -> Expr:
    return Expr(tuple(piece for part in parts for piece in (separator, part))[1:], separate=True)


def order_by(keys: Iterable[SortKey]) -> Expr:
    return sql("order by {}", joined(", ", (key.text for key in keys)))


def call(name: str, *arguments: Part, filter: Expr | None = None, over: Over | None = None) -> Call:
    exprs = tuple(part if isinstance(part, Expr) else Expr((part,)) for part in arguments)
    return Call(name, sql(name + "({})", joined(", ", exprs)), exprs, filter=filter, over=over)


def part_label(part: Part, masked: bool) -> str:
    match part:
        case Field():
            return part.name
        case Constant():
            return "?" if masked or part.private else part.text
        case Expr():
            return part.label(masked)
        case Subquery():
            return f"{part.lead.label(masked)}({'select ?' if masked else part.output.summary})"
    return NUMBER.sub("?", part.lower()) if masked else part.lower()
