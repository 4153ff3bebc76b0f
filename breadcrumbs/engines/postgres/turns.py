"""Lets writers take turns by PostgreSQL's advisory locks, which the server frees when their connection ends.

A build writes on other connections than the one with its lock, and those may outlive it. So the holder also locks its
lease's token, and each transaction that writes asks whether that is still locked. Asking takes a shared lock until
the transaction ends, which the next holder waits for.
"""

import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines import leases
from breadcrumbs.engines.core import Connection
from breadcrumbs.engines.parts import Turns
from breadcrumbs.errors import BusyError, EngineError
from breadcrumbs.sql.text import Relation, literal

log = logging.getLogger(__name__)

GONE = "breadcrumbs: the lock of the build is gone"


class PostgresTurns(Turns):
    """The locks of one connection. Without `patience`, in seconds, it waits for ever."""

    def __init__(self, connection: Connection, project: ProjectConfig, patience: float | None) -> None:
        super().__init__(connection)
        self._project, self._schema, self._patience = project, project.settings.ledger_schema, patience
        self.build: leases.Lease | None = None

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        """Locks on the connection that writes, so neither outlives the other."""
        with self._holding(f"{self._schema} history"):
            self.connection.memory.forget_ledger(self._schema)
            yield

    @contextmanager
    def sole_builder(self, target: str) -> Iterator[None]:
        """Takes the target's turn, once the last holder's open transactions have ended."""
        lease = leases.Lease(Relation(self._schema, leases.build_lock(target)), uuid.uuid4().hex)
        with self._holding(f"{self._schema} build {target}"):
            self._wait_for(f"pg_try_advisory_xact_lock({_key(lease.view.label)})")
            with self._holding(lease.token), leases.announced(self._project, lease):
                yield

    def join_build(self) -> None:
        """Has every write from now on depend on the turn of the build that is under way in this folder, if one is."""
        self.build = leases.build_lease(self._project, self._schema)

    @property
    def turn_query(self) -> str | None:
        """Asks whether the build's turn is lost. If it is not, no other build begins until this transaction ends."""
        if self.build is None:
            return None
        # `offset 0` has the shared lock taken first.
        writing = f"select pg_advisory_xact_lock_shared({_key(self.build.view.label)}) offset 0"
        return f"select pg_try_advisory_xact_lock_shared({_key(self.build.token)}) from ({writing}) as writing"

    def require_turn(self, answer: Sequence[object] | None) -> None:
        """Raises if `turn_query` found the build's lock gone, unless the build has ended and let go of it."""
        if answer and answer[0] and self.build and leases.announced_holder(self._project) == self.build.holder:
            raise BusyError(leases.LOST)

    @property
    def fence(self) -> str | None:
        """Gives `turn_query` for a transaction that may have written, in a form that fails with `GONE` in its error."""
        asked = f"({self.turn_query} where pg_current_xact_id_if_assigned() is not null)"
        return self.turn_query and f"select cast(case when {asked} then '{GONE}' end as integer)"

    def _wait_for(self, locking: str) -> None:
        started, told = time.monotonic(), False
        while not self.connection.first_column(f"select {locking}")[0]:
            if self._patience is not None and time.monotonic() - started > self._patience:
                raise BusyError("Another writer has the warehouse. Try again when it has ended.")
            if not told:
                log.info("Waiting for another writer.")
                told = True
            time.sleep(0.1)

    @contextmanager
    def _holding(self, name: str) -> Iterator[None]:
        self._wait_for(f"pg_try_advisory_lock({_key(name)})")
        try:
            yield
        finally:
            with suppress(EngineError):  # the connection may be what failed
                self.connection.run(f"select pg_advisory_unlock({_key(name)})")


def _key(name: str) -> str:
    return f"hashtextextended({literal(name)}, 0)"
