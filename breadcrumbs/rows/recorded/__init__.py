"""Each table's SQL and rows as a run left them, and the gaps where those cannot be had or trusted."""

from breadcrumbs.rows.recorded.integrity import Integrity, noted_as_sealed
from breadcrumbs.rows.recorded.model_gaps import beyond_sql, path_gaps
from breadcrumbs.rows.recorded.origins import RecordedOrigins, source_of
from breadcrumbs.rows.recorded.state import State, Unrecoverable, run_of
from breadcrumbs.rows.recorded.workspace import Workspace, native_rows

__all__ = [
    "Integrity",
    "RecordedOrigins",
    "State",
    "Unrecoverable",
    "Workspace",
    "beyond_sql",
    "native_rows",
    "noted_as_sealed",
    "path_gaps",
    "run_of",
    "source_of",
]
