"""Connects to DuckDB. Its file takes one writing process or several readers, so opening it waits for a turn."""

import json
import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
from filelock import FileLock, Timeout

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.base import BATCH_ROWS, Row, Warehouse, distinct_names
from breadcrumbs.errors import BusyError, EngineError, UsageError
from breadcrumbs.sql.text import Column, Relation, literal, quote

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


log = logging.getLogger(__name__)
Opened = TypeVar("Opened")
# The settings of a target that `connect` applies as dbt does, or that change no result.
APPLIED = ("type", "path", "database", "schema", "threads", "settings", "config_options", "keep_open", "retries")
RESULT_SETTINGS = (
    *("TimeZone", "Calendar", "default_collation", "default_order", "default_null_order", "integer_division"),
    *("ieee_floating_point_ops", "old_implicit_casting", "scalar_subquery_error_on_multiple_rows"),
)
IS_SERVER = False
COARSEST_FILE_TIME = 2  # seconds; two writes within it may leave a file the same times
_WRITER = threading.RLock()


class DuckDBWarehouse(Warehouse):
    """A connection to DuckDB."""

    dialect = "duckdb"
    has_transactions = True
    runs_in_process = True
    zones: tuple[str, str | None] | None = None  # ours and the target's, unless the connection is dbt's own
    remnants = "unused blocks of the DuckDB file, until it is copied with COPY FROM DATABASE"

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, ledger_schema: str = "ledger", *, in_transaction: bool = False
    ) -> None:
        super().__init__(ledger_schema)
        self.connection = connection
        self._in_transaction = in_transaction
        self._ledger_tables: set[Relation] = set()

    def run(self, native_sql: str) -> list[Row]:
        try:
            result = self.connection.execute(native_sql)
            names = distinct_names(column[0] for column in result.description or ())
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
        except duckdb.Error as error:
            raise EngineError(str(error)) from error

    def stream(self, native_query: str) -> Iterator[Sequence[Any]]:
        try:
            result = self.connection.execute(native_query)
            yield distinct_names(column[0] for column in result.description or ())
            while rows := result.fetchmany(BATCH_ROWS):
                yield from rows
        except duckdb.Error as error:
            raise EngineError(str(error)) from error

    def batches(self, native_query: str) -> "pa.RecordBatchReader":
        try:
            return self.connection.sql(native_query).to_arrow_reader(10 * BATCH_ROWS)
        except duckdb.Error as error:
            raise EngineError(str(error)) from error

    def translate(self, sql: str) -> str:
        return sql

    def columns(self, relation: Relation) -> list[Column] | None:
        # Asked first because the error for a missing table searches the whole catalog for a near name.
        return self.describe(relation) if self.exists(relation) else None

    def describe(self, relation: Relation) -> list[Column]:
        return [Column(row["column_name"], row["column_type"]) for row in self.run(f"describe {relation}")]

    def collations(self, query: str) -> list[str]:
        nothing = literal(f"select * from ({query}) limit 0")
        [row] = self.run(
            f"select json_serialize_plan({nothing}, optimize := true) -> '$.plans[0].return_types' as types"
        )
        return [row["types"]] if re.search(r'"collation":"[^"]', row["types"] or "") else []

    def column_collations(self, query: str) -> dict[str, str]:
        types = [kind for listed in self.collations(query) for kind in json.loads(listed)]
        named = zip(self.query_columns(query), types, strict=True) if types else ()
        return {c.name: found for c, kind in named if (found := (kind.get("type_info") or {}).get("collation"))}

    def primary_key(self, relation: Relation) -> list[str]:
        return [row["column_name"] for row in self.run(f"describe {relation}") if row["key"] == "PRI"]

    def exists(self, relation: Relation) -> bool:
        if relation in self._ledger_tables:
            return True
        found = bool(self._tables_beside(relation, f"lower(table_name) = lower({literal(relation.name)})"))
        # A search of the catalog costs more than most reads of the ledger, whose tables are never dropped.
        if found and relation == Relation(self.ledger_schema, relation.name) and not self._in_transaction:
            self._ledger_tables.add(relation)
        return found

    def names(self, relation: Relation) -> set[str]:
        return {row["table_name"].lower() for row in self._tables_beside(relation, "true")}

    def is_own_catalog(self, catalog: str | None) -> bool:
        return catalog is None or catalog.lower() == self._catalog

    def is_own_table(self, relation: Relation) -> bool:
        stored = f"lower(table_name) = lower({literal(relation.name)}) and table_type = 'BASE TABLE'"
        return self.is_own_catalog(relation.catalog) and bool(self._tables_beside(relation, stored))

    @cached_property
    def _catalog(self) -> str:
        return self.value("select lower(current_database())")

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        applied = all(name in APPLIED or not value for name, value in project.connection.items())
        return applied and project.environment.get("TZ") == os.environ.get("TZ")

    def take_dbts_zone(self, project: ProjectConfig) -> None:
        self._set_zone(zone_of(project))

    def _set_zone(self, zone: str | None) -> None:
        """Without one it is this machine's, which dbt takes too."""
        self.run(f"set TimeZone = {literal(zone)}" if zone else "reset TimeZone")

    @contextmanager
    def _keeping_zone(self) -> Iterator[None]:
        before = self.value("select current_setting('TimeZone')")
        try:
            yield
        finally:
            with suppress(EngineError):  # a failed transaction takes no statement
                self._set_zone(before)

    @contextmanager
    def as_dbt(self, project: ProjectConfig) -> Iterator[None]:
        with self._keeping_zone():
            self.take_dbts_zone(project)
            yield

    @contextmanager
    def printing_alike(self, *, in_utc: bool) -> Iterator[None]:
        """Stored checksums are of values as they print in the connection's first zone."""
        with self._keeping_zone():
            if self.zones:
                ours, dbts = self.zones
                self._set_zone(ours if in_utc else dbts)
            yield

    def result_settings(self, project: ProjectConfig) -> dict[str, str]:
        with self.as_dbt(project):
            rows = self.run(f"select name, value from duckdb_settings() where name in {literal(RESULT_SETTINGS)}")
        return {row["name"]: row["value"] for row in rows if row["value"]}

    def views(self) -> dict[Relation, str]:
        own = "not internal and database_name = current_database()"
        rows = self.run(f"select schema_name, view_name, database_name, sql from duckdb_views() where {own}")
        return {Relation(row["schema_name"], row["view_name"], row["database_name"]): row["sql"] for row in rows}

    def _tables_beside(self, relation: Relation, test: str) -> list[Row]:
        catalog = literal(relation.catalog) if relation.catalog else "current_database()"
        return self.run(
            f"select table_name from information_schema.tables where lower(table_catalog) = lower({catalog}) "
            f"and lower(table_schema) = lower({literal(relation.schema)}) and {test}"
        )

    def only_reads(self, native_sql: str) -> bool:
        try:
            return [found.type for found in duckdb.extract_statements(native_sql)] == [duckdb.StatementType.SELECT]
        except duckdb.Error as error:
            raise EngineError(str(error)) from error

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

    def store_temporarily(self, name: str, native_query: str) -> int | None:
        return self.run(f"create temporary table {name} as {native_query}")[0]["Count"]

    def clear_remnants(self, project: ProjectConfig) -> list[str]:
        try:
            compact(project)
        except EngineError as error:
            return [self.remnants, f"the file could not be copied: {error}"]
        return []

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        # Other processes cannot open the file, but other threads of this one can.
        with _WRITER:
            yield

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


class ReadOnlyDuckDB(DuckDBWarehouse):
    """Nobody can write to the file meanwhile, so its tables are listed once."""

    def exists(self, relation: Relation) -> bool:
        if not self.is_own_catalog(relation.catalog):
            return super().exists(relation)
        return relation.name.lower() in self.names(relation)

    def names(self, relation: Relation) -> set[str]:
        if not self.is_own_catalog(relation.catalog):
            return super().names(relation)
        return self._names.get(relation.schema.lower(), set())

    def write_mark(self, relation: Relation, view_sql: str | None = None) -> str | None:
        if not self.is_own_catalog(relation.catalog) or self._view_query(relation) != self._as_printed(view_sql):
            return None
        return self._file_mark

    @cached_property
    def _file_mark(self) -> str | None:
        """Every commit goes to the log, or changes the file."""
        path = Path(self.value("select path from duckdb_databases() where database_name = current_database()"))
        file = path.stat()
        if Path(f"{path}.wal").exists() or time.time() - file.st_ctime < COARSEST_FILE_TIME:
            return None
        return f"{file.st_dev} {file.st_ino} {file.st_size} {file.st_mtime_ns} {file.st_ctime_ns}"

    def _view_query(self, relation: Relation) -> str | None:
        views = (sql for view, sql in self.views().items() if view.label.lower() == relation.label.lower())
        return next((sql.partition(" AS ")[2] for sql in views), None)

    def _as_printed(self, query: str | None) -> str | None:
        return query and f"{self.value(f'select json_deserialize_sql(json_serialize_sql({literal(query)}))')};"

    @cached_property
    def _names(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for row in self.run("from information_schema.tables where table_catalog = current_database()"):
            found.setdefault(row["table_schema"].lower(), set()).add(row["table_name"].lower())
        return found


def database_path(project: ProjectConfig) -> Path:
    path = str(project.connection.get("path", ":memory:"))
    if path.startswith((":memory:", "md:")):
        raise UsageError(f"The target '{project.target}' needs a `path` to a DuckDB file, to keep history in.")
    return project.dir / Path(path).expanduser()


def write_mark(project: ProjectConfig) -> object:
    """Any program's write shows in the file or its log."""
    path, marks = database_path(project), []
    for file in (path, Path(f"{path}.wal")):
        with suppress(FileNotFoundError):
            marks.append((file.stat().st_size, file.stat().st_mtime_ns))
    return marks


def turn_lock(project: ProjectConfig, path: Path) -> FileLock:
    return FileLock(project.shared_work_dir / f"{path.name}.turn")


def when_free(project: ProjectConfig, path: Path, open_: Callable[[], Opened], patience: float | None = None) -> Opened:
    """Calls `open_` until no other program has the file. Without `patience`, in seconds, it waits for ever."""
    busy, started, told = BusyError(f"Another program has {path.name} open."), time.monotonic(), False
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


def zone_of(project: ProjectConfig) -> str | None:
    settings = project.connection.get("settings") or {}
    return next((str(value) for name, value in settings.items() if name.lower() == "timezone"), None)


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
            "file_search_path": project.dir,
            "enable_progress_bar": False,
            **(project.connection.get("settings") or {}),
        }
        kind = ReadOnlyDuckDB if read_only else DuckDBWarehouse
        warehouse = kind(connection, project.settings.ledger_schema)
        warehouse.zones = zone_of(project) or "UTC", zone_of(project)
        for name, value in settings.items():
            warehouse.run(f"set {name} = {literal(str(value))}")
        for attached in project.connection.get("attach") or ():
            alias = f" as {quote(attached['alias'])}" if attached.get("alias") else ""
            warehouse.run(f"attach if not exists {literal(str(project.dir / attached['path']))}{alias} (read_only)")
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
