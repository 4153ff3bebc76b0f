"""Compares one model's tables on the two sides, in the engine. Nothing here is masked yet."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from breadcrumbs.audit.columns import NUMBER, ColumnDifference, Totals, aligned, column_differences
from breadcrumbs.declared.manifest import Node
from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.review.result import ADDED, DIFFERENT, REMOVED, SAME, UNKNOWN, ModelReview, MovedRow, MovedValue, minus
from breadcrumbs.review.sides import Side
from breadcrumbs.runs.compare.diff_rows import Difference, counted, difference
from breadcrumbs.runs.compare.last_digits import beyond_last_digits
from breadcrumbs.runs.compare.row_keys import first_key, row_key
from breadcrumbs.runs.compare.unsteady_columns import stamps, sums
from breadcrumbs.sql.analysis.changes import NET, Change
from breadcrumbs.sql.sameness import FLOAT, INTEGER, exact_columns, sort_keys
from breadcrumbs.sql.text import Column, quote
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.results import Rows

Key = Sequence[str]
MOST_MOVED = 10
HALF_A_CENT = 0.005
PAIRED, SIZE = "breadcrumbs_paired", "breadcrumbs_size"


@dataclass(frozen=True)
class Compared:
    """How a model differs, and what of that its readers can see."""

    review: ModelReview
    change: Change | None
    ignored: Sequence[str] = ()  # columns that only say when a row was written
    blurred: Sequence[str] = ()  # sums so large that the last digits, which were left out, would show in a report


def on_one_side(warehouse: Warehouse, before: Record | None, after: Record | None) -> Compared:
    """Describes a model that the change adds or removes."""
    record = before or after
    assert record is not None
    old, new = (Totals.of(warehouse, one) if one and one.columns else Totals(rows=0) for one in (before, after))
    counts = (new.rows, 0, old.rows, Rows(column_differences(old, new, None)))
    found = ModelReview(record.name, REMOVED if before else ADDED, *counts, rows_before=old.rows, rows_after=new.rows)
    return Compared(found, Change(found.verdict))


@dataclass
class Comparer:
    """Compares the models that both sides have."""

    builds: Builds  # of both sides, and of what they read
    sides: tuple[Side, Side]

    def compare(self, warehouse: Warehouse, before: Record, after: Record, pii: Collection[str]) -> Compared:
        ignored, is_retyped = self._stamps(before, after), _types(before) != _types(after)
        old, new, columns = aligned(before, after, ignored)
        totals = Totals.of(warehouse, before), Totals.of(warehouse, after)
        found = ModelReview(after.name, DIFFERENT, rows_before=totals[0].rows, rows_after=totals[1].rows)
        if not columns:
            verdict = DIFFERENT if is_retyped or found.rows_before != found.rows_after else UNKNOWN
            found = replace(found, verdict=verdict, columns=Rows(column_differences(*totals, None)))
            return Compared(found, Change("no column can be compared"), ignored)
        key = self._key(before, after, columns)
        exact = difference(warehouse, old, new, columns, key)
        rows = self._beyond_last_digits(warehouse, exact, (before, after), columns, key)
        values = {**rows.values, **dict.fromkeys(ignored)} if key or rows.is_empty else None
        listed = column_differences(*totals, values, came_or_went=bool(rows.added or rows.removed))
        is_reordered = not is_retyped and list(_types(before)) != list(_types(after))
        was = {column.name.lower(): column.name for column in before.columns}
        respelt = [
            f"{was[name]} is now {c.name}" for c in after.columns if was.get(name := c.name.lower(), c.name) != c.name
        ]
        is_reshaped = is_retyped or is_reordered or bool(respelt)
        blurred = _blurred(warehouse, exact, columns) if rows.is_empty and not exact.is_empty else []
        notes = {
            "Differences in the last digits of floating-point sums are left out.": rows is not exact,
            "Its columns come in another order.": is_reordered,
            f"A column's name has another case: {', '.join(respelt)}.": respelt,
            "It has no known key, so a changed row counts as removed and added.": not (key or rows.is_empty),
        }
        found = replace(
            found,
            verdict=DIFFERENT if is_reshaped or not rows.is_empty else SAME,
            added=rows.added,
            changed=rows.changed,
            removed=rows.removed,
            columns=Rows(listed),
            key=list(key),
            moved=Rows(() if rows.is_empty else _moved_most(warehouse, rows, columns, key, _lead(listed, key, pii))),
            notes=[note for note, holds in notes.items() if holds],
        )
        is_collated = warehouse.catalog.collations(old) != warehouse.catalog.collations(new)
        if respelt or list(_types(before)) != list(_types(after)) or is_collated or exact.added or exact.removed:
            return Compared(found, Change("its rows or columns differ"), ignored, blurred)
        reached = frozenset([*exact.values, *ignored, *dict(_types(before).items() ^ _types(after).items())])
        return Compared(found, Change("its values differ", reached) if reached else None, ignored, blurred)

    def _beyond_last_digits(
        self, warehouse: Warehouse, exact: Difference, of: Sequence[Record], columns: Sequence[Column], key: Key
    ) -> Difference:
        """Leaves out what only the order of a sum's terms can have moved. Gives `exact` itself if that is nothing."""
        if not (exact.added or exact.changed):
            return exact
        unsteady = set.intersection(*(sums(self.builds, record.afresh, {}) for record in of))
        if not (others := beyond_last_digits(warehouse, f"select * from {exact.rows}", columns, unsteady)):
            return exact
        rows = counted(warehouse, warehouse.scratch(others, lasting=True), columns, key)
        return exact if (rows.added, rows.changed) == (exact.added, exact.changed) else rows

    def _stamps(self, before: Record, after: Record) -> list[str]:
        if not (before.sql and after.sql):
            return []
        pairs = zip(self.sides, (before, after), strict=True)
        one, other = (stamps(side.project.manifest, self.builds, record.afresh, {}) for side, record in pairs)
        return sorted(one & other)

    def _key(self, before: Record, after: Record, columns: Sequence[Column]) -> tuple[str, ...]:
        """Takes the later side's key, or else the earlier's."""
        for side, record in zip(reversed(self.sides), (after, before), strict=True):
            node = side.nodes.get(record.name) or self.sides[1].nodes[record.name]
            query = self.builds.query(record.afresh) if record.sql else None
            if key := _version_key(node, columns) or row_key(
                side.project.manifest, node, record.but(columns=(*columns,)), query
            ):
                return key
        return ()


def _blurred(warehouse: Warehouse, found: Difference, columns: Sequence[Column]) -> list[str]:
    """Names the floating-point columns that moved by half a cent, in rows that are equal in all the others."""
    floats = [column for column in columns if FLOAT.fullmatch(column.type)]
    rest = exact_columns([column for column in columns if column not in floats])
    moves = ", ".join(f"abs(sum({NET} * cast({quote(c.name)} as double))) as c{n}" for n, c in enumerate(floats))
    most = ", ".join(f"max(c{n}) >= {HALF_A_CENT} as c{n}" for n in range(len(floats)))
    grouped = f"select {moves} from {found.rows}" + (f" group by {rest}" if rest else "")
    [shows] = warehouse.query(f"select {most} from ({grouped}) as moves")
    return [column.name for n, column in enumerate(floats) if shows[f"c{n}"]]


def _version_key(node: Node, columns: Sequence[Column]) -> tuple[str, ...]:
    name = (node.config.get("snapshot_meta_column_names") or {}).get("dbt_scd_id") or "dbt_scd_id"
    return first_key([[name]], columns) if node.kind == "snapshot" else ()


def _types(record: Record) -> dict[str, str]:
    return {column.name.lower(): column.type for column in record.columns}


def _lead(columns: Sequence[ColumnDifference], key: Key, pii: Collection[str]) -> str | None:
    """Chooses the column by which rows moved most: an amount before a count, and the one whose total moved most."""

    def weight(column: ColumnDifference) -> tuple[bool, bool, bool, float]:
        gone = abs(float(minus(column.after or 0, column.before or 0) or 0))
        return bool(column.changed), column.differs, not INTEGER.fullmatch(column.type_after or ""), gone

    left_out = {*pii, *map(str.lower, key)}
    numbers = (c for c in columns if NUMBER.fullmatch(c.type_before or "") and NUMBER.fullmatch(c.type_after or ""))
    lead = max((column for column in numbers if column.name.lower() not in left_out), key=weight, default=None)
    return lead.name if lead else None


def _moved_most(
    warehouse: Warehouse, found: Difference, columns: Sequence[Column], key: Key, lead: str | None
) -> Iterator[MovedRow]:
    """Yields the rows that moved most. Without a key, two that differ only in numbers are shown as one."""
    names = {name.lower() for name in key}
    keyed = [c for c in columns if (c.name.lower() in names if key else not NUMBER.fullmatch(c.type))]
    amount = f"coalesce(cast({quote(lead)} as double), 0)" if lead else "0"
    among = f"partition by {sort_keys(keyed)}" if keyed else ""
    is_pair = f"(count(*) over ({among}) = 2 and min({NET}) over ({among}) = -1 and max({NET}) over ({among}) = 1)"
    size = f"abs(case when {is_pair} then sum({NET} * {amount}) over ({among}) else {NET} * {amount} end)"
    ranked = f"select *, {is_pair} as {PAIRED}, {size} as {SIZE} from {found.rows}"
    order = ", ".join(filter(None, [f"{SIZE} desc", sort_keys(keyed), NET, sort_keys(columns)]))
    rows = iter(warehouse.query(f"select * from ({ranked}) as ranked order by {order} limit {2 * MOST_MOVED}"))
    for row in islice(rows, MOST_MOVED):
        old, new = (row, next(rows)) if row[PAIRED] else ({}, row) if row[NET] > 0 else (row, {})
        yield _moved_row(old, new, columns, keyed)


def _moved_row(old: Row, new: Row, columns: Sequence[Column], keyed: Sequence[Column]) -> MovedRow:
    row, names = new or old, [column.name for column in columns if column not in keyed]
    values = [
        MovedValue(name, old.get(name), new.get(name), minus(new[name] if new else 0, old[name] if old else 0))
        for name in names
        if not (old and new) or (old[name] != new[name] and repr(old[name]) != repr(new[name]))
    ]
    change = "changed" if old and new else ADDED if new else REMOVED
    return MovedRow(change, {column.name: row[column.name] for column in keyed}, values, abs(row[NET]))
