"""Defines the graph's nodes: one value in one row each. A node finds its inputs only when asked."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from breadcrumbs.rows import Cells, SourceRow, Value
from breadcrumbs.sql.steps import Field

PAGE = 5


@dataclass(frozen=True)
class ChoosingStep:
    """A step that only chose the row, with the values that it looked at."""

    model: str
    step: str
    values: tuple[tuple[Field, Value], ...] = ()


@dataclass(frozen=True)
class Page:
    """Some of a node's inputs, and the count of them all."""

    count: int
    entries: Sequence[tuple["ValueNode", str]]  # each with its role: value or context
    offset: int = 0
    label: str = "inputs"


@dataclass(eq=False)
class ValueNode:
    """One value in one row, as a node of an explanation's graph."""

    kind: str
    model: str
    label: str
    value: Value | None
    key: tuple[object, ...]  # the same wherever the same value of the same row is reached
    pii: bool = False
    expression: str | None = None
    equation: str | None = None
    context: list[ChoosingStep] = field(default_factory=list)
    gap: str | None = None
    has_inputs: bool = False
    is_free: bool = True  # its inputs can be listed without asking the warehouse

    @property
    def id(self) -> str:
        return hashlib.sha256(repr((self.kind, *self.key)).encode()).hexdigest()[:16]

    def inputs(self, offset: int = 0) -> Page:
        return Page(0, ())

    def collect(self, cells: Cells, seen: set[str]) -> None:
        """Adds all source cells below it, however many they are."""

    def collect_once(self, cells: Cells, seen: set[str]) -> None:
        if self.id not in seen:
            seen.add(self.id)
            self.collect(cells, seen)


@dataclass(eq=False, kw_only=True)
class SourceNode(ValueNode):
    """A node for a cell or a row of a source."""

    row: SourceRow
    column: str | None  # None for the row as a whole

    def collect(self, cells: Cells, seen: set[str]) -> None:
        cells.add_row(self.row, self.column)
