"""Lets writers that share no disk take turns, on an engine that has no locks.

A lease is a view that names its holder, since the catalog lets only one client create a name. The holder beats in a view
of its own. A waiter that sees no beat for a while takes the lease, so no two clocks need agree.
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

from breadcrumbs.config import ProjectConfig
from breadcrumbs.digests import digest
from breadcrumbs.errors import BusyError, EngineError
from breadcrumbs.sqltext import Relation, literal
from breadcrumbs.warehouse.base import Warehouse

log = logging.getLogger(__name__)

BEATS = 4  # within one `lease_seconds`
LOST = "This writer lost its turn to another, and committed nothing. Run again."


@dataclass(frozen=True)
class Lease:
    view: Relation
    holder: str  # where it runs, a space, and a number of its own

    @property
    def beat(self) -> Relation:
        return Relation(self.view.schema, f"beat_{digest(self.holder)}")

    @property
    def test(self) -> str:
        """Gives a condition for a write, which fails the statement once the lease is another's."""
        is_ours = f"(select max(holder) from {self.view}) = {literal(self.holder)}"
        return f"case when {is_ours} then true else raise_error({literal(LOST)}) end"


@contextmanager
def holding(
    project: ProjectConfig,
    warehouse: Warehouse,
    name: str,
    connect: Callable[[], AbstractContextManager[Warehouse]],
    patience: float,
) -> Iterator[Lease]:
    """The caller holds this folder's file lock for the same work. `connect` opens a connection for the beats."""
    here = f"{socket.gethostname()}:{project.work_dir}"
    lease = Lease(Relation(warehouse.ledger_schema, name), f"{here} {uuid.uuid4().hex}")
    _take(warehouse, lease, here, project.settings.lease_seconds, patience)
    done, has_beaten = threading.Event(), threading.Event()

    def beat() -> None:
        for number in itertools.count(1):
            if done.wait(project.settings.lease_seconds / BEATS):
                return
            has_beaten.set()
            with suppress(EngineError), connect() as other:  # the next one may get through
                other.replace_view(lease.beat, f"select {number} as beat")

    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield lease
    finally:
        done.set()
        beating.join()
        with suppress(EngineError):  # it then expires
            if _read(warehouse, lease.view) == lease.holder:
                warehouse.execute(f"drop view if exists {lease.view}")
            if has_beaten.is_set():
                warehouse.execute(f"drop view if exists {lease.beat}")


def _take(warehouse: Warehouse, lease: Lease, here: str, expiry: float, patience: float) -> None:
    began = quiet_since = time.monotonic()
    seen = None
    warehouse.create_schema(lease.view)
    while True:
        try:
            warehouse.execute(f"create view {lease.view} as select {literal(lease.holder)} as holder")
            return
        except EngineError as error:
            holder = _read(warehouse, lease.view)
            if holder is None and not any(sign in str(error).lower() for sign in ("already", "duplicate")):
                raise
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
            for view in (other.view, other.beat):
                warehouse.execute(f"drop view if exists {view}")
        elif time.monotonic() - began > patience:
            raise BusyError(f"{where} is still writing.")
        else:
            time.sleep(min(1, expiry / BEATS))


def _read(warehouse: Warehouse, view: Relation) -> object:
    try:
        return warehouse.value(f"select * from {view}")
    except EngineError:
        if warehouse.exists(view):
            raise
        return None
