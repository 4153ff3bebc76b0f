"""Reads the figures that the evidence shows: the reported tables' first rows, and the totals of all amounts."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from breadcrumbs.engines import Warehouse
from breadcrumbs.evidence.contents import ShownFigure
from breadcrumbs.evidence.parquet import TEXT
from breadcrumbs.questions.amounts import Place, totals_of
from breadcrumbs.sql.sameness import FLOAT, SIMPLE
from breadcrumbs.sql.text import Column
from breadcrumbs.state.catalog.sealed_checksums import canonical_text, data_columns, row_digest
from breadcrumbs.state.history.store import listed
from breadcrumbs.state.ledger.builds import Record

SHOWN_ROWS = 100
LONGEST_TEXT = 200  # characters of a value


def figures_of(
    warehouse: Warehouse,
    record: Record,
    amounts: Mapping[Place, list[Place]],
    left_out: Collection[str],
    *,
    is_reported: bool,
) -> dict[int, ShownFigure | None]:
    """Gives a table's figures by their columns' places. `left_out` names numbers that are no amounts, as a key's."""
    columns, table = data_columns(warehouse, record.relation), warehouse.name(record.relation)
    summed = [c for c in columns if (record.name, c.name.lower()) in amounts and c.name not in left_out]
    totals = dict(zip(summed, totals_of(warehouse, table, summed), strict=True))
    shown = [c for c in columns if is_reported and c.name not in record.hidden]
    rows = _first_rows(warehouse, table, shown, record.pii) if shown else []
    return {
        place: ShownFigure(
            name=column.name,
            total=totals.get(column),
            made_from=amounts[record.name, column.name.lower()] if column in totals else [],
            values=[row[shown.index(column)] for row in rows] if column in shown else None,
        )
        for place, column in enumerate(columns)
        if column in totals or column in shown
    }


def _shown_text(warehouse: Warehouse, column: Column) -> str:
    return f"substr({canonical_text(warehouse, column)}, 1, {LONGEST_TEXT})"


def _first_rows(warehouse: Warehouse, table: str, columns: Sequence[Column], pii: Collection[str]) -> list[list]:
    """Reads them in an order that is always the same, and tells nothing of the personal columns."""
    open_ = [c for c in columns if c.name.lower() not in pii and (SIMPLE.fullmatch(c.type) or FLOAT.fullmatch(c.type))]
    order = ", ".join([*(f"t.{warehouse.quote(column.name)}" for column in open_), row_digest(warehouse, columns)])
    texts = ", ".join(f"{_shown_text(warehouse, column)} as breadcrumbs_{n}" for n, column in enumerate(columns))
    with warehouse.settings.printing_alike(in_utc=True):
        return [
            list(row.values())
            for row in warehouse.run(f"select {texts} from {table} as t order by {order} limit {SHOWN_ROWS}")
        ]


def untrue_figures(
    engine: Warehouse, table: str, columns: Sequence[Column], count: int, figures: Mapping[int, ShownFigure | None]
) -> Iterator[str]:
    """Names the figures that a table's rows do not bear out. A total of numbers that were kept as text is passed."""
    given = {place: figure for place, figure in figures.items() if figure}
    if any(not 0 <= place < len(columns) or columns[place].name != figure.name for place, figure in given.items()):
        yield "its columns"
        return
    summed = {columns[n]: one.total for n, one in given.items() if one.total is not None and columns[n].type != TEXT}
    found = zip(summed.items(), totals_of(engine, table, list(summed)), strict=True)
    yield from (f"the total of {column.name}" for (column, said), total in found if said != total)
    shown = {columns[place]: figure.values for place, figure in given.items() if figure.values is not None}
    if any(len(values) != min(count, SHOWN_ROWS) for values in shown.values()):
        yield "its first rows"
    elif shown and count:
        rows = ", ".join(f"({listed(row)})" for row in zip(*shown.values(), strict=True))
        stored = f"select {', '.join(_shown_text(engine, column) for column in shown)} from {table}"
        yield from ["its first rows"] if engine.run(f"from (values {rows}) except all {stored} limit 1") else []
