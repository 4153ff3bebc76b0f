"""Quarantines the records that hold a NUL byte, for an engine that cannot store one."""

from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

SHOWN_AS = "\u2400"
FAULT = "it holds a NUL byte, which this engine cannot store"


def without_nul(records: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Marks each staged record that holds a NUL as broken. The kept file has the record as it came."""
    return pa.RecordBatchReader.from_batches(records.schema, map(_marked, records))


def _marked(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    texts = {name: column for name, column in columns.items() if column.type == pa.string()}
    found = [
        pc.match_substring(column, "\0") for column in texts.values() if b"\0" in bytes(column.buffers()[2] or b"")
    ]
    if not found:
        return batch
    whole = pc.and_(reduce(pc.or_, (one.fill_null(False) for one in found)), columns["shape"].is_null())
    columns |= {name: pc.replace_substring(column, "\0", SHOWN_AS) for name, column in texts.items()}
    fields = (columns[name] for name in texts if name not in ("shape", "fault", "text"))
    record = pc.binary_join_element_wise(*fields, ",", null_handling="replace")
    for name, value in (("shape", "broken"), ("fault", FAULT), ("text", record)):
        columns[name] = pc.if_else(whole, value, columns[name])
    return pa.record_batch(columns, schema=batch.schema)
