"""Choosing among constants in SQL."""

from collections.abc import Iterable, Mapping, Sequence

from breadcrumbs.steps import dialect as dialects
from breadcrumbs.steps.expression import Expr, Part, joined, sql

MAX_LISTED = 64  # beyond this many possibilities, a value is computed for each row and not looked up
LONGEST_CASE = 4


def by_value(subject: Part, results: Mapping[int, Part], otherwise: Part = "null") -> Expr:
    whens = joined(" ", (sql("when {} then {}", str(value), result) for value, result in results.items()))
    return sql("case {} {} else {} end", subject, whens, otherwise) if results else Expr((otherwise,))


def by_place(dialect: str, place: Part, results: Sequence[Part]) -> Expr:
    """`results[place]`, counted from 0. The place must not be NULL."""
    if len(results) <= LONGEST_CASE:
        return by_value(place, dict(enumerate(results[:-1])), results[-1])
    return dialects.spell(dialect, "element", array(dialect, results), sql("{} + 1", place))


def array(dialect: str, items: Iterable[Part]) -> Expr:
    return dialects.spell(dialect, "array", joined(", ", items))


def texts(dialect: str, values: Iterable[str]) -> Expr:
    items = [dialects.text(dialect, value) for value in values]
    return array(dialect, items) if items else dialects.spell(dialect, "texts", array(dialect, ()))


def bigint(value: int) -> str:
    return f"cast({value} as bigint)"
