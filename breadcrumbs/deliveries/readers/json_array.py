"""Reads one JSON array of objects, plain or compressed. A record's line is its place in the array."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breadcrumbs.deliveries.files.packing import CHUNK, Source
from breadcrumbs.deliveries.readers.base import Reader
from breadcrumbs.deliveries.readers.delimited import open_text
from breadcrumbs.deliveries.readers.json_lines import JsonLines
from breadcrumbs.deliveries.refusal import MAX_RECORD_BYTES, Refusal, too_long
from breadcrumbs.state.history.terms import Terms

SPACE = " \t\r\n"
NESTING = np.zeros(256, np.int8)
NESTING[list(b"[{")], NESTING[list(b"]}")] = 1, -1


def open_json(path: Source, terms: Terms, wanted: Collection[str]) -> Reader:
    """Opens a `.json` file, which is a name that both arrays and JSON Lines go by."""
    with open_text(path, terms.encoding, "") as text:
        is_array = text.read(CHUNK).lstrip(SPACE).startswith("[")
    return (JsonArray if is_array else JsonLines)(path, terms, wanted)


class JsonArray(JsonLines):
    """The reader of files that hold one JSON array."""

    no_objects = "its array holds no JSON object, so it has no columns"

    def _runs(self) -> Iterator[tuple[bytes, np.ndarray]]:
        """Yields runs of whole elements, with the offset of the comma or closing bracket after each."""
        with self._open() as text:
            rest = text.read(CHUNK).lstrip(SPACE)[1:].encode()
            while True:
                ends, closed = _element_ends(rest)
                if np.diff(ends, prepend=0).max(initial=0) > MAX_RECORD_BYTES:
                    raise too_long()
                if len(ends):
                    yield rest[: ends[-1] + 1], ends
                    rest = rest[ends[-1] + 1 :]
                if closed:
                    break
                if len(rest) > MAX_RECORD_BYTES:
                    raise too_long()
                if not (chunk := text.read(CHUNK)):
                    raise Refusal("its array is not closed: it is cut short, or a quote or bracket is missing")
                rest += chunk.encode()
            if rest.strip() or any(more.strip(SPACE) for more in iter(lambda: text.read(CHUNK), "")):
                raise Refusal("there is more after its array ends; send one array, or one object on each line")

    def _tables(self) -> Iterator[pa.Table]:
        done = 0
        for run, ends in self._runs():
            offsets = pa.py_buffer(np.append(0, ends + 1).astype(np.int32))
            elements = pa.StringArray.from_buffers(len(ends), offsets, pa.py_buffer(run))
            texts = pc.utf8_trim(pc.utf8_slice_codeunits(elements, 0, -1), SPACE)
            if run.endswith(b"]") and not texts[-1].as_py():  # an empty array, or a comma after the last element
                texts = texts[:-1]
            yield pa.table({"line": np.arange(done + 1, done + 1 + len(texts)), "text": texts})
            done += len(texts)

    def count(self) -> int:
        # Past a syntax error the elements cannot be told apart, so it is not one record's fault.
        length = "select case when json_valid($1) then json_array_length($1) end"
        total = 0
        with duckdb.connect() as engine:
            for run, ends in self._runs():
                [(found,)] = engine.execute(length, [f"[{run[:-1].decode()}]"]).fetchall()
                if found is None:
                    raise Refusal(f"it is not valid JSON, in elements {total + 1:,} to {total + len(ends):,}")
                total += found
        return total

    def copy_without(self, lines: Collection[int], target: Path) -> None:
        blank = pa.array(list(lines), pa.int64())
        with open_text(target, self.terms.encoding, "", "w") as new:
            new.write("[")
            for place, table in enumerate(table for table in self._tables() if len(table)):
                texts = pc.if_else(pc.is_in(table["line"], blank), "{}", table["text"])
                new.write((",\n" if place else "\n") + ",\n".join(texts.to_pylist()))
            new.write("\n]\n")


def _element_ends(data: bytes) -> tuple[np.ndarray, bool]:
    """Finds where each element ends, in text that starts between two, and whether the array ends there too.

    >>> _element_ends(b'{"a": "],"}, 1]')[0].tolist()
    [11, 14]
    """
    codes = np.frombuffer(re.sub(rb"\\.", b"__", data), np.uint8)
    outside = ~np.logical_xor.accumulate(codes == ord('"'))
    depth = np.cumsum(NESTING[codes] * outside, dtype=np.int32)
    closing = np.flatnonzero(depth < 0)[:1]
    commas = np.flatnonzero(outside & (depth == 0) & (codes == ord(",")))
    if len(closing) and codes[closing[0]] != ord("]"):
        raise Refusal("it is not valid JSON: a brace closes that was never opened")
    return (np.append(commas[commas < closing[0]], closing), True) if len(closing) else (commas, False)
