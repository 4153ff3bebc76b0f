"""Acts on dbt's open transaction on PostgreSQL: frees its locks, and stops it once the build has lost its turn."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from dbt_common.exceptions import DbtRuntimeError

from breadcrumbs.errors import BusyError
from breadcrumbs.sql.text import Relation, words_in

HELD = """select bool_or(relation in (select to_regclass(name) from unnest(%s::text[]) as name)),
    bool_or(locktype = 'transactionid') from pg_locks where pid = pg_backend_pid()"""
WRITING = words_in("create insert update delete merge alter drop truncate refresh call do grant revoke")
SETS_ISOLATION = re.compile(r"\bisolation\s+level\b", re.IGNORECASE)  # no query may come before that


def let_go_of(adapter: Any, relations: Iterable[Relation], *, committing_writes: bool) -> bool:
    """Commits dbt's transaction so far, if it has locked one of these. Returns whether they are free.

    Otherwise our connection would wait for ever. PostgreSQL cannot see that deadlock, since dbt's side waits in Python.
    """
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


@contextmanager
def writing_in_turn(adapter: Any, warehouse: Any) -> Iterator[None]:
    """Has dbt ask whether the build still has its turn, in the transaction of each statement that may write."""
    manager, send = adapter.connections, adapter.connections.add_query

    def add_query(sql: str, auto_begin: bool = True, *arguments: Any, **named: Any) -> Any:
        if warehouse.turns.turn_query and words_in(sql) & WRITING and not SETS_ISOLATION.search(sql):
            connection = manager.get_thread_connection()
            if auto_begin and not connection.transaction_open:
                manager.begin()
            with manager.exception_handler(sql), connection.handle.cursor() as cursor:
                cursor.execute(warehouse.turns.turn_query)
                try:
                    warehouse.turns.require_turn(cursor.fetchone())
                except BusyError as error:
                    raise DbtRuntimeError(str(error)) from None
        return send(sql, auto_begin, *arguments, **named)

    manager.add_query = add_query
    try:
        yield
    finally:
        del manager.add_query
