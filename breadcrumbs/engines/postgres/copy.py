"""Streams Arrow's rows into a PostgreSQL table with COPY."""

import io
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pyarrow as pa
from psycopg.types.json import Jsonb
from pyarrow import csv

from breadcrumbs.errors import EngineError
from breadcrumbs.util.jsontext import to_json

KINDS = (
    (pa.types.is_boolean, "boolean"),
    (lambda kind: pa.types.is_integer(kind) and kind.bit_width <= 32 - pa.types.is_unsigned_integer(kind), "integer"),
    (pa.types.is_integer, "bigint"),
    (pa.types.is_floating, "double precision"),
    (pa.types.is_date, "date"),
    (pa.types.is_time, "time"),
    (pa.types.is_duration, "interval"),
    (pa.types.is_binary, "bytea"),
    (pa.types.is_struct, "jsonb"),
    (lambda kind: kind in (pa.string(), pa.large_string(), pa.null()), "text"),
)
NOT_IN_CSV = ("interval", "bytea", "jsonb", "[]")


def type_for(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return type_for(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return f"{type_for(kind.value_type)}[]"
    if pa.types.is_decimal(kind):
        return f"numeric({kind.precision}, {kind.scale})"
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    if name := next((name for fits, name in KINDS if fits(kind)), None):
        return name
    raise EngineError(f"PostgreSQL has no type for a column of {kind}.")


def copy_into(connection: psycopg.Connection, table: str, batches: pa.RecordBatchReader) -> None:
    as_csv = not any(type_for(field.type).endswith(NOT_IN_CSV) for field in batches.schema)
    with connection.cursor().copy(f"copy {table} from stdin (format {'csv' if as_csv else 'text'})".encode()) as copy:
        if as_csv:
            _send_csv(copy, batches)
            return
        for batch in batches:
            for row in zip(*batch.to_pydict().values(), strict=True):
                copy.write_row([Jsonb(value, to_json) if isinstance(value, dict) else value for value in row])


def _send_csv(copy: psycopg.Copy, batches: pa.RecordBatchReader) -> None:
    """Makes each batch while the server reads the one before."""
    with ThreadPoolExecutor(1) as sender:
        sent = sender.submit(copy.write, b"")
        for batch in batches:
            csv.write_csv(batch, text := io.BytesIO(), csv.WriteOptions(include_header=False, batch_size=16_384))
            sent.result()
            sent = sender.submit(copy.write, text.getbuffer())
        sent.result()
