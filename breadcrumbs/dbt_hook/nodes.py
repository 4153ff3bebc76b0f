"""Reads dbt's node objects, and adjusts them so that its stock materializations carry a capsule."""

import copy
import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import networkx
from dbt.adapters.factory import get_adapter
from dbt.artifacts.resources import ColumnInfo
from dbt.artifacts.schemas.results import RunStatus
from dbt.artifacts.schemas.run import RunResult
from dbt.flags import get_flags
from dbt.graph import NodeSelector, parse_difference
from dbt.graph.queue import GraphQueue

from breadcrumbs.dbt_hook import python_session, remote_models
from breadcrumbs.dbt_hook.resolve_profile import resolve
from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.declared.options import as_replayed
from breadcrumbs.declared.survey import Survey, stored_survey
from breadcrumbs.project import Project
from breadcrumbs.runs.nodes.inspect_python import keeps_to_watched_calls, unwatchable
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.capsule import CAPSULE_TYPE
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Relation, quote_all
from breadcrumbs.state.catalog.declared_code import DBT_PACKAGES
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.util.jsontext import to_json

STORED_AT_ONCE = ("table", "incremental", "snapshot")


def open_project(config: Any, manifest: Any, *, managed: bool = False) -> Project:
    """Opens the project as dbt has parsed it. A run of ours has surveyed it already."""
    project = Project(config.project_root, config.target_name)
    flags = {name: getattr(get_flags(), name.upper(), None) for name in ("profiles_dir", "full_refresh")}
    chosen = {"project_dir": project.dir, "profile": config.profile_name, "target": project.target}
    project.profile = resolve({**flags, **chosen, "vars": config.cli_vars})
    project.survey = (managed and stored_survey(project)) or _survey_of(config, manifest)
    project.manifest = Manifest(_data_of(manifest), project.survey.named).with_python_assets(
        project.settings.python_assets
    )
    return project


def _data_of(manifest: Any) -> dict[str, Any]:
    """Gives the parts of manifest.json that a build reads, from dbt's objects before it compiles them."""
    data = {
        part: {key: entry.to_dict(omit_none=False) for key, entry in getattr(manifest, part).items()}
        for part in ("nodes", "sources", "unit_tests", "functions")
    }
    macros = {key: {"macro_sql": macro.macro_sql} for key, macro in manifest.macros.items()}
    metadata = {name: getattr(manifest.metadata, name) for name in ("project_name", "adapter_type")}
    return {**data, "macros": macros, "metadata": metadata}


def _survey_of(config: Any, manifest: Any) -> Survey:
    """Gives as much of a survey as is known before anything is compiled."""
    others = sorted(config.load_dependencies().keys() - {*DBT_PACKAGES, config.project_name})
    packages = [config, *(config.load_dependencies()[name] for name in others)]
    return Survey(
        start_settings="",
        variables=json.loads(to_json([config.cli_vars, *(package.vars.to_dict() for package in packages)])),
        version=str(config.version or ""),
        dispatch=config.dispatch,
        parsed_environment=sorted({*manifest.env_vars, *config.project_env_vars}),
        folders=sorted({*config.all_source_paths, *config.docs_paths, config.packages_install_path}),
    )


def wait_for_inputs(task: Any, manifest: Manifest) -> None:
    """Orders the queue by what dbt does not know of: a seed read through a source, a table named without `ref`."""
    queue = task.job_queue
    waits = [
        (read.id, node.id)
        for node in manifest.built
        if node.id in queue.graph
        for read in manifest.inputs(node)
        if read.id in queue.graph and read.kind != "source" and not networkx.has_path(queue.graph, read.id, node.id)
    ]
    if waits:
        queue.graph.add_edges_from(waits)
        task.job_queue = GraphQueue(queue.graph, task.manifest, queue.get_selected_nodes())


def selected(graph: Any, manifest: Any, selector: str | None) -> set[str] | None:
    """Gives the ids that a dbt selector matches. No selector gives None, which stands for all."""
    if selector is None:
        return None
    return set(NodeSelector(graph, manifest).get_selected(parse_difference([selector], None)))


def reader(node: Any) -> Node:
    """Gives a Node that reads what a dbt node does, be that a test or a hook."""
    return Node(node.unique_id, "model", node.name, Relation("", ""), tuple(node.depends_on.nodes), {})


@contextmanager
def relocate(config: Any, manifest: Any, locations: Locations, request: Request) -> Iterator[dict[str, str]]:
    """Points each `ref` and `source` at the place where this run keeps its rows. Gives `Codebase.main_names`."""
    relations, main_names = get_adapter(config).Relation, {}
    with ExitStack() as edits:
        for node in locations.manifest.nodes.values():
            relation = locations.of(node)
            if relation == node.relation or node.kind == "python":
                continue
            found = manifest.sources.get(node.id) or manifest.nodes[node.id]
            edits.enter_context(edited(found, "database", "schema", "relation_name", "config", "meta"))
            found.database, found.schema = relation.catalog, relation.schema
            if node.kind == "source":
                edits.enter_context(edited(found, "identifier", "source_meta"))
                found.identifier = relation.name
                for settings in (found.meta, found.source_meta, found.config.meta, found.config._extra):
                    settings.pop("external_location", None)
            else:
                edits.enter_context(edited(found, "alias"))
                found.alias = relation.name
                _confine(found.config, request)
                if request.trial:
                    edits.enter_context(edited(found, "constraints", "columns"))
                    _drop_foreign_keys(found)
                if locations.replay and (stored := as_replayed(node)) is not node:
                    locations.manifest.nodes[node.id], found.config.materialized = stored, stored.materialized
            written, main = relations.create_from(config, found), locations.in_main(node)
            found.relation_name = str(written)
            if not locations.replay:
                in_main = written.replace_path(database=main.catalog, schema=main.schema, identifier=main.name)
                main_names[str(written)] = str(in_main)
        for test in manifest.nodes.values() if request.schema else ():
            if test.resource_type == "test" and test.is_relational:  # or dbt makes a schema for its failures
                edits.enter_context(edited(test, "config"))
                test.config.store_failures, test.config.store_failures_as = False, None
        yield main_names


def follow_deferral(task: Any, locations: Locations) -> None:
    """Notes each model that dbt will read from another target, by dbt's own rule for `--defer`."""
    if not getattr(get_flags(), "DEFER", False):
        return
    adapter, selected = get_adapter(task.config), task.job_queue.get_selected_nodes()
    with adapter.connection_named("master"):
        for node in (node for node in locations.manifest.built if node.id not in selected):
            other = getattr(task.manifest.nodes.get(node.id), "defer_relation", None)
            own = locations.of(node)
            if other and (get_flags().FAVOR_STATE or not adapter.get_relation(own.catalog, own.schema, own.name)):
                locations.defer(node, Relation(other.schema, other.alias, other.database))


@contextmanager
def edited(node: Any, *names: str) -> Iterator[None]:
    """Puts the attributes back afterwards, so that no edit of ours reaches dbt's artifacts."""
    kept = {name: getattr(node, name) for name in names if hasattr(node, name)}
    for name, value in kept.items():
        setattr(node, name, copy.deepcopy(value))
    try:
        yield
    finally:
        for name, value in kept.items():
            setattr(node, name, value)


def _confine(config: Any, request: Request) -> None:
    """Has a replay's model write only in its own schema. Its hooks are confined statement by statement."""
    config.grants = {}
    if config.materialized == "external" or (request.sealed and config.materialized == "view"):
        config.materialized = "table"
    config._extra.pop("location_root", None)


def _drop_foreign_keys(model: Any) -> None:
    """Keeps a trial's table from binding the rows of a real one."""
    for owner in (model, *model.columns.values()):
        if hasattr(owner, "constraints"):
            owner.constraints = [one for one in owner.constraints if one.type != "foreign_key"]


@contextmanager
def fitted(model: Any, work: NodeBuild, session: Session) -> Iterator[None]:
    """Adjusts the model for as long as its materialization runs."""
    with edited(model, "compiled_code", "config", *(["columns"] if model.config.contract.enforced else ())):
        if work.record.kind == "seed":
            # dbt would put a changed file's columns into the old table by position, with their old types.
            model.config.full_refresh = True if session.request.managed else model.config.full_refresh
        elif work.record.sql is None:
            _fit_python(model, work, session)
        else:
            _fit_sql(model, work, session)
            # Another materialization might keep the SQL in a view, and the lease is gone when the build ends.
            if work.record.materialized in STORED_AT_ONCE and not session.code.plain.replaced_macro(work.node.entry):
                model.compiled_code = session.warehouse.turns.fenced(model.compiled_code)
        yield


def _fit_sql(model: Any, work: NodeBuild, session: Session) -> None:
    record, config, warehouse = work.record, model.config, session.warehouse
    model.compiled_code = work.sql
    if not record.capsule or work.options.trace is not True:
        return
    if model.contract.enforced:
        model.columns[record.capsule] = ColumnInfo(record.capsule, data_type=warehouse.native_type(CAPSULE_TYPE))
    if getattr(config, "check_cols", None) == "all":
        names = [name for name in session.builds.query(record).columns if name != record.capsule]
        config.check_cols = [warehouse.quote(name) for name in names] or _columns_of_query(work, session)
    if config.get("merge_update_columns"):
        config["merge_update_columns"] = [*config["merge_update_columns"], record.capsule]
    by_position = config.get("incremental_strategy") in warehouse.can.positional_strategies
    if by_position and record.materialized == "incremental":
        _follow_stored_order(model, work, session)


def _follow_stored_order(model: Any, work: NodeBuild, session: Session) -> None:
    """Puts the capsule where the table has it, which is not last if the table gained a column later."""
    capsule, warehouse = work.record.capsule or "", session.warehouse
    stored = [column.name for column in warehouse.columns(work.record.relation) or ()]
    if capsule not in stored:
        return
    drops = model.config.get("on_schema_change") == "sync_all_columns"

    def ordered(names: Iterable[str]) -> list[str]:
        others = [name for name in names if name != capsule]
        return remote_models.in_stored_order(others, capsule, stored, drops_columns=drops)

    names = ordered(column.name for column in warehouse.query_columns(work.sql or ""))
    if names[-1] != capsule:
        listed = ", ".join(map(dialect_named(warehouse.dialect).quote, names))
        model.compiled_code = f"select {listed}\nfrom (\n{work.sql}\n) as in_stored_order"
    if model.contract.enforced:
        model.columns = {name: model.columns[name] for name in ordered(model.columns)}


def _columns_of_query(work: NodeBuild, session: Session) -> list[str]:
    """Asks the engine for the columns of SQL that could not be followed."""
    names = [column.name for column in session.warehouse.query_columns(work.sql or "")]
    return [session.warehouse.quote(name) for name in names if name != work.record.capsule]


def _fit_python(model: Any, work: NodeBuild, session: Session) -> None:
    local = session.warehouse.can.runs_in_process
    if reason := unwatchable(model.raw_code, session_is_watched=local):
        work.watched.unsteady.append(("Python", reason))
    if dialect_named(session.warehouse.dialect).runs_python_apart:
        model.compiled_code += remote_models.hiding_capsules(session.builds.inputs(work.record))
    if not local:
        return
    model.compiled_code += python_session.WRAPPER if keeps_to_watched_calls(model.raw_code) else ""
    # dbt-duckdb reads `ref` and `source` as `select * from NAME`, so a subquery can stand for the name.
    for read in session.builds.inputs(work.record):
        if read.hidden:
            visible = f"(select {quote_all(column.name for column in read.columns)} from {read.relation})"
            model.compiled_code = model.compiled_code.replace(json.dumps(str(read.relation)), json.dumps(visible))


def result(model: Any, message: str, rows: int | None = None) -> RunResult:
    """Gives dbt a result for a model whose materialization did not run."""
    return RunResult(
        node=model,
        status=RunStatus.Success,
        timing=[],
        thread_id=threading.current_thread().name,
        execution_time=0,
        message=message,
        adapter_response={} if rows is None else {"_message": message, "rows_affected": rows},
        failures=None,
        batch_results=None,
    )
