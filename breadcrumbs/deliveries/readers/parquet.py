"""Reads Parquet. Values are written out as text, so that one set of rules decides what fits a declared type."""

from collections.abc import Collection, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from breadcrumbs.deliveries.readers.base import BATCH_ROWS, Reader, TextBatch
from breadcrumbs.state.history.terms import Terms


class Parquet(Reader):
    """The reader of Parquet files."""

    def __init__(self, path: Path, terms: Terms, wanted: Collection[str]) -> None:
        super().__init__(path, terms, wanted)
        self.headers = pq.read_schema(path).names

    def count(self) -> int:
        return pq.read_metadata(self.path).num_rows

    def read(self) -> Iterator[TextBatch]:
        done = 0
        with pq.ParquetFile(self.path) as file:
            for batch in file.iter_batches(BATCH_ROWS):
                lines = pa.array(np.arange(done + 1, done + 1 + batch.num_rows))
                yield TextBatch(lines, [_as_text(column) for column in batch.columns])
                done += batch.num_rows

    def copy_without(self, lines: Collection[int], target: Path) -> None:
        schema = pa.schema(field.with_nullable(True) for field in pq.read_schema(self.path))
        done = 0
        with pq.ParquetFile(self.path) as file, pq.ParquetWriter(target, schema) as writer:
            for batch in file.iter_batches(BATCH_ROWS):
                rows = np.arange(batch.num_rows)
                kept = pa.array(rows, mask=np.isin(rows + done + 1, list(lines)))
                writer.write_batch(pa.record_batch([column.take(kept) for column in batch.columns], schema=schema))
                done += batch.num_rows


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        with duckdb.connect() as engine:
            rows = engine.from_arrow(pa.table({"v": column})).select("cast(to_json(v) as varchar)")
            return rows.to_arrow_table().column(0).combine_chunks()
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # the same instant, in UTC
    if pa.types.is_floating(column.type):
        # Arrow writes large whole numbers with an exponent, which an exact column would not take.
        numbers = column.to_numpy(zero_copy_only=False)
        whole = (np.abs(numbers) < 2**53) & (numbers == np.trunc(numbers)) & (numbers != 0)  # zero has a sign
        digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(whole, digits, column.cast(pa.string()))
    return column.cast(pa.string())
