"""Stores the lineage graph after a build, and tells an OpenLineage server."""

import logging
import os
import uuid
from collections.abc import Collection

from breadcrumbs.engines import connect
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.lineage.current import current_graph
from breadcrumbs.lineage.stored_graphs import store_graph
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.ledger import outbox
from breadcrumbs.state.ledger.builds import BUILDS, records_of_run
from breadcrumbs.util import clock

log = logging.getLogger(__name__)


def store_built_graph(project: ParsedProject) -> None:
    """Stores the graph once all tables are of the code as it stands. A fault in declared lineage fails no build."""
    from breadcrumbs.lineage.assemble import built_sql

    with connect(project, read_only=True) as warehouse:
        if built_sql(project, warehouse) is None:
            return
    try:
        graph = current_graph(project)
    except BreadcrumbsError as error:
        log.warning("The lineage graph was not stored. %s", error)
        return
    with connect(project) as warehouse:
        store_graph(warehouse, project.target, graph, clock.today())


def publish(project: ParsedProject, run_id: str, names: Collection[str], *, has_graph: bool = False) -> None:
    """Stores the graph and sends the events for one step of a run, which may have built the models in `names`."""
    if not has_graph:
        store_built_graph(project)
    if _is_wanted(project):
        _queue(project, run_id, names)
        send_due(project)


def send_due(project: ParsedProject) -> None:
    """Sends the OpenLineage events that have not got through yet."""
    if not _is_wanted(project):
        return
    with project.lock("outbox"):
        with connect(project, read_only=True) as warehouse:
            batches = outbox.due(warehouse, project.target)
        if not batches:
            return
        from breadcrumbs.lineage.openlineage import send

        if settled := send(project, batches):
            with connect(project) as warehouse:
                outbox.note(warehouse, settled)


def _is_wanted(project: ParsedProject) -> bool:
    return bool(project.settings.openlineage or os.environ.get("OPENLINEAGE_URL"))


def _queue(project: ParsedProject, run_id: str, names: Collection[str]) -> None:
    """Puts a step's builds in the outbox: the first such step under the run's id, a later one as a run of its own."""
    from breadcrumbs.lineage.openlineage import transports

    with connect(project) as warehouse:
        records = (record for record in records_of_run(warehouse, run_id).values() if record.kind != "source")
        queued = outbox.models_of(warehouse, run_id)
        built = sorted({one.name for one in records if one.name in names and one.action != "skipped"} - queued)
        if not (built and (kinds := transports(project))):
            return
        seq = warehouse.value(f"select max(seq) from {BUILDS.relation(warehouse)}")
        batch_id = str(uuid.uuid5(uuid.UUID(run_id), str(seq))) if queued else run_id
        batches = (outbox.Batch(batch_id, kind, project.target, run_id, built, seq) for kind in kinds)
        outbox.note(warehouse, [(batch, outbox.DUE) for batch in batches])
