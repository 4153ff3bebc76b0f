"""Computes the checksum that a close seals of a table. It cannot be matched by choosing rows.

Each row gets the SHA-256 of its values' texts. Those are sorted into 4,096 buckets by their first three digits, each
bucket is hashed, and then the column names with the buckets' hashes.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.sql.capsule import is_capsule
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.sameness import FLOAT
from breadcrumbs.sql.text import Column, Relation, quote
from breadcrumbs.state.catalog.checksums import as_texts, microseconds, texts_checksum
from breadcrumbs.state.catalog.shared_capsules import find_shared

PREFIX = "sha256:"
ROWS_AT_ONCE = 2_000_000  # where the engine holds the rows of its buckets in memory
MOST_ARGUMENTS = 90  # of a function, within PostgreSQL's limit
DECIMAL = re.compile(r"(decimal|numeric)\b[\d(), ]*", re.IGNORECASE)
TIMESTAMP = re.compile(r"timestamp(tz|_ntz)?(\(\d\))?( with(out)? time zone)?", re.IGNORECASE)
WITH_ZONE = re.compile("timestamptz|with time", re.IGNORECASE)
SUMMED = {"checksum": "", "types": True}  # stands for an entry of format 2


def canonical_text(warehouse: Warehouse, column: Column) -> str:
    """Writes native SQL for a value's text. A number, text, boolean, date or instant has the same on every engine."""
    name, text = warehouse.quote(column.name), dialect_named(warehouse.dialect).spellings["text"]
    if TIMESTAMP.fullmatch(column.type):
        return microseconds(warehouse, column.name)
    if DECIMAL.fullmatch(column.type):
        return _digits(warehouse, name, column.type)
    if not FLOAT.fullmatch(column.type):
        return text.format(name)
    # Engines print the same shortest digits, and differ in when and how they write an exponent.
    plain = _digits(warehouse, f"cast({text.format(name)} as decimal(38, 21))", "decimal(38, 21)")
    rest = f"lower({text.format(name)})"
    for theirs, ours in ((".0e", "e"), ("e+", "e"), ("e-0", "e-"), ("inity", ""), ("-nan", "nan")):
        rest = f"replace({rest}, '{theirs}', '{ours}')"
    is_plain = f"abs({name}) >= 0.0001 and abs({name}) < 1e17"
    zero = f"replace({text.format(name)}, '.0', '')"  # with its sign
    return f"case when {name} = 0 then {zero} when {is_plain} then {plain} else {rest} end"


def _digits(warehouse: Warehouse, value: str, type_: str) -> str:
    """Writes a decimal without the zeros at the end of its fraction."""
    precision, scale = (*map(int, re.findall(r"\d+", type_)), None, None)[:2]
    if precision and precision == scale and precision < 38:  # DuckDB would leave out the 0 of 0.5
        value = f"cast({value} as decimal(38, {scale}))"
    text = dialect_named(warehouse.dialect).spellings["digits"].format(value)
    trimmed = f"trim(trailing '.' from trim(trailing '0' from {text}))"
    return trimmed if scale else f"case when {text} like '%.%' then {trimmed} else {text} end"


def from_canonical(column: Column) -> str:
    """Gives the value again, in DuckDB, from a column that holds its canonical text. NULL where it cannot."""
    name = quote(column.name)
    plainly = f"try_cast({name} as {column.type})"
    if not TIMESTAMP.fullmatch(column.type):
        return plainly
    make = "make_timestamptz" if WITH_ZONE.search(column.type) else "make_timestamp"
    return f"case when {name} like '%Infinity' then {plainly} else try({make}(cast({name} as bigint))) end"


def row_digest(warehouse: Warehouse, columns: Sequence[Column]) -> str:
    """Writes native SQL for a row's SHA-256. Each text goes in after its length, and NULL as nothing."""
    spellings = dialect_named(warehouse.dialect).spellings
    texts = (canonical_text(warehouse, column) for column in columns)
    # Without `coalesce`, under which DuckDB would compute each text twice.
    parts = [f"concat_ws(':', {spellings['text'].format(f'length({text})')}, {text})" for text in texts]
    some = (f"concat_ws('|', {', '.join(parts[n : n + MOST_ARGUMENTS])})" for n in range(0, len(parts), MOST_ARGUMENTS))
    return spellings["sha256"].format(" || '|' || ".join(some) or "''")


def rows_checksum(warehouse: Warehouse, native_table: str, columns: Sequence[Column]) -> tuple[int, str]:
    """Counts a table's rows, and gives their checksum."""
    spellings = dialect_named(warehouse.dialect).spellings
    bucket = spellings["from_hex"].format("substr(d, 1, 3)")
    digests = f"(select {row_digest(warehouse, columns)} as d from {native_table} as t{spellings['once']}) as digests"
    rows, hashed = f"(select {bucket} as b, d from {digests})", spellings["sha256"].format(spellings["in_order"])
    found, passes = [], 1
    with warehouse.settings.printing_alike(in_utc=True), warehouse.scratch_space():
        if warehouse.can.runs_in_process:  # a table can spill to disk, and its aggregate cannot
            rows = str(warehouse.scratch(Native(f"select * from {rows} as r")))
            passes += warehouse.value(f"select count(*) from {rows}") // ROWS_AT_ONCE
        for number in range(passes):
            some = f"where b % {passes} = {number} " if passes > 1 else ""
            found += warehouse.run(f"select b, count(*) as n, {hashed} as h from {rows} as r {some}group by b")
    names = json.dumps([column.name.lower() for column in columns])
    buckets = "".join(row["h"] for row in sorted(found, key=lambda row: row["b"]))
    return sum(row["n"] for row in found), PREFIX + hashlib.sha256((names + buckets).encode()).hexdigest()


def data_columns(warehouse: Warehouse, relation: Relation) -> list[Column]:
    """Lists a table's columns but for its capsule."""
    return [column for column in warehouse.describe(relation) if not is_capsule(column)]


def _capsules_checksum(warehouse: Warehouse, relation: Relation, columns: Sequence[Column]) -> str:
    """Hashes how many rows have each capsule."""
    found, shared = [], find_shared(warehouse, relation)
    for name in (column.name for column in columns if is_capsule(column)):
        counted = f"select {quote(name)}, count(*) as n from {relation} group by 1"
        rows = f"({shared.counted(name) if shared else counted}) as counted"
        with warehouse.settings.printing_alike(in_utc=True):
            groups = warehouse.query(f"select cast({quote(name)} as varchar) as c, sum(n) as n from {rows} group by 1")
        found.append([name, sorted((group["c"] or "", int(group["n"])) for group in groups)])
    return hashlib.sha256(json.dumps(found).encode()).hexdigest()


def table_checksum(warehouse: Warehouse, relation: Relation, like: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Gives `rows`, `checksum` and `types`, None where there is no such table, and `capsules`.

    `like` is its entry in a close. One of format 1 or 2 has a sum of hashes, with the capsules in it.
    """
    columns = warehouse.columns(relation)
    if not columns:
        return {"rows": None, "checksum": None, "types": None}
    table, names, types = warehouse.name(relation), [c.name for c in columns], [c.type for c in columns]
    if like and not like["checksum"].startswith(PREFIX):
        texts = as_texts(warehouse, columns, format_1=not like.get("types"))
        return texts_checksum(warehouse, table, names, texts) | {"types": types}
    rows, checksum = rows_checksum(warehouse, table, [column for column in columns if not is_capsule(column)])
    capsules = _capsules_checksum(warehouse, relation, columns)
    return {"rows": rows, "checksum": f"{checksum} of {','.join(names)}", "types": types, "capsules": capsules}


def without_names(checksum: str) -> str:
    """Takes the columns' names off a table's checksum."""
    return checksum.partition(" of ")[0]


def whole_checksum(entry: Mapping[str, Any]) -> str:
    """Gives one text for a table's values and its capsules."""
    return (entry["checksum"] or "") + entry.get("capsules", "")


def table_fault(warehouse: Warehouse, relation: Relation, entry: Mapping[str, Any]) -> str | None:
    """Says how a table differs from its entry in a close, or did when an erasure came to it."""
    if entry.get("fault"):
        return f"{entry['fault']} (found before an erasure)"
    found = table_checksum(warehouse, relation, entry)
    if found["rows"] is None:
        return "is gone"
    if whole_checksum(found) != whole_checksum(entry):
        if found["rows"] != entry["rows"]:
            return f"was changed: {found['rows']:,} rows now, {entry['rows']:,} when sealed"
        same_names = found["checksum"].partition(" of ")[2] == entry["checksum"].partition(" of ")[2]
        what = "capsules" if found["checksum"] == entry["checksum"] else "values" if same_names else "columns"
        return f"was changed: it still has {found['rows']:,} rows, but their {what} differ"
    if found["types"] != list(entry.get("types") or found["types"]):  # format 1 sealed no types
        return "was changed: a column has another type"
    return None
