"""Connects to Databricks: a SQL warehouse or a cluster, Delta tables in Unity Catalog, and a volume for staging."""

import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.databricks import CAPABILITIES
from breadcrumbs.engines.databricks.api import LONGEST_STATEMENT, DatabricksApi
from breadcrumbs.engines.databricks.settings import DatabricksSettings
from breadcrumbs.engines.spark.cluster import UTC, ClusterWarehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.text import Column, Relation

if TYPE_CHECKING:
    import pyarrow as pa

    from breadcrumbs.engines.databricks.cluster import ClusterSession


UPLOAD_BYTES = 2**30  # a part is closed at this size; the Files API takes up to 5 GiB
VALUES_BYTES = LONGEST_STATEMENT // 4  # in one statement; the rest is room for escapes
DROPPED = (
    "dropped tables, which Unity Catalog keeps for UNDROP for 7 days by default: among them scratch copies of "
    "deliveries and models. SHOW TABLES DROPPED IN {} lists those of the ledger's schema"
)


class DatabricksWarehouse(ClusterWarehouse):
    """A connection to Databricks."""

    dialect = "databricks"
    table_format = "delta"
    can = CAPABILITIES

    def __init__(self, project: ProjectConfig, patience: float | None = None) -> None:
        super().__init__(project, patience)
        self.workspace = DatabricksApi(project)
        self.settings = DatabricksSettings(project, self.workspace, self._send)
        self._cluster: ClusterSession | None = None
        if self.workspace.is_cluster:
            from breadcrumbs.engines.databricks import cluster

            self._cluster = cluster.ClusterSession(project.connection, self.workspace.client)
        self._staging = project.settings.staging
        # The API has no sessions, so the zone cannot be set for ours alone.
        if (zone := self._send("select current_timezone()")[1][0][0]) not in UTC:
            raise UsageError(f"The SQL warehouse's TIMEZONE is {zone}. History is kept in UTC: set it to that.")

    def _send(self, sql: str) -> tuple[list[str], Sequence[Sequence[Any]]]:
        if self._cluster:
            return self._cluster.execute(sql)
        return self.workspace.execute(sql, reads=sql.lstrip().lower().startswith(("select", "describe", "show")))

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()

    def append(self, relation: Relation, columns: Sequence[Column], rows: Sequence[Mapping[str, object]]) -> None:
        """Gathers rows too long for one statement in a scratch table, so that they still appear all at once."""
        parts = list(self._in_parts(columns, rows))
        if len(parts) <= 1:
            super().append(relation, columns, rows)
            return
        with self.scratch_space():
            self._scratch.append(gathered := Relation(self.ledger_schema, self._owned(f"scratch_{uuid.uuid4().hex}")))
            self.create_table(gathered, columns)
            for part in parts:
                super().append(gathered, columns, part)
            names = ", ".join(self.quote(column.name) for column in columns)
            held = self.turns.fenced(f"select {names} from {self.name(gathered)}")
            self.run(f"insert into {self.name(relation)} ({names}) select * from ({held}) as v")

    def _in_parts(
        self, columns: Sequence[Column], rows: Sequence[Mapping[str, object]]
    ) -> Iterator[Sequence[Mapping[str, object]]]:
        start, filled = 0, 0
        for index, row in enumerate(rows):
            size = len(self._values(columns, [row]).encode())
            if filled and filled + size > VALUES_BYTES:
                yield rows[start:index]
                start, filled = index, 0
            filled += size
        yield rows[start:]

    def clear_remnants(self, project: ProjectConfig) -> list[str]:
        return [*super().clear_remnants(project), DROPPED.format(self.ledger_schema)]

    def _staging_folder(self) -> str:
        """Gives the folder to stage in: by default, a managed volume in the ledger's schema."""
        if self._staging is None:
            catalog = self._send("select current_catalog()")[1][0][0]
            volume = Relation(self.ledger_schema, "staging", catalog)
            self.create_schema(volume)
            self.run(f"create volume if not exists {self.name(volume)}")
            self._staging = f"/Volumes/{catalog}/{self.ledger_schema}/staging"
        if not self._staging.startswith("/Volumes/"):
            raise UsageError("On Databricks, `staging` is a path in a volume: /Volumes/<catalog>/<schema>/<volume>.")
        return f"{self._staging.rstrip('/')}/{self.ledger_schema}"

    @contextmanager
    def stage(self, name: str, batches: "pa.RecordBatchReader") -> Iterator[str]:
        import pyarrow.parquet as pq

        folder, more = f"{self._staging_folder()}/{name}", True
        uploaded: list[str] = []
        try:
            with tempfile.TemporaryDirectory(dir=self.project.work_dir) as scratch:
                part = Path(scratch, "part.parquet")
                while more:
                    with pq.ParquetWriter(part, batches.schema) as writer:
                        more = False
                        for batch in batches:
                            writer.write_batch(batch)
                            if more := part.stat().st_size > UPLOAD_BYTES:
                                break
                    uploaded.append(f"{folder}/part-{len(uploaded)}.parquet")
                    self.workspace.upload(uploaded[-1], part)
            yield folder
        finally:
            for path in uploaded:
                self.workspace.delete(path)
            self.workspace.delete_folder(folder)

    def clear_staging(self, prefix: str) -> None:
        folder = self._staging_folder()
        for name in self.workspace.files(folder):
            if name.startswith(prefix):
                self.workspace.delete(f"{folder}/{name}")


@contextmanager
def connect(project: ProjectConfig, read_only: bool, patience: float | None = None) -> Iterator[DatabricksWarehouse]:
    with closing(DatabricksWarehouse(project, patience)) as warehouse:
        try:
            yield warehouse
        finally:
            warehouse.drop_scratch()
