"""Assembles a project's whole graph: from the SQL that built it, or from compiling it as it stands."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from breadcrumbs.declared.dbt_command import compile_project
from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.declared.settings import DeclaredEdge
from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import UsageError
from breadcrumbs.lineage.graph import Graph, Link, collector_paused
from breadcrumbs.lineage.semantic import SemanticGraph
from breadcrumbs.lineage.tables import EPHEMERAL_SCHEMA, TableGraph
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.capsule import is_capsule
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import Codebase
from breadcrumbs.state.catalog.locations import Locations

log = logging.getLogger(__name__)


@collector_paused()
def assemble(tables: TableGraph, declared: Sequence[DeclaredEdge] = ()) -> Graph:
    SemanticGraph(tables.add_all()).add_all()
    known = Graph(tables.vertices.values(), ())
    added = [Link(known.find(edge.source).id, known.find(edge.target).id, "direct transformation") for edge in declared]
    links = (link for link in (*tables.links, *added) if link.source in known.vertices)
    return Graph(known.vertices.values(), sorted(set(links)))


def working_graph(project: ParsedProject) -> Graph:
    """Makes the graph of the project as it stands. dbt compiles it only if the ledger's SQL will not do."""
    _ = project.manifest  # parsed before the warehouse is held
    with connect(project, read_only=True) as warehouse:
        sql = built_sql(project, warehouse)
    has_ephemeral = any(
        node.kind == "model" and node.materialized == "ephemeral" for node in project.manifest.nodes.values()
    )
    if sql is None or has_ephemeral:
        sql = compiled_sql(compile_project(project))
    with connect(project, read_only=True) as warehouse:
        return assemble(_tables(project, project.manifest, warehouse, sql), project.settings.edges)


def read_compiled_manifest(path: Path) -> Manifest:
    """Reads the manifest of another version of the project. Refuses one that lacks a model's compiled SQL."""
    refusal = UsageError(f"{path} is not a dbt manifest. Give the target/manifest.json that `dbt compile` writes.")
    try:
        data = json.loads(path.read_bytes())
    except ValueError:
        raise refusal from None
    if not (isinstance(data, dict) and all(isinstance(data.get(part), dict) for part in ("nodes", "sources"))):
        raise refusal
    try:
        manifest = Manifest(data)
        sql = compiled_sql(data)
        missing = [node.name for node in manifest.built if node.entry.get("language") == "sql" and node.id not in sql]
    except KeyError:  # an entry lacks a field that dbt writes
        raise refusal from None
    if missing:
        raise UsageError(f"{path} has no compiled SQL for {missing[0]}. Make it with `dbt compile`, not `dbt parse`.")
    return manifest


def graph_of(project: ParsedProject, manifest: Manifest) -> Graph:
    manifest, sql = manifest.with_python_assets(project.settings.python_assets), compiled_sql(manifest.data)
    _ = project.manifest  # parsed before the warehouse is held
    with connect(project, read_only=True) as warehouse:
        return assemble(_tables(project, manifest, warehouse, sql))


def built_sql(project: ParsedProject, warehouse: Warehouse) -> dict[str, str] | None:
    """Gives each model's SQL from the ledger, or None unless all were last built from the code as it is now."""
    builds, code, found = Builds.read(warehouse), Codebase(project, warehouse, Locations.read(project, warehouse)), {}
    for node in (node for node in project.manifest.built if node.entry.get("language") == "sql"):
        record = builds.get(node.relation)
        if not (record and record.sql) or code.change(node, record):
            return None
        found[node.id] = record.sql
    return found


def compiled_sql(data: Mapping[str, Any]) -> dict[str, str]:
    """Gives each node's compiled SQL, without the ephemeral models that dbt wrote into it, which get their own."""
    found = {}
    for key, entry in data["nodes"].items():
        if entry.get("language") == "sql" and (sql := entry.get("compiled_code")):
            for cte in entry.get("extra_ctes") or ():
                name, opening = data["nodes"][cte["id"]]["name"], cte["sql"].partition("(")[0]
                sql = sql.replace(cte["sql"], f"{opening}(select * from {EPHEMERAL_SCHEMA}.{name})")
            found[key] = sql
    return found


def _tables(project: ParsedProject, manifest: Manifest, warehouse: Warehouse, sql: Mapping[str, str]) -> TableGraph:
    builds, stored, side_inputs = Builds.read(warehouse), {}, {}
    located = Locations.read(project, warehouse)
    locations = {node.id: located.of(node) for node in manifest.sources if not node.parents}
    for node in (*manifest.sources, *manifest.built):
        if record := builds.get(locations.get(node.id, node.relation)):
            stored[node.id] = record.columns
            side_inputs[node.id] = [read.name for read in builds.inputs(record.but(inputs=record.side_inputs))]
        elif node.kind == "source":
            stored[node.id] = tuple(
                column for column in warehouse.columns(node.relation) or () if not is_capsule(column)
            )
    return TableGraph(manifest, warehouse.dialect, sql, stored, locations, side_inputs, folder=project.dir)
