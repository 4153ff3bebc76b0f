"""Describes where a relation's rows come from: a source, a query, or something that cannot be followed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from breadcrumbs.rows.values import Value
from breadcrumbs.sql.steps import Query, Table
from breadcrumbs.sql.text import Column


@dataclass(frozen=True)
class Source:
    """A dataset at which an explanation ends, and the ways to find its rows' files and lines."""

    dataset: str
    snapshot: str | None  # the one in force
    key: Sequence[str] = ()  # without one, a row is known by all its values
    sk: str | None = None
    file: str | None = None
    versions: str | None = None  # a parenthesised query for its rows of any time, with their surrogate keys
    columns: Sequence[Column] = ()  # those of `versions`
    lines: str | None = None  # a parenthesised query for the `sk`, `snapshot`, `file` and `line` of each version
    # For surrogate keys: the `snapshot`, `file` and `line` of the delivery that brought each.
    deliveries: Callable[[Sequence[Any]], Mapping[Any, Mapping[str, Any]]] | None = None
    # Of a seed: reads its file, and gives what finds the line of a row's nth copy.
    line_finder: Callable[[], Callable[[Sequence[Value], int], int | None]] | None = None


@dataclass(frozen=True, eq=False)
class Origin:
    """A source, a model whose SQL can be followed, or neither, with the reason."""

    table: Table
    source: Source | None = None
    query: Query | None = None
    gap: str | None = None
    uncited: bool = False  # its rows only say what a run had written before, so no row rests on them


Origins = Callable[[Table], Origin]
