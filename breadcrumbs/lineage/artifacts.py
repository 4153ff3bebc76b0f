"""Makes the graph of a project on an engine that we do not connect to, from what dbt knows of it."""

import json
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from breadcrumbs.declared.dbt_command import run_dbt
from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.engines import adapter_version
from breadcrumbs.errors import UsageError
from breadcrumbs.lineage.assemble import assemble, compiled_sql
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.lineage.tables import TableGraph
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.dialects import DIALECTS
from breadcrumbs.sql.text import Column

log = logging.getLogger(__name__)

PROGRAM = "from breadcrumbs.dbt_hook.compile_offline import main_for_lineage; main_for_lineage()"
Artifact = dict[str, Any]


def artifact_graph(project: ParsedProject) -> Graph:
    """Makes the graph by having dbt compile with no connection. Where that fails, its last manifest stands in."""
    last = _artifact(project, "manifest.json")
    if not adapter_version(project.adapter):
        return graph_of(project, _without_edited(project, last))
    log.info("Parsing and compiling the dbt project.")
    with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir) as folder:
        run_dbt(project, ["parse", "--quiet", "--no-partial-parse"], Path(folder), program=PROGRAM)
        data, branches = (json.loads(Path(folder, name).read_bytes()) for name in ("manifest.json", "compiled.json"))
    first = {**data, "nodes": {key: {**data["nodes"][key], **found[0]} for key, found in branches.items()}}
    same_macros = _macro_texts(last) == _macro_texts(data)
    for key, found in branches.items():
        entry, earlier = data["nodes"][key], last.get("nodes", {}).get(key, {})
        is_as_it_was = same_macros and all(earlier.get(part) == entry[part] for part in ("raw_code", "relation_name"))
        taken = earlier if is_as_it_was and not found[-1]["compiled_code"] else found[-1]
        entry.update({part: taken.get(part) for part in ("compiled_code", "extra_ctes")})
    return graph_of(project, data, compiled_sql(first))


def graph_of(project: ParsedProject, data: Mapping[str, Any], first_sql: Mapping[str, str] | None = None) -> Graph:
    """Makes the graph of a compiled manifest. Columns come from catalog.json, if `dbt docs generate` wrote one."""
    catalog = _artifact(project, "catalog.json")
    stored = {
        key: [Column(column["name"], column["type"]) for column in entry["columns"].values()]
        for key, entry in {**catalog.get("nodes", {}), **catalog.get("sources", {})}.items()
    }
    sql = compiled_sql(data) if project.adapter in DIALECTS else {}
    manifest = Manifest(data).with_python_assets(project.settings.python_assets)
    first = first_sql if sql and first_sql else {}
    tables = TableGraph(manifest, project.adapter, sql, stored, first_sql=first, folder=project.dir)
    return assemble(tables, project.settings.edges)


def _artifact(project: ParsedProject, name: str) -> Artifact:
    folder = project.environment.get("DBT_ENGINE_TARGET_PATH") or project.environment.get("DBT_TARGET_PATH") or "target"
    path = project.dir / folder / name
    return json.loads(path.read_bytes()) if path.exists() else {}


def _macro_texts(data: Artifact) -> dict[str, str]:
    return {key: macro["macro_sql"] for key, macro in data.get("macros", {}).items()}


def _without_edited(project: ParsedProject, data: Artifact) -> Artifact:
    """Takes the SQL from each model whose file is no longer what was compiled."""
    if not data:
        raise UsageError(f"dbt-{project.adapter} is not installed here, so run `dbt compile` first, where it is.")
    log.warning("dbt-%s is not installed here. This is the project as dbt last wrote its manifest.", project.adapter)
    for entry in (entry for entry in data["nodes"].values() if entry["resource_type"] == "model"):
        file = project.dir / entry["original_file_path"]
        if file.is_file() and file.read_text(encoding="utf-8").strip() != entry["raw_code"].strip():
            entry["compiled_code"] = None
    return data
