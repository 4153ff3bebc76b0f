"""Writes CSV that is safe to open in a spreadsheet: no text in it can be taken for a formula."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import BinaryIO

from breadcrumbs.util.jsontext import plain, to_json

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and their full-width forms


def write_rows(out: BinaryIO, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a header and the rows in UTF-8, as they come."""
    out.write(csv_line(names).encode(errors="replace"))
    out.writelines(csv_line(row).encode(errors="replace") for row in rows)


def as_rows(names: Sequence[str], records: Iterable[object]) -> Iterator[list[object]]:
    """Takes the named values from mappings or dataclasses."""
    found = (record if isinstance(record, Mapping) else vars(record) for record in records)
    return ([record.get(name) for name in names] for record in found)


def csv_line(values: Sequence[object]) -> str:
    """Writes one record. Text is always quoted, so that NULL is not the empty text.

    >>> csv_line(["=1+1", -2, None, ""])
    '"\\'=1+1",-2,,""\\r\\n'
    """
    return ",".join(map(_field, values)) + "\r\n"


def _field(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    if isinstance(value, Decimal) and value.is_finite():
        return format(value, "f")
    text = to_json(value) if isinstance(value, Mapping | list | tuple) else str(plain(value))
    if text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(FORMULA_STARTS):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"'
