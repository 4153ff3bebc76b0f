"""Writes SQL that chooses among constants."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from breadcrumbs.sql.capsule import split_text
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps import Call, Expr, Field, spelling, sql
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.tree import Constant, Part, joined

MAX_LISTED = 64  # beyond this many possibilities, a value is computed for each row and not looked up
LONGEST_CASE = 4


@dataclass(frozen=True)
class Keyed(Expr):
    """A number that depends only on a stored route. A choice made by that number can go by the route itself."""

    route: Expr
    numbers: tuple[tuple[int, int], ...]  # route id, number
    otherwise: int | None
    two_routes: bool  # there is no third


def keyed(route: Expr, numbers: Mapping[int, int], otherwise: int | None, two_routes: bool) -> Keyed:
    text = by_value(
        route, {key: bigint(n) for key, n in numbers.items()}, "null" if otherwise is None else bigint(otherwise)
    )
    return Keyed(text.parts, route, tuple(numbers.items()), otherwise, two_routes)


def bit_union(bits: Expr, only: Expr | None) -> tuple[Expr, dict[Field, Call]]:
    """Writes the union of the bits of a group's rows, and the aggregates that it needs. It is NULL for no row."""
    if isinstance(bits, Keyed) and bits.two_routes:
        # The least and the greatest are all there can be, and cost a fraction of a `case` on every row.
        calls = {Field("route"): call(name, bits.route, filter=only) for name in ("min", "max")}
        least, greatest = (keyed(Expr((f,)), dict(bits.numbers), bits.otherwise, True) for f in calls)
        return sql("case when {} is not null then {} | {} end", next(iter(calls)), least, greatest), calls
    found = Field("bits")
    if not bits.fields and not bits.subqueries:
        return sql("case when {} > 0 then {} end", found, bits), {found: call("count", "*", filter=only)}
    return Expr((found,)), {found: call("bit_or", bits, filter=only)}


def by_value(subject: Part, results: Mapping[int, Part], otherwise: Part = "null") -> Expr:
    whens = joined(" ", (sql("when {} then {}", str(value), result) for value, result in results.items()))
    return sql("case {} {} else {} end", subject, whens, otherwise) if results else Expr((otherwise,))


def by_place(dialect: str, place: Part, results: Sequence[Part]) -> Expr:
    """Writes `results[place]`, counted from 0. The place must not be NULL."""
    if len(results) <= LONGEST_CASE or not dialect_named(dialect).has_nested_values:
        return by_value(place, dict(enumerate(results[:-1])), results[-1])
    return spelling.spell(dialect, "element", array(dialect, results), sql("{} + 1", place))


def array(dialect: str, items: Iterable[Part]) -> Expr:
    return spelling.spell(dialect, "array", joined(", ", items))


def concatenated(dialect: str, arrays: Iterable[Part]) -> Expr:
    return spelling.spell(dialect, "concat", joined(dialect_named(dialect).concat_separator, arrays))


def texts(dialect: str, values: Sequence[str]) -> Expr:
    if dialect_named(dialect).binds_lists_slowly and (split := split_text(values)):
        return Expr((Constant(split),))
    items = [spelling.text(dialect, value) for value in values]
    return array(dialect, items) if items else spelling.spell(dialect, "texts", array(dialect, ()))


def bigint(value: int) -> str:
    return f"cast({value} as bigint)"
