"""Sends statements on one connection to PostgreSQL, with its settings, its transactions and its turn to write.

A pooler in transaction mode hands the server's session to another client whenever a transaction ends. So behind one
we end each with `and chain`, which begins the next at once. Locks, settings and temporary tables then stay ours.
"""

import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import psycopg

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines import leases
from breadcrumbs.engines.base import BATCH_ROWS, Row, Warehouse, distinct_names
from breadcrumbs.engines.postgres import turns
from breadcrumbs.engines.postgres.connection import engine_errors
from breadcrumbs.engines.postgres.snapshot import require_unchanged
from breadcrumbs.errors import BusyError, EngineError
from breadcrumbs.sql.text import Relation, literal, quote

# A model's SQL must mean here what it means to dbt, so the time zone stays the server's. dbt's driver sets ISO too.
READING = {"DateStyle": "ISO", "extra_float_digits": "1", "standard_conforming_strings": "on"}
PRINTING = {"IntervalStyle": "postgres", "extra_float_digits": "1", "bytea_output": "hex"}
OF_RESULTS = ("TimeZone", "DateStyle", *PRINTING, "lc_numeric", "lc_monetary", "lc_time")
# Our statements join whole tables, where a nested loop on a wrong estimate would never end.
PLANNING = {"enable_nestloop": "off", "jit": "off", "work_mem": "128MB", "default_statistics_target": "10"}
# We are idle for as long as dbt builds, and must keep our locks and temporary tables meanwhile.
TIMEOUTS = ("idle_session_timeout",)
POOLED_TIMEOUTS = (*TIMEOUTS, "idle_in_transaction_session_timeout", "transaction_timeout")
HAND_BACK = "rollback and chain; reset role; reset all; discard temp; select pg_advisory_unlock_all(); commit"
ONLY_READS = re.compile(r"\s*(select|show)\b", re.IGNORECASE)


class PostgresSession(Warehouse):
    """The part of the PostgreSQL warehouse that knows no table."""

    has_transactions = True

    def __init__(self, connection: psycopg.Connection, project: ProjectConfig, patience: float | None = None) -> None:
        super().__init__(project.settings.ledger_schema)
        self.connection, self.project, self._patience, self._in_transaction = connection, project, patience, False
        self._rows_written = 0  # by the last statement
        self._build: leases.Lease | None = None
        self.reads_a_snapshot = False
        escapes = "select reset_val = 'off' from pg_settings where name = 'standard_conforming_strings'"
        [(process, self._dbt_reads_escapes)] = self._control(f"select pg_backend_pid(), ({escapes})").fetchall()
        self._is_pooled = process != connection.info.backend_pid  # a pooler gives its clients numbers of its own
        if self._is_pooled:
            self._control("begin")
        if role := project.connection.get("role"):
            self.run(f"set role {role}")  # unquoted, as dbt sends it
        timeouts = ", ".join(map(literal, POOLED_TIMEOUTS if self._is_pooled else TIMEOUTS))
        self.run(f"select set_config(name, '0', false) from pg_settings where name in ({timeouts})")
        self._set(READING | PLANNING)

    def close(self) -> None:
        """Gives a pooler the server's session back with nothing of ours in it."""
        if self._is_pooled:
            with suppress(EngineError):  # the connection may be what failed
                self._control(HAND_BACK)

    def _set(self, settings: Mapping[str, str | None]) -> None:
        """None stands for the server's default."""
        self.run(f"select {', '.join(f'set_config({literal(n)}, {literal(v)}, false)' for n, v in settings.items())}")

    @contextmanager
    def _under(self, settings: Mapping[str, str | None]) -> Iterator[None]:
        [before] = self.run(f"select {', '.join(f'current_setting({literal(n)}) as {quote(n)}' for n in settings)}")
        self._set(settings)
        try:
            yield
        finally:
            with suppress(EngineError):  # the connection may be what failed
                self._set(before)

    def defaults(self) -> dict[str, str]:
        rows = self.run(f"select name, reset_val from pg_settings where name in {OF_RESULTS}")
        return dict(tuple(row.values()) for row in rows)

    def reads_sql_as_dbt(self) -> bool:
        return not self._dbt_reads_escapes

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        """dbt may get `PGTZ` or `PGOPTIONS` from a `.env` file, which our driver has not read."""
        theirs = {name: value for name, value in project.environment.items() if name.startswith("PG")}
        return self.reads_sql_as_dbt() and theirs.items() <= os.environ.items()

    def as_dbt(self, project: ProjectConfig) -> AbstractContextManager[None]:
        return self._under({"extra_float_digits": None})

    def printing_alike(self, *, in_utc: bool) -> AbstractContextManager[None]:
        return self._under(PRINTING | ({"TimeZone": "UTC"} if in_utc else {}))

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
            with self.transaction() if self._is_pooled or (writes and self._build) else nullcontext(), engine_errors():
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
        if self._build:
            written = f"{turns.lost(self._build)} where pg_current_xact_id_if_assigned() is not null"
            self.require_turn(self._control(written).fetchone())
        # A commit that fails begins no next transaction, so deferred constraints are checked before it.
        self._control("set constraints all immediate; commit and chain" if self._is_pooled else "commit")

    def commit_so_far(self) -> None:
        if self._in_transaction:
            self._commit()
            self.begin()

    def join_build(self) -> None:
        """Has every write from now on depend on the turn of the build that is under way in this folder, if one is."""
        self._build = leases.build_lease(self.project, self.ledger_schema)

    @property
    def turn_query(self) -> str | None:
        """Gives the query that another connection of the build's sends before it writes, for `require_turn`."""
        return turns.lost(self._build) if self._build else None

    def require_turn(self, answer: Sequence[object] | None) -> None:
        """Raises if the build's lock is gone, unless the build has ended and let go of it."""
        if answer and answer[0] and self._build and leases.announced_holder(self.project) == self._build.holder:
            raise BusyError(leases.LOST)

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        """The lock is on the connection that writes, so neither outlives the other."""
        with turns.holding(self, f"{self.ledger_schema} history", self._patience):
            yield

    @contextmanager
    def sole_builder(self, target: str) -> Iterator[None]:
        lease = leases.Lease(Relation(self.ledger_schema, leases.build_lock(target)), uuid.uuid4().hex)
        with turns.building(self, target, lease, self._patience), leases.announced(self.project, lease):
            yield
