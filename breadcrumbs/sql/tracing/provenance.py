"""Defines what tracing is told about each input, and what it answers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from breadcrumbs.sql.capsule import TRACE, Route


@dataclass(frozen=True)
class Provenance:
    """What is known of one input's capsules before the query runs."""

    tags: Collection[str]  # the snapshots that the input is verified for
    routes: Collection[Route] | None  # those that its rows may have; None if that is not known
    stored: bool = True  # false where it has no capsule, and `routes` is the one route of all its rows
    column: str = TRACE
    certain: bool = False  # no row has another route, so a single one need not be read


@dataclass(frozen=True)
class Numbered:
    """The same rows, with a number where the capsule would be."""

    sql: str
    capsules: tuple[str, ...]  # as constants in our own SQL; the first has the number 1


@dataclass(frozen=True)
class Traced:
    """A model's SQL with the capsule added, and the routes that its rows may have."""

    sql: str
    routes: tuple[Route, ...] | None  # those that the rows may have; None if there are too many to list
    opaque: str | None
    numbered: Callable[[], Numbered] | None = field(default=None, compare=False)  # where its capsules can be listed
