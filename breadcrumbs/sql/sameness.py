"""Writes SQL that tells apart values which an engine calls equal.

`0.0` equals `-0.0`, a month equals 30 days, and under a collation `oslo` equals `Oslo`, also inside a list or a struct.
A reader can still see which one is stored, so going from one to the other is a change.
"""

import re
from collections.abc import Iterable

from breadcrumbs.sql.text import Column, quote, quote_all

# Types in which equal values are the same value. Any other is also compared as it prints.
PLAIN = re.compile(
    r"u?(tiny|small|big|huge)?int(eger)?|decimal\([\d, ]+\)|boolean|date|timestamp[\w ]*|uuid|blob|binary",
    re.IGNORECASE,
)
INTEGER = re.compile(r"u?(tiny|small|big|huge)?int(eger)?", re.IGNORECASE)
FLOAT = re.compile("double( precision)?|float|real", re.IGNORECASE)
# Types whose values can be written as constants, compared and sorted on every engine.
SIMPLE = re.compile(
    rf"{INTEGER.pattern}|decimal\([\d, ]+\)|numeric|varchar|string|date|boolean|uuid|timestamp\w*", re.IGNORECASE
)
# PostgreSQL's, in lower case. They can be neither grouped nor sorted, so their text stands for them.
NO_EQUALITY = re.compile(r"(json|jsonpath|xml|point|line|lseg|box|path|polygon|circle)(\[\])?")


def exact(value: str, type_: str) -> list[str]:
    """Gives the expressions that are all equal only for the same value.

    >>> exact("n", "integer"), exact("i", "interval")
    (['n'], ['i', 'encode(cast(i as varchar))'])
    """
    if PLAIN.fullmatch(type_):
        return [value]
    if NO_EQUALITY.fullmatch(type_):
        return [f"encode(cast({value} as varchar))"]
    if FLOAT.fullmatch(type_):
        return [value, f"case when {value} = 0 then cast({value} as varchar) end"]
    return [value, f"encode(cast({value} as varchar))"]


def same_value(left: str, right: str, type_: str) -> str:
    """Gives a test that two values are the same. It is never NULL."""
    pairs = zip(exact(left, type_), exact(right, type_), strict=True)
    return f"({' and '.join(f'({one} is not distinct from {other})' for one, other in pairs)})"


def exact_columns(columns: Iterable[Column]) -> str:
    """Gives a list to group by, so that only rows with the same values fall together."""
    return ", ".join(part for column in columns for part in exact(quote(column.name), column.type))


def grouped_columns(columns: Iterable[Column]) -> str:
    """Gives the columns as a select list over `exact_columns`."""
    names = ((quote(column.name), NO_EQUALITY.fullmatch(column.type)) for column in columns)
    return ", ".join(f"any_value({name}) as {name}" if by_text else name for name, by_text in names)


def sort_keys(columns: Iterable[Column], table: str = "") -> str:
    """Gives a list that orders rows by all the columns."""
    names = ((quote_all([column.name], table), NO_EQUALITY.fullmatch(column.type)) for column in columns)
    return ", ".join(f"cast({name} as varchar)" if by_text else name for name, by_text in names)
