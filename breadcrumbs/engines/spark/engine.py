"""Connects to Spark, through the Thrift server that dbt-spark's `thrift` method uses."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines import missing_extra
from breadcrumbs.engines.core import Row
from breadcrumbs.engines.parts import SessionSettings
from breadcrumbs.engines.spark import CAPABILITIES
from breadcrumbs.engines.spark.cluster import ESCAPES, RESULT_SETTINGS, UTC, ZONE, ClusterWarehouse
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.sql.text import Relation
from breadcrumbs.util.files import file_system

if TYPE_CHECKING:
    import pyarrow as pa


SESSION = {
    ZONE: "UTC",
    ESCAPES: "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
}
LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass
class SparkSettings(SessionSettings):
    """The settings of a session that was opened as dbt opens its own."""

    dbts: dict[str, str]
    table_format: str

    def defaults(self) -> dict[str, str]:
        return {name: self.dbts[name] for name in RESULT_SETTINGS if name in self.dbts}

    def reads_sql_as_dbt(self) -> bool:
        others = ((name, ours) for name, ours in SESSION.items() if name != ZONE)
        return self.dbts[ZONE] in UTC and all(self.dbts.get(n, ours).lower() == ours.lower() for n, ours in others)

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        """Whether dbt also makes Delta tables, the only ones that can be replaced all at once."""
        formats = {self.table_format, self.dbts.get("spark.sql.sources.default", "").lower()}
        return formats == {"delta"} and self.reads_sql_as_dbt()

    def default_config(self) -> dict[str, object]:
        return {"file_format": self.table_format}


class SparkWarehouse(ClusterWarehouse):
    """A connection to Spark's Thrift server."""

    dialect = "spark"
    can = CAPABILITIES

    def __init__(self, project: ProjectConfig, patience: float | None = None) -> None:
        super().__init__(project, patience)
        self._connection: Any = None
        self._sessions_go_stale = False
        self._ours: dict[str, str] = {}
        # The first session is opened as dbt opens its own.
        dbts = {name: value for name, value, *_ in self._send("set")[1]}
        if ZONE not in dbts:
            dbts[ZONE] = self._send(f"set {ZONE}")[1][0][1]
        self._ours = dict(SESSION)
        if not SESSION.items() <= dbts.items():
            self.close()
        has_delta = "DeltaSparkSessionExtension" in dbts.get("spark.sql.extensions", "")
        self.table_format = "delta" if has_delta else "parquet"
        self.settings = SparkSettings(dbts, self.table_format)
        # Such a session keeps a Parquet table's list of files, and would miss what others write.
        self._sessions_go_stale = dbts.get("spark.sql.filesourceTableRelationCacheSize") != "0"

    def _store_scratch(self, relation: Relation, native_query: str) -> None:
        """Stores it as Parquet, which is several times quicker to make, read and drop than Delta."""
        self.run(f"create table {self.name(relation)} using parquet as {native_query}")

    @contextmanager
    def without_retention(self) -> Iterator[None]:
        self.close()
        self._ours = {**SESSION, "spark.databricks.delta.retentionDurationCheck.enabled": "false"}
        try:
            yield
        finally:
            self.close()
            self._ours = dict(SESSION)

    def run(self, native_sql: str) -> list[Row]:
        if self._sessions_go_stale:
            self.close()
        return super().run(native_sql)

    def _send(self, sql: str) -> tuple[list[str], Sequence[Sequence[Any]]]:
        from pyhive.exc import Error
        from thrift.Thrift import TException

        try:
            self._connection = self._connection or _open(self.project.connection, self._ours)
            with closing(self._connection.cursor(arraysize=10_000)) as cursor:
                cursor.execute(sql)
                return [
                    column[0] for column in cursor.description or ()
                ], cursor.fetchall() if cursor.description else []
        except Error as error:
            said = getattr(getattr(error.args[0], "status", None), "errorMessage", None) or str(error)
            raise EngineError(
                re.sub(r"^(\S+Exception: |Error running query: )+", "", said.split("\n\tat ")[0])[:2000]
            ) from None
        except (TException, OSError, EOFError) as error:
            self._connection, target = None, self.project.connection
            place = f"{target.get('host')}:{target.get('port', 10001)}"
            raise EngineError(
                f"No Spark server answers at {place} ({error}). `breadcrumbs spark` starts a local one."
            ) from None

    def close(self) -> None:
        from thrift.Thrift import TException

        connection, self._connection = self._connection, None
        if connection:
            with suppress(TException, OSError, EOFError):
                connection.close()

    def _staging(self) -> tuple[Any, str, str]:
        """The file system, the folder in it, and the folder's name on the cluster."""
        from pyarrow import fs

        folder = self.project.settings.staging
        if folder is None and self.project.connection.get("host") not in LOOPBACK:
            raise UsageError(
                "Set `staging` in breadcrumbs.yml to a folder or URI that both you and the cluster can read."
            )
        if folder is None or "://" not in folder:
            local = self.project.dir / folder / self.ledger_schema if folder else self.project.work_dir / "staging"
            return fs.LocalFileSystem(), str(local), f"file:{local}"
        uri = f"{folder.rstrip('/')}/{self.ledger_schema}"
        system, path = file_system(uri)
        return fs.PyFileSystem(fs.FSSpecHandler(system)), path, uri

    @contextmanager
    def stage(self, name: str, batches: "pa.RecordBatchReader") -> Iterator[str]:
        import pyarrow.parquet as pq

        system, folder, seen_as = self._staging()
        if seen_as.startswith("file:"):  # a bucket has no folders, and must not be made for us
            system.create_dir(folder)
        try:
            with pq.ParquetWriter(f"{folder}/{name}", batches.schema, filesystem=system) as writer:
                for batch in batches:
                    writer.write_batch(batch)
            yield re.sub(r"([\[\]{}*?\\])", r"\\\1", seen_as) + f"/{name}"  # Spark reads a path as a glob
        finally:
            with suppress(FileNotFoundError):
                system.delete_file(f"{folder}/{name}")

    def clear_staging(self, prefix: str) -> None:
        from pyarrow import fs

        system, folder, _ = self._staging()
        for file in system.get_file_info(fs.FileSelector(folder, allow_not_found=True)):
            if file.base_name.startswith(prefix):
                system.delete_file(file.path)


def _open(target: dict[str, Any], ours: dict[str, str]) -> Any:
    from pyhive import hive

    login: dict[str, Any] = {name: target.get(name) for name in ("auth", "kerberos_service_name", "password")}
    place = {"host": target["host"], "port": int(target.get("port", 10001)), "username": target.get("user")}
    settings = {name: str(value) for name, value in (target.get("server_side_parameters") or {}).items()}
    settings["spark.sql.ansi.enabled"] = "false"  # dbt-spark sends this too, whatever the profile says
    settings |= {f"set:hiveconf:{name}": value for name, value in ours.items()}  # Spark ignores a bare name
    if str(target.get("use_ssl")).lower() == "true":
        from dbt.adapters.spark.connections import build_ssl_transport

        return hive.connect(thrift_transport=build_ssl_transport(**place, **login), configuration=settings)
    return hive.connect(**place, **login, configuration=settings)


@contextmanager
def connect(project: ProjectConfig, read_only: bool, patience: float | None = None) -> Iterator[SparkWarehouse]:
    if project.connection.get("method") != "thrift":
        raise UsageError(
            f"The target '{project.target}' needs `method: thrift`. For Databricks, use `type: databricks`."
        )
    try:
        warehouse = SparkWarehouse(project, patience)
    except ModuleNotFoundError:
        raise missing_extra("spark") from None
    with closing(warehouse):
        try:
            yield warehouse
        finally:
            warehouse.drop_scratch()
