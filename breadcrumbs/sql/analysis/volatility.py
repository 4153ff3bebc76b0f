"""Tells whether a query may give another result from the same rows."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from breadcrumbs.sql.steps import Query


def why_volatile(query: "Query") -> str | None:
    """Says why the query may give another result from the same rows, if it may."""
    if query.outside:
        return f"it reads {query.outside}, which dbt does not know of"
    if earlier := next((mention.table for mention in query.mentions if mention.version), None):
        return f"it reads an earlier version of {earlier.name}"
    if query.volatile:
        return "its SQL reads the clock or chance, or calls an unknown function"
    looks_into = any(re.search(rf"\b{re.escape(table.capsule)}\W?\s*[.\[]", query.sql, re.I) for table in query.inputs)
    return "it reads a capsule" if looks_into else None
