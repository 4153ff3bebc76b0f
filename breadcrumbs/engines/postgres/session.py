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
from psycopg.pq import TransactionStatus

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.core import BATCH_ROWS, Row, distinct_names
from breadcrumbs.engines.postgres import CAPABILITIES
from breadcrumbs.engines.postgres.connection import TYPES_FOUND, engine_errors
from breadcrumbs.engines.postgres.settings import FOUND, PostgresSettings
from breadcrumbs.engines.postgres.snapshot import require_unchanged
from breadcrumbs.engines.postgres.turns import GONE, PostgresTurns
from breadcrumbs.errors import EngineError

# We are idle for as long as dbt builds, and must keep our locks and temporary tables meanwhile.
TIMEOUTS = ("idle_session_timeout",)
POOLED_TIMEOUTS = (*TIMEOUTS, "idle_in_transaction_session_timeout", "transaction_timeout")
HAND_BACK = "rollback and chain; reset role; reset all; discard temp; select pg_advisory_unlock_all(); commit"
WRITES_NOTHING_LASTING = re.compile(
    r'\s*(select|show|create temporary table|(insert into|analyze|drop table( if exists)?) "?pg_temp)\b', re.IGNORECASE
)
SAVEPOINT = "breadcrumbs"
RENEW = f"release {SAVEPOINT}; savepoint {SAVEPOINT}"


class PostgresSession(Warehouse):
    """The part of the PostgreSQL warehouse that knows no table."""

    can = CAPABILITIES
    turns: PostgresTurns

    def __init__(self, connection: psycopg.Connection, project: ProjectConfig, patience: float | None = None) -> None:
        super().__init__(project.settings.ledger_schema)
        self.connection, self._in_transaction = connection, False
        self._unsent: list[str] = []  # a transaction's beginning, which goes with its first statement
        self._rows_written = 0  # by the last statement
        self.turns = PostgresTurns(self, project, patience)
        self.reads_a_snapshot = False
        asked = f"select pg_backend_pid(), ({FOUND}), ({TYPES_FOUND})"
        [(process, settings, self.types)] = self._control(asked).fetchall()
        self._is_pooled = process != connection.info.backend_pid  # a pooler gives its clients numbers of its own
        if self._is_pooled:
            self._control("begin")
            [(settings,)] = self._control(FOUND).fetchall()  # of the server's session that is ours from now on
        if role := project.connection.get("role"):
            self.run(f"set role {role}")  # unquoted, as dbt sends it
        timeouts = dict.fromkeys(POOLED_TIMEOUTS if self._is_pooled else TIMEOUTS, "0")
        self.settings = PostgresSettings(self, settings, timeouts)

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
        """Goes around a use of the connection other than `_send`. One that fails leaves the transaction as it was."""
        is_held = self._in_transaction or self._is_pooled or (writes and self.turns.build)
        with self.transaction() if is_held else nullcontext():
            if self._unsent:
                self._control(self._unsent.pop())
            with self._undone_on_error():
                yield
            if is_held:
                self._control(RENEW)

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        """Goes back to the savepoint, which a transaction always has after its last statement."""
        try:
            with engine_errors():
                yield
        except BaseException:
            if self.connection.info.transaction_status != TransactionStatus.IDLE:
                with suppress(EngineError):  # the connection may be what failed
                    self._control(f"rollback to {SAVEPOINT}")
            raise

    def _send(self, native_sql: str) -> psycopg.Cursor:
        """Sends a statement in one round trip, with any `begin`, savepoint or check of the turn that it needs."""
        if "\0" in native_sql:
            raise EngineError("PostgreSQL cannot hold a NUL byte in text.")
        self.memory.note(native_sql)
        if self._in_transaction or self._is_pooled:
            with self.transaction():
                cursor = self._send_within(native_sql)
        elif (fence := self.turns.fence) and not WRITES_NOTHING_LASTING.match(native_sql):
            # The statements of one message are one transaction.
            cursor = self._fenced(f"{native_sql}\n; {fence}", otherwise=native_sql)
        else:
            cursor = self._control(native_sql)
        self._rows_written = cursor.rowcount
        return cursor

    def _send_within(self, native_sql: str) -> psycopg.Cursor:
        before = [part for text in self._unsent for part in text.split(";")]
        try:
            with self._undone_on_error():
                cursor = self.connection.execute("; ".join([*before, f"{native_sql}\n", RENEW]).encode())
                if self.reads_a_snapshot:
                    require_unchanged(self.connection)
        finally:
            # The server runs no part of a message that it cannot parse.
            if self.connection.info.transaction_status != TransactionStatus.IDLE:
                self._unsent.clear()
        for _ in before:
            cursor.nextset()
        return cursor

    def _fenced(self, native_sql: str, *, otherwise: str) -> psycopg.Cursor:
        """Sends statements among which is the turn's `fence`, or else the others, if the build has ended meanwhile."""
        try:
            return self._control(native_sql)
        except EngineError as error:
            if GONE not in str(error):
                raise
        self.turns.require_turn([True])
        return self._control(otherwise)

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
                self.memory.forget()
                self._unsent.clear()
                self._control("rollback and chain" if self._is_pooled else "rollback")
            raise
        finally:
            self._in_transaction = False

    def begin(self, how: str = "") -> None:
        if self._is_pooled:  # the waiting one may be old, and `now()` is when it began
            self._control(f"commit and chain; {f'set transaction {how}; ' if how else ''}savepoint {SAVEPOINT}")
        else:
            self._unsent = [f"begin {how}; savepoint {SAVEPOINT}"]
        self._in_transaction = True

    def _commit(self) -> None:
        # A commit that fails begins no next transaction, so deferred constraints are checked before it.
        commit = "set constraints all immediate; commit and chain" if self._is_pooled else "commit"
        if self._unsent:
            self._unsent.clear()
        elif fence := self.turns.fence:
            self._fenced(f"{fence}; {commit}", otherwise=f"rollback to {SAVEPOINT}; {commit}")
        else:
            self._control(commit)

    def commit_so_far(self) -> None:
        if self._in_transaction:
            self._commit()
            self.begin()
