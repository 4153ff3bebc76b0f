"""Opens our own connection, beside dbt's."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from breadcrumbs.project import Project
from breadcrumbs.warehouse import Warehouse


@contextmanager
def warehouse_beside(project: Project, adapter: Any) -> Iterator[Warehouse]:
    if adapter.type() != "duckdb":
        with project.warehouse() as warehouse:
            yield warehouse
        return
    from breadcrumbs.warehouse.duckdb_engine import DuckDBWarehouse, when_free

    # A handle of dbt's has its extensions, attachments and settings, and keeps the file open until the last node.
    handle = when_free(project, Path(adapter.config.credentials.path).resolve(), lambda: _environment(adapter).handle())
    with closing(handle):
        yield DuckDBWarehouse(handle.cursor()._cursor, project.settings.ledger_schema)


def _environment(adapter: Any) -> Any:
    from dbt.adapters.duckdb import environments

    manager, credentials = type(adapter.connections), adapter.config.credentials
    if manager._ENV is None or manager._ENV.creds != credentials:
        manager._ENV = environments.create(credentials)
    return manager._ENV
