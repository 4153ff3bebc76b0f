"""Declares what every reader gives: a file's headers, its records as text, and a count taken another way."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from breadcrumbs.deliveries.files.packing import Source
from breadcrumbs.deliveries.refusal import damaged
from breadcrumbs.state.history.contract import plain_name
from breadcrumbs.state.history.terms import Terms

BATCH_ROWS = 65_536
VALUE = re.compile(r"\W*\d[\d\W]*")  # a number or a date, which a header seldom has


@dataclass(frozen=True)
class TextBatch:
    """Records that have the file's shape: the line of each, and one array of text per header."""

    lines: pa.Array
    columns: Sequence[pa.Array]


@dataclass(frozen=True)
class Broken:
    """A record that lacks the file's shape. `fields` is the best split of it, for a guess at its key."""

    line: int
    text: str
    reason: str
    fields: Sequence[str] = ()
    is_short: bool = False  # it lacks fields, though its line is ended and so was not cut


@contextmanager
def arrow_reading() -> Iterator[None]:
    """Refuses a file that Arrow cannot read. Wrap only Arrow's own call: a bug of ours gives it the same errors."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise damaged(error) from None


class Reader(ABC):
    """Reads one file of some format as text."""

    headers: list[str]
    titles = 0  # rows above the header that are not blank
    padded = False  # every field is set off by spaces, which are not part of it
    has_types = False  # the format tells numbers from text

    def __init__(self, path: Source, terms: Terms, wanted: Collection[str]) -> None:
        """`wanted` holds the plain names by which the header is found."""
        self.path, self.terms, self.wanted = path, terms, wanted
        # The caller sets these two once it has matched the headers.
        self.types: Mapping[int, str] = {}  # of the declared columns, by place
        self.is_literal = False  # as formats 1 and 2 were loaded: each field for itself, whatever the file shows
        # `read` fills these. With types, it notes where it wrote a decimal point itself, and where it found text.
        self.fractions: set[int] = set()
        self.texts: set[int] = set()
        self.notes: list[str] = []
        self._find_headers()

    @abstractmethod
    def _find_headers(self) -> None:
        """Sets `headers`, or refuses the file."""

    @abstractmethod
    def count(self) -> int:
        """Counts the rows below the header, blank ones too, without the code that `read` uses."""

    @abstractmethod
    def read(self) -> Iterator[TextBatch | Broken]:
        """Yields the records, as the same items in the same order every time."""

    @abstractmethod
    def copy_without(self, lines: Collection[int], target: Path) -> None:
        """Writes the file again with the records that start on these lines left blank."""

    def header_among(self, rows: Sequence[Sequence[str]]) -> tuple[tuple[int, int], int]:
        """Finds the row that is most like the header. Gives a score, to compare with other rows', and its place."""
        if not self.wanted:
            return _header_by_shape(rows)
        found = [len({plain_name(cell) for cell in row if cell.strip()}.intersection(self.wanted)) for row in rows]
        return (max(found), 0), found.index(max(found))


def _header_by_shape(rows: Sequence[Sequence[str]]) -> tuple[tuple[int, int], int]:
    """Finds a header with no names to look for: the first full row, or the row of words above it if that is a record.

    >>> _header_by_shape([["Rates"], ["", "code", "rate"], ["0", "EUR", "1.1"]])[1]
    1
    """
    cells = [[cell for cell in row if cell.strip()] for row in rows]
    widths = Counter(len(row) for row, filled in zip(rows, cells, strict=True) if len(filled) > 1)
    if not widths:
        return (0, int(any(cells))), next((place for place, filled in enumerate(cells) if filled), 0)
    width = max(widths, key=lambda width: (widths[width], width))
    fullest = max(len(filled) for row, filled in zip(rows, cells, strict=True) if len(row) == width)
    full = [place for place, filled in enumerate(cells) if len(filled) >= fullest]
    # A sender's opening record, as `H,20250101,BANK`, has a shape of its own and a value.
    place = next(n for n in full if len(rows[n]) == width or not any(map(VALUE.fullmatch, cells[n])))
    is_record = any(map(VALUE.fullmatch, cells[place]))
    words = [n for n in range(place) if 2 * len(cells[n]) >= fullest and not any(map(VALUE.fullmatch, cells[n]))]
    unnamed_index = [n for n in words if len(rows[n]) == width and not rows[n][0].strip() and rows[n][-1].strip()]
    above = unnamed_index or [n for n in words if is_record and len(cells[n]) > 1]
    place = max(above, key=lambda n: len(cells[n]), default=place)
    return (sum(len(row) == len(rows[place]) for row in rows[place:]), len(cells[place])), place
