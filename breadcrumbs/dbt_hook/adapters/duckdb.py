"""Reaches DuckDB through dbt-duckdb's own handle, since the file takes only one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from breadcrumbs.dbt_hook.adapters.base import AdapterLink
from breadcrumbs.engines import Warehouse
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse, when_free
from breadcrumbs.project import Project


class DuckDBLink(AdapterLink):
    """Our side of dbt-duckdb."""

    shares_connection = True

    @contextmanager
    def warehouse_beside(self, project: Project) -> Iterator[Warehouse]:
        """Opens a handle of dbt's, which has its extensions, attachments and settings, and keeps the file open."""
        path = Path(self.adapter.config.credentials.path).resolve()
        with closing(when_free(project, path, lambda: self._environment().handle())) as handle:
            yield DuckDBWarehouse(handle.cursor()._cursor, project.settings.ledger_schema)

    def warehouse_within(self, beside: Warehouse) -> Warehouse:
        connection = self.adapter.connections.get_thread_connection()
        cursor = connection.handle.cursor()._cursor
        return DuckDBWarehouse(cursor, beside.ledger_schema, in_transaction=connection.transaction_open)

    def _environment(self) -> Any:
        from dbt.adapters.duckdb import environments

        manager, credentials = type(self.adapter.connections), self.adapter.config.credentials
        if manager._ENV is None or manager._ENV.creds != credentials:
            manager._ENV = environments.create(credentials)
        return manager._ENV
