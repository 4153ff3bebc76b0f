"""Reading dbt's node objects, and adjusting them so that its stock materializations carry a capsule."""

import json
import re
import threading
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.artifacts.resources import ColumnInfo
from dbt.artifacts.schemas.results import RunStatus
from dbt.artifacts.schemas.run import RunResult
from dbt.graph import NodeSelector, parse_difference

from breadcrumbs.build.places import place
from breadcrumbs.build.request import Request
from breadcrumbs.build.session import Session
from breadcrumbs.build.work import Work
from breadcrumbs.capsule import CAPSULE_TYPE
from breadcrumbs.ledger.builds import Record
from breadcrumbs.manifest import Manifest, Node
from breadcrumbs.project import Project
from breadcrumbs.sqltext import Relation, quote, quote_all

THIS = r"\{\{-?\s*this\s*-?\}\}"
INSERT_WITHOUT_COLUMNS = re.compile(rf"(insert\s+into\s+{THIS})(?=\s*(?:values|with|\(?\s*select)\b)", re.IGNORECASE)


def manifest_of(manifest: Any) -> Manifest:
    """The parts of manifest.json that a build reads, from dbt's objects before it compiles them."""
    data = {
        part: {key: entry.to_dict(omit_none=False) for key, entry in getattr(manifest, part).items()}
        for part in ("nodes", "sources", "unit_tests")
    }
    macros = {
        key: {"macro_sql": macro.macro_sql, "depends_on": {"macros": list(macro.depends_on.macros)}}
        for key, macro in manifest.macros.items()
    }
    return Manifest({**data, "macros": macros})


def wait_for_makers(task: Any, manifest: Manifest) -> None:
    """A model that reads a seed through a source must be built after it."""
    for node in manifest.built:
        if node.id in task.manifest.nodes and node.kind != "seed":
            makers = (read.id for read in manifest.inputs(node) if read.id in task.manifest.nodes)
            direct = task.manifest.nodes[node.id].depends_on.nodes
            if any(manifest.nodes[key].parents for key in direct if key in manifest.nodes and key.startswith("source")):
                direct += [maker for maker in makers if maker not in direct]


def selected(task: Any, selector: str | None) -> set[str] | None:
    """None is everything."""
    if selector is None:
        return None
    return set(NodeSelector(task.graph, task.manifest).get_selected(parse_difference([selector], None)))


def reader(node: Any) -> Node:
    """Any dbt node, a test or hook too, as far as what it reads."""
    return Node(node.unique_id, "model", node.name, Relation("", ""), tuple(node.depends_on.nodes), {})


def sql_of(model: Any) -> str | None:
    return getattr(model, "compiled_code", None) if model.language == "sql" else None  # a seed has none


def relocate(task: Any, project: Project, request: Request) -> None:
    """Points each `ref` and `source` at the place where this run keeps its rows."""
    relations = get_adapter(task.config).Relation
    for node in project.manifest.nodes.values():
        relation = place(project, node, request.schema)
        if relation == node.relation or node.kind == "python":
            continue
        found = task.manifest.sources.get(node.id) or task.manifest.nodes[node.id]
        found.database, found.schema = relation.catalog, relation.schema
        if node.kind == "source":
            found.identifier = relation.name
            for settings in (found.meta, found.source_meta, found.config.meta, found.config._extra):
                settings.pop("external_location", None)
        else:
            found.alias = relation.name
            _confine(found, request)
        found.relation_name = str(relations.create_from(task.config, found))
    if request.schema:
        task.get_hooks_by_type = lambda kind: []  # on-run-start and on-run-end could write anywhere


def _confine(model: Any, request: Request) -> None:
    """A replay writes only in its own schema."""
    config = model.config
    config.pre_hook = [hook for hook in config.pre_hook if _is_about_this(hook.sql)]
    config.post_hook = [hook for hook in config.post_hook if _is_about_this(hook.sql)]
    config.grants = {}
    if config.materialized == "external" or (request.sealed and config.materialized == "view"):
        config.materialized = "table"
    config._extra.pop("location_root", None)


def _is_about_this(hook: str) -> bool:
    changes_this = rf"\s*(insert\s+into|update|delete\s+from|merge\s+into|alter\s+table)\s+{THIS}[^;]*;?\s*"
    return bool(re.fullmatch(changes_this, hook, re.IGNORECASE))


def fit(model: Any, work: Work, session: Session) -> None:
    record = work.record
    if record.kind == "seed":
        return
    if record.sql is None:
        _hide_from_python(model, session, record)
        return
    model.compiled_code = work.sql
    if not record.capsule or work.options.trace is not True:
        return
    config, warehouse = model.config, session.warehouse
    names = [
        warehouse.translate(quote(name)) for name in session.builds.query(record).columns if name != record.capsule
    ]
    if model.contract.enforced:
        cast = warehouse.translate(f"cast(null as {CAPSULE_TYPE})")
        model.columns[record.capsule] = ColumnInfo(record.capsule, data_type=cast[len("cast(null as ") : -1])
    if getattr(config, "check_cols", None) == "all":
        config.check_cols = names or _columns_of_query(work, session)
    if config.get("merge_update_columns"):
        config["merge_update_columns"] = [*config["merge_update_columns"], record.capsule]
    listed = f" {{% raw %}}({', '.join(names)}){{% endraw %}} "
    for hook in config.post_hook if names else ():
        hook.sql = INSERT_WITHOUT_COLUMNS.sub(lambda found: found[1] + listed, hook.sql)


def _columns_of_query(work: Work, session: Session) -> list[str]:
    """Of SQL that could not be followed."""
    described = session.warehouse.run(f"describe select * from (\n{work.sql}\n) as described")
    names = (next(iter(row.values())) for row in described)
    return [session.warehouse.translate(quote(name)) for name in names if name != work.record.capsule]


def _hide_from_python(model: Any, session: Session, record: Record) -> None:
    """dbt-duckdb reads `ref` and `source` as `select * from NAME`, so a subquery can stand for the name."""
    if session.warehouse.dialect != "duckdb":
        return
    for read in session.builds.inputs(record):
        if read.hidden:
            visible = f"(select {quote_all(column.name for column in read.columns)} from {read.relation})"
            model.compiled_code = model.compiled_code.replace(json.dumps(str(read.relation)), json.dumps(visible))


def result(model: Any, record: Record) -> RunResult:
    """Of a model that needed no materialization."""
    return RunResult(
        node=model,
        status=RunStatus.Success,
        timing=[],
        thread_id=threading.current_thread().name,
        execution_time=0,
        message=record.action.upper(),
        adapter_response={},
        failures=None,
        batch_results=None,
    )
