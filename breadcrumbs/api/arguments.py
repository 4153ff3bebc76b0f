"""Checks the arguments of the Python interface, as click does those of a command."""

import datetime as dt
from collections.abc import Iterable
from pathlib import Path

from breadcrumbs.errors import UsageError
from breadcrumbs.util import clock

Date = dt.date | str
Instant = dt.datetime | str
Names = str | Iterable[str]


def date(value: Date) -> dt.date:
    try:
        return value.date() if isinstance(value, dt.datetime) else dt.date.fromisoformat(str(value))
    except ValueError:
        raise UsageError(f"'{value}' is not a date like 2025-09-30.") from None


def instant(value: Instant | None) -> dt.datetime | None:
    return None if value is None else clock.instant(str(value))


def names(value: Names) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def existing(path: str | Path) -> Path:
    if not (found := Path(path).expanduser()).exists():
        raise UsageError(f"There is no file {path}. Check the path.")
    return found


def require_counts(least: int = 0, **counts: int) -> None:
    for name, count in counts.items():
        if isinstance(count, bool) or not hasattr(count, "__index__") or not least <= count < 2**63:
            raise UsageError(f"`{name}` takes a whole number, {least:,} or more.")


def require_page(offset: int, limit: int) -> None:
    require_counts(offset=offset)
    require_counts(1, limit=limit)
