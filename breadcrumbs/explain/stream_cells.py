"""Reads all of an explanation's source cells as a stream, so that memory does not grow with their number."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from breadcrumbs.explain.search import Search
from breadcrumbs.explain.selection import TempTable
from breadcrumbs.explain.source_cells import MASK, Listing, describe
from breadcrumbs.explain.values import Value
from breadcrumbs.steps import Field, Join, Output, Project, Scan, Sort, SortKey, Step, sql, to_sql
from breadcrumbs.steps.spelling import spell

CELL_COLUMNS = ("dataset", "key", "column", "value", "snapshot", "file", "line")


def stream_cells(search: Search, listing: Listing, mask_pii: bool) -> Iterator[dict[str, Any]]:
    """Yields each cell with the keys in `CELL_COLUMNS`."""
    yield from describe(search, ((row, column) for row in listing.single for column in listing.columns), mask_pii)
    table, source = listing.origin.table, listing.origin.source
    if listing.rows is None or source is None:
        return
    step, fields, origin = _rows(listing, listing.rows)
    key = list(source.key) or list(fields)
    read = [column for column in table.columns if column.name in (*key, *listing.columns)]
    texts = {Field("text"): spell(search.dialect, "text", fields[column.name]) for column in read}
    ordered = Sort(Project(step, texts), tuple(SortKey(sql("{}", fields[name])) for name in key))
    rows = search.warehouse.stream(to_sql(Output(ordered, (*texts, *origin)), search.dialect))
    next(rows)
    hidden = table.pii if mask_pii else ()
    for row in rows:
        pairs = zip(read, row, strict=False)
        values = {c.name: MASK if c.name.lower() in hidden else Value(text, c.type).python for c, text in pairs}
        snapshot, file, line = row[len(read) :] or (source.snapshot, source.file, None)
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
