"""Makes an Arrow table of a result's rows, without changing a value."""

import dataclasses
import datetime as dt
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from breadcrumbs.util.jsontext import plain, to_json

CAPSULE_NAME = re.compile(r"trace(_\d+)?", re.IGNORECASE)  # a query that has two numbers the second
CAPSULE_TEXT = re.compile(r"[({].*\b[0-9a-f]{64}\b", re.DOTALL)  # as an engine without structs in Python prints one
SCALARS = {bool, int, float, Decimal, str, bytes, dt.date, dt.datetime, dt.time, dt.timedelta}


def arrow_table(
    names: Sequence[str], rows: Sequence[Mapping[str, Any]], *, trace: bool, keeps_nested: bool
) -> pa.Table:
    names = names or list(dict.fromkeys(name for row in rows for name in row))
    columns = {name: [row.get(name) for row in rows] for name in names}
    kept = {name: values for name, values in columns.items() if trace or not _is_capsule(name, values)}
    return pa.table({name: _array(values, keeps_nested) for name, values in kept.items()})


def _is_capsule(name: str, values: Sequence[Any]) -> bool:
    """Tells our capsule from a user's own column of that name."""
    if not CAPSULE_NAME.fullmatch(name):
        return False
    first = next((value for value in values if value is not None), {"prov_hash": None})
    return "prov_hash" in first if isinstance(first, Mapping) else bool(CAPSULE_TEXT.match(str(first)))


def _array(values: Sequence[Any], keeps_nested: bool) -> pa.Array:
    types = set(map(type, values)) - {type(None)}
    with suppress(pa.ArrowException, OverflowError, TypeError):  # such as a decimal that is not finite
        if types == {int, Decimal} or (types == {int} and any(abs(one or 0) >= 2**63 for one in values)):
            return pa.array([one if one is None else Decimal(one) for one in values])
        # Arrow would make a date of a timestamp among dates, and a float of a large integer among floats.
        if len(types) <= 1 and (types <= SCALARS or keeps_nested):
            return pa.array(values)
    return pa.array(list(map(_text, values)), pa.string())


def _text(value: Any) -> str | None:
    if isinstance(value, Mapping | list | tuple) or dataclasses.is_dataclass(value):
        return to_json(value)
    return None if value is None else format(value, "f") if isinstance(value, Decimal) else str(plain(value))
