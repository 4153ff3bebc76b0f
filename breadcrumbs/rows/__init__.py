"""The query engine under every answer: which rows of a step's inputs fed which of its rows.

It takes steps and a warehouse. A `Fetcher` reads a step's rows, and a `RowSet` narrows a step to some. A `Search` goes
from rows to their inputs: one at a time with a `RowFinder`, or as sets with `trace_rows`, into `Cells`.
What the ledger says of each table is in `recorded`.
"""

from breadcrumbs.rows.block import Block
from breadcrumbs.rows.cell_stream import CELL_COLUMNS, stream_cells
from breadcrumbs.rows.fetcher import Fetcher, Found
from breadcrumbs.rows.find_rows import RowFinder, context_of, stored_value
from breadcrumbs.rows.gaps import DIFFERS, NOT_FOUND, NOT_TOLD_APART, WHOLE, Gap, step_name
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.origin import Origin, Origins, Source
from breadcrumbs.rows.plan_reads import Term
from breadcrumbs.rows.row_sets import RowSet
from breadcrumbs.rows.search import Search
from breadcrumbs.rows.selection import Row, Rows
from breadcrumbs.rows.source_cells import Cells, SourceRow, describe_cells
from breadcrumbs.rows.trace_sets import dead_end, trace_rows
from breadcrumbs.rows.values import Value

__all__ = [
    "CELL_COLUMNS",
    "DIFFERS",
    "NOT_FOUND",
    "NOT_TOLD_APART",
    "WHOLE",
    "Block",
    "Cells",
    "Fetcher",
    "Found",
    "Gap",
    "ModelShape",
    "Origin",
    "Origins",
    "Row",
    "RowFinder",
    "RowSet",
    "Rows",
    "Search",
    "Source",
    "SourceRow",
    "Term",
    "Value",
    "context_of",
    "dead_end",
    "describe_cells",
    "step_name",
    "stored_value",
    "stream_cells",
    "trace_rows",
]
