"""Reads all of an explanation's source cells as a stream, so that memory does not grow with their number."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from breadcrumbs.masking import Mask
from breadcrumbs.rows.fetcher import TempTable
from breadcrumbs.rows.search import Search
from breadcrumbs.rows.source_cells import Cells, Listing, describe_cells
from breadcrumbs.rows.values import Value
from breadcrumbs.sql.steps import Field, Join, Output, Projection, Scan, Sort, SortKey, Step, sql, to_sql
from breadcrumbs.sql.steps.spelling import spell

CELL_COLUMNS = ("dataset", "key", "column", "value", "snapshot", "file", "line")


def stream_cells(cells: Cells, mask: Mask, *, counted: bool) -> Iterator[dict[str, Any]]:
    """Yields each cell, or else each row that was counted, with the keys in `CELL_COLUMNS`."""
    for listing in cells.listings(counted):
        yield from _stream(cells.search, listing, mask)


def _stream(search: Search, listing: Listing, mask: Mask) -> Iterator[dict[str, Any]]:
    yield from describe_cells(search, [(row, column) for row in listing.single for column in listing.columns], mask)
    table, source = listing.origin.table, listing.origin.source
    if listing.rows is None or source is None:
        return
    step, fields, origin = _rows(listing, listing.rows)
    key = list(source.key) or list(fields)
    read = [column for column in table.columns if column.name in (*key, *listing.columns)]
    texts = {Field("text"): spell(search.dialect, "text", fields[column.name]) for column in read}
    ordered = Sort(Projection(step, texts), tuple(SortKey(sql("{}", fields[name])) for name in key))
    line_of, seen = source.line_finder and source.line_finder(), Counter[tuple[str | None, ...]]()
    rows = search.warehouse.stream(to_sql(Output(ordered, (*texts, *origin)), search.dialect))
    next(rows)
    for row in rows:
        pairs = zip(read, row, strict=False)
        values = mask.row({c.name: Value(text, c.type).python for c, text in pairs}, table.pii)
        snapshot, file, line = row[len(read) :] or (source.snapshot, source.file, None)
        if line_of:
            line = line_of([Value(text, c.type) for c, text in zip(read, row, strict=True)], seen[tuple(row)])
            seen[tuple(row)] += 1
        shared = {"dataset": source.dataset, "key": {name: values[name] for name in key}}
        for column in listing.columns:
            value = values[column] if column else None
            yield shared | {"column": column, "value": value, "snapshot": snapshot, "file": file, "line": line}


def _rows(listing: Listing, chosen: Output) -> tuple[Step, dict[str, Field], tuple[Field, ...]]:
    """Gives the source's rows, their fields by name, and those for the snapshot, file and line if it has them."""
    table, source = listing.origin.table, listing.origin.source
    assert source is not None
    if not source.sk:
        return chosen.step, {c.name: f for c, f in zip(table.columns, chosen.fields, strict=True)}, ()
    fields, sk = {column.name: Field(column.name) for column in table.columns}, Field(source.sk)
    scan = Scan(replace(table, rows=source.versions or table.rows), {f: f.name for f in (*fields.values(), sk)})
    step: Step = Join(scan, chosen.step, "semi", (sql("{} = {}", sk, chosen.fields[0]),))
    if not source.lines:
        return step, fields, ()
    lines = TempTable(source.lines, {Field(name): name for name in ("sk", "snapshot", "file", "line")})
    return Join(step, lines, "left", (sql("{} = {}", sk, lines.fields[0]),)), fields, lines.fields[1:]
