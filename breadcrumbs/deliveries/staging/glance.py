"""Notes a few things about a file's records as they stream past, so that no query has to read it again for them."""

import heapq
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breadcrumbs.deliveries.readers.base import Broken, TextBatch
from breadcrumbs.deliveries.trailers.words import HOLDS_TOTAL, TOTAL_WORD
from breadcrumbs.deliveries.values.numbers import PROVES_A_POINT
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.types import INTEGER_DIGITS, is_numeric

LAST_ROWS = 40
MOST_LABELLED = 2000


@dataclass(frozen=True)
class FileRow:
    """One row of a file, as text."""

    line: int
    fields: Sequence[str]
    is_broken: bool = False


class Glance:
    """One file's first and last rows, its rows that are called totals, and its plain numbers' decimal points."""

    def __init__(self, contract: Contract, headers: Sequence[str], places: Mapping[str, int]) -> None:
        """`places` has the field number of each slot."""
        self.headers, self.places = headers, places
        self.first: list[FileRow] = []  # the one below the header, unless it is broken
        self.last: list[FileRow] = []  # that are not blank, in order
        self.labelled: list[FileRow] = []
        self.points: dict[str, bool] = {}  # slots with a point, and whether some value proves that it is decimal
        self._keys = {0, *(places[field.slot] for field in contract.key_fields)}
        fields = (field for field in contract.columns if field.slot in places)
        self._decimals = [f.slot for f in fields if is_numeric(f.type) and f.type not in INTEGER_DIGITS]

    def at(self, item: TextBatch | Broken) -> None:
        if isinstance(item, Broken):
            rows = [FileRow(item.line, item.fields if any(item.fields) else [item.text], is_broken=True)]
            labelled = rows if re.search(TOTAL_WORD, item.text[:200]) else []
        else:
            rows, labelled = self._last_of(item), self._labelled_in(item)
            self.first = self.first or _rows(item, pa.array(range(min(len(item.lines), 1)), pa.int64()))
            for slot in (slot for slot in self._decimals if not self.points.get(slot)):
                if _any(pc.match_substring(column := item.columns[self.places[slot]], ".")):
                    self.points[slot] = _any(pc.match_substring_regex(column, f"^(?:{PROVES_A_POINT})$"))
        filled = (row for row in rows if any(field.strip(" \t\r\x1a") for field in row.fields))
        self.last = list(heapq.merge(self.last, filled, key=lambda row: row.line))[-LAST_ROWS:]
        self.labelled += labelled[: MOST_LABELLED - len(self.labelled)]

    def _last_of(self, batch: TextBatch) -> list[FileRow]:
        rows = _rows(batch, pa.array(range(max(len(batch.lines) - LAST_ROWS, 0), len(batch.lines)), pa.int64()))
        if not batch.columns or all(any(map(str.strip, row.fields)) for row in rows):
            return rows
        # A file may end in any number of blank rows.
        filled = reduce(pc.or_kleene, (pc.match_substring_regex(column, r"\S") for column in batch.columns))
        return _rows(batch, pc.indices_nonzero(filled)[-LAST_ROWS:])

    def _labelled_in(self, batch: TextBatch) -> list[FileRow]:
        """Finds the rows that have a word for a total in their key, or anywhere if they lack a key."""
        keys = [batch.columns[place] for place in self._keys]
        found = [pc.match_substring_regex(key, TOTAL_WORD) for key in keys if _may_have_total(key)]
        if any(key.null_count for key in keys):
            keyless = reduce(pc.or_, map(pc.is_null, keys))
            found += [pc.match_substring_regex(pc.if_else(keyless, one, None), TOTAL_WORD) for one in batch.columns]
        if not found or len(self.labelled) == MOST_LABELLED:
            return []
        return _rows(batch, pc.indices_nonzero(reduce(pc.or_kleene, found))[:MOST_LABELLED])


def _may_have_total(column: pa.Array) -> bool:
    """Searches all of a column's bytes at once, which is far quicker than a search of each value."""
    if not (content := column.buffers()[2]) or np.frombuffer(content, np.uint8).max() < ord("A"):
        return False
    whole = pa.LargeStringArray.from_buffers(1, pa.py_buffer(np.array([0, content.size], np.int64)), content)
    return _any(pc.match_substring_regex(whole, HOLDS_TOTAL))


def _rows(batch: TextBatch, places: pa.Array) -> list[FileRow]:
    lines, *columns = (column.take(places).to_pylist() for column in (batch.lines, *batch.columns))
    return [FileRow(line, [text or "" for text in texts]) for line, *texts in zip(lines, *columns, strict=True)]


def _any(tests: pa.Array) -> bool:
    return bool(pc.any(tests).as_py())
