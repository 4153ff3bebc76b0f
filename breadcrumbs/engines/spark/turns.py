"""Lets writers that share no disk take turns, on an engine that has no locks.

A lease is a view that names its holder, since the catalog lets only one client create a name. The holder beats in a
view of its own. A waiter that sees no beat for a while takes the lease, so no two clocks need agree.

Each statement that adds to the ledger or stores a model's rows also reads the lease, and fails if that is another's.
Some cannot: those that replace a view or drop a table, a seed, a Python model, a hook, and one that had already begun.
Without `file_format: delta`, dbt-spark drops a table before it builds it, so a refused writer leaves it missing until
the next run.
"""

import itertools
import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.leases import LOST, Lease, announced, build_lease, build_lock
from breadcrumbs.engines.memory import TABLES, VIEWS
from breadcrumbs.engines.parts import Turns
from breadcrumbs.engines.spark.translation import bare_query, is_not_found
from breadcrumbs.errors import BusyError, EngineError
from breadcrumbs.sql.text import Relation, literal
from breadcrumbs.util.digests import digest

log = logging.getLogger(__name__)

BEATS = 4  # within one `lease_seconds`
MOST_REFUSALS = 10  # in a row, of a lease that nobody holds


@dataclass
class Leases(Turns):
    """The leases of one connection."""

    connection: Warehouse
    project: ProjectConfig
    patience: float  # seconds
    connect: Callable[[], AbstractContextManager[Warehouse]]  # for the beats
    clear_up: Callable[[], None]  # after a killed writer
    writing: Lease | None = None

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        with self.project.lock("writer"), self._holding("writer_lock") as self.writing:
            try:
                self.connection.memory.forget_ledger(self.connection.ledger_schema)
                self.clear_up()
                yield
            finally:
                self.writing = None

    @contextmanager
    def sole_builder(self, target: str) -> Iterator[None]:
        with self._holding(build_lock(target)) as lease, announced(self.project, lease):
            yield

    def fenced(self, native_query: str) -> str:
        """Has the query read a column of the lease, so that it is refused even if it has no rows."""
        if not (lease := self._lease()):
            return native_query
        query = bare_query(native_query, self.connection.dialect) or native_query
        held = f"select {lease.token} from {self.connection.name(lease.view)}"
        return f"select * from (\n{query}\n) as fenced where ({held})"

    def raise_if_lost(self, native_sql: str, error: EngineError) -> None:
        """Raises if that is how a fenced query fails. The error's lines after the first may quote any query."""
        if (lease := self._lease()) and lease.token in native_sql:
            said = str(error).partition("\n")[0]
            is_anothers = "UNRESOLVED_COLUMN" in said and f"`{lease.token}` cannot be resolved" in said
            if is_anothers or ("_NOT_FOUND" in said and f"`{lease.view.name}`" in said):
                raise BusyError(LOST) from None

    def _lease(self) -> Lease | None:
        return self.writing or build_lease(self.project, self.connection.ledger_schema)

    def _holding(self, name: str) -> AbstractContextManager[Lease]:
        return holding(self.project, self.connection, name, self.connect, self.patience)


@contextmanager
def holding(
    project: ProjectConfig,
    warehouse: Warehouse,
    name: str,
    connect: Callable[[], AbstractContextManager[Warehouse]],
    patience: float,
) -> Iterator[Lease]:
    """Takes a lease and keeps it alive. The caller holds this folder's file lock for the same work."""
    here = f"{socket.gethostname()}:{project.work_dir}"
    lease = Lease(Relation(warehouse.ledger_schema, name), f"{here} {uuid.uuid4().hex}")
    expiry = project.settings.lease_seconds
    done, leftovers = threading.Event(), set[Relation]()

    def beat() -> None:
        for number in itertools.count(1):
            if done.wait(expiry / BEATS):
                return
            leftovers.add(lease.beat)
            with suppress(EngineError), connect() as other:  # the next one may get through
                other.execute(f"create or replace view {lease.beat} as select {number} as beat")

    leftovers.update(_take(warehouse, lease, here, expiry, patience))
    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield lease
    finally:
        done.set()
        beating.join()
        with suppress(EngineError), warehouse.memory.sparing(TABLES, VIEWS):  # it then expires
            if _read(warehouse, lease.view) == lease.holder:
                warehouse.execute(f"drop view if exists {lease.view}")
            for view in leftovers:
                warehouse.execute(f"drop view if exists {view}")


def _take(warehouse: Warehouse, lease: Lease, here: str, expiry: float, patience: float) -> list[Relation]:
    """Waits for the lease. Gives the views that remain of any holders it took it from."""
    began = quiet_since = time.monotonic()
    seen, refusals, leftovers = None, 0, list[Relation]()
    warehouse.create_schema(lease.view)
    while True:
        try:
            columns = f"{literal(lease.holder)} as holder, true as {lease.token}"
            with warehouse.memory.sparing(TABLES, VIEWS):
                warehouse.execute(f"create view {lease.view} as select {columns}")
            return leftovers
        except EngineError:
            # The holder may have let go meanwhile, which a catalog words in several ways. A real refusal repeats.
            holder = _read(warehouse, lease.view)
            refusals = refusals + 1 if holder is None else 0
            if refusals == MOST_REFUSALS:
                raise
        if holder == lease.holder:  # only the answer was lost
            return leftovers
        if holder is None:
            continue
        other, where = Lease(lease.view, str(holder)), str(holder).rpartition(" ")[0] or holder
        if (now := (holder, _read(warehouse, other.beat))) != seen:
            log.log(
                logging.DEBUG if seen or where == here else logging.INFO, "Waiting for %s, which is writing.", where
            )
            seen, quiet_since = now, time.monotonic()
        # One from this folder is dead, since we have the file lock that it had.
        if where == here or time.monotonic() - quiet_since > expiry:
            leftovers += _expire(warehouse, other)
        elif time.monotonic() - began > patience:
            raise BusyError(f"{where} is still writing. Try again when it has ended.")
        else:
            time.sleep(min(1, expiry / BEATS))


def _expire(warehouse: Warehouse, lease: Lease) -> list[Relation]:
    """Frees a dead holder's lease. Gives the views that remain of it, unless another waiter was first."""
    # A drop could hit the next holder's lease. A second rename fails, since the new name is the dead holder's.
    expired = Relation(lease.view.schema, f"expired_{digest(lease.holder)}")
    try:
        warehouse.run(f"alter view {warehouse.name(lease.view)} rename to {warehouse.name(expired)}")
    except EngineError:
        if str(_read(warehouse, lease.view)) == lease.holder:
            raise
        return []
    return [expired, lease.beat]


def _read(warehouse: Warehouse, view: Relation) -> object:
    """Gives the view's value, or None if it was absent. Its holder may have made it again since."""
    try:
        return warehouse.value(f"select * from {view}")
    except EngineError as error:
        warehouse.memory.forget()
        if is_not_found(error) or not warehouse.exists(view):
            return None
        raise
