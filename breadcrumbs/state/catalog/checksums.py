"""Computes checksums of rows in native SQL. They rest on MD5, so every engine, in every version, gives the same."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, Relation, quote

NUMBER = re.compile(
    r"(u?(tiny|small|big|huge)?int(eger)?|long|decimal.*|numeric|double( precision)?|float|real)$", re.IGNORECASE
)
INSTANT = "TIMESTAMP WITH TIME ZONE"


def as_texts(warehouse: Warehouse, columns: Sequence[Column], *, format_1: bool = False) -> list[str]:
    """Each value as its engine prints it, and an instant in microseconds. Format 1 took an infinite one for NULL."""

    def text(name: str, type_: str) -> str:
        if type_.upper() != INSTANT:
            return warehouse.translate(f"cast({quote(name)} as varchar)")
        return f"cast(epoch_us({quote(name)}) as varchar)" if format_1 else _microseconds(warehouse, name)

    return [text(column.name, column.type) for column in columns]


def _microseconds(warehouse: Warehouse, name: str) -> str:
    spellings = dialect_named(warehouse.dialect).spellings
    return spellings["text"].format(spellings["microseconds"].format(warehouse.quote(name)))


def from_text(column: Column) -> str:
    """Gives the value again from a column that holds what `as_texts` gave."""
    name = quote(column.name)
    plainly = f"cast({name} as {column.type})"
    if column.type.upper() != INSTANT:
        return plainly
    return f"case when {name} like '%Infinity' then {plainly} else make_timestamptz(cast({name} as bigint)) end"


def as_common_texts(warehouse: Warehouse, columns: Sequence[Column]) -> list[str]:
    """Each value as both engines print it. Numbers count to nine decimals, since they divide and add differently."""
    return [
        _microseconds(warehouse, column.name)
        if re.fullmatch(r"timestamp[\w ]*", column.type.lower())
        else warehouse.translate(_common(quote(column.name), column.type.lower()))
        for column in columns
    ]


def _common(name: str, type_: str) -> str:
    if NUMBER.match(type_):
        # Moved away from zero, which Spark prints as 0E-9.
        shifted = (
            f"try_cast({name} as decimal(36, 9)) + cast(0.5 as decimal(36, 9)) + cast(1000000007 as decimal(36, 9))"
        )
        return f"coalesce(cast({shifted} as varchar), cast({name} as varchar))"
    nested = type_.startswith(("struct", "map", "array")) or type_.endswith("]")
    return f"cast(to_json({name}) as varchar)" if nested else f"cast({name} as varchar)"


def hash_sql(warehouse: Warehouse, texts: Sequence[str]) -> str:
    """A number below 2^60. Each text goes in with its length, so ('4', '56') and ('45', '6') differ."""
    spellings = dialect_named(warehouse.dialect).spellings
    parts = (f"coalesce({spellings['text'].format(f'length({text})')} || ':' || {text}, '-')" for text in texts)
    joined = " || ".join(parts) or "''"
    return spellings["from_hex"].format(f"substr(md5({joined}), 1, 15)")


def checksum_sql(warehouse: Warehouse, texts: Sequence[str]) -> str:
    """An aggregate that ignores the order of rows."""
    return f"coalesce(sum(cast({hash_sql(warehouse, texts)} as decimal(38, 0))), 0)"


def table_checksum(warehouse: Warehouse, relation: Relation, like: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Gives `rows`, `checksum` and `types`, None where there is no such table. `like` is its entry in a close."""
    columns = warehouse.columns(relation)
    if not columns:
        return {"rows": None, "checksum": None, "types": None}
    names = [column.name for column in columns]
    texts = as_texts(warehouse, columns, format_1=like is not None and not like.get("types"))
    return texts_checksum(warehouse, warehouse.name(relation), names, texts) | {"types": [c.type for c in columns]}


def texts_checksum(warehouse: Warehouse, table: str, names: Sequence[str], texts: Sequence[str] = ()) -> dict[str, Any]:
    """Gives `rows` and `checksum`. Without `texts`, the named columns hold the texts themselves."""
    total = checksum_sql(warehouse, texts or [quote(name) for name in names])
    with warehouse.settings.printing_alike(in_utc=True):
        [found] = warehouse.run(f"select count(*) as n, {total} as total from {table}")
    return {"rows": found["n"], "checksum": f"{int(found['total']):x} of {','.join(names)}"}


def table_fault(warehouse: Warehouse, relation: Relation, entry: Mapping[str, Any]) -> str | None:
    """Says how a table differs from its entry in a close, or did when an erasure came to it."""
    if entry.get("fault"):
        return f"{entry['fault']} (found before an erasure)"
    found = table_checksum(warehouse, relation, entry)
    if found["rows"] is None:
        return "is gone"
    if found["checksum"] != entry["checksum"]:
        if found["rows"] != entry["rows"]:
            return f"was changed: {found['rows']:,} rows now, {entry['rows']:,} when sealed"
        same_names = found["checksum"].partition(" of ")[2] == entry["checksum"].partition(" of ")[2]
        what = "values" if same_names else "columns"
        return f"was changed: it still has {found['rows']:,} rows, but their {what} differ"
    if found["types"] != list(entry.get("types") or found["types"]):  # format 1 sealed no types
        return "was changed: a column has another type"
    return None
