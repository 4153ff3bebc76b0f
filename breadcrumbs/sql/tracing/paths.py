"""Carries a row's `ops` through a query: as a place in a list made beforehand or, past its limit, as an array."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from breadcrumbs.sql import capsule
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps import Call, Expr, Field, spelling, sql
from breadcrumbs.sql.steps.tree import Part
from breadcrumbs.sql.tracing.lookup import MAX_LISTED, Keyed, bit_union, by_place, concatenated, keyed, texts

Path = tuple[str, ...]
UNKNOWN: Path = (capsule.UNKNOWN_ROUTE,)


@dataclass(frozen=True)
class Listed:
    """A row's path, as its place in a list of all that are possible."""

    options: tuple[Path, ...]
    value: Expr | None = None  # the row's place among the options; None if all rows take the first
    unsure: bool = False  # the place is NULL where an input row's route was not known

    @property
    def place(self) -> Expr:
        return self.value or sql("0")


@dataclass(frozen=True)
class Computed:
    """A row's path, as an array that the query computes."""

    value: Expr  # the array, which may not be folded yet


Paths = Listed | Computed


class PathAlgebra:
    """What each kind of step does to paths. Listed and computed ones always come to the same `ops`."""

    def __init__(self, dialect: str) -> None:
        self.dialect, self._spell = dialect, partial(spelling.spell, dialect)

    def array(self, paths: Paths) -> Expr:
        if isinstance(paths, Computed):
            return paths.value
        return self.look_up(paths, [texts(self.dialect, path) for path in (*paths.options, UNKNOWN)])

    def look_up(self, paths: Listed, results: Sequence[Part]) -> Expr:
        """Chooses by a row's path among `results`: one for each option, then one for a route that is not known."""
        if paths.unsure:
            return by_place(self.dialect, sql("coalesce({}, {})", paths.place, str(len(paths.options))), results)
        return by_place(self.dialect, paths.place, results[:-1])

    def extend(self, paths: Paths, entries: Sequence[str]) -> Paths:
        return self.then(paths, Listed((tuple(map(capsule.shorten, entries)),))) if entries else paths

    def then(self, first: Paths, second: Paths) -> Paths:
        if isinstance(first, Listed) and isinstance(second, Listed):
            width = len(second.options)
            if len(first.options) * width <= max(MAX_LISTED, width, len(first.options)):
                options = tuple(capsule.fold(a + b) for a, b in itertools.product(first.options, second.options))
                place = first.value or second.value
                if second.value and first.value:
                    place = sql("({} * {} + {})", first.value, str(width), second.value)
                return Listed(options, place, first.unsure or second.unsure)
        return Computed(concatenated(self.dialect, (self.array(first), self.array(second))))

    def marker(self, paths: Paths) -> Expr:
        """Gives a value for the path that is never NULL, to be computed before an outer join."""
        if isinstance(paths, Computed):
            return paths.value
        return sql("coalesce({}, -1)", paths.place) if paths.unsure else paths.place

    def or_nothing(self, paths: Paths, marker: Field) -> Paths:
        """Gives the paths after an outer join, with no entries where the marker is NULL."""
        if isinstance(paths, Computed):
            return Computed(sql("coalesce({}, {})", marker, texts(self.dialect, ())))
        place = sql("coalesce({}, {})", marker, str(len(paths.options)))
        return Listed((*paths.options, ()), sql("nullif({}, -1)", place) if paths.unsure else place, paths.unsure)

    def one_of(self, branches: Sequence[Paths], column: Field) -> tuple[Paths, list[Expr]]:
        """Gives the paths of a union's rows, and what each branch must put in the column."""
        listed = [paths for paths in branches if isinstance(paths, Listed)]
        options = tuple(path for paths in listed for path in paths.options)
        if len(listed) < len(branches) or len(options) > max(MAX_LISTED, 2 * len(branches)):
            return Computed(Expr((column,))), [self.array(paths) for paths in branches]
        unsure = any(paths.unsure for paths in listed)
        if len(set(options)) == 1 and not unsure:
            return Listed(options[:1]), []
        starts = itertools.accumulate((len(paths.options) for paths in listed), initial=0)
        places = [sql("{} + {}", paths.place, str(start)) for paths, start in zip(listed, starts, strict=False)]
        return Listed(options, Expr((column,)), unsure), places

    def merge(self, paths: Paths, may_be_empty: bool, only: Expr | None = None) -> tuple[Paths, dict[Field, Call]]:
        """Gives a group's paths, and the aggregates that they need. Computed paths must be folded first."""
        found = Field("paths")
        if isinstance(paths, Computed):
            return self._flattened(found), {found: self._collect(self._spell("packed", paths.value), only)}
        different = sorted(set(paths.options))
        if len(different) == 1 and not paths.unsure and not may_be_empty:
            return Listed(tuple(different)), {}
        if 2 ** len(different) > MAX_LISTED:
            place = sql("coalesce({}, {})", paths.place, str(len(paths.options)))
            arrays = by_place(self.dialect, "e", [texts(self.dialect, path) for path in (*paths.options, UNKNOWN)])
            packed = self._spell("transform", found, self._spell("packed", arrays))
            return self._flattened(packed), {found: self._collect(place, only)}
        unknown, first = 1 << len(different), 0 if may_be_empty else 1
        bits = [*(1 << different.index(path) for path in paths.options), unknown]
        if isinstance(key := paths.value, Keyed):
            otherwise = unknown if key.otherwise is None else bits[key.otherwise]
            bit: Expr = keyed(key.route, {route: bits[n] for route, n in key.numbers}, otherwise, key.two_routes)
        else:
            bit = self.look_up(paths, list(map(str, bits)))
        subset_found, calls = bit_union(bit, only)
        options = tuple(
            capsule.merge_paths(path for bit, path in enumerate(different) if subset >> bit & 1)
            for subset in range(first, unknown)
        )
        place = sql("coalesce({}, 0)" if may_be_empty else "({} - 1)", subset_found)
        if paths.unsure:
            place = sql("case when {} < {} then {} end", place, str(len(options)), place)
        return Listed(options, place, paths.unsure), calls

    def _collect(self, value: Expr, only: Expr | None) -> Call:
        return Call("collect", self._spell("collect", value), (value,), filter=only)

    def _flattened(self, arrays: Part) -> Computed:
        return Computed(sql("coalesce({}, {})", self._spell("merged", arrays), texts(self.dialect, ())))

    def fold(self, ops: Field) -> Expr:
        """Writes SQL that does what `capsule.fold` does."""
        size, keep, prefix = self._spell("size", ops), str(capsule.MAX_OPS), spelling.text(self.dialect, capsule.FOLDED)
        older = self._spell("slice", ops, "1", sql("{} - {}", size, keep))
        last = size if dialect_named(self.dialect).slices_to_an_index else keep
        newer = self._spell("slice", ops, sql("{} - {} + 1", size, keep), last)
        start = str(len(capsule.FOLDED) + 1)
        weight = sql("case when e like {} || '%' then cast(substr(e, {}) as bigint) else 1 end", prefix, start)
        count = sql(
            "least({}, {})", self._spell("total", self._spell("transform", older, weight)), str(capsule.MAX_FOLDED)
        )
        head = self._spell("array", sql("{} || {}", prefix, self._spell("text", count)))
        return sql("case when {} <= {} then {} else {} end", size, keep, ops, concatenated(self.dialect, (head, newer)))


def held_in(paths: Paths, field: Field) -> Paths:
    return replace(paths, value=Expr((field,)))
