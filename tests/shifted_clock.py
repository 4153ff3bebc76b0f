"""Lets a test live through weeks. The shift is in the environment, so it reaches the dbt that a command starts."""

import datetime as dt
import os

from breadcrumbs.util import clock

VARIABLE = "TEST_CLOCK_SHIFT"  # seconds
_real_now = clock.now
clock.now = lambda: _real_now() + dt.timedelta(seconds=float(os.environ.get(VARIABLE, 0)))


def set_to(monkeypatch, instant):
    monkeypatch.setenv(VARIABLE, str((dt.datetime.fromisoformat(str(instant)) - _real_now()).total_seconds()))
