"""Types the values that are written as a program writes them, on their way to an engine that casts text slowly.

The patterns take less than the SQL of `spellings.py` does, and the engine judges whatever they leave. A typed value
goes in `v_<slot>`, and without its text if it prints back as that. `plain` marks a record that is whole, has its key
and its required values, is not a header, and has nothing left to type.
"""

from collections.abc import Mapping
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from breadcrumbs.deliveries.values.spellings import FALSE, TRUE, null_words
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.types import INTEGER_DIGITS, digits

YEAR = r"(?:19|[2-9]\d)\d\d"  # Spark may read an earlier one from Parquet by the Julian calendar
LEAP_DAY = r"(?:19|[2-9]\d)(?:0[48]|[2468][048]|[13579][26])-02-29"  # but for a century's, which the engine judges
MONTH_DAY = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
DAY = rf"(?:{YEAR}-(?:{MONTH_DAY})|{LEAP_DAY})"
PATTERNS = {
    "boolean": "|".join(spelt for word in (*TRUE, *FALSE) for spelt in (word, word.upper(), word.title())),
    "date": DAY,
    "timestamp": rf"{DAY}(?:[T ](?:2[0-3]|[01]\d):[0-5]\d:[0-5]\d(?:\.\d{{1,6}})?Z?)?",
    "double": r"-?\d{1,20}(?:\.\d{1,20})?",
}
KINDS = {"boolean": pa.bool_(), "date": pa.date32(), "timestamp": pa.timestamp("us"), "double": pa.float64()}
PRINTED_OTHERWISE = ("timestamp", "double")  # by an engine than by Arrow
NO_TEXT = pa.scalar(None, pa.string())


class PlainValues:
    """Adds typed columns to a batch of text, for the values that need no interpreting."""

    def __init__(self, contract: Contract, roles: Mapping[str, str], headers: Mapping[str, str]) -> None:
        """`roles` and `headers` are those of a `Raw`."""
        self.contract, self.roles, self.headers = contract, roles, headers
        self.fields = [field for field in contract.columns if field.type != "varchar"]
        self._printed = {roles[f.slot]: f.slot for f in self.fields if f.type not in PRINTED_OTHERWISE}
        self.all_plain = True  # of the records so far

    def added_to(self, records: pa.RecordBatchReader) -> pa.RecordBatchReader:
        """Puts `plain` and the typed columns before those that `raw.py` stages."""
        added = [pa.field(f"v_{field.slot}", _kind(field.type)) for field in self.fields]
        schema = pa.schema([pa.field("plain", pa.bool_()), *added, *records.schema])  # the first are quickest to read
        return pa.RecordBatchReader.from_batches(schema, (self._typed(batch, schema) for batch in records))

    def select_list(self) -> str:
        """Gives the added columns, and each field's text as it was delivered."""
        texts = (
            f"coalesce({text}, cast(v_{self._printed[text]} as varchar)) as {text}" if text in self._printed else text
            for text in self.headers
        )
        values = (f"cast(v_{field.slot} as {field.type}) as v_{field.slot}" for field in self.fields)
        return ", ".join([*texts, *values, "plain"])

    def _typed(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        contract, columns = self.contract, dict(zip(batch.schema.names, batch.columns, strict=True))
        needed = {field.slot for field in (*contract.key_fields, *map(contract.column, contract.terms.required))}
        first = self.roles[contract.columns[0].slot]
        tests = [batch["shape"].is_null(), pc.not_equal(batch[first], self.headers[first]).fill_null(True)]
        for field in contract.columns:
            text = batch[column := self.roles[field.slot]]
            if field.type == "varchar":
                if field.slot in needed:
                    tests.append(pc.and_not(pc.greater_equal(text, "!"), self._is_absent(text, field)))
                continue
            absent = self._is_absent(text, field)
            fits = pc.and_not(pc.match_substring_regex(text, f"^(?:{_pattern(field.type)})$"), absent)
            value = columns[f"v_{field.slot}"] = _read(pc.if_else(fits, text, NO_TEXT), field.type)
            tests.append(value.is_valid() if field.slot in needed else pc.or_(value.is_valid(), absent))
            if self._printed.get(column) == field.slot:
                columns[column] = pc.if_else(pc.equal(value.cast(pa.string()), text).fill_null(False), NO_TEXT, text)
        columns["plain"] = reduce(pc.and_, tests).fill_null(False)
        self.all_plain &= columns["plain"].false_count == 0
        return pa.record_batch(columns, schema=schema)

    def _is_absent(self, text: pa.Array, field: DeclaredColumn) -> pa.Array:
        return pc.is_in(text, pa.array([None, *null_words(field, self.contract)], pa.string()))


def _pattern(type_: str) -> str:
    if (size := digits(type_)) is None:
        return PATTERNS[type_]
    whole = size[0] - (type_ in INTEGER_DIGITS)  # an integer type does not hold every number of its length
    return (rf"-?\d{{1,{whole}}}" if whole else "-?0") + (rf"(?:\.\d{{1,{size[1]}}})?" if size[1] else "")


def _kind(type_: str) -> pa.DataType:
    if (size := digits(type_)) is None:
        return KINDS[type_]
    return pa.int64() if type_ in INTEGER_DIGITS else pa.decimal128(max(sum(size), 1), size[1])


def _read(text: pa.Array, type_: str) -> pa.Array:
    if type_ == "boolean":
        return pc.if_else(text.is_valid(), pc.is_in(pc.ascii_lower(text), pa.array(TRUE)), None)
    return (pc.ascii_rtrim(text, "Z") if type_ == "timestamp" else text).cast(_kind(type_))
