"""Gives each cause of a changed total its own amount, and groups the rows that act together into items.

The causes are applied to the earlier data one after another, and each gets what it then moves the cell by. So the
amounts add up to the change that the data made.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby

from breadcrumbs.errors import EngineError
from breadcrumbs.questions.bridge import EXACT
from breadcrumbs.questions.changed_rows import Input
from breadcrumbs.questions.pipeline import Mixture, Pipeline
from breadcrumbs.sql.analysis.column_edges import EdgeFinder
from breadcrumbs.sql.sameness import sort_keys
from breadcrumbs.sql.steps import Field, Filter, Join, Output, walk
from breadcrumbs.sql.text import Relation, quote, quote_all

MOST_CAUSES = 1000  # since each amount takes a query
RANK = "breadcrumbs_rank"
ORDER = {"removed": 0, "quarantined": 0, "changed": 1, "added": 2}
ListedCause = tuple[Input, str, str | None, Sequence[str | None]]  # with its change, column and key's texts
JoinEnd = tuple[Input, tuple[str, ...]]  # the columns by which an input is joined


@dataclass(frozen=True)
class AppliedCause:
    """One cause, as a change to apply: a whole row of an input's ranked changes, or one cell of it."""

    input: Input
    rank: int
    stage: int  # of `ORDER`
    column: str | None


class CauseAmounts:
    """The amounts and items of causes, which are known by their places in the listing."""

    def __init__(
        self,
        pipeline: Pipeline,
        found: Mapping[Input, Relation],
        listed: Sequence[ListedCause],
        total: Callable[[Mixture], Decimal | None],
        ends: tuple[Decimal, Decimal],
    ) -> None:
        """`total` computes the cell, and `ends` is the cell with no cause and with all."""
        self._pipeline, self._total = pipeline, total
        self._ranked = {one: _ranked(one, rows) for one, rows in found.items()}
        self._steps = list(self._steps_of(listed))
        self.items = self._items()
        self._order = [place for item in self.items for place in item]
        self._levels: dict[int, Decimal | None] = {0: ends[0], len(listed): ends[1]}

    def item_of(self, place: int) -> int:
        return next(number for number, item in enumerate(self.items, 1) if place in item)

    def amount(self, places: Sequence[int]) -> Decimal | None:
        """Gives what one cause moves the cell by, or an item's causes. None if the cell cannot be computed there."""
        first = self._order.index(places[0])
        before, after = self._level(first), self._level(first + len(places))
        return None if before is None or after is None else EXACT.subtract(after, before)

    def _level(self, count: int) -> Decimal | None:
        if count not in self._levels:
            applied = [self._steps[place] for place in self._order[:count]]
            rows = {one: one.with_only(self._changes(one, applied)) for one in {step.input for step in applied}}
            try:
                self._levels[count] = self._total(self._pipeline.mixture(rows))
            except EngineError:  # the model may refuse a mixture that never existed
                self._levels[count] = None
        return self._levels[count]

    def _changes(self, one: Input, applied: Sequence[AppliedCause]) -> str:
        """Writes a table of an input's applied changes. The last row may have only some of its cells changed."""
        ranked, last = self._ranked[one], applied[-1]
        cells = {step.column for step in applied if (step.input, step.rank) == (one, last.rank)}
        whole = {step.column for step in self._steps if (step.input, step.rank) == (one, last.rank)}
        is_partial = last.input is one and cells != whole
        ranks = {step.rank for step in applied if step.input is one} - ({last.rank} if is_partial else set())
        names = f"{quote_all(column.name for column in one.columns)}, breadcrumbs_side"
        rows = f"select {names} from {ranked} where {RANK} in ({', '.join(map(str, [0, *sorted(ranks)]))})"
        if is_partial:
            old, new = (
                f"(select * from {ranked} where {RANK} = {last.rank} and breadcrumbs_side = {n})" for n in (-1, 1)
            )
            mixed = ", ".join(f"{'n' if c.name in cells else 'o'}.{quote(c.name)}" for c in one.columns)
            rows += f" union all select {names} from {old} as o"
            rows += f" union all select {mixed}, 1 from {old} as o cross join {new} as n"
        return f"({rows}) as applied"

    def _steps_of(self, listed: Sequence[ListedCause]) -> Iterator[AppliedCause]:
        for one, causes in groupby(listed, key=lambda cause: cause[0]):
            ranks = defaultdict(list)
            for rank, side, texts in self._rows(one, one.identity):
                ranks[texts, side].append(rank)
            for _, change, column, key in causes:
                alike = ranks[tuple(key), -1 if ORDER[change] == 0 else 1]
                yield AppliedCause(one, alike[0] if one.key else alike.pop(), ORDER[change], column)

    def _rows(self, one: Input, columns: Sequence[str]) -> Iterator[tuple[int, int, tuple[str | None, ...]]]:
        texts = ", ".join(f"cast({quote(name)} as varchar) as c{n}" for n, name in enumerate(columns))
        for row in one.warehouse.query(f"select {RANK}, breadcrumbs_side, {texts} from {self._ranked[one]}"):
            rank, side, *values = row.values()
            yield rank, side, tuple(values)

    def _items(self) -> list[list[int]]:
        """Puts rows that came or went together, and that a join pairs, into one item. Gives them in their order."""
        stages = {(step.input, step.rank): step.stage for step in self._steps}
        leader, headers = {row: row for row in stages}, set[Input]()

        def find(row: tuple[Input, int]) -> tuple[Input, int]:
            while leader[row] != row:
                row = leader[row]
            return row

        for link in _links(self._pipeline, list(self._ranked)):
            headers |= {one for one, columns in link if one.key and set(one.key) <= set(columns)}
            sides: dict[object, tuple[list, list]] = defaultdict(lambda: ([], []))
            for end, (one, columns) in enumerate(link):
                for rank, side, texts in self._rows(one, columns):
                    if stages.get((one, rank), 1) != ORDER["changed"] and None not in texts:
                        sides[side, texts][end].append((one, rank))
            for left, right in sides.values():
                for row in (*left, *right) if left and right else ():
                    leader[find(row)] = find(left[0])
        items = defaultdict(list)
        for place, step in enumerate(self._steps):
            items[find((step.input, step.rank))].append(place)
        ordered = (self._in_order(item, headers) for item in items.values())
        return sorted(ordered, key=lambda item: (self._steps[item[0]].stage, min(item)))

    def _in_order(self, item: list[int], headers: set[Input]) -> list[int]:
        """Has a header come before its lines, and go after them, so that each line gets its own amount."""
        steps, sizes = self._steps, Counter(self._steps[place].input for place in item)
        sign = -1 if steps[item[0]].stage == 0 else 1
        return sorted(item, key=lambda n: (sign * (steps[n].input not in headers), sign * sizes[steps[n].input]))


def _ranked(one: Input, rows: Relation) -> Relation:
    """Numbers the changed rows. The two sides of a key share a number."""
    order = sort_keys(column for column in one.columns if column.name in one.identity)
    rank = "dense_rank()" if one.key else "row_number()"
    return one.warehouse.scratch(f"select *, {rank} over (order by {order}) as {RANK} from {rows}", lasting=True)


def _links(pipeline: Pipeline, inputs: Sequence[Input]) -> Iterator[tuple[JoinEnd, JoinEnd]]:
    """Yields the pairs of these inputs that a model joins by equal columns, passed on unchanged."""
    steps, named = pipeline.new.steps, {one.record.name: one for one in inputs}
    finders = {name: EdgeFinder(output.step) for name, output in steps.items()}

    def origins(model: str, field: Field) -> Iterator[tuple[Input, str]]:
        for edge in sorted(edge for edge in finders[model].field(field) if edge.subtype == "IDENTITY"):
            if edge.table in named and any(c.name == edge.column for c in named[edge.table].columns):
                yield named[edge.table], edge.column
            elif edge.table in steps and (below := steps[edge.table].by_name.get(edge.column.lower())):
                yield from origins(edge.table, below)

    for model, output in steps.items():
        for equal in _equalities(output):
            pairs = defaultdict(list)
            for first, second in equal:
                for ends in ((a, b) for a in origins(model, first) for b in origins(model, second)):
                    (a, x), (b, y) = sorted(ends, key=lambda end: (end[0].dataset, end[1]))
                    pairs[a, b].append((x, y))
            for (a, b), columns in pairs.items():
                yield (a, tuple(x for x, _ in columns)), (b, tuple(y for _, y in columns))


def _equalities(output: Output) -> Iterator[list[tuple[Field, Field]]]:
    for step in (step for step in walk(output.step) if isinstance(step, Join | Filter)):
        tests = (test for test in step.conditions if len(test.fields) == 2)
        yield [
            (test.fields[0], test.fields[1])
            for test in tests
            if "".join(leaf for leaf in test.leaves() if isinstance(leaf, str)).strip("() ") == "="
        ]
