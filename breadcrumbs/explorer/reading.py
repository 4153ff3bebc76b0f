"""Opens the warehouse for one request, and gives way to a run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from breadcrumbs.engines import Warehouse
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse, database_path, turn_lock
from breadcrumbs.errors import BreadcrumbsError, BusyError
from breadcrumbs.project import Project

PATIENCE = 2  # seconds to wait for a run, after which the page says so and asks again
GRACE = 1  # seconds that a run is kept waiting


@contextmanager
def reading(project: Project) -> Iterator[Warehouse]:
    with project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
        if not isinstance(warehouse, DuckDBWarehouse):
            yield warehouse
            return
        done, interrupted = threading.Event(), threading.Event()
        watcher = threading.Thread(target=_give_way, args=(project, warehouse, done, interrupted))
        watcher.start()
        try:
            yield warehouse
        except BreadcrumbsError:
            if not interrupted.is_set():
                raise
        finally:
            done.set()
            watcher.join()
        if interrupted.is_set():  # even a result cannot be trusted now
            raise BusyError("A run needs the warehouse.")


def _give_way(
    project: Project, warehouse: DuckDBWarehouse, done: threading.Event, interrupted: threading.Event
) -> None:
    """Interrupts the request's query once a run has waited for a while.

    Whoever waits for DuckDB's file holds its turn lock, and only a writer ever waits for a reader.
    """
    turn, waited = turn_lock(project, database_path(project)), 0.0
    while not done.wait(0.1):
        try:
            with turn.acquire(timeout=0):
                waited = 0
        except Timeout:
            waited += 0.1
        if waited > GRACE:
            interrupted.set()
            warehouse.connection.interrupt()
