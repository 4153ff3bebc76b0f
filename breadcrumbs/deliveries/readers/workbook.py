"""Reads Excel workbooks. A record's line is its row in the sheet."""

import datetime as dt
import itertools
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from breadcrumbs.deliveries.readers.base import BATCH_ROWS, Broken, Reader, TextBatch
from breadcrumbs.deliveries.readers.workbook_text import load_workbook, unescape
from breadcrumbs.deliveries.refusal import HEADER_SEARCH_ROWS, MAX_WORKBOOK_BYTES, Refusal
from breadcrumbs.state.history.contract import plain_name


class Workbook(Reader):
    """The reader of Excel workbooks."""

    def _find_headers(self) -> None:
        with zipfile.ZipFile(self.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise Refusal(f"unpacked, it is over the limit of {MAX_WORKBOOK_BYTES // 2**30} GiB for a workbook")
            if not any(name.endswith("workbook.xml") for name in archive.namelist()):
                raise Refusal("it is not an Excel workbook")
        try:
            book = load_workbook(self.path, read_only=True, data_only=False)
        except (KeyError, TypeError, ValueError, RuntimeError):  # a part is missing, malformed or cannot be unpacked
            raise Refusal("it is a damaged workbook; open it in Excel and save it again") from None
        with closing(book):
            names, stated = [sheet.title for sheet in book.worksheets], self.terms.sheet
        if not names:
            raise Refusal("it has no sheet of cells")
        if stated and stated not in names:
            raise Refusal(f"it has no sheet '{stated}', only {', '.join(names)}")
        tops = {name: self._header_of(name) for name in ([stated] if stated else names)}
        best = max(self.likeness(row) for _, row in tops.values())
        alike = [name for name, (_, row) in tops.items() if self.likeness(row) == best]
        if len(alike) > 1 and any(best):
            raise Refusal(f"the sheets {' and '.join(alike)} could each be the data; set `sheet` in the contract")
        self.sheet = alike[0]
        self.header_row, self.headers = tops[self.sheet]
        above = itertools.islice(self._rows(self.sheet), self.header_row - 1)
        self.titles = sum(any(map(_text, row)) for row in above)

    def _rows(self, sheet_name: str, *, results: bool = True) -> Iterator[tuple[Any, ...]]:
        with closing(load_workbook(self.path, read_only=True, data_only=results)) as book:
            sheet = book[sheet_name]
            sheet.reset_dimensions()  # some writers state a smaller size than they fill
            try:
                yield from sheet.iter_rows()
            except (IndexError, ValueError):
                raise Refusal(
                    f"the sheet {sheet_name} has a damaged cell; open it in Excel and save it again"
                ) from None

    def _header_of(self, sheet: str) -> tuple[int, list[str]]:
        rows = [[_text(cell) or "" for cell in row] for row in itertools.islice(self._rows(sheet), HEADER_SEARCH_ROWS)]
        return max(enumerate(rows or [[]], 1), key=lambda numbered: self.likeness(numbered[1]))

    @cached_property
    def _survey(self) -> tuple[int, dict[int, list[int]]]:
        """The number of rows, and which cells of each hold formulas."""
        count, formulas = 0, {}
        for count, row in enumerate(self._rows(self.sheet, results=False), 1):
            if found := [index for index, cell in enumerate(row) if cell.data_type == "f"]:
                formulas[count] = found
        return count, formulas

    def count(self) -> int:
        return max(self._survey[0] - self.header_row, 0)

    def read(self) -> Iterator[TextBatch | Broken]:
        return iter(self._items)

    @cached_property
    def _items(self) -> list[TextBatch | Broken]:
        # Kept, because a sheet is slow to parse and has at most a million rows.
        items: list[TextBatch | Broken] = []
        rows, width = itertools.islice(enumerate(self._rows(self.sheet), 1), self.header_row, None), len(self.headers)
        while batch := list(itertools.islice(rows, BATCH_ROWS)):
            sound = {}
            for line, row in batch:
                texts = [_text(cell) for cell in row] + [None] * (width - len(row))
                if fault := self._fault(line, row, texts):
                    fields = [text or "" for text in texts]
                    items.append(Broken(line, "\t".join(fields) or "=", fault, fields[:width]))
                else:
                    sound[line] = texts[:width]
            if sound:
                columns = [pa.array(column, pa.string()) for column in zip(*sound.values(), strict=True)]
                items.append(TextBatch(pa.array(list(sound), pa.int64()), columns))
        return items

    def _fault(self, line: int, row: tuple[Any, ...], texts: list[str | None]) -> str | None:
        if any(row[at].value is None and row[at].data_type != "str" for at in self._survey[1].get(line, ())):
            return "has a formula with no saved result; open the workbook in Excel and save it"
        for header, cell in zip(self.headers, row, strict=False):
            is_error = cell.data_type == "e" and cell.value not in self.terms.null_values
            if is_error and plain_name(header) in self.wanted:
                advice = "correct the cell, or list the error in `null_values` to load it as NULL"
                return f"{header} holds the spreadsheet error {cell.value or 'with no name'}; {advice}"
        return "has a value to the right of the last header" if any(texts[len(self.headers) :]) else None

    def copy_without(self, lines: Collection[int], target: Path) -> None:
        book = load_workbook(self.path, read_only=False, data_only=True)
        for line in lines:
            for cell in book[self.sheet][line]:
                if cell.value is not None:
                    cell.value, cell.comment, cell.hyperlink = None, None, None
        book.save(target)


def _text(cell: Any) -> str | None:
    value = cell.value
    if value is None or isinstance(value, str):
        return unescape(value) if value else None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dt.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(value, float):
        return format(Decimal(f"{value:.15g}"), "f")  # the digits that Excel itself keeps
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return str(value)
