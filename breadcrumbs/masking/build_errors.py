"""Words the failure of a model or a test for the ledger, for logs and for Dagster, none of which may hold a value."""

import re
from collections.abc import Iterable

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.util.secrets import redacted

KIND = re.compile(r"^\s*((?:[A-Z]\w+ )+Error):", re.MULTILINE)


def safe_error(
    warehouse: Warehouse, manifest: Manifest, ids: Iterable[str], sql: str | None, error: str, secrets: Iterable[str]
) -> str:
    """Gives an engine's `error` as it may be kept. `ids` are those of the nodes whose rows the SQL reads or makes."""
    if not manifest.near_pii.isdisjoint(ids):
        error = _fails_without_rows(warehouse, sql) or withheld(kind[1] if (kind := KIND.search(error)) else "An error")
    return redacted(error, secrets)


def withheld(kind: str) -> str:
    return f"{kind}, whose words are withheld since they may quote personal data. Plain `dbt build` shows them."


def _fails_without_rows(warehouse: Warehouse, sql: str | None) -> str | None:
    """Gives the error that the SQL raises before it reads any row, which can quote none."""
    try:
        if sql:
            warehouse.query_columns(sql.rstrip().rstrip(";"))
    except EngineError as error:
        return str(error)
    return None
