"""Defines the column types that a contract may declare, whichever engine's name the user knows them by."""

import re

from breadcrumbs.errors import UsageError

INTEGER_DIGITS = {"smallint": 5, "integer": 10, "bigint": 19}
SPELLINGS = {
    "varchar": ("string", "text", "char", "nvarchar", "character varying"),
    "smallint": ("tinyint", "short", "int2"),
    "integer": ("int", "int4"),
    "bigint": ("long", "int8", "int64"),
    "double": ("float", "real", "float8", "float64", "double precision"),
    "boolean": ("bool",),
    "date": (),
    "timestamp": ("datetime", "timestamp_ntz", "timestamptz", "timestamp with time zone"),
}
MAX_PRECISION = 38


def canonical(declared: str) -> str:
    """Gives our name for a declared type, or refuses it.

    >>> canonical("NUMERIC(10, 2)"), canonical("varchar(20)")
    ('decimal(10,2)', 'varchar')
    """
    parts = re.fullmatch(r"([a-z_0-9 ]+?)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?", declared.strip().lower())
    name, precision, scale = parts.groups() if parts else ("", None, None)
    if name in ("decimal", "numeric", "number"):
        if precision is None or not int(scale or 0) <= int(precision) <= MAX_PRECISION:
            raise UsageError(f"'{declared}' needs a precision up to {MAX_PRECISION} and a scale, as in decimal(18,2)")
        return f"decimal({int(precision)},{int(scale or 0)})"
    for type_, others in SPELLINGS.items():
        if name == type_ or name in others:
            return type_
    raise UsageError(f"'{declared}' is not one of string, decimal(p,s), {', '.join(list(SPELLINGS)[1:])}")


def digits(type_: str) -> tuple[int, int] | None:
    """Gives how many digits an exact number has before and after the point, or None for another type."""
    if type_ in INTEGER_DIGITS:
        return INTEGER_DIGITS[type_], 0
    if type_.startswith("decimal"):
        precision, scale = map(int, re.findall(r"\d+", type_))
        return precision - scale, scale
    return None


def is_numeric(type_: str) -> bool:
    return type_ not in ("varchar", "boolean", "date", "timestamp")


def widens(old: str, new: str) -> bool:
    """Whether every value of the old type is the same value in the new."""
    before, after = digits(old), digits(new)
    if before and after:
        whole = after[0] - (new in INTEGER_DIGITS)  # an integer type does not hold every number of its length
        return whole >= before[0] and after[1] >= before[1]
    return (old, new) == ("date", "timestamp")
