"""Keeps our connection from waiting for ever on a lock that this thread's connection of dbt's holds.

PostgreSQL cannot see such a deadlock, since dbt's side waits in Python.
"""

from collections.abc import Iterable
from typing import Any

from breadcrumbs.sqltext import Relation

HELD = """select bool_or(relation in (select to_regclass(name) from unnest(%s::text[]) as name)),
    bool_or(locktype = 'transactionid') from pg_locks where pid = pg_backend_pid()"""


def let_go_of(adapter: Any, relations: Iterable[Relation], *, committing_writes: bool) -> bool:
    """Commits dbt's transaction so far, if it has locked one of these. Returns whether they are free."""
    connection = adapter.connections.get_if_exists()
    if adapter.type() != "postgres" or not connection or connection.state != "open":
        return True
    from psycopg2.extensions import TRANSACTION_STATUS_INTRANS

    if connection.handle.get_transaction_status() != TRANSACTION_STATUS_INTRANS:
        return True
    with connection.handle.cursor() as cursor:
        cursor.execute(HELD, [list(map(str, relations))])
        is_locked, has_written = cursor.fetchone()
        if is_locked and has_written and not committing_writes:
            return False
        if is_locked:
            cursor.execute("commit and chain")
    return True
