"""Declares what `drift` reports. It is apart from the other reports since `run` must not import the audit."""

from dataclasses import dataclass

from breadcrumbs.audit.drift import Drift
from breadcrumbs.util.results import Result, Rows


@dataclass(frozen=True)
class DriftReport(Result):
    """Incremental models against their full refresh. `added` counts the rows that only the full refresh has."""

    models: Rows[Drift]
    errors: list[str]
