"""Sends statements on one connection to PostgreSQL, within its transactions.

A pooler in transaction mode hands the server's session to another client whenever a transaction ends. So behind one
we end each with `and chain`, which begins the next at once. Locks, settings and temporary tables then stay ours.
"""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import psycopg

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.core import BATCH_ROWS, Row, distinct_names
from breadcrumbs.engines.postgres import CAPABILITIES
from breadcrumbs.engines.postgres.connection import engine_errors
from breadcrumbs.engines.postgres.settings import PostgresSettings
from breadcrumbs.engines.postgres.snapshot import require_unchanged
from breadcrumbs.engines.postgres.turns import PostgresTurns
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import literal

# We are idle for as long as dbt builds, and must keep our locks and temporary tables meanwhile.
TIMEOUTS = ("idle_session_timeout",)
POOLED_TIMEOUTS = (*TIMEOUTS, "idle_in_transaction_session_timeout", "transaction_timeout")
HAND_BACK = "rollback and chain; reset role; reset all; discard temp; select pg_advisory_unlock_all(); commit"
ONLY_READS = re.compile(r"\s*(select|show)\b", re.IGNORECASE)


class PostgresSession(Warehouse):
    """The part of the PostgreSQL warehouse that knows no table."""

    can = CAPABILITIES
    turns: PostgresTurns

    def __init__(self, connection: psycopg.Connection, project: ProjectConfig, patience: float | None = None) -> None:
        super().__init__(project.settings.ledger_schema)
        self.connection, self._in_transaction = connection, False
        self._rows_written = 0  # by the last statement
        self.turns = PostgresTurns(self, project, patience)
        self.reads_a_snapshot = False
        escapes = "select reset_val = 'off' from pg_settings where name = 'standard_conforming_strings'"
        [(process, dbt_reads_escapes)] = self._control(f"select pg_backend_pid(), ({escapes})").fetchall()
        self._is_pooled = process != connection.info.backend_pid  # a pooler gives its clients numbers of its own
        if self._is_pooled:
            self._control("begin")
        if role := project.connection.get("role"):
            self.run(f"set role {role}")  # unquoted, as dbt sends it
        timeouts = ", ".join(map(literal, POOLED_TIMEOUTS if self._is_pooled else TIMEOUTS))
        self.run(f"select set_config(name, '0', false) from pg_settings where name in ({timeouts})")
        self.settings = PostgresSettings(self, dbt_reads_escapes=dbt_reads_escapes)

    def close(self) -> None:
        """Gives a pooler the server's session back with nothing of ours in it."""
        if self._is_pooled:
            with suppress(EngineError):  # the connection may be what failed
                self._control(HAND_BACK)

    def _control(self, native_sql: str) -> psycopg.Cursor:
        """Sends a statement as it is, with no transaction or savepoint around it."""
        with engine_errors():
            return self.connection.execute(native_sql.encode())

    @contextmanager
    def statement(self, *, writes: bool = True) -> Iterator[None]:
        """Goes around each use of the connection. One that fails leaves the transaction as it was."""
        if self._in_transaction:
            with engine_errors(), self.connection.transaction():
                yield
        else:
            is_held = self._is_pooled or (writes and self.turns.build)
            with self.transaction() if is_held else nullcontext(), engine_errors():
                yield

    def _send(self, native_sql: str) -> psycopg.Cursor:
        if "\0" in native_sql:
            raise EngineError("PostgreSQL cannot hold a NUL byte in text.")
        with self.statement(writes=not ONLY_READS.match(native_sql)):
            cursor = self.connection.execute(native_sql.encode())
            if self.reads_a_snapshot:
                require_unchanged(self.connection)
        self._rows_written = cursor.rowcount
        return cursor

    def run(self, native_sql: str) -> list[Row]:
        cursor = self._send(native_sql)
        names = distinct_names(column.name for column in cursor.description or ())
        with engine_errors():
            return [dict(zip(names, row, strict=True)) for row in cursor] if cursor.description is not None else []

    def stream(self, native_query: str) -> Iterator[Sequence[Any]]:
        name = f"c{uuid.uuid4().hex}"
        with self.statement(writes=False), self.connection.transaction(), self.connection.cursor(name) as cursor:
            cursor.itersize = BATCH_ROWS
            cursor.execute(native_query.encode())
            if self.reads_a_snapshot:
                require_unchanged(self.connection)
            yield distinct_names(column.name for column in cursor.description or ())
            yield from cursor

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self.begin()
        try:
            yield
            self._commit()
        except BaseException:
            with suppress(EngineError):  # the connection may be what failed
                self._control("rollback and chain" if self._is_pooled else "rollback")
            raise
        finally:
            self._in_transaction = False

    def begin(self, how: str = "") -> None:
        if self._is_pooled:  # the waiting one may be old, and `now()` is when it began
            self._control(f"commit and chain; set transaction {how}" if how else "commit and chain")
        else:
            self._control(f"begin {how}")
        self._in_transaction = True

    def _commit(self) -> None:
        if lost := self.turns.turn_query:
            written = f"{lost} where pg_current_xact_id_if_assigned() is not null"
            self.turns.require_turn(self._control(written).fetchone())
        # A commit that fails begins no next transaction, so deferred constraints are checked before it.
        self._control("set constraints all immediate; commit and chain" if self._is_pooled else "commit")

    def commit_so_far(self) -> None:
        if self._in_transaction:
            self._commit()
            self.begin()
