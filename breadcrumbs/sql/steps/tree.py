"""Defines what a parsed query is made of: fields, expressions and steps.

An expression is SQL text in the query's own dialect, with every column resolved to a Field. A step holds expressions,
and an expression may hold a subquery's steps. The kinds of each are in `kinds.py` and `expression.py`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, Union

from breadcrumbs.sql.capsule import shorten

NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(e[+-]?\d+)?")


@dataclass(frozen=True)
class StructLayout:
    """A struct's members, and how many lists deep it lies."""

    members: tuple[str, ...]
    depth: int = 0

    def nested(self, levels: int) -> "StructLayout | None":
        """Gives the layout inside so many more lists, or fewer."""
        return StructLayout(self.members, self.depth + levels) if self.depth + levels >= 0 else None


@dataclass(frozen=True, eq=False)
class Field:
    """One value in a step's rows. A single step defines it, and the steps above pass it on."""

    name: str
    pii: bool = False
    type: str = ""  # known only for a table's own columns
    is_capsule: bool = False
    layout: StructLayout | None = None  # of a computed struct

    def renamed(self, name: str | None = None) -> "Field":
        """Makes another field like this one, under the same name or a new one."""
        return Field(self.name if name is None else name, self.pii, self.type, self.is_capsule, self.layout)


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

    @property
    def results(self) -> list[Field]:
        """The columns that its subqueries give."""
        return [f for subquery in self.subqueries for f in subquery.output.fields]

    @cached_property
    def pii(self) -> bool:
        return any(leaf.pii for leaf in (*self.leaves(), *self.results) if isinstance(leaf, Field))

    def label(self, masked: bool = False) -> str:
        """Writes it for people, the same however the SQL was laid out. Literals beside personal data print as `?`."""
        masked = masked or (not self.separate and self.pii)
        return "".join(part_label(part, masked) for part in self.parts)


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


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """Makes rows from the rows of its inputs. Steps never change: a rewrite makes new ones over the same fields."""

    entries: tuple[str, ...] = field(default=(), kw_only=True)  # what it adds to `trace.ops`

    @property
    def inputs(self) -> tuple["Step", ...]:
        return ()

    def with_inputs(self, inputs: Sequence["Step"]) -> Self:
        return self

    @property
    def defined(self) -> tuple[Field, ...]:
        """The fields that start here."""
        return ()

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return ()

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """All that a step above may read. Only grouping, set operations and CTEs hide the fields below them."""
        return (*(f for step in self.inputs for f in step.fields), *self.defined)

    @cached_property
    def outer(self) -> tuple[Field, ...]:
        """The fields that it reads from an enclosing query's row."""
        read = [*(f for step in self.inputs for f in step.outer), *fields_of(self.expressions)]
        local = {f for step in self.inputs for f in step.fields} if read else set()
        return tuple(f for f in dict.fromkeys(read) if f not in local)

    @property
    def summary(self) -> tuple[str, ...]:
        return (*(word for step in self.inputs for word in step.summary), *self.entries)


@dataclass(frozen=True, eq=False, repr=False)
class UnaryStep(Step):
    """A step with one input."""

    input: Step

    @property
    def inputs(self) -> tuple[Step, ...]:
        return (self.input,)

    def with_inputs(self, inputs: Sequence[Step]) -> Self:
        return replace(self, input=inputs[0])


@dataclass(frozen=True, eq=False)
class Output:
    """A query: a step, and which of its fields are the result's columns."""

    step: Step
    fields: tuple[Field, ...]
    names: tuple[str, ...] = ()  # given where the columns are seen from outside

    @property
    def by_name(self) -> dict[str, Field]:
        """Its fields, by the lower-case names of its columns."""
        return dict(zip(map(str.lower, self.names), self.fields, strict=True))

    @cached_property
    def summary(self) -> str:
        """Its steps in a line, free of schema names."""
        return shorten(" ".join(self.step.summary))


def sql(template: str, *parts: Part) -> Expr:
    """Makes an expression from text in which each `{}` stands for one of the parts."""
    texts = template.split("{}")
    woven = [piece for text, part in zip(texts, (*parts, ""), strict=True) for piece in (text, part)]
    return Expr(tuple(piece for piece in woven if piece != ""))


def joined(separator: str, parts: Iterable[Part]) -> Expr:
    return Expr(tuple(piece for part in parts for piece in (separator, part))[1:], separate=True)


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


def fields_of(expressions: Iterable[Expr]) -> list[Field]:
    return [f for expr in expressions for f in expr.fields]


def bare(fields: Iterable[Field]) -> list[Expr]:
    """Gives each field as an expression."""
    return [Expr((f,)) for f in fields]
