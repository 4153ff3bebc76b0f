"""Parses one sheet of a workbook into the cells that hold something. openpyxl's own rows fill in every gap.

python-calamine parses faster, but gives neither formats nor formulas: `007` is 7, and an unsaved result is empty.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from breadcrumbs.deliveries.files.packing import CHUNK
from breadcrumbs.deliveries.refusal import MAX_MERGED_CELLS, MAX_SHEET_ROWS, Refusal

ROW_TAG = re.compile(rb"<(?:\w+:)?row[\s/>]")


class Cell(NamedTuple):
    """A cell that has a value or a formula."""

    value: Any
    kind: str  # `e` for an error, `str` for a formula that gave empty text
    number_format: str
    is_computed: bool


Cells = dict[int, Cell]  # by column, from 0


class _Parser(WorkSheetParser):
    """openpyxl's parser, which also says whether a result is a formula's."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        return super().parse_cell(element) | {"is_computed": element.find(FORMULA_TAG) is not None}


class Sheet:
    """A sheet of a workbook that is open for reading."""

    def __init__(self, book: Any, name: str) -> None:
        self._book, self._sheet, self._formats = book, book[name], dict[int, str]()
        self.merged: list[tuple[int, int, int, int]] = []  # left, top, right, bottom; known once the rows have ended

    def rows(self) -> Iterator[tuple[int, Cells, int]]:
        """Yields each row that is written: its number, its cells, and its width with the empty ones."""
        book, last = self._book, 0
        dates = {"epoch": book.epoch, "date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        with self._sheet._get_source() as source:
            parser = _Parser(source, self._sheet._shared_strings, data_only=True, **dates)
            try:
                for number, cells in parser.parse():
                    if number > MAX_SHEET_ROWS:
                        raise Refusal(f"the sheet {self._sheet.title} goes past the limit of {MAX_SHEET_ROWS:,} rows")
                    if number <= last:
                        raise ValueError
                    filled = (cell for cell in cells if cell["value"] not in (None, "") or cell["is_computed"])
                    found = {cell["column"] - 1: self._cell(cell) for cell in filled}
                    yield (last := number), found, cells[-1]["column"] if cells else 0
            except (IndexError, TypeError, ValueError):
                raise Refusal(
                    f"the sheet {self._sheet.title} has a damaged cell; open it in Excel and save it again"
                ) from None
        self.merged = [one.bounds for one in parser.merged_cells.mergeCell] if parser.merged_cells else []
        if sum((right - left + 1) * (bottom - top + 1) for left, top, right, bottom in self.merged) > MAX_MERGED_CELLS:
            raise Refusal(f"the sheet {self._sheet.title} merges more than the limit of {MAX_MERGED_CELLS:,} cells")

    def _cell(self, cell: dict[str, Any]) -> Cell:
        if (style := cell["style_id"]) not in self._formats:
            self._formats[style] = ReadOnlyCell(self._sheet, 1, 1, None, style_id=style or 0).number_format or ""
        return Cell(cell["value"], cell["data_type"], self._formats[style], cell["is_computed"])

    def count(self) -> int:
        """Counts the rows that are written, without parsing them."""
        total, rest = 0, b""
        with self._sheet._get_source() as source:
            while chunk := source.read(CHUNK):
                whole, end, rest = (rest[-64:] + chunk).rpartition(b">")
                total += len(ROW_TAG.findall(whole + end))
        return total
