"""Connects to DuckDB. Its file takes one writing process or several readers, so opening it waits for a turn."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
from filelock import FileLock, Timeout

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.core import BATCH_ROWS, Row, distinct_names
from breadcrumbs.engines.duckdb import CAPABILITIES
from breadcrumbs.engines.duckdb.catalog import DuckDBCatalog, DuckDBViews, ReadOnlyCatalog
from breadcrumbs.engines.duckdb.settings import DuckDBSettings, zone_of
from breadcrumbs.engines.parts import Turns
from breadcrumbs.errors import BusyError, EngineError, UsageError
from breadcrumbs.sql.text import Column, Relation, literal, quote

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


log = logging.getLogger(__name__)
Opened = TypeVar("Opened")
_WRITER = threading.RLock()


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise EngineError(str(error)) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # what DuckDB makes of any exception from a signal's handler
            raise KeyboardInterrupt from None
        raise


class Threads(Turns):
    """Has this process's threads take turns. Other processes cannot open the file."""

    def sole_writer(self) -> AbstractContextManager[object]:
        return _WRITER


class DuckDBWarehouse(Warehouse):
    """A connection to DuckDB."""

    dialect = "duckdb"
    can = CAPABILITIES
    settings: DuckDBSettings
    catalog: DuckDBCatalog

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, ledger_schema: str = "ledger", *, in_transaction: bool = False
    ) -> None:
        super().__init__(ledger_schema)
        self.connection = connection
        self.settings, self.turns = DuckDBSettings(self), Threads(self)
        self.catalog, self.dependents = DuckDBCatalog(self), DuckDBViews(self)
        self._in_transaction = in_transaction
        self._ledger_tables: set[Relation] = set()

    def run(self, native_sql: str) -> list[Row]:
        self.memory.note(native_sql)
        with engine_errors():
            result = self.connection.execute(native_sql)
            names = distinct_names(column[0] for column in result.description or ())
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def stream(self, native_query: str) -> Iterator[Sequence[Any]]:
        with engine_errors():
            result = self.connection.execute(native_query)
            yield distinct_names(column[0] for column in result.description or ())
            while rows := result.fetchmany(BATCH_ROWS):
                yield from rows

    def batches(self, native_query: str) -> "pa.RecordBatchReader":
        with engine_errors():
            return self.connection.sql(native_query).to_arrow_reader(10 * BATCH_ROWS)

    def _translate(self, sql: str) -> str:
        return sql

    def columns(self, relation: Relation) -> list[Column] | None:
        # Asked first because the error for a missing table searches the whole catalog for a near name.
        return self.describe(relation) if self.exists(relation) else None

    def describe(self, relation: Relation) -> list[Column]:
        return [Column(row["column_name"], row["column_type"]) for row in self.run(f"describe {relation}")]

    def exists(self, relation: Relation) -> bool:
        if relation in self._ledger_tables:
            return True
        found = relation.name.lower() in self.catalog.tables_beside(relation, alone=True)
        # A search of the catalog costs more than most reads of the ledger, whose tables are never dropped.
        if found and relation == Relation(self.ledger_schema, relation.name) and not self._in_transaction:
            self._ledger_tables.add(relation)
        return found

    def names(self, relation: Relation) -> set[str]:
        return set(self.catalog.tables_beside(relation))

    def only_reads(self, native_sql: str) -> bool:
        with engine_errors():
            return [found.type for found in duckdb.extract_statements(native_sql)] == [duckdb.StatementType.SELECT]

    def read_frame(self, sql: str) -> "pd.DataFrame":
        import pandas as pd

        # Through Arrow, so that decimals and integers beside NULLs do not become floats.
        return self.connection.sql(sql).to_arrow_table().to_pandas(types_mapper=pd.ArrowDtype)

    def write_frame(self, relation: Relation, frame: "pd.DataFrame", computed: Mapping[str, str]) -> None:
        self.create_schema(relation)
        self.connection.register("breadcrumbs_frame", frame)
        added = "".join(f", {sql} as {quote(name)}" for name, sql in computed.items())
        self.replace_table(relation, f"select *{added} from breadcrumbs_frame")
        self.connection.unregister("breadcrumbs_frame")

    @contextmanager
    def staged(self, batches: Callable[[], "pa.RecordBatchReader"]) -> Iterator[Callable[[], str]]:
        def scan() -> str:
            self.connection.register("breadcrumbs_stream", batches())
            return "breadcrumbs_stream"

        yield scan
        self.connection.unregister("breadcrumbs_stream")

    def _create_scratch(self, name: str, native_query: str) -> Relation:
        self.run(f"create temp table {name} as {native_query}")
        return Relation("main", name, "temp")

    def _drop_scratch(self, tables: Sequence[Relation]) -> None:
        self.run("; ".join(f"drop table if exists {table}" for table in tables))

    def store_temporarily(self, name: str, native_query: str) -> int | None:
        return self.run(f"create temporary table {name} as {native_query}")[0]["Count"]

    def clear_remnants(self, project: ProjectConfig) -> list[str]:
        try:
            compact(project)
        except EngineError as error:
            return [self.can.remnants, f"the file could not be copied: {error}"]
        return []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self.run("begin")
        self._in_transaction = True
        try:
            yield
        except BaseException:
            self.run("rollback")
            raise
        else:
            self.run("commit")
        finally:
            self._in_transaction = False


def database_path(project: ProjectConfig) -> Path:
    path = str(project.connection.get("path", ":memory:"))
    if path.startswith((":memory:", "md:")):
        raise UsageError(f"The target '{project.target}' needs a `path` to a DuckDB file, to keep history in.")
    return project.home / Path(path).expanduser()


def write_mark(project: ProjectConfig) -> object:
    """Gives the size and time of the file and its log, in which any program's write shows."""
    path, marks = database_path(project), []
    for file in (path, Path(f"{path}.wal")):
        with suppress(FileNotFoundError):
            marks.append((file.stat().st_size, file.stat().st_mtime_ns))
    return marks


def turn_lock(project: ProjectConfig, path: Path) -> FileLock:
    return FileLock(project.shared_work_dir / f"{path.name}.turn")


def when_free(project: ProjectConfig, path: Path, open_: Callable[[], Opened], patience: float | None = None) -> Opened:
    """Calls `open_` until no other program has the file. Without `patience`, in seconds, it waits for ever."""
    busy, started, told = (
        BusyError(f"Another program has {path.name} open. Close it there, and try again."),
        time.monotonic(),
        False,
    )
    try:
        # Whoever waits holds this, so a stream of readers cannot starve a writer.
        turn = turn_lock(project, path).acquire(-1 if patience is None else patience)
    except Timeout:
        raise busy from None
    with turn:
        while True:
            try:
                return open_()
            except duckdb.Error as error:
                if not any(sign in str(error) for sign in ("Could not set lock", "different configuration")):
                    raise EngineError(str(error)) from error
            waited = time.monotonic() - started
            if patience is not None and waited > patience:
                raise busy
            if waited > 5 and not told:
                log.info("Waiting for %s, which another program has open.", path.name)
                told = True
            time.sleep(0.05)


@contextmanager
def connect(project: ProjectConfig, read_only: bool, patience: float | None = None) -> Iterator[DuckDBWarehouse]:
    path = database_path(project)
    path.parent.mkdir(parents=True, exist_ok=True)
    config = project.connection.get("config_options") or {}
    read_only = read_only and path.exists()
    with when_free(project, path, lambda: duckdb.connect(path, read_only, config), patience) as connection:
        # dbt runs in the project's folder, so its views may name files from there.
        settings = {
            "TimeZone": "UTC",
            "file_search_path": project.home,
            "enable_progress_bar": False,
            "max_vacuum_tasks": 4,  # or each small run after a large load spends seconds on packing that load's rows
            **(project.connection.get("settings") or {}),
        }
        warehouse = DuckDBWarehouse(connection, project.settings.ledger_schema)
        if read_only:  # nobody can write to the file meanwhile
            warehouse.catalog, warehouse.memory.is_on = ReadOnlyCatalog(warehouse), True
        warehouse.settings.start(zone_of(project), settings)
        for attached in project.connection.get("attach") or ():
            alias = f" as {quote(attached['alias'])}" if attached.get("alias") else ""
            warehouse.run(f"attach if not exists {literal(str(project.home / attached['path']))}{alias} (read_only)")
        yield warehouse


def compact(project: ProjectConfig) -> None:
    """Copies the database to a new file in its place. Deleted values stay in a file's unused blocks until then."""
    path = database_path(project).resolve()
    fresh = path.with_name(f".{path.name}.compacting")

    def copy() -> None:
        with duckdb.connect(path, config=project.connection.get("config_options") or {}) as connection:
            [(name,)] = connection.execute("select current_database()").fetchall()
            for leftover in (fresh, Path(f"{fresh}.wal")):
                leftover.unlink(missing_ok=True)
            connection.execute(f"checkpoint; attach {literal(str(fresh))} as breadcrumbs_fresh")
            connection.execute(f"copy from database {quote(name)} to breadcrumbs_fresh; detach breadcrumbs_fresh")
            shutil.copymode(path, fresh)
            fresh.replace(path)  # while the old file is still locked, so that no write to it is lost

    try:
        when_free(project, path, copy)
    finally:
        fresh.unlink(missing_ok=True)
