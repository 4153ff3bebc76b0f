"""Acts on dbt's open transaction on PostgreSQL: frees its locks, and stops it once the build has lost its turn."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from dbt_common.exceptions import DbtRuntimeError

from breadcrumbs.dbt_hook.adapters.base import AdapterLink
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BusyError
from breadcrumbs.project import Project
from breadcrumbs.sql.dialects.postgres import CAPSULE
from breadcrumbs.sql.text import Relation, literal, words_in

HELD = """select bool_or(relation in (select to_regclass(name) from unnest(%s::text[]) as name)),
    bool_or(locktype = 'transactionid') from pg_locks where pid = pg_backend_pid()"""
WRITING = words_in("create insert update delete merge alter drop truncate refresh call do grant revoke")
SETS_ISOLATION = re.compile(r"\bisolation\s+level\b", re.IGNORECASE)  # no query may come before that


class PostgresLink(AdapterLink):
    """Our side of dbt-postgres."""

    locks_what_it_reads = True
    capsule_type = CAPSULE

    @contextmanager
    def warehouse_beside(self, project: Project) -> Iterator[Warehouse]:
        from psycopg2 import extensions

        with super().warehouse_beside(project) as warehouse, _writing_in_turn(self.adapter, warehouse.turns):
            # dbt-postgres warns of each type that its driver has no name for.
            oids = warehouse.first_column(f"select oid from pg_type where oid = to_regtype({literal(CAPSULE)})")
            extensions.register_type(extensions.new_type(tuple(oids), CAPSULE, lambda text, _: text))
            yield warehouse

    def let_go_of(self, relations: Iterable[Relation], *, committing_writes: bool) -> bool:
        """Frees what our connection would wait on for ever. PostgreSQL sees no deadlock, since dbt waits in Python."""
        from psycopg2.extensions import TRANSACTION_STATUS_INTRANS

        connection = self.adapter.connections.get_if_exists()
        is_open = connection and connection.state == "open"
        if not is_open or connection.handle.get_transaction_status() != TRANSACTION_STATUS_INTRANS:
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
def _writing_in_turn(adapter: Any, turns: Any) -> Iterator[None]:
    """Has dbt ask whether the build still has its turn, in the transaction of each statement that may write."""
    manager, send = adapter.connections, adapter.connections.add_query

    def add_query(sql: str, auto_begin: bool = True, *arguments: Any, **named: Any) -> Any:
        if turns.turn_query and words_in(sql) & WRITING and not SETS_ISOLATION.search(sql):
            connection = manager.get_thread_connection()
            if auto_begin and not connection.transaction_open:
                manager.begin()
            with manager.exception_handler(sql), connection.handle.cursor() as cursor:
                cursor.execute(turns.turn_query)
                try:
                    turns.require_turn(cursor.fetchone())
                except BusyError as error:
                    raise DbtRuntimeError(str(error)) from None
        return send(sql, auto_begin, *arguments, **named)

    manager.add_query = add_query
    try:
        yield
    finally:
        del manager.add_query
