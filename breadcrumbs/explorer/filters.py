"""Reads what a person typed about one column as a condition in SQL, or says what is wrong with it."""

import datetime as dt
import re
from decimal import Decimal

from breadcrumbs.errors import UsageError
from breadcrumbs.sql.sameness import FLOAT, INTEGER
from breadcrumbs.sql.text import Column, literal, quote

CONTAINS = ""
OPERATORS = {"==": "=", "!=": "<>", "≠": "<>", "=>": ">=", "≥": ">=", "=<": "<=", "≤": "<="}
TYPED = re.compile(r"(==|!=|<>|>=|<=|=>|=<|[=<>≠≥≤]|)\s*(.*)", re.DOTALL)
NULL_TEST = re.compile(r"(?:==?|is\b|(!=|<>|≠|is\s+not\b|not\b))\s*null", re.IGNORECASE)
QUOTED = re.compile(r"'(.*)'|\"(.*)\"|“(.*)”", re.DOTALL)
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([,_'\s]\d{3})+(\.\d*)?")
INSTANT = re.compile(r"\d{4}(-\d\d(-\d\d( \d\d(:\d\d(:\d\d(\.\d{1,6})?)?)?)?)?)?", re.ASCII)
TIME = re.compile(r"([01]\d|2[0-3])(:[0-5]\d(:[0-5]\d(\.\d{1,6})?)?)?", re.ASCII)
CLOCK = r"-?\d{1,6}:[0-5]\d:[0-5]\d(\.\d+)?"
LENGTH = re.compile(rf"(-?\d{{1,6}} ?(year|month|week|day|hour|minute|second)s? ?)*({CLOCK})?(?<=.)", re.IGNORECASE)
NEVER_PRINTED = re.compile(r"\d[.-]\d{4}$|^\d\d?\.\d\d?\.|^\d{4}(\.|-\d-|-\d\d-\d )")  # so no date contains it
FIRST_INSTANT = "0001-01-01 00:00:00"
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def is_number(column: Column) -> bool:
    return bool(INTEGER.fullmatch(column.type) or FLOAT.fullmatch(column.type) or _is_decimal(column))


def condition(column: Column, typed: str, bare: str = CONTAINS) -> str:
    """Writes the condition in DuckDB's dialect. `bare` is the operator of a value that has none.

    >>> condition(Column("n", "INTEGER"), " != 1,000 ")
    '"n" <> 1000'
    """
    name, typed, kind = quote(column.name), typed.strip(), column.type.lower()
    if null_test := NULL_TEST.fullmatch(typed):
        return f"{name} is {'not ' if null_test[1] else ''}null"
    [(operator, value)] = TYPED.findall(typed)[:1]
    operator = OPERATORS.get(operator, operator) or bare
    if not value:
        raise UsageError(f"{column.name}: give a value after '{typed}'. An empty text is written ''.")
    if quoted := QUOTED.fullmatch(value):
        value = quoted[quoted.lastindex or 0]
    if is_number(column):
        return _of_number(column, operator, value)
    if kind == "boolean":
        if value.lower() not in TRUTHS:
            raise UsageError(f"{column.name} is true or false, and '{value}' is neither. For no value, type =null.")
        return f"{name} {operator or '='} {literal(TRUTHS[value.lower()])}"
    if re.fullmatch(r"date|timestamp[\w ]*", kind):
        return _of_instant(column, operator, value)
    if operator and kind == "time":
        return _of_time(column, operator, value)
    if operator and kind == "interval":
        if not LENGTH.fullmatch(value):
            raise UsageError(f"{column.name} holds lengths of time, and '{value}' is not one. Write it like 5 days.")
        return f"{name} {operator} cast({literal(value)} as interval)"
    if operator.strip("=") in ("<", ">") and re.search(r"\]$|^(struct|map|union)\b", kind):
        raise UsageError(f"{column.name} can be searched, but not compared with {operator}.")
    if kind == "uuid":
        value = value.lower()
    return _of_text(column, operator, value)


def _of_text(column: Column, operator: str, value: str) -> str:
    name = quote(column.name)
    text = name if column.type.lower() in ("varchar", "string") else f"cast({name} as varchar)"
    return f"{text} {operator} {literal(value)}" if operator else f"contains(lower({text}), lower({literal(value)}))"


def _of_number(column: Column, operator: str, value: str) -> str:
    digits = value.replace("\N{MINUS SIGN}", "-")
    digits = re.sub(r"[,_'\s]", "", digits) if THOUSANDS.fullmatch(digits) else digits
    if not NUMBER.fullmatch(digits):
        raise UsageError(f"{column.name} holds numbers, and '{value}' is not one. Write it like 1234.5 or 1,234.5.")
    if not operator:
        return _of_text(column, CONTAINS, digits)
    number = literal(Decimal(digits))
    return f"{quote(column.name)} {operator} " + (
        f"cast('{number}' as {column.type})" if FLOAT.fullmatch(column.type) else number
    )


def _of_instant(column: Column, operator: str, value: str) -> str:
    """Writes a condition on a date or a time, as fine as what was typed: `<= 2025-09` takes in all of September."""
    text, is_date = re.sub(r"(?<=\d)T(?=\d)", " ", value), column.type.lower() == "date"
    if not operator and re.fullmatch(r"[\d :.+-]+", text) and not NEVER_PRINTED.search(text):
        return _of_text(column, CONTAINS, text)
    if not (operator and _is_instant(text)) or (is_date and len(text) > 10):
        example = "2025-09-30 or 2025-09" if is_date else "2025-09-30 or 2025-09-30 14:30"
        raise UsageError(f"{column.name} holds dates, and '{value}' is not one. Write it like {example}.")
    name = quote(column.name)
    if is_date and len(text) == 10:
        return f"{name} {operator} date {literal(text)}"
    if len(text) > len(FIRST_INSTANT):
        return f"{name} {operator} timestamp {literal(text)}"
    return f"substr(cast({name} as varchar), 1, {len(text)}) {operator} {literal(text)}"


def _of_time(column: Column, operator: str, value: str) -> str:
    name, text = quote(column.name), re.sub(r"^\d(?=:|$)", r"0\g<0>", value)
    if not TIME.fullmatch(text):
        raise UsageError(f"{column.name} holds times of day, and '{value}' is not one. Write it like 14:30.")
    if "." in text:
        return f"{name} {operator} cast({literal(text)} as time)"
    return f"substr(cast({name} as varchar), 1, {len(text)}) {operator} {literal(text)}"


def _is_instant(text: str) -> bool:
    try:
        dt.datetime.fromisoformat(text + FIRST_INSTANT[len(text) :])
    except ValueError:
        return False
    return bool(INSTANT.fullmatch(text))


def _is_decimal(column: Column) -> bool:
    return bool(re.fullmatch(r"decimal(\([\d, ]+\))?|numeric", column.type, re.IGNORECASE))
