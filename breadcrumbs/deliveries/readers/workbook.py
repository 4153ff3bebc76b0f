"""Reads Excel workbooks. A record's line is its row in the sheet."""

import datetime as dt
import itertools
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from contextlib import closing
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from breadcrumbs.deliveries.files.packing import seekable
from breadcrumbs.deliveries.readers.base import BATCH_ROWS, Broken, Reader, TextBatch
from breadcrumbs.deliveries.readers.sheet import Cell, Cells, Sheet
from breadcrumbs.deliveries.readers.workbook_text import load_workbook, unescape
from breadcrumbs.deliveries.refusal import HEADER_SEARCH_ROWS, MAX_FILE_COLUMNS, MAX_WORKBOOK_BYTES, Refusal
from breadcrumbs.state.history.contract import plain_name
from breadcrumbs.state.history.types import digits

GENERAL_DECIMALS = 9  # the most that a cell with no format shows
ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


class Workbook(Reader):
    """The reader of Excel workbooks."""

    has_types = True
    _rounded = 0  # cells

    def _find_headers(self) -> None:
        with closing(self._open()) as book:
            names, stated = [sheet.title for sheet in book.worksheets], self.terms.sheet
            if not names:
                raise Refusal("it has no sheet of cells")
            if stated and stated not in names:
                raise Refusal(f"it has no sheet '{stated}', only {', '.join(names)}")
            tops = {name: self._header_of(Sheet(book, name)) for name in ([stated] if stated else names)}
            best = max(score for score, _ in tops.values())
            alike = [name for name, (score, _) in tops.items() if score == best]
            if len(alike) > 1 and best:
                raise Refusal(f"the sheets {' and '.join(alike)} could each be the data; set `sheet` in the contract")
            self.sheet, self.header_row = alike[0], tops[alike[0]][1]
            self._parse(Sheet(book, self.sheet))

    def _open(self) -> Any:
        with zipfile.ZipFile(file := seekable(self.path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise Refusal(f"unpacked, it is over the limit of {MAX_WORKBOOK_BYTES // 2**30} GiB for a workbook")
            if not any(name.endswith("workbook.xml") for name in archive.namelist()):
                raise Refusal("it is not an Excel workbook")
        try:
            return load_workbook(file, read_only=True, data_only=True)
        except (KeyError, TypeError, ValueError, RuntimeError):  # a part is missing, malformed or cannot be unpacked
            raise Refusal("it is a damaged workbook; open it in Excel and save it again") from None

    def _header_of(self, sheet: Sheet) -> tuple[int, int]:
        """Gives how much the sheet's best row looks like the header, and its number."""
        top = {n: cells for n, cells, _ in itertools.takewhile(lambda row: row[0] <= HEADER_SEARCH_ROWS, sheet.rows())}
        used = sorted({place for cells in top.values() for place in cells})
        score, place = self.header_among([[_text(row.get(at)) or "" for at in used] for row in top.values()] or [[]])
        return score[0 if self.wanted else 1], list(top or [1])[place]

    def _parse(self, sheet: Sheet) -> None:
        # Kept, because a sheet is slow to parse and has at most a million rows.
        self._rows: dict[int, Cells] = {}
        self._count, header, drawn = sheet.count(), Cells(), 0
        for number, cells, width in sheet.rows():
            if number > self.header_row:
                self._rows[number] = cells
                continue
            self._count -= 1
            if number == self.header_row:
                header, drawn = cells, min(width, MAX_FILE_COLUMNS)
            else:
                self.titles += any(map(_text, cells.values()))
        self._merged = sheet.merged
        # An empty header cell heads a column only if something is below it.
        self._used = {place for cells in self._rows.values() for place in cells}
        last = max([*header, *(place for place in self._used if place < drawn)], default=-1)
        self.headers = [_text(header.get(place)) or "" for place in range(last + 1)]

    def count(self) -> int:
        return self._count

    def read(self) -> Iterator[TextBatch | Broken]:
        return iter(self._items)

    @cached_property
    def _items(self) -> list[TextBatch | Broken]:
        if not self.is_literal and (filled := self._fill_merged(self.types)):
            self.notes.append(f"cells that take the value of a merged cell: {len(filled):,}")
        items: list[TextBatch | Broken] = []
        rows, width = iter(self._rows.items()), len(self.headers)
        while batch := list(itertools.islice(rows, BATCH_ROWS)):
            sound = {}
            for line, cells in batch:
                texts = {place: self._shown(place, cell) for place, cell in cells.items()}
                if fault := self._fault(cells):
                    fields = [texts.get(place) or "" for place in range(width)]
                    beyond = [text for place, text in texts.items() if place >= width and text]
                    items.append(Broken(line, "\t".join([*fields, *beyond]).rstrip("\t") or "=", fault, fields))
                else:
                    sound[line] = texts
            if sound:
                columns = [pa.nulls(len(sound), pa.string())] * width
                for place in self._used.union(self.types).intersection(range(width)):
                    columns[place] = pa.array([texts.get(place) for texts in sound.values()], pa.string())
                items.append(TextBatch(pa.array(list(sound), pa.int64()), columns))
        if self._rounded:
            self.notes.append(f"computed cells that are rounded as the sheet shows them: {self._rounded:,}")
        return items

    def _fill_merged(self, places: Collection[int]) -> set[tuple[int, int]]:
        """Gives a merged cell's value to all of its cells in these columns, in rows that have a value of their own."""
        lines, filled = [line for line, cells in self._rows.items() if cells], set[tuple[int, int]]()
        for left, top, right, bottom in self._merged:
            if not (cell := self._rows.get(top, {}).get(left - 1)):
                continue
            if top == bottom and len(self._rows[top]) == 1:  # a heading or a note across the table
                continue
            covered = [place for place in places if left <= place + 1 <= right]
            for line, place in itertools.product(lines[bisect_left(lines, top) : bisect_right(lines, bottom)], covered):
                if (line, place) in filled:
                    raise Refusal("its merged cells overlap; open it in Excel and save it again")
                if (line, place) != (top, left - 1):
                    self._rows[line][place] = cell
                    filled.add((line, place))
        return filled

    def _shown(self, place: int, cell: Cell) -> str | None:
        text = _text(cell)
        if isinstance(cell.value, str):
            self.texts.add(place)
        elif isinstance(cell.value, float) and text and "." in text:
            if not self.is_literal and place in self.types:
                exact, text = text, _as_shown(cell, text, self.types[place])
                self._rounded += text != exact
            self.fractions.update([place] if "." in text else [])
        return text

    def _fault(self, cells: Cells) -> str | None:
        for place, cell in cells.items():
            if cell.value is None and cell.kind != "str":
                return "has a formula with no saved result; open the workbook in Excel and save it"
            if cell.value is not None and place >= len(self.headers):
                return "has a value to the right of the last header"
            is_error = cell.kind == "e" and cell.value not in self.terms.null_values
            if is_error and plain_name(self.headers[place]) in self.wanted:
                advice = "correct the cell, or list the error in `null_values` to load it as NULL"
                return f"{self.headers[place]} holds the spreadsheet error {cell.value}; {advice}"
        return None

    def copy_without(self, lines: Collection[int], target: Path) -> None:
        """The copy has no formulas and no merged records, so it holds what the others showed of them."""
        book = load_workbook(seekable(self.path), read_only=False, data_only=True)
        sheet, blank = book[self.sheet], set(lines)
        shared = self._fill_merged(range(len(self.headers)))
        for merged in [one for one in sheet.merged_cells.ranges if one.min_row > self.header_row]:
            sheet.unmerge_cells(merged.coord)
        for line, cells in self._rows.items():
            for place, cell in cells.items():
                own = sheet.cell(line, place + 1)
                if line in blank:
                    own.value, own.comment, own.hyperlink = None, None, None
                    continue
                if (line, place) in shared:
                    own.value, own.number_format = cell.value, cell.number_format
                    own.data_type = "s" if isinstance(cell.value, str) and cell.kind != "e" else own.data_type
                if isinstance(cell.value, float) and cell.is_computed:
                    own.value = float(self._shown(place, cell) or 0)
        book.save(target)


def _text(cell: Cell | None) -> str | None:
    if cell is None or cell.value is None:
        return None
    value = cell.value
    if isinstance(value, str):
        return unescape(value) or None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dt.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(value, float):
        return format(Decimal(f"{value:.15g}"), "f")  # the digits that Excel itself keeps
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return str(value)


def _as_shown(cell: Cell, text: str, type_: str) -> str:
    """Takes off a computed number the digits that the sheet does not show, where they are noise or do not fit.

    >>> _as_shown(Cell(100.1 - 100, "n", "General", True), "0.0999999999999943", "decimal(9,2)")
    '0.1'
    """
    size, number = digits(type_), Decimal(text)
    is_pasted_result = size and len(number.as_tuple().digits) >= 14
    if (size and _decimals(text) <= size[1]) or not (cell.is_computed or is_pasted_result):
        return text
    general = _rounded(number, GENERAL_DECIMALS)
    is_noise = _decimals(general) <= GENERAL_DECIMALS - 3 and (general != "0" or size or abs(number) < 1e-13)
    if is_noise and not (size and _decimals(general) > size[1]):
        return general
    shown = _format_decimals(cell.number_format)
    return _rounded(number, shown) if cell.is_computed and size and shown is not None and shown <= size[1] else text


def _format_decimals(number_format: str) -> int | None:
    """Gives the decimals of its value that a format shows, or None for one that scales or is not a number's.

    >>> _format_decimals('#,##0.00 "kr.";(#,##0.00)'), _format_decimals("0.0%"), _format_decimals("General")
    (2, 3, None)
    """
    first = re.sub(r'"[^"]*"|\[[^\]]*\]|[\\_*].', "", number_format).partition(";")[0]
    found = re.fullmatch(r"[^#0?]*[#0,]*[#0](?:\.([#0]*))?[^#0?,eE/]*", first)
    return len(found[1] or "") + 2 * first.count("%") if found else None


def _rounded(number: Decimal, decimals: int) -> str:
    return format(ROUNDING.plus(ROUNDING.quantize(number, Decimal(1).scaleb(-decimals))).normalize(ROUNDING), "f")


def _decimals(text: str) -> int:
    return len(text.partition(".")[2])
