"""Opens an empty DuckDB for SQL from outside. It reaches no network, and no file but those that it is given."""

import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from breadcrumbs.engines.core import Row
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse, engine_errors
from breadcrumbs.engines.duckdb.settings import RESULT_SETTINGS
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Relation, literal, quote

MEMORY = "4GB"


class LockedDown(DuckDBWarehouse):
    """An in-memory DuckDB with a time limit, for SQL that we did not write."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, seconds: float) -> None:
        super().__init__(connection)
        self.seconds = seconds

    def run(self, native_sql: str) -> list[Row]:
        timer = threading.Timer(self.seconds, self.connection.interrupt)
        timer.start()
        try:
            return super().run(native_sql)
        except EngineError as error:
            if isinstance(error.__cause__, duckdb.InterruptException) and timer.finished.wait(1):
                raise EngineError(f"it took more than {self.seconds:g} s; see --timeout") from None
            raise
        finally:
            timer.cancel()

    def create_from(self, relation: Relation, query: str) -> None:
        """Stores a query's rows. Anything but a single query is refused."""
        if not self.only_reads(query):
            raise EngineError("it is not a single query")
        kind = "temp table" if relation.catalog == "temp" else "table"
        self.run(f"create or replace {kind} {relation} as\n{query}")

    def type_named(self, text: str) -> str:
        """Gives the engine's spelling of a type. Text that is more than a type is refused."""
        with engine_errors():
            return str(self.connection.sqltype(text))


@contextmanager
def locked_down(
    folder: Path, files: Sequence[Path], catalog: str | None, settings: Mapping[str, str], seconds: float
) -> Iterator[LockedDown]:
    """Opens one that spills into `folder`. Of `settings`, only those that change a query's result are taken."""
    config: dict = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_persistent_secrets": False,
        "python_enable_replacements": False,
        "memory_limit": MEMORY,
        "temp_directory": str(folder / "spill"),
        "max_temp_directory_size": f"{shutil.disk_usage(folder).free // 2}B",
    }
    with duckdb.connect(config=config) as connection:
        engine = LockedDown(connection, seconds)
        engine.run(f"set allowed_paths = {literal([str(path) for path in files])}")
        engine.run("set enable_external_access = false; set enable_progress_bar = false; set TimeZone = 'UTC'")
        if catalog:
            engine.run(f"attach if not exists ':memory:' as {quote(catalog)}; use {quote(catalog)}")
        for name in (name for name in RESULT_SETTINGS if name in settings):
            engine.run(f"set {name} = {literal(settings[name])}")
        engine.run("set lock_configuration = true")
        yield engine
