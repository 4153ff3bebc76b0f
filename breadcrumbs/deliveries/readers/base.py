"""Declares what every reader gives: a file's headers, its records as text, and a count taken another way."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from breadcrumbs.deliveries.refusal import damaged
from breadcrumbs.state.history.contract import plain_name
from breadcrumbs.state.history.terms import Terms

BATCH_ROWS = 65_536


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

    def __init__(self, path: Path, terms: Terms, wanted: Collection[str]) -> None:
        """`wanted` holds the plain names by which the header is found."""
        self.path, self.terms, self.wanted = path, terms, wanted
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

    def likeness(self, row: Sequence[str]) -> tuple[int, int]:
        """Scores how much a row looks like the header. With no names to look for, the widest row does."""
        names = {plain_name(cell) for cell in row if cell.strip()}
        found = len(names.intersection(self.wanted))
        return (found, 0) if self.wanted else (0, len(names))
