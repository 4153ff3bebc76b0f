"""Tells the time, always in UTC whatever the machine's zone."""

import datetime as dt


def now() -> dt.datetime:
    """Without a zone, as the warehouse stores instants."""
    return dt.datetime.now(dt.UTC).replace(tzinfo=None)


def today() -> dt.date:
    return now().date()
