"""Reads Parquet. Values are written out as text, so that one set of rules decides what fits a declared type."""

from collections.abc import Collection, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from breadcrumbs.deliveries.files.packing import seekable
from breadcrumbs.deliveries.readers.base import BATCH_ROWS, Reader, TextBatch, arrow_reading
from breadcrumbs.deliveries.refusal import Refusal


class Parquet(Reader):
    """The reader of Parquet files."""

    has_types = True

    def _find_headers(self) -> None:
        file = seekable(self.path)
        with arrow_reading():
            self.schema, self.metadata = pq.read_schema(file), pq.read_metadata(file)
        self.headers = self.schema.names
        for place, kind in enumerate(self.schema.types):
            (self.fractions if pa.types.is_floating(kind) or pa.types.is_decimal(kind) else self.texts).add(place)

    def count(self) -> int:
        return self.metadata.num_rows

    def _batches(self) -> Iterator[tuple[np.ndarray, pa.RecordBatch]]:
        """Yields each batch after the lines of its records."""
        done = 0
        with arrow_reading(), pq.ParquetFile(seekable(self.path)) as file:
            for batch in file.iter_batches(BATCH_ROWS):
                yield np.arange(done + 1, done + 1 + batch.num_rows), batch
                done += batch.num_rows

    def read(self) -> Iterator[TextBatch]:
        for lines, batch in self._batches():
            yield TextBatch(pa.array(lines), [_as_text(column) for column in batch.columns])

    def copy_without(self, lines: Collection[int], target: Path) -> None:
        schema = pa.schema(field.with_nullable(True) for field in self.schema)
        with pq.ParquetWriter(target, schema) as writer:
            for own_lines, batch in self._batches():
                kept = pa.array(np.arange(batch.num_rows), mask=np.isin(own_lines, list(lines)))
                writer.write_batch(pa.record_batch([column.take(kept) for column in batch.columns], schema=schema))


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        with arrow_reading():  # DuckDB would give no text at all for bytes that are not UTF-8
            column.validate(full=True)
        with duckdb.connect() as engine:
            try:
                rows = engine.from_arrow(pa.table({"v": column})).select("cast(to_json(v) as varchar)")
            except duckdb.NotImplementedException:
                raise Refusal("one of its nested columns has a type that cannot be read; send it as text") from None
            return rows.to_arrow_table().column(0).combine_chunks()
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # the same instant, in UTC
    with arrow_reading():  # bytes that are not UTF-8, or a type that has no text
        texts = column.cast(pa.string())
        texts.validate(full=True)
    if pa.types.is_floating(column.type):
        # Arrow writes large whole numbers with an exponent, which an exact column would not take.
        numbers = column.to_numpy(zero_copy_only=False)
        whole = (np.abs(numbers) < 2**53) & (numbers == np.trunc(numbers)) & (numbers != 0)  # zero has a sign
        digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(whole, digits, texts)
    return texts
