"""Carries the datasets that fed a row through a query, as one bit each."""

from collections.abc import Iterable
from dataclasses import dataclass

from breadcrumbs.sql.steps import Expr, sql
from breadcrumbs.sql.steps.tree import Part
from breadcrumbs.sql.tracing.lookup import MAX_LISTED, bigint

MAX_DATASETS = 62


@dataclass(frozen=True)
class Feed:
    """Which datasets fed a row, as a bit mask."""

    options: frozenset[int] | None  # the masks that a row may have; None if there are too many to list
    value: Expr | None = None  # None if there is one option

    @property
    def mask(self) -> Expr:
        return self.value or sql(bigint(min(self.options or {0})))


def constant(mask: int) -> Feed:
    return Feed(frozenset({mask}))


def feed(options: Iterable[int] | None, value: Part) -> Feed:
    masks = None if options is None else frozenset(options)
    if masks is not None and len(masks) == 1:
        return Feed(masks)
    return Feed(
        masks if masks and len(masks) <= MAX_LISTED else None, value if isinstance(value, Expr) else Expr((value,))
    )


def both(first: Feed, second: Feed) -> Feed:
    if second.options == {0}:
        return first
    options = {a | b for a in first.options for b in second.options} if first.options and second.options else None
    if first.options and second.options and all(a | b == a for a in first.options for b in second.options):
        return first
    return feed(options, sql("({} | {})", first.mask, second.mask))


def or_nothing(source: Feed, nullable: Part) -> Feed:
    return feed(source.options and {0, *source.options}, sql("coalesce({}, 0)", nullable))


def merged(source: Feed, value: Part) -> Feed:
    """Gives the feed of one or more of the source's rows, whose masks `value` joins."""
    reached: set[int] = set()
    for mask in source.options or ():
        reached |= {mask, *(mask | other for other in reached)}
        if len(reached) > MAX_LISTED:
            break
    return feed(reached or None, value)
