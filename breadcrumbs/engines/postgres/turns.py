"""Lets writers take turns by PostgreSQL's advisory locks, which the server frees when their connection ends.

A build writes on other connections than the one with its lock, and those may outlive it. So the holder also locks its
lease's token, and each transaction that writes asks whether that is still locked. Asking takes a shared lock until
the transaction ends, which the next holder waits for.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.leases import Lease
from breadcrumbs.errors import BusyError, EngineError
from breadcrumbs.sql.text import literal

log = logging.getLogger(__name__)


@contextmanager
def holding(warehouse: Warehouse, name: str, patience: float | None) -> Iterator[None]:
    """Waits for the lock of that name. Without `patience`, in seconds, it waits for ever."""
    started, told = time.monotonic(), False
    while not warehouse.first_column(f"select pg_try_advisory_lock({_key(name)})")[0]:
        if patience is not None and time.monotonic() - started > patience:
            raise BusyError("Another writer has the warehouse.")
        if not told:
            log.info("Waiting for another writer.")
            told = True
        time.sleep(0.1)
    try:
        yield
    finally:
        with suppress(EngineError):  # the connection may be what failed
            warehouse.run(f"select pg_advisory_unlock({_key(name)})")


@contextmanager
def building(warehouse: Warehouse, target: str, lease: Lease, patience: float | None) -> Iterator[None]:
    """Takes the target's turn, once the last holder's open transactions have ended."""
    with holding(warehouse, f"{lease.view.schema} build {target}", patience):
        with holding(warehouse, lease.view.label, patience):
            pass
        with holding(warehouse, lease.token, patience):
            yield


def lost(lease: Lease) -> str:
    """Gives a query for whether the turn is lost. If it is not, no other build begins until this transaction ends."""
    # `offset 0` has the shared lock taken first.
    writing = f"select pg_advisory_xact_lock_shared({_key(lease.view.label)}) offset 0"
    return f"select pg_try_advisory_xact_lock_shared({_key(lease.token)}) from ({writing}) as writing"


def _key(name: str) -> str:
    return f"hashtextextended({literal(name)}, 0)"
