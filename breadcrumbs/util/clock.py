"""Tells the time, always in UTC whatever the machine's zone."""

import datetime as dt

from breadcrumbs.errors import UsageError


def now() -> dt.datetime:
    """Gives the time in UTC, without a zone, as the warehouse stores instants."""
    return dt.datetime.now(dt.UTC).replace(tzinfo=None)


def today() -> dt.date:
    return now().date()


def instant(text: str) -> dt.datetime:
    """Reads a time, which is in UTC unless it has an offset."""
    try:
        found = dt.datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(f"'{text}' is not a time like 2025-10-02T18:00") from None
    return found.astimezone(dt.UTC).replace(tzinfo=None) if found.tzinfo else found
