"""Stores the lineage graph after a build, and tells an OpenLineage server."""

import logging
import os
from collections.abc import Collection

from breadcrumbs import clock
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.lineage.assemble import built_sql
from breadcrumbs.lineage.current import current_graph
from breadcrumbs.lineage.stored_graphs import store_graph
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.warehouse import connect

log = logging.getLogger(__name__)


def store_built_graph(project: ParsedProject) -> None:
    """Only once the tables are all of the code as it stands. A fault in declared lineage fails no build."""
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


def publish(project: ParsedProject, run_id: str, names: Collection[str]) -> None:
    """`names` are the models that this part of the run took up."""
    store_built_graph(project)
    if project.settings.openlineage or os.environ.get("OPENLINEAGE_URL"):
        from breadcrumbs.lineage.openlineage import emit_run

        emit_run(project, run_id, names)
