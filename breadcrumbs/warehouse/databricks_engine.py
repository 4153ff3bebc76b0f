"""Connects to Databricks: a SQL warehouse, Delta tables in Unity Catalog, and a volume for staging."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breadcrumbs.config import ProjectConfig
from breadcrumbs.errors import UsageError
from breadcrumbs.sqltext import Relation
from breadcrumbs.warehouse.cluster import ClusterWarehouse
from breadcrumbs.warehouse.databricks_api import Workspace

if TYPE_CHECKING:
    import pyarrow as pa


IS_SERVER = True
UPLOAD_BYTES = 2**30  # a part is closed at this size; the Files API takes up to 5 GiB
UTC = ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")


class DatabricksWarehouse(ClusterWarehouse):
    dialect = "databricks"
    table_format = "delta"
    remnants = "old Delta versions, until REORG TABLE ... APPLY (PURGE) and VACUUM; and the workspace's query history"

    def __init__(self, project: ProjectConfig, patience: float | None = None) -> None:
        super().__init__(project, patience)
        self.workspace = Workspace(project)
        self._staging = project.settings.staging
        # The API has no sessions, so the zone cannot be set for ours alone.
        if (zone := self._send("select current_timezone()")[1][0][0]) not in UTC:
            raise UsageError(f"The SQL warehouse's TIMEZONE is {zone}. History is kept in UTC: set it to that.")

    def _send(self, sql: str) -> tuple[list[str], Sequence[Sequence[Any]]]:
        return self.workspace.execute(sql, reads=sql.lstrip().lower().startswith(("select", "describe", "show")))

    def _staging_folder(self) -> str:
        """By default, a managed volume in the ledger's schema."""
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
    warehouse = DatabricksWarehouse(project, patience)
    try:
        yield warehouse
    finally:
        warehouse.drop_scratch()
