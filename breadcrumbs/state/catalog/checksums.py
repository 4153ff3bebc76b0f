"""Computes quick checksums of rows in native SQL: sums of MD5, the same in every version of an engine.

They show that rows have changed, but a forger could match one. Closes have `sealed_checksums`.
"""

import re
from collections.abc import Sequence
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, quote

NUMBER = re.compile(
    r"(u?(tiny|small|big|huge)?int(eger)?|long|decimal.*|numeric|double( precision)?|float|real)$", re.IGNORECASE
)
INSTANT = "TIMESTAMP WITH TIME ZONE"


def as_texts(warehouse: Warehouse, columns: Sequence[Column], *, format_1: bool = False) -> list[str]:
    """Each value as its engine prints it, and an instant in microseconds. Format 1 took an infinite one for NULL."""

    def text(name: str, type_: str) -> str:
        if type_.upper() != INSTANT:
            return warehouse.translate(f"cast({quote(name)} as varchar)")
        return f"cast(epoch_us({quote(name)}) as varchar)" if format_1 else microseconds(warehouse, name)

    return [text(column.name, column.type) for column in columns]


def microseconds(warehouse: Warehouse, name: str) -> str:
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
        microseconds(warehouse, column.name)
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


def texts_checksum(warehouse: Warehouse, table: str, names: Sequence[str], texts: Sequence[str] = ()) -> dict[str, Any]:
    """Gives `rows` and `checksum`. Without `texts`, the named columns hold the texts themselves."""
    total = checksum_sql(warehouse, texts or [quote(name) for name in names])
    with warehouse.settings.printing_alike(in_utc=True):
        [found] = warehouse.run(f"select count(*) as n, {total} as total from {table}")
    return {"rows": found["n"], "checksum": f"{int(found['total']):x} of {','.join(names)}"}
