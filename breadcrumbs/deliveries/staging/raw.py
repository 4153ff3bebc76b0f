"""Stages a delivery's records as text, in a shape that the engine can scan whatever their format was.

Columns: seq (unique), file, line, shape (NULL, `broken`, or `guess` for another reading of a broken record's key),
fault and text (of a broken record), and t0, t1... for the fields.
"""

import csv
import datetime as dt
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa

from breadcrumbs.deliveries import tables
from breadcrumbs.deliveries.files.packing import Source
from breadcrumbs.deliveries.readers import open_reader
from breadcrumbs.deliveries.readers.base import BATCH_ROWS, Broken, Reader, TextBatch
from breadcrumbs.deliveries.refusal import Refusal, damaged
from breadcrumbs.deliveries.staging.glance import Glance
from breadcrumbs.deliveries.staging.headers import FLAG, delete_words, find_roles, wanted_names
from breadcrumbs.deliveries.staging.nul import without_nul
from breadcrumbs.deliveries.values.plain_values import PlainValues
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import literal, quote
from breadcrumbs.state.history.contract import Contract, plain_name
from breadcrumbs.state.history.terms import FromTable

# Only a decoder or a parser raises these. The readers catch Arrow's errors, around its own calls.
DAMAGED = (csv.Error, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile, ParseError)
TEXT_TYPE = re.compile("char|text|string", re.IGNORECASE)
OWN_COLUMNS = {"seq": pa.int64(), "file": pa.dictionary(pa.int32(), pa.string()), "line": pa.int64()}


@dataclass(frozen=True)
class Raw:
    """A delivery's records as text, where the engine can scan them."""

    scan: Callable[[], str]  # a table expression, good for one query
    roles: Mapping[str, str]  # a slot, the delete flag or an upstream field -> its text column
    headers: Mapping[str, str]  # text column -> its header as delivered
    rows: int  # blank ones too
    single: bool = True  # one file, named as the delivery is
    has_values: bool = False  # the columns of `plain_values.py`, in a table that lasts as long as a scratch table
    all_plain: bool = False  # those columns leave the engine nothing to type
    lacking: Mapping[str, str] = field(default_factory=dict)  # by file: why it can hold nothing but deletes
    # These know their files once the records have been scanned. A table has no files, and `typed` slots in their place.
    readers: Mapping[str, Reader] = field(default_factory=dict)
    glances: Mapping[str, Glance] = field(default_factory=dict)
    typed: frozenset[str] = frozenset()

    @property
    def undeclared(self) -> list[str]:
        return [header for column, header in self.headers.items() if column not in self.roles.values()]

    @property
    def fractions(self) -> set[str]:
        """The slots in which we wrote a decimal point ourselves, for a number that the format held as one."""
        places = ((self.readers[name], one.places) for name, one in self.glances.items())
        return {slot for reader, at in places for slot in at if at[slot] in reader.fractions} | self.typed

    @property
    def texts(self) -> set[str]:
        """The slots that have text which the sender spelt."""
        places = ((self.readers[name], one.places) for name, one in self.glances.items())
        return {slot for reader, at in places for slot in at if at[slot] in reader.texts or not reader.has_types}


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns what the format libraries say of a bad file into a refusal that names it. Their words may quote it."""
    try:
        yield
    except Refusal as error:
        raise Refusal(f"{name}: {error}") from None
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "in the stated encoding")
        advice = "save it as UTF-8, or set `encoding` in the contract (for example cp1252 or utf-16)"
        raise Refusal(f"{name}: it is not {encoding} text; {advice}") from None
    except DAMAGED as error:
        raise Refusal(f"{name}: {damaged(error)}") from None
    except OSError as error:
        if error.errno:  # the machine's fault and not the file's, so the load is tried again
            raise
        raise Refusal(f"{name}: it is damaged or cut short") from None


class Parts:
    """The files of one delivery. Each has its own header, so their columns are lined up by role or by name."""

    def __init__(
        self, contract: Contract, paths: Mapping[str, Source], date: dt.date, *, is_literal: bool = False
    ) -> None:
        self.contract = contract
        self.readers: dict[str, Reader] = {}
        self.places: dict[str, dict[str, int]] = {}  # file -> text column -> field number
        self.roles: dict[str, str] = {}
        self.headers: dict[str, str] = {}
        self.rows = 0
        self.lacking: dict[str, str] = {}
        self.glances: dict[str, Glance] = {}  # of the files that have been read to their end
        self._found: dict[str, dict[str, int]] = {}  # file -> role -> field number
        self.failure: Exception | None = None  # what ended the stream early
        self._keys = [field.slot for field in contract.key_fields]
        columns: dict[str, str] = {}
        for name, path in paths.items():
            with reading(name):
                reader = self.readers[name] = open_reader(path, contract.terms, wanted_names(contract))
                roles, lacking = find_roles(contract, reader.headers, date)
                reader.types = {roles[one.slot]: one.type for one in contract.columns if one.slot in roles}
                reader.is_literal, self._found[name] = is_literal, roles
                self.rows += reader.count()
            self.lacking |= {name: lacking} if lacking else {}
            role_at = {index: role for role, index in reversed(roles.items())}
            places = self.places[name] = {}
            for index, header in enumerate(reader.headers):
                identity = role_at.get(index) or f"extra {plain_name(header)}"
                identity += f" {index}" if columns.get(identity) in places else ""
                column = columns.setdefault(identity, f"t{len(columns)}")
                places[column] = index
                if column not in self.headers:
                    label = "".join(filter(str.isprintable, header)).strip() or f"column {index + 1}"
                    taken = label.lower() in map(str.lower, self.headers.values())
                    self.headers[column] = f"{label} ({column})" if taken else label
            self.roles |= {role: columns[role_at[index]] for role, index in roles.items()}
        for absent in (one for one in contract.columns if one.slot not in self.roles):
            self.roles[absent.slot] = columns.setdefault(absent.slot, f"t{len(columns)}")
            self.headers[self.roles[absent.slot]] = absent.header or absent.name
        self.schema = pa.schema(
            {**OWN_COLUMNS, **dict.fromkeys(("shape", "fault", "text", *self.headers), pa.string())}
        )

    def stream(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self._batches())

    def _batches(self) -> Iterator[pa.RecordBatch]:
        done = 0
        try:
            for name in self.readers:
                with reading(name):
                    for size, columns in self._columns_of(name):
                        columns["seq"] = pa.array(np.arange(done + 1, done + size + 1))
                        columns["file"] = pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), [name])
                        nulls = pa.nulls(size, pa.string())
                        yield pa.record_batch([columns.get(n, nulls) for n in self.schema.names], schema=self.schema)
                        done += size
        except Exception as error:  # `raw_files` raises it as it is. The engine would pass it on as an error of its own
            self.failure = error

    def _columns_of(self, name: str) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        reader, broken = self.readers[name], []
        glance = None if name in self.glances else Glance(self.contract, reader.headers, self._found[name])
        for item in reader.read():
            if glance:
                glance.at(item)
            if isinstance(item, TextBatch):
                fields = item.columns
                yield len(item.lines), {"line": item.lines, **{t: fields[at] for t, at in self.places[name].items()}}
            else:
                broken += self._readings(name, item)
            if len(broken) >= BATCH_ROWS:
                yield self._as_columns(broken)
                broken = []
        if glance:
            self.glances[name] = glance
        if broken:
            yield self._as_columns(broken)

    def _as_columns(self, rows: Sequence[Mapping[str, object]]) -> tuple[int, dict[str, pa.Array]]:
        names = {name for row in rows for name in row}
        return len(rows), {n: pa.array([row.get(n) for row in rows], self.schema.field(n).type) for n in names}

    def _readings(self, name: str, record: Broken) -> list[dict[str, object]]:
        """Gives a broken record, and its key as it reads if the missing or extra fields come before each part."""
        reader = self.readers[name]
        if not record.text.strip(" \t\r\x1a" + getattr(reader, "delimiter", "")):
            return [{"line": record.line}]
        fields = [field.strip(" ") for field in record.fields] if reader.padded else record.fields
        if record.is_short and not reader.is_literal and self._is_bare_delete(name, fields):
            given = {column: fields[at] or None for column, at in self.places[name].items() if at < len(fields)}
            return [{"line": record.line, **given}]
        parts = sorted((self.places[name][self.roles[slot]], self.roles[slot]) for slot in self._keys)
        shift, keys = len(fields) - len(reader.headers), []
        for unshifted in range(len(parts), -1 if parts[0][0] else 0, -1):
            at = {column: index + (shift if n >= unshifted else 0) for n, (index, column) in enumerate(parts)}
            key = {column: (fields[i] or None) if 0 <= i < len(fields) else None for column, i in at.items()}
            keys += [] if key in keys else [key]
        own = {"line": record.line, "shape": "broken", "fault": record.reason, "text": record.text}
        guess = {"line": record.line, "shape": "guess"}
        return [{**(guess if nth else own), **key} for nth, key in enumerate(keys)]

    def _is_bare_delete(self, name: str, fields: Sequence[str]) -> bool:
        """Whether a short record is a delete with its key, and with nothing else but its place in the order."""
        found, filled = self._found[name], {at for at, text in enumerate(fields) if text}
        needed = {found.get(role, -1) for role in (FLAG, *self._keys)}
        allowed = needed | {found.get(one.slot, -1) for one in self.contract.order_fields}
        return needed <= filled <= allowed and fields[found[FLAG]].strip().lower() in delete_words(self.contract)


@contextmanager
def raw_files(warehouse: Warehouse, parts: Parts) -> Iterator[Raw]:
    """Stages the files' records. If a reader fails halfway, its error replaces whatever too few rows led to."""
    stream = parts.stream if warehouse.can.stores_nul else lambda: without_nul(parts.stream())
    try:
        typed, values = warehouse.can.casts_text_slowly, PlainValues(parts.contract, parts.roles, parts.headers)
        with nullcontext(_with_values(warehouse, parts, values, stream)) if typed else warehouse.staged(stream) as scan:
            single, all_plain = "/" not in "".join(parts.readers), typed and values.all_plain
            files = parts.lacking, parts.readers, parts.glances
            yield Raw(scan, parts.roles, parts.headers, parts.rows, single, typed, all_plain, *files)
    except (Refusal, EngineError):
        if not parts.failure:
            raise
    if parts.failure:
        raise parts.failure


def _with_values(
    warehouse: Warehouse, parts: Parts, values: PlainValues, stream: Callable[[], pa.RecordBatchReader]
) -> Callable[[], str]:
    """Stores the records with their plain values typed, and without a file name that all of them have."""
    name, *others = parts.readers

    def records() -> pa.RecordBatchReader:
        kept = pa.schema(field for field in parts.schema if others or field.name != "file")
        return values.added_to(pa.RecordBatchReader.from_batches(kept, (one.select(kept.names) for one in stream())))

    table, file = warehouse.scratch_from(records), "file" if others else f"cast({literal(name)} as varchar) as file"
    return lambda: f"(select seq, {file}, line, shape, fault, text, {values.select_list()} from {table})"


def raw_table(warehouse: Warehouse, contract: Contract, source: FromTable, name: str, date: dt.date) -> Raw:
    """Stages one delivery's rows of a table. A table has no lines, so a record's line is its place in key order."""
    stored = warehouse.columns(tables.relation_of(source)) or []
    headers = [column.name for column in stored]
    with reading(source.table):
        roles, lacking = find_roles(contract, headers, date)
        if lacking:
            raise Refusal(lacking)
    own = {source.date_column.lower(), source.delivery_column.lower()}
    columns = {
        f"t{at}": header for at, header in enumerate(headers) if at in roles.values() or header.lower() not in own
    }
    texts = ", ".join(f"cast({quote(header)} as varchar) as {column}" for column, header in columns.items())
    order = ", ".join(dict.fromkeys([*(f"t{roles[field.slot]}" for field in contract.key_fields), *columns]))
    nothing = ", ".join(f"cast(null as varchar) as {column}" for column in ("shape", "fault", "text"))
    rows = tables.rows_of(source, name)
    staged = warehouse.scratch(
        f"select *, seq as line, {literal(name)} as file, {nothing} from "
        f"(select cast(row_number() over (order by {order}) as bigint) as seq, * "
        f"from (select {texts} from {rows}) as t) as t"
    )
    count = warehouse.value(f"select count(*) from {staged}")
    typed = frozenset(role for role, at in roles.items() if not TEXT_TYPE.search(stored[at].type))
    return Raw(lambda: str(staged), {role: f"t{at}" for role, at in roles.items()}, columns, count, typed=typed)
