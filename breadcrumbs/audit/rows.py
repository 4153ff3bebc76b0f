"""Finds how the rows of one model differ between two sides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.runs.compare.diff_rows import difference
from breadcrumbs.sql.sameness import exact_columns, grouped_columns, sort_keys
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.catalog.checksums import as_common_texts, hash_sql

SAMPLE = 10  # keys
BUCKETS = 4096
MAX_FETCHED = 200_000  # hashes of rows, from each engine


@dataclass(frozen=True)
class RowDifference:
    """How many of a model's rows differ between two sides, and the first keys."""

    only_in_a: int
    only_in_b: int
    changed: int  # keys that both have, with other values
    columns: list[str] = field(default_factory=list)  # in which those differ
    keys: list[Row] = field(default_factory=list)  # the first few that differ in any way
    counted_all: bool = True  # otherwise the counts are of a part, and there are more
    values: dict[str, int] = field(default_factory=dict)  # by column: how many of the changed keys differ in it
    is_keyed: bool = False  # otherwise a row with another value counts as one that went and one that came

    @property
    def came_or_went(self) -> bool:
        return bool(self.only_in_a or self.only_in_b or not self.counted_all)

    def __bool__(self) -> bool:
        return bool(self.only_in_a or self.only_in_b or self.changed or not self.counted_all)


def in_one_engine(warehouse: Warehouse, a: str, b: str, columns: Sequence[Column], key: Sequence[str]) -> RowDifference:
    found = difference(warehouse, a, b, columns, key)
    by_name = {column.name.lower(): column for column in columns}
    shown = [by_name[name.lower()] for name in key] or columns
    distinct = f"select {grouped_columns(shown)} from {found.rows} group by {exact_columns(shown)}"
    first = f"select * from ({distinct}) as keys order by {sort_keys(shown)} limit {SAMPLE}"
    keys = [] if found.is_empty else warehouse.query(first)
    counts = found.removed, found.added, found.changed
    return RowDifference(*counts, sorted(found.values), keys, True, {**found.values}, bool(key))


@dataclass(frozen=True)
class HashedRows:
    """A table's rows as hashes, so that only those of differing buckets leave the engine."""

    warehouse: Warehouse
    table: Relation
    columns: Sequence[Column]
    key: Sequence[str]

    @property
    def _texts(self) -> dict[str, str]:
        names = (column.name.lower() for column in self.columns)
        return dict(zip(names, as_common_texts(self.warehouse, self.columns), strict=True))

    @property
    def _identity(self) -> str:
        return hash_sql(self.warehouse, [self._texts[name.lower()] for name in self.key] or list(self._texts.values()))

    def buckets(self) -> dict[int, tuple[int, int]]:
        whole = hash_sql(self.warehouse, list(self._texts.values()))
        rows = self.warehouse.run(
            f"select {self._identity} % {BUCKETS} as bucket, count(*) as n, "
            f"sum(cast({whole} as decimal(38, 0))) as total from {self.warehouse.name(self.table)} group by 1"
        )
        return {row["bucket"]: (row["n"], int(row["total"])) for row in rows}

    def rows(self, buckets: Sequence[int]) -> list[tuple[Any, ...]]:
        """Fetches each row of these buckets as its identity, a hash of each column, and then its key."""
        hashes = [self._identity, *(hash_sql(self.warehouse, [text]) for text in self._texts.values())]
        items = [*hashes, *(self.warehouse.quote(name) for name in self.key)]
        listed = ", ".join(f"{item} as c{n}" for n, item in enumerate(items))
        among = f"{self._identity} % {BUCKETS} in ({', '.join(map(str, buckets))})"
        found = self.warehouse.run(f"select {listed} from {self.warehouse.name(self.table)} where {among}")
        return [tuple(row.values()) for row in found]


def across_engines(a: HashedRows, b: HashedRows) -> RowDifference:
    first, second = a.buckets(), b.buckets()
    differing = sorted(bucket for bucket in first.keys() | second.keys() if first.get(bucket) != second.get(bucket))
    fetched, total = [], 0
    for bucket in differing:
        total += max(side.get(bucket, (0, 0))[0] for side in (first, second))
        fetched += [bucket] if total <= MAX_FETCHED else []
    if not fetched:
        return RowDifference(0, 0, 0, counted_all=not differing)
    width = 1 + len(a.columns)
    found = [side.rows(fetched) for side in (a, b)]
    in_a, in_b = (Counter(row[:width] for row in rows) for rows in found)
    went, came = in_a - in_b, in_b - in_a
    before, after = ({row[0]: row for row in rows} for rows in (went, came))
    changed = before.keys() & after.keys()
    names = [column.name.lower() for column in a.columns]
    values = Counter(name for one in changed for n, name in enumerate(names, 1) if before[one][n] != after[one][n])
    keys = {row[0]: row[width:] for rows in found for row in rows if a.key and (row[0] in before or row[0] in after)}
    sample = [dict(zip(a.key, values, strict=True)) for values in sorted(keys.values(), key=str)[:SAMPLE]]
    counts = went.total() - len(changed), came.total() - len(changed), len(changed)
    columns = [name for name in names if name in values]
    return RowDifference(*counts, columns, sample, fetched == differing, {**values}, bool(a.key))
