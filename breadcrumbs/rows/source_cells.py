"""Collects the source cells that an explanation reached, counts them exactly and reads them a page at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from breadcrumbs.masking import Mask
from breadcrumbs.rows.origin import Origin, Source
from breadcrumbs.rows.plan_reads import Term
from breadcrumbs.rows.search import Search
from breadcrumbs.rows.selection import Rows
from breadcrumbs.rows.values import Value
from breadcrumbs.sql.steps import (
    Aggregate,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Scan,
    SetOperation,
    Step,
    Values,
    sql,
    to_sql,
)
from breadcrumbs.sql.steps.expression import all_same
from breadcrumbs.sql.steps.tree import joined


@dataclass(frozen=True)
class SourceRow:
    """One row of a source."""

    origin: Origin
    identity: tuple[Value, ...]  # its surrogate key or, without one, all its values
    copy: int = 0  # which of several equal rows


@dataclass
class UsedRows:
    """The rows of one source in which one column was used."""

    single: dict[SourceRow, None] = field(default_factory=dict)
    sets: dict[tuple[object, ...], tuple[Rows, tuple[Field, ...]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Listing:
    """Rows of one source, and the columns that were used in all of them."""

    origin: Origin
    columns: list[str | None]
    single: list[SourceRow]
    rows: Output | None
    count: int  # of rows


class Cells:
    """The source cells and rows that one explanation has reached."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self._reached: dict[tuple[Origin, str | None], UsedRows] = {}
        self._listings: dict[bool, list[Listing]] = {}
        self._first: dict[str, Origin] = {}  # by the query for a dataset's versions, which has its columns
        self.in_several_states: set[str] = set()  # the datasets that were reached as several runs read them

    def add_row(self, row: SourceRow, column: str | None) -> None:
        row = replace(row, origin=self._shared(row.origin))
        self._reached.setdefault((row.origin, column), UsedRows()).single[row] = None

    def _shared(self, origin: Origin) -> Origin:
        """Gives one origin for all states of a dataset, so that a row which several runs read counts once."""
        source = _source(origin)
        if not source.versions:
            return origin
        if source.versions not in self._first:
            self._first[source.versions] = replace(origin, table=replace(origin.table, columns=source.columns))
        first = self._first[source.versions]
        if _source(first).snapshot != source.snapshot:
            self.in_several_states.add(source.dataset)
        return first

    def add_rows(self, rows: Rows, scan: Scan, terms: Sequence[Term]) -> None:
        origin = self._shared(self.search.origins(scan.table))
        few = rows.few() if _source(origin).sk else None
        for term in terms:
            column = scan.columns[term.field] if term.field else None
            for row in few or ():
                self.add_row(SourceRow(origin, tuple(row.values[f] for f in term.identity)), column)
            if few is None:
                reached = self._reached.setdefault((origin, column), UsedRows())
                reached.sets[rows.kept, rows.tests, scan] = rows, term.identity

    def page(self, whole_rows: bool, offset: int, limit: int) -> tuple[int, list[tuple[SourceRow, str | None]]]:
        """Gives the exact count of cells, and one page of them: by dataset, then by row."""
        total, found = 0, list[tuple[SourceRow, str | None]]()
        for listing in self.listings(whole_rows):
            width, start = len(listing.columns), max(offset - total, 0)
            total += listing.count * width
            if start < listing.count * width and len(found) < limit:
                room = limit - len(found)
                rows = self._read(listing, start // width, (start % width + room + width - 1) // width)
                found += [(row, column) for row in rows for column in listing.columns][start % width :][:room]
        return total, found

    def listings(self, whole_rows: bool) -> list[Listing]:
        if whole_rows not in self._listings:
            self._listings[whole_rows] = self._list(whole_rows)
        return self._listings[whole_rows]

    def row_queries(self, whole_rows: bool) -> dict[str, str]:
        queries: dict[str, list[str]] = {}
        for listing in self.listings(whole_rows):
            constants = tuple(tuple(v.constant(self.search.dialect) for v in row.identity) for row in listing.single)
            single = Values(tuple(Field("identity") for _ in constants[0]), constants) if constants else None
            for output in filter(None, (listing.rows, Output(single, single.columns) if single else None)):
                text = f"select * from ({to_sql(output, self.search.dialect)}) as reached"
                queries.setdefault(_source(listing.origin).dataset, []).append(text)
        return {dataset: " union ".join(texts) for dataset, texts in queries.items()}

    def _list(self, whole_rows: bool) -> list[Listing]:
        alike: dict[tuple[object, ...], tuple[Origin, UsedRows, list[str | None]]] = {}
        for (origin, column), reached in sorted(self._reached.items(), key=lambda item: _order(*item[0])):
            if (column is None) == whole_rows:
                same = (origin, frozenset(reached.single), frozenset(reached.sets))
                alike.setdefault(same, (origin, reached, []))[2].append(column)
        return [self._listing(*group) for group in alike.values()]

    def _listing(self, origin: Origin, reached: UsedRows, columns: list[str | None]) -> Listing:
        # The same order in every request, for paging. Shorter first puts numbers in their own order.
        single = sorted(reached.single, key=lambda row: ([(len(v.shown), v.shown) for v in row.identity], row.copy))
        if not reached.sets:
            return Listing(origin, columns, single, None, len(single))
        branches = []
        for rows, identity in reached.sets.values():
            step, fresh = rows.apart()
            branches.append(Output(step, tuple(fresh[f] for f in identity)))
        dialect, fields = self.search.dialect, tuple(Field("identity") for _ in branches[0].fields)
        if _source(origin).sk:
            keys = tuple((row.identity[0].constant(dialect),) for row in single)
            branches += [Output(Values((key := Field("sk"),), keys), (key,))] if keys else []
            chosen: Step = SetOperation("union", tuple(branches), fields)
            if not branches[1:] and not rows.may_repeat:
                return Listing(origin, columns, [], branches[0], rows.size())
            chosen = Aggregate(chosen, {Field("sk"): fields[0]}, {})
            return Listing(origin, columns, [], Output(chosen, chosen.fields), self.search.count(chosen))
        scan = _scan(origin)
        tests = all_same(zip(scan.columns, fields, strict=True))
        chosen = Join(scan, SetOperation("union", tuple(branches), fields), "semi", tests)
        single = [row for row in single if not self.search.count(Filter(chosen, _same(dialect, scan.fields, row)))]
        return Listing(origin, columns, single, Output(chosen, scan.fields), len(single) + self.search.count(chosen))

    def _read(self, listing: Listing, offset: int, limit: int) -> list[SourceRow]:
        rows = listing.single[offset : offset + limit]
        if listing.rows and len(rows) < limit:
            fields, skipped = listing.rows.fields, max(offset - len(listing.single), 0)
            numbered = self.search.numbered(listing.rows.step, fields, fields, limit - len(rows), skipped)
            rows += [SourceRow(listing.origin, tuple(values[f] for f in fields), copy) for values, copy in numbered]
        return rows


def describe_cells(search: Search, cells: Sequence[tuple[SourceRow, str | None]], mask: Mask) -> list[dict[str, Any]]:
    """Describes each cell as users see it, masked. A source is asked once about all of its rows."""
    details: dict[SourceRow, tuple[Mapping[str, object], Mapping[str, Any]]] = {}
    for origin in dict.fromkeys(row.origin for row, _ in cells):
        own = [(row, column) for row, column in cells if row.origin is origin]
        details |= _details(search, origin, [row for row, _ in own], {column for _, column in own if column})
    described = []
    for row, column in cells:
        source, (values, delivery) = _source(row.origin), details[row]
        shown = mask.row(values, row.origin.table.pii)
        described.append(
            {
                "dataset": source.dataset,
                "snapshot": delivery.get("snapshot", source.snapshot),
                "column": column,
                "key": {name: shown.get(name) for name in source.key or [c.name for c in row.origin.table.columns]},
                "value": shown.get(column) if column else None,
                "file": delivery.get("file", source.file),
                "line": delivery.get("line"),
                "sk": row.identity[0].python if source.sk else None,
                "copy": row.copy,
                "in_force": source.snapshot,
            }
        )
    return described


def _details(
    search: Search, origin: Origin, rows: Sequence[SourceRow], columns: set[str]
) -> dict[SourceRow, tuple[Mapping[str, object], Mapping[str, Any]]]:
    source, names = _source(origin), [column.name for column in origin.table.columns]
    if not source.sk:
        line_of = source.line_finder() if source.line_finder else lambda values, copy: None
        values = ({n: value.python for n, value in zip(names, row.identity, strict=True)} for row in rows)
        return {row: (own, {"line": line_of(row.identity, row.copy)}) for row, own in zip(rows, values, strict=True)}
    read = dict.fromkeys((source.sk, *(source.key or names), *columns))
    scan = Scan(replace(origin.table, rows=source.versions or origin.table.rows), {Field(name): name for name in read})
    keys = dict.fromkeys(row.identity[0] for row in rows)
    among = sql("{} in ({})", scan.fields[0], joined(", ", (key.constant(search.dialect) for key in keys)))
    found = {values[scan.fields[0]].text: values for values in search.fetch(Filter(scan, (among,)), scan.fields)}
    deliveries = source.deliveries([key.python for key in keys]) if source.deliveries else {}
    return {
        row: (
            {f.name: value.python for f, value in found[row.identity[0].text].items()},
            deliveries.get(row.identity[0].python, {}),
        )
        for row in rows
    }


def copies_of(search: Search, row: SourceRow) -> int:
    scan = _scan(row.origin)
    return search.count(Filter(scan, _same(search.dialect, scan.fields, row)))


def _same(dialect: str, fields: Sequence[Field], row: SourceRow) -> tuple[Expr, ...]:
    return tuple(value.test(dialect, f) for f, value in zip(fields, row.identity, strict=True))


def _scan(origin: Origin) -> Scan:
    return Scan(origin.table, {Field(column.name): column.name for column in origin.table.columns})


def _source(origin: Origin) -> Source:
    assert origin.source is not None
    return origin.source


def _order(origin: Origin, column: str | None) -> tuple[str, int]:
    names = [found.name for found in origin.table.columns]
    return _source(origin).dataset, names.index(column) if column in names else len(names)
