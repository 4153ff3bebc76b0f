"""Writes a run's builds as OpenLineage events: a START, then a COMPLETE or FAIL, for each model and their parent."""

import datetime as dt
import logging
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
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

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.declared.settings import OpenLineage
from breadcrumbs.engines import Warehouse, capabilities_of, connect
from breadcrumbs.masking import Mask
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.analysis.column_edges import Edge
from breadcrumbs.sql.text import Relation, literal
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.model_edges import edges_of
from breadcrumbs.state.ledger import outbox
from breadcrumbs.state.ledger.builds import BUILDS, Record, records_of_run

log = logging.getLogger(__name__)

TIMEOUT = 5  # seconds
PARENT_JOB = "breadcrumbs_build"
NEVER_TAKEN = (400, 413, 422)  # the server's answers to an event that it would refuse again


def send(project: ParsedProject, batches: Sequence[outbox.Batch]) -> list[tuple[outbox.Batch, str]]:
    """Sends batches, and gives the status of those that are settled. A transport that fails gets no later ones."""
    settings, settled = project.settings.openlineage or OpenLineage(), []
    set_producer(f"pkg:pypi/data-breadcrumbs@{version('data-breadcrumbs')}")
    for name, transport in transports(project).items():
        client = OpenLineageClient(config={"transport": transport})
        for batch in (batch for batch in batches if batch.transport == name):
            with connect(project, read_only=True) as warehouse:
                events = Events(project, warehouse, settings.namespace, batch).all()
            try:
                taken = [_emit(client, event) for event in events]
            except (OSError, RuntimeError) as error:  # the HTTP transport's, and the file's
                log.warning("OpenLineage events wait for the next run: %s gave %s.", name, type(error).__name__)
                break
            settled.append((batch, outbox.SENT if all(taken) else outbox.REFUSED))
    return settled


def _emit(client: OpenLineageClient, event: RunEvent) -> bool:
    """Sends one event, and says whether it was taken."""
    try:
        client.emit(event)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status not in NEVER_TAKEN:
            raise
        log.warning("The OpenLineage server refused an event of %s with the status %s.", event.job.name, status)
        return False
    return True


def transports(project: ParsedProject) -> dict[str, dict[str, object]]:
    """Gives the settings of each transport that is configured, by its type."""
    settings, found = project.settings.openlineage or OpenLineage(), dict[str, dict[str, object]]()
    if settings.file:
        found["file"] = {"type": "file", "log_file_path": str(project.dir / settings.file), "append": True}
    if url := settings.url or os.environ.get("OPENLINEAGE_URL"):
        key = os.environ.get("OPENLINEAGE_API_KEY")
        auth = {"type": "api_key", "apiKey": key} if key else {}
        found["http"] = {"type": "http", "url": url, "timeout": TIMEOUT, "retry": {"total": 0}, "auth": auth}
    return found


def store_namespace(connection: Mapping[str, Any]) -> str:
    """Names the warehouse as OpenLineage's dbt integration does."""
    place = str(connection.get("host") or "").rpartition("://")[2].rstrip("/") or connection.get("path")
    port = capabilities_of(connection["type"]).default_port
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


def _named(relation: Relation) -> str:
    return ".".join(part for part in (relation.catalog, relation.schema, relation.name) if part)


class Events:
    """The events of one batch, made from the ledger as it stood then."""

    def __init__(self, project: ParsedProject, warehouse: Warehouse, namespace: str, batch: outbox.Batch) -> None:
        self.manifest = project.manifest
        self.builds = Builds.read(warehouse, f"seq <= {batch.seq}")
        self.mask = Mask(lambda: self.builds.marked(project.manifest))
        self.builds.records.update(records_of_run(warehouse, batch.run_id))
        self.namespace = namespace
        self.batch = batch
        self.store = store_namespace(project.connection)
        self._recorded = _first_entries(warehouse, batch.run_id)
        self._tables = {node.name: node.relation for node in self.manifest.sources if not has_contract(node)}

    def all(self) -> list[RunEvent]:
        """Lists the events, with the parent's first and last. The parent fails if a model or one of its tests did."""
        nodes, batch = {node.name: node for node in self.manifest.built}, self.batch
        built = [record for record in self.builds if record.run_id == batch.run_id and record.name in batch.models]
        events = [event for record in built for event in self._of_build(nodes.get(record.name), record)]
        times = sorted((event.eventTime for event in events), key=dt.datetime.fromisoformat)
        is_sound = all(record.finished and not record.tests.failed for record in built)

        def parent(state: RunState, at: str) -> RunEvent:
            return RunEvent(eventType=state, eventTime=at, run=Run(batch.batch_id), job=Job(self.namespace, PARENT_JOB))

        ended = RunState.COMPLETE if is_sound else RunState.FAIL
        return [parent(RunState.START, times[0]), *events, parent(ended, times[-1])] if events else []

    def _of_build(self, node: Node | None, record: Record) -> Iterator[RunEvent]:
        """Yields the events of one build. `node` is None if the model has left the project since."""
        sql = self.mask.sql(record)
        job = Job(self.namespace, record.name, {"sql": sql_job.SQLJobFacet(sql)} if sql else {})
        parent = parent_run.ParentRunFacet(
            parent_run.Run(self.batch.batch_id), parent_run.Job(self.namespace, PARENT_JOB)
        )
        run_id = str(uuid.uuid5(uuid.UUID(self.batch.run_id), record.key))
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

        bare = OutputDataset(self.store, self._name(record))
        yield event(RunState.START, began, bare)
        if not record.finished:
            yield event(
                RunState.FAIL, ended, bare, errorMessage=error_message_run.ErrorMessageRunFacet(record.reason, "SQL")
            )
            return
        counted = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=record.row_count)
        facets = {**self._facets(record), **({"columnLineage": self._lineage(node, record)} if node else {})}
        yield event(
            RunState.COMPLETE,
            ended,
            OutputDataset(self.store, bare.name, facets=facets, outputFacets={"outputStatistics": counted}),
        )

    def _name(self, read: Record) -> str:
        """Names a dataset as others know it: a source by its own table, and not by our view of it."""
        return _named(self._tables.get(read.name, read.relation) if read.kind == "source" else read.relation)

    def _facets(self, record: Record) -> dict:
        columns = self.mask.without_names(record.columns)
        fields = [schema_dataset.SchemaDatasetFacetFields(column.name, column.type) for column in columns]
        tags = [tags_dataset.TagsDatasetFacetFields("snapshot", tag, "BREADCRUMBS") for tag in self.builds.tags(record)]
        return {
            "schema": schema_dataset.SchemaDatasetFacet(fields),
            "version": dataset_version_dataset.DatasetVersionDatasetFacet(record.verified_hash),
            "tags": tags_dataset.TagsDatasetFacet(tags),
        }

    def _lineage(self, node: Node, record: Record) -> lineage.ColumnLineageDatasetFacet:
        edges = edges_of(self.manifest, node, record, self.builds)
        reads = self.builds.inputs(record)
        keys = {read.name: self._name(read) for read in reads}
        spelt = {(read.name, column.name.lower()): column.name for read in reads for column in read.columns}

        def inputs(found: Iterable[Edge]) -> list[lineage.InputField]:
            ways: dict[tuple[str, str], list[lineage.Transformation]] = {}
            for edge in sorted(edge for edge in found if edge.table in keys):
                column = self.mask.without_names(spelt.get((edge.table, edge.column.lower()), edge.column))
                ways.setdefault((keys[edge.table], column), []).append(lineage.Transformation(edge.type, edge.subtype))
            return [lineage.InputField(self.store, table, column, how) for (table, column), how in ways.items()]

        named = {name.lower(): found for name, found in edges.columns.items()}
        fields = {
            self.mask.without_names(column.name): lineage.Fields(inputs(named.get(column.name.lower(), edges.others)))
            for column in record.columns
        }
        return lineage.ColumnLineageDatasetFacet(fields, inputs(edges.rows))
