"""Opens our own connection, beside dbt's."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from breadcrumbs.dbt_hook.open_transaction import writing_in_turn
from breadcrumbs.engines import Warehouse
from breadcrumbs.project import Project
from breadcrumbs.sql.dialects.postgres import CAPSULE
from breadcrumbs.sql.text import literal


@contextmanager
def warehouse_beside(project: Project, adapter: Any) -> Iterator[Warehouse]:
    if adapter.type() != "duckdb":
        with project.warehouse() as warehouse, warehouse.settings.as_dbt(project), ExitStack() as held:
            if adapter.type() == "postgres":
                _name_capsule_type(warehouse)
                held.enter_context(writing_in_turn(adapter, warehouse))
            yield warehouse
        return
    from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse, when_free

    # A handle of dbt's has its extensions, attachments and settings, and keeps the file open until the last node.
    handle = when_free(project, Path(adapter.config.credentials.path).resolve(), lambda: _environment(adapter).handle())
    with closing(handle):
        yield DuckDBWarehouse(handle.cursor()._cursor, project.settings.ledger_schema)


def warehouse_within(adapter: Any, beside: Warehouse) -> Warehouse:
    """Gives this thread's connection of dbt's, whose open transaction would not see what ours changes."""
    if adapter.type() != "duckdb":
        return beside
    from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse

    connection = adapter.connections.get_thread_connection()
    cursor = connection.handle.cursor()._cursor
    return DuckDBWarehouse(cursor, beside.ledger_schema, in_transaction=connection.transaction_open)


def _name_capsule_type(warehouse: Warehouse) -> None:
    """dbt-postgres warns of each type that its driver has no name for."""
    from psycopg2 import extensions

    oids = warehouse.first_column(f"select oid from pg_type where oid = to_regtype({literal(CAPSULE)})")
    extensions.register_type(extensions.new_type(tuple(oids), CAPSULE, lambda text, _: text))


def _environment(adapter: Any) -> Any:
    from dbt.adapters.duckdb import environments

    manager, credentials = type(adapter.connections), adapter.config.credentials
    if manager._ENV is None or manager._ENV.creds != credentials:
        manager._ENV = environments.create(credentials)
    return manager._ENV
