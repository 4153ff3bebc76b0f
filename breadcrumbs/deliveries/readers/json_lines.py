"""Reads JSON Lines, plain or compressed. The headers are all the names that any line has."""

import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breadcrumbs.deliveries.files.packing import CHUNK
from breadcrumbs.deliveries.readers.base import BATCH_ROWS, Broken, Reader, TextBatch
from breadcrumbs.deliveries.readers.delimited import bounded_lines, copy_blanking, open_text
from breadcrumbs.deliveries.refusal import MAX_FILE_COLUMNS, Refusal
from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.types import is_numeric

IS_OBJECT = "case when json_valid(text) then json_type(text) = 'OBJECT' else false end"
# A JSON parser passes numbers through a double. In quotes, they keep every digit.
# The object is put in a list that ends in a number, so that no match fails and starts again inside a string.
NUMBER = r"""((?:"(?:[^"\\]|\\.)*"|[^"0-9-]|-[^0-9])*)(-?[0-9][0-9.eE+-]*)"""
NUMBERS_QUOTED = rf"""regexp_replace('[' || text || ',0]', '{NUMBER}', '\1"\2"', 'g')"""
NAME_AND_VALUE = r'"{}"\s*:\s*"?((?:[^"\\,}}]|\\.)*)'


class JsonLines(Reader):
    """The reader of JSON Lines files."""

    has_types = True
    no_objects = "no line holds a JSON object; send one whole object on each line, or one array in a .json file"

    def _find_headers(self) -> None:
        names: dict[str, None] = {}
        with duckdb.connect() as engine:
            for lines in self._tables():
                keys = engine.from_arrow(lines).filter(IS_OBJECT).select("line, json_keys(text) as names")
                for (found,) in keys.aggregate("names, min(line) as first").order("first").select("names").fetchall():
                    names.update(dict.fromkeys(found))
                if len(names) > MAX_FILE_COLUMNS:
                    break
        if not names:
            raise Refusal(self.no_objects)
        self.headers = list(names)

    def _open(self) -> IO[str]:
        return open_text(self.path, self.terms.encoding, "\n")

    def _tables(self) -> Iterator[pa.Table]:
        with self._open() as text:
            lines, done = bounded_lines(text), 0
            while batch := list(itertools.islice(lines, BATCH_ROWS)):
                yield pa.table({"line": np.arange(done + 1, done + 1 + len(batch)), "text": pa.array(batch)})
                done += len(batch)

    def count(self) -> int:
        lines, last = 0, "\n"
        with self._open() as text:
            while chunk := text.read(CHUNK):
                lines, last = lines + chunk.count("\n"), chunk[-1]
        return lines + (last != "\n")

    def read(self) -> Iterator[TextBatch | Broken]:
        paths = ["/" + name.replace("~", "~0").replace("/", "~1") for name in self.headers]
        values = ", ".join(
            f"case when left(plain[{n}], 1) in ('{{', '[') then plain[{n}] else exact[{n}] end"
            for n in range(1, len(self.headers) + 1)
        )
        sound = f"case when {IS_OBJECT} then list_unique(json_keys(text)) = len(json_keys(text)) else false end"
        with duckdb.connect() as engine:
            for lines in self._tables():
                marked = engine.from_arrow(lines).select(f"*, {sound} as sound").to_arrow_table()
                both = f"json_extract_string(text, {literal(paths)}) as plain, "
                both += f"json_extract_string({NUMBERS_QUOTED}, {literal(['/0' + path for path in paths])}) as exact"
                objects = engine.from_arrow(marked.filter(marked["sound"]))
                self._note_types(objects, paths)
                for batch in objects.select(f"line, {both}").select(f"line, {values}").to_arrow_table().to_batches():
                    yield TextBatch(batch.column(0), batch.columns[1:])
                for row in marked.filter(pc.invert(marked["sound"])).to_pylist():
                    yield self._broken(row["line"], row["text"].rstrip("\r\n"))

    def _note_types(self, objects: duckdb.DuckDBPyRelation, paths: list[str]) -> None:
        if places := [place for place, type_ in self.types.items() if is_numeric(type_)]:
            kinds = objects.select(f"json_type(text, {literal([paths[place] for place in places])}) as kinds")
            for (found,) in kinds.distinct().fetchall():
                self.fractions.update(place for place, kind in zip(places, found, strict=True) if kind == "DOUBLE")
                self.texts.update(place for place, kind in zip(places, found, strict=True) if kind == "VARCHAR")

    def _broken(self, line: int, text: str) -> Broken:
        found = [re.search(NAME_AND_VALUE.format(re.escape(name)), text) for name in self.headers]
        fields = [match[1].strip() if match else "" for match in found]
        return Broken(line, text, "is not one JSON object with each name once", fields)

    def copy_without(self, lines: Collection[int], target: Path) -> None:
        copy_blanking(self.path, target, self.terms.encoding, set(lines), "\n")
