"""Adds the capsule to a model's SQL.

Tags, steps and hashes are worked out here, before the query runs. Where rows can differ, the query carries one small
integer for their steps (`paths.py`) and one for their datasets (`feeds.py`), and the struct is built once, at the end.
"""

from breadcrumbs.sql.tracing.provenance import Provenance, Traced
from breadcrumbs.sql.tracing.trace import trace

__all__ = ["Provenance", "Traced", "trace"]
