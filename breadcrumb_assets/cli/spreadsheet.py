"""`--csv`: a command's rows in full, written as they come, and safe to open in a spreadsheet."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import click

from breadcrumbs.errors import UsageError
from breadcrumbs.jsontext import plain, to_json

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and their full-width forms


def csv_option(what: str) -> Any:
    return click.option("--csv", "as_csv", is_flag=True, help=f"Print {what} as CSV, in full.")


def write_csv(names: Sequence[str], rows: Iterable[Sequence[object]], warnings: Iterable[str] = ()) -> None:
    """Prints rows in UTF-8. What a reader must know beside them goes to standard error."""
    if click.get_current_context().params.get("as_json"):
        raise UsageError("Give --csv or --json, not both.")
    out = sys.stdout.buffer
    out.write(csv_line(names).encode(errors="replace"))
    out.writelines(csv_line(row).encode(errors="replace") for row in rows)
    out.flush()
    for warning in warnings:
        click.echo(warning, err=True)


def write_records(names: Sequence[str], records: Iterable[object], warnings: Iterable[str] = ()) -> None:
    """As `write_csv`, for mappings or dataclasses."""
    found = (record if isinstance(record, Mapping) else vars(record) for record in records)
    write_csv(names, ([record.get(name) for name in names] for record in found), warnings)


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
