"""Reads CSV and TSV, plain or compressed. Arrow splits the records; lines, or Python's strict parser, count them."""

import csv
import io
import itertools
import re
from array import array
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from breadcrumbs.deliveries.files.packing import CHUNK, COMPRESSIONS, Source, open_bytes
from breadcrumbs.deliveries.readers.base import Broken, Reader, TextBatch, arrow_reading
from breadcrumbs.deliveries.refusal import HEADER_SEARCH_ROWS, MAX_BROKEN_RECORDS, MAX_RECORD_BYTES, Refusal, too_long

DELIMITERS = ",;\t|"
BARE_ENDING = r'(?:[^"\n]*\n){0,10}'  # a trailer need not be quoted as the records are


def open_text(path: Source, encoding: str, newline: str | None, mode: str = "r") -> IO[str]:
    encoding = "utf-8-sig" if (encoding, mode) == ("utf-8", "r") else encoding
    return io.TextIOWrapper(open_bytes(path, mode), encoding=encoding, newline=newline)


def bounded_lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_RECORD_BYTES + 1):
        if len(line) > MAX_RECORD_BYTES:
            raise too_long()
        yield line


@dataclass
class RecordScan:
    """What a pass over a delimited file found: its count of records, and its quoting."""

    records: int = 0
    always_quoted: bool = False
    unended: int = 0  # the last line, if nothing ends it
    ends: np.ndarray | None = None  # each record's last line, where some span several
    misquoted: list[int] = field(default_factory=list)  # lines


class Delimited(Reader):
    """The reader of CSV and TSV files."""

    def _find_headers(self) -> None:
        csv.field_size_limit(MAX_RECORD_BYTES)
        with self._open() as text:
            top = list(itertools.islice(bounded_lines(text), HEADER_SEARCH_ROWS))
        if not any(line.strip() for line in top):
            raise Refusal("the file is empty: it has not even a header")
        choices = []
        for delimiter in self.terms.delimiter or DELIMITERS:
            parser = csv.reader(top, delimiter=delimiter)
            rows, ends = zip(*((row, parser.line_num) for row in parser), strict=True)
            score, place = self.header_among(rows)
            choices.append((score, rows[place], ends[place], delimiter))
        _, self.headers, self.header_end, self.delimiter = max(choices, key=lambda choice: choice[0])
        above = csv.reader(top[: self.header_end], delimiter=self.delimiter)
        self.titles = max(sum(any(map(str.strip, row)) for row in above) - 1, 0)
        self.padded = len(self.headers) > 1 and all(name.startswith(" ") for name in self.headers[1:])
        below = list(csv.reader(top[self.header_end :], delimiter=self.delimiter))
        self._spare = _spare_fields(self.headers, [row for row in below if any(row)])
        self._header_line = top[self.header_end - 1].rstrip("\n") + "\n"

    @property
    def _width(self) -> int:
        """The number of fields that a record has."""
        return len(self.headers) + (0 if self.is_literal else self._spare)

    def _open(self) -> IO[str]:
        return open_text(self.path, self.terms.encoding, None)

    def _below_header(self) -> IO[str]:
        text = self._open()
        for _ in range(self.header_end):
            text.readline()
        return text

    def count(self) -> int:
        return self.survey.records

    @cached_property
    def survey(self) -> RecordScan:
        mark, quoted = f"\\x{ord(self.delimiter):02x}", r'"(?:[^"\n]|"")*"'
        cell = rf'(?:{quoted}|[^"{mark}\n][^{mark}\n]*)?'
        whole_lines = rf"^(?:{cell}(?:{mark}{cell})*\n)*$"
        spare, ending = ("", "") if self.is_literal else (f"{mark}*", BARE_ENDING)
        all_quoted = rf"^(?:(?:{quoted}(?:{mark}{quoted})*)?{spare}\n)*"
        found, line_per_record = RecordScan(always_quoted=_matches(self._header_line, f"{all_quoted}$")), True
        with self._below_header() as text:
            while chunk := text.read(CHUNK):
                chunk += next(bounded_lines(text), "")
                found.records += chunk.count("\n")
                if not chunk.endswith("\n"):
                    chunk, found.records = chunk + "\n", found.records + 1
                    found.unended = self.header_end + found.records
                line_per_record = line_per_record and ('"' not in chunk or _matches(chunk, whole_lines))
                found.always_quoted = found.always_quoted and _matches(chunk, f"{all_quoted}{ending}$")
        return found if line_per_record else self._survey_records(found)

    def _survey_records(self, lines: RecordScan) -> RecordScan:
        ends, misquoted, bare = array("q"), [], re.compile(rf'"[^"]*"|[{re.escape(self.delimiter)}\n]')
        with self._below_header() as text:
            rows = csv.reader(text, delimiter=self.delimiter, strict=True)
            while rows.line_num < lines.records:
                try:
                    ends.extend(rows.line_num for _ in rows)
                except csv.Error as error:
                    start = (ends[-1] if ends else 0) + 1
                    if rows.line_num > start or "expected after" not in str(error):
                        raise Refusal(
                            f"the quote opened on line {start + self.header_end} is not closed properly, so the "
                            f"records after it cannot be told apart, or the field is over {MAX_RECORD_BYTES:,} bytes"
                        ) from None
                    ends.append(start)
                    misquoted.append(start + self.header_end)
        with self._below_header() as text:
            top = text.read(CHUNK)
        records, quote, rest = top.rpartition('"')
        if not self.is_literal and re.fullmatch(f"{BARE_ENDING}.*", rest) and rest.lstrip(self.delimiter)[:1] == "\n":
            top = records + quote
        always_quoted = not bare.sub("", self._header_line) and not bare.sub("", top).partition('"')[0]
        last_lines = np.frombuffer(ends, np.int64) + self.header_end
        return RecordScan(len(ends), always_quoted, lines.unended, last_lines, misquoted)

    def _lines_of(self, records: np.ndarray) -> np.ndarray:
        """Gives the line on which each record starts. Records are numbered from 0."""
        if self.survey.ends is None:
            return records + (self.header_end + 1)
        if len(records) and records[-1] >= self.survey.records:
            raise Refusal("its quotes can be read in two ways; quote whole fields, and double the quotes inside them")
        return np.where(records > 0, self.survey.ends[records - 1], self.header_end) + 1

    def read(self) -> Iterator[TextBatch | Broken]:
        if not self.count():
            return
        skipped: dict[int, str] = {}  # by record number
        done = 0
        for batch in self._batches(skipped):
            records = np.arange(done, done + batch.num_rows)
            done += batch.num_rows
            if skipped:
                records += np.searchsorted(np.array(list(skipped)) - np.arange(len(skipped)), records, side="right")
            lines = self._lines_of(records)
            if self.survey.misquoted:
                sound = ~np.isin(lines, self.survey.misquoted)
                batch, lines = batch.filter(pa.array(sound)), lines[sound]
            columns = list(map(_unpadded, batch.columns)) if self.padded else batch.columns
            if self._width > len(self.headers) and pc.any(is_long := pc.not_equal(columns[-1], "")).as_py():
                is_long = is_long.fill_null(False).to_numpy(zero_copy_only=False)
                for line, row in zip(lines[is_long].tolist(), batch.filter(is_long).to_pylist(), strict=True):
                    yield self._misshapen(line, self.delimiter.join(fields := [v or "" for v in row.values()]), fields)
                columns, lines = [column.filter(~is_long) for column in columns], lines[~is_long]
            yield TextBatch(pa.array(lines), [*columns, pa.nulls(len(lines), pa.string())][: len(self.headers)])
        starts = self._lines_of(np.array(list(skipped), np.int64)).tolist()
        yield from self._broken(dict(zip(starts, skipped.values(), strict=True)))

    def _batches(self, skipped: dict[int, str]) -> Iterator[pa.RecordBatch]:
        """Yields the records that have the header's number of fields, and puts the text of the others in `skipped`."""

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            skipped[row.number - self.header_end - 1] = row.text
            return "skip" if len(skipped) <= MAX_BROKEN_RECORDS else "error"

        names = [f"f{index}" for index in range(self._width)]
        # In a file that quotes every field, "" is the only way to leave one empty.
        convert = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=self.survey.always_quoted,
            check_utf8=False,  # the survey has decoded it all
        )
        layout = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=self.survey.ends is not None,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        options = pyarrow.csv.ReadOptions(
            use_threads=False,  # only then are bad rows numbered
            block_size=MAX_RECORD_BYTES,
            skip_rows=self.header_end,
            column_names=names,
            encoding=self.terms.encoding.removesuffix("-sig"),
        )
        source = self.path if isinstance(self.path, Path) else open_bytes(self.path)
        with arrow_reading(), pa.input_stream(source, COMPRESSIONS.get(self.path.suffix.lower())) as stream:
            try:
                yield from pyarrow.csv.open_csv(stream, options, layout, convert)
            except pa.ArrowInvalid as error:
                if len(skipped) > MAX_BROKEN_RECORDS:
                    reason = f"over {MAX_BROKEN_RECORDS:,} records do not have the header's number of fields"
                    raise Refusal(reason) from None
                if "straddl" in str(error):
                    raise too_long() from None
                raise

    def _broken(self, texts: dict[int, str]) -> Iterator[TextBatch | Broken]:
        misquoted = set(self.survey.misquoted)
        if misquoted:
            with self._open() as text:
                texts |= {n: line.rstrip("\n") for n, line in enumerate(text, 1) if n in misquoted}
        for line, record in sorted(texts.items()):
            fields = next(csv.reader([record], delimiter=self.delimiter, skipinitialspace=self.padded), [])
            if self.padded and len(fields) == len(self.headers) and line not in misquoted:
                # Arrow does not see a quote that follows a space.
                yield TextBatch(
                    pa.array([line]), [pa.array([field.strip(" ") or None], pa.string()) for field in fields]
                )
                continue
            is_misquoted = line in misquoted
            yield (
                Broken(line, record, "has text after a closing quote", fields)
                if is_misquoted
                else self._misshapen(line, record, fields)
            )

    def _misshapen(self, line: int, record: str, fields: list[str]) -> Broken:
        reason = f"has {len(fields)} fields where the header has {len(self.headers)}"
        reason += ", and the other records end in a delimiter" if self._width > len(self.headers) else ""
        return Broken(line, record, reason, fields, len(fields) < len(self.headers) and line != self.survey.unended)

    def copy_without(self, lines: Collection[int], target: Path) -> None:
        blank, ends = set(lines), self.survey.ends
        if ends is not None:
            blank.update(n for line in lines for n in range(line, ends[np.searchsorted(ends, line)] + 1))
        copy_blanking(self.path, target, self.terms.encoding, blank)


def copy_blanking(path: Source, target: Path, encoding: str, blank: Collection[int], newline: str = "") -> None:
    with open_text(path, encoding, newline) as old, open_text(target, encoding, newline, "w") as new:
        new.writelines(
            line[len(line.rstrip("\r\n")) :] or "\n" if n in blank else line for n, line in enumerate(old, 1)
        )


def _spare_fields(headers: list[str], rows: list[list[str]]) -> int:
    """Gives 1 if the records end in a delimiter that the header lacks, -1 if it is the other way round, or else 0."""
    rows = rows[: max(len(rows) - 2, 2)]  # the last may be trailers
    if len(rows) > 1 and all(len(row) == len(headers) + 1 and not row[-1] for row in rows):
        return 1
    return -1 if rows and not headers[-1] and all(len(row) == len(headers) - 1 for row in rows) else 0


def _unpadded(column: pa.Array) -> pa.Array:
    bare = pc.utf8_trim(column, " ")
    unquoted = pc.replace_substring(pc.utf8_slice_codeunits(bare, 1, -1), '""', '"')
    bare = pc.if_else(pc.match_substring_regex(column, '^ +".*" *$'), unquoted, bare)
    return pc.if_else(pc.equal(bare, ""), None, bare)


def _matches(text: str, pattern: str) -> bool:
    """Tests a pattern with Arrow's regular expressions, which take linear time."""
    return pc.match_substring_regex(pa.array([text.encode()], pa.binary()), pattern)[0].as_py()
