"""Declares what all steps have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from breadcrumbs.sql.capsule import shorten
from breadcrumbs.sql.steps.expression import Expr, Field

if TYPE_CHECKING:
    from breadcrumbs.sql.steps.render import Fragment, Renderer


@dataclass(frozen=True, eq=False, repr=False)
class Step(ABC):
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

    @abstractmethod
    def render(self, renderer: "Renderer", needed: Set[Field]) -> "Fragment":
        """SQL that offers at least those of the needed fields that this step has."""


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

    @cached_property
    def summary(self) -> str:
        """Its steps in a line, free of schema names."""
        return shorten(" ".join(self.step.summary))


def fields_of(expressions: Iterable[Expr]) -> list[Field]:
    return [f for expr in expressions for f in expr.fields]
