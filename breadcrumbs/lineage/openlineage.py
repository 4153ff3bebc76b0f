"""Writes a run's builds as OpenLineage events: a START, then a COMPLETE or FAIL, for each model."""

import datetime as dt
import logging
import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import Any

from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState, set_producer
from openlineage.client.facet_v2 import column_lineage_dataset as lineage
from openlineage.client.facet_v2 import (
    dataset_version_dataset,
    error_message_run,
    output_statistics_output_dataset,
    parent_run,
    schema_dataset,
    sql_job,
    tags_dataset,
)

from breadcrumbs.analysis.column_edges import Edge
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.model_edges import edges_of
from breadcrumbs.dialects import dialect_named
from breadcrumbs.ledger.builds import BUILDS, Record, key_of
from breadcrumbs.manifest import Node
from breadcrumbs.options import has_contract
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.settings import OpenLineage
from breadcrumbs.sqltext import literal
from breadcrumbs.warehouse import Warehouse, connect

log = logging.getLogger(__name__)

TIMEOUT = 5  # seconds


def emit_run(project: ParsedProject, run_id: str, names: Collection[str]) -> None:
    settings = project.settings.openlineage or OpenLineage()
    set_producer(f"pkg:pypi/data-breadcrumbs@{version('data-breadcrumbs')}")
    with connect(project, read_only=True) as warehouse:
        events = list(Events(project, warehouse, settings.namespace, run_id).of(names))
    for transport in _transports(project, settings):
        try:
            client = OpenLineageClient(config={"transport": transport})
            for event in events:
                client.emit(event)
        except OSError as error:  # the HTTP library's errors are among these
            log.warning("OpenLineage events were not all sent by %s: %s", transport["type"], type(error).__name__)


def _transports(project: ParsedProject, settings: OpenLineage) -> Iterator[dict[str, object]]:
    if settings.file:
        yield {"type": "file", "log_file_path": str(project.dir / settings.file), "append": True}
    if url := settings.url or os.environ.get("OPENLINEAGE_URL"):
        key = os.environ.get("OPENLINEAGE_API_KEY")
        auth = {"type": "api_key", "apiKey": key} if key else {}
        yield {"type": "http", "url": url, "timeout": TIMEOUT, "retry": {"total": 0}, "auth": auth}


def store_namespace(connection: Mapping[str, Any]) -> str:
    """Names the warehouse as OpenLineage's dbt integration does."""
    place = str(connection.get("host") or "").rpartition("://")[2].rstrip("/") or connection.get("path")
    port = dialect_named(connection["type"]).default_port
    return f"{connection['type']}://{place}" + (f":{connection.get('port') or port}" if port else "")


def _first_entries(warehouse: Warehouse, run_id: str) -> dict[tuple[str, str], dt.datetime]:
    """Gives the time at which the run first recorded each action, by relation and action. Tests add later entries."""
    if not warehouse.exists(ledger := BUILDS.relation(warehouse)):
        return {}
    rows = warehouse.query(
        f'select relation, "action", min(recorded_at) as earliest from {ledger} '
        f'where run_id = {literal(run_id)} group by relation, "action"'
    )
    return {(row["relation"], row["action"]): row["earliest"].replace(tzinfo=dt.UTC) for row in rows}


class Events:
    def __init__(self, project: ParsedProject, warehouse: Warehouse, namespace: str, run_id: str) -> None:
        self.manifest = project.manifest
        self.builds = Builds.read(warehouse)
        self.namespace = namespace
        self.run_id = run_id
        self.store = store_namespace(project.connection)
        self._recorded = _first_entries(warehouse, run_id)
        self._tables = {node.name: key_of(node.relation) for node in self.manifest.sources if not has_contract(node)}

    def of(self, names: Collection[str]) -> Iterator[RunEvent]:
        nodes = {node.name: node for node in self.manifest.built}
        for record in self.builds:
            if (
                record.run_id == self.run_id
                and record.name in names
                and record.name in nodes
                and record.action != "skipped"
            ):
                yield from self._of_build(nodes[record.name], record)

    def _of_build(self, node: Node, record: Record) -> Iterator[RunEvent]:
        job = Job(self.namespace, record.name, {"sql": sql_job.SQLJobFacet(record.sql)} if record.sql else {})
        parent = parent_run.ParentRunFacet(
            parent_run.Run(self.run_id), parent_run.Job(self.namespace, "breadcrumbs_build")
        )
        run_id = str(uuid.uuid5(uuid.UUID(self.run_id), record.key))
        reads = self.builds.inputs(record)
        inputs = [InputDataset(self.store, self._name(read), facets=self._facets(read)) for read in reads]
        ended = self._recorded[record.key, record.action]
        # A failed entry has the seconds of the build before it.
        began = ended - dt.timedelta(seconds=record.seconds if record.finished else 0)
        began = min(began, self._recorded.get((record.key, "started"), began))

        def event(state: RunState, at: dt.datetime, output: OutputDataset, **facets: object) -> RunEvent:
            run = Run(run_id, {"parent": parent, **facets})  # type: ignore[dict-item]
            return RunEvent(
                eventType=state, eventTime=at.isoformat(), run=run, job=job, inputs=inputs, outputs=[output]
            )

        bare = OutputDataset(self.store, record.key)
        yield event(RunState.START, began, bare)
        if not record.finished:
            yield event(
                RunState.FAIL, ended, bare, errorMessage=error_message_run.ErrorMessageRunFacet(record.reason, "SQL")
            )
            return
        counted = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=record.row_count)
        facets = {**self._facets(record), "columnLineage": self._lineage(node, record)}
        yield event(
            RunState.COMPLETE,
            ended,
            OutputDataset(self.store, record.key, facets=facets, outputFacets={"outputStatistics": counted}),
        )

    def _name(self, read: Record) -> str:
        """A source is known to others by its own table, and not by our view of it."""
        return self._tables.get(read.name, read.key) if read.kind == "source" else read.key

    def _facets(self, record: Record) -> dict:
        fields = [schema_dataset.SchemaDatasetFacetFields(column.name, column.type) for column in record.columns]
        tags = [tags_dataset.TagsDatasetFacetFields("snapshot", tag, "BREADCRUMBS") for tag in self.builds.tags(record)]
        return {
            "schema": schema_dataset.SchemaDatasetFacet(fields),
            "version": dataset_version_dataset.DatasetVersionDatasetFacet(record.verified_hash),
            "tags": tags_dataset.TagsDatasetFacet(tags),
        }

    def _lineage(self, node: Node, record: Record) -> lineage.ColumnLineageDatasetFacet:
        edges = edges_of(self.manifest, node, record, self.builds)
        keys = {read.name: self._name(read) for read in self.builds.inputs(record)}

        def inputs(found: Iterable[Edge]) -> list[lineage.InputField]:
            ways: dict[tuple[str, str], list[lineage.Transformation]] = {}
            for edge in sorted(edge for edge in found if edge.table in keys):
                ways.setdefault((keys[edge.table], edge.column), []).append(
                    lineage.Transformation(edge.type, edge.subtype)
                )
            return [lineage.InputField(self.store, table, column, how) for (table, column), how in ways.items()]

        named = {name.lower(): found for name, found in edges.columns.items()}
        fields = {
            column.name: lineage.Fields(inputs(named.get(column.name.lower(), edges.others)))
            for column in record.columns
        }
        return lineage.ColumnLineageDatasetFacet(fields, inputs(edges.rows))
