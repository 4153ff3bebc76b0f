"""Reads tables as DataFrames without their capsule, and stores a DataFrame with one."""

import runpy
import traceback
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import ModelOptions
from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.nodes.inspect_python import unwatchable
from breadcrumbs.runs.nodes.prepare import draft_record
from breadcrumbs.runs.request import Request, new_run
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.capsule import TRACE, Route, constant_capsule, datasets_of, opaque_route
from breadcrumbs.sql.text import Relation, quote_all
from breadcrumbs.state.catalog import measure, shared_capsules
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import UNPROVEN
from breadcrumbs.state.catalog.model_edges import edges_of
from breadcrumbs.state.catalog.watched import Watched
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.runs import find_run

if TYPE_CHECKING:
    import pandas as pd


def load_frame(warehouse: Warehouse, relation: Relation) -> "tuple[pd.DataFrame, list[Record]]":
    """Gives the rows, and the records of all that they come from as of this moment, the table's own first."""
    builds = Builds.read(warehouse)
    record = builds.get(relation)
    if record is None:
        return warehouse.read_frame(f"select * from {relation}"), []
    if not record.finished:
        raise BreadcrumbsError(f"{record.name} cannot be read: {builds.behind(record)}.")
    frame = warehouse.read_frame(f"select {quote_all(column.name for column in record.columns)} from {relation}")
    read = record.but(verified_for=builds.tags(record), routes=measure.routes_taken(warehouse, record))
    return frame, [read, *(builds.upstream(record) if record.is_view else ())]


def store_frame(
    project: ParsedProject,
    warehouse: Warehouse,
    request: Request,
    draft: Record,
    frame: "pd.DataFrame",
    loaded: Sequence[Sequence[Record]],
) -> Record:
    """Writes a frame, with a capsule of what `load_frame` gave for each input: a build since cannot make that lie."""
    frame, warehouse.trial_schema = flat(frame, draft.name), request.trial_schema
    if TRACE in frame.columns:
        raise BreadcrumbsError(f"{draft.name} has a column of its own named {TRACE}. Give it another name.")
    run = find_run(warehouse, request.run_id) or new_run(project, warehouse, request, project.settings.vars)
    inputs = [records[0] for records in loaded if records]
    tags = tuple(sorted({tag for read in inputs for tag in read.verified_for}))
    earlier = (route for read in inputs for route in read.routes or ())
    route = Route(opaque_route(earlier, f"opaque:python {draft.name}").ops, datasets_of(tags))
    builds = Builds.read(warehouse)
    begun = draft.but(
        run_id=run.run_id,
        built_by=run.run_id,
        cut=run.cut,
        position=run.position,
        verified_for=tags,
        generation=uuid.uuid4().hex[:16],
        basis={read.key: read.generation for records in loaded for read in records},
        inputs=tuple(read.key for read in inputs),
        hidden=(TRACE,),
        capsule=TRACE,
        routes=(route,),
        certain=True,
        opaque="it is Python",
    )
    with warehouse.transaction():
        builds.add(begun)
        builds.save(warehouse)
        _write(warehouse, draft, frame, constant_capsule(tags, route, run.build))
        columns = tuple(column for column in warehouse.columns(draft.relation) or () if column.name != TRACE)
        pii = _pii(project, begun, [column.name for column in columns], inputs)
        if any(read.history for read in builds.upstream(begun)):
            moved = Session(project, warehouse, request, writes=False).sources.moved_under(begun)
            begun = begun.but(code={UNPROVEN: moved}) if moved else begun
        record = builds.add(measure.measured(warehouse, begun.but(action="rebuilt", columns=columns, pii=pii)))
        builds.save(warehouse)
    return record


def _write(warehouse: Warehouse, record: Record, frame: "pd.DataFrame", capsule: str) -> None:
    if not record.shared:
        was_shared = shared_capsules.find_shared(warehouse, record.relation)
        with shared_capsules.making_way(warehouse, record.relation) if was_shared else nullcontext():
            warehouse.write_frame(record.relation, frame, {TRACE: capsule})
        return
    with shared_capsules.replacing(warehouse, record.relation) as stored:
        warehouse.write_frame(stored.rows, frame, {TRACE: "cast(1 as integer)"})
        warehouse.replace_table(stored.capsules, shared_capsules.listing([capsule]))


def flat(frame: object, name: str) -> "pd.DataFrame":
    """Takes what an asset returned. A named index, as after `groupby`, becomes columns, and any other is dropped."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise BreadcrumbsError(f"{name} must return a DataFrame, not {type(frame).__name__}.")
    return frame.reset_index(drop=not any(frame.index.names))


def _draft_of(session: Session, node: Node) -> Record:
    """Gives the record of a pandas asset before it runs, or a finished one if it can be skipped."""
    decision = session.decide(node)
    if decision.action == "skipped":
        old = session.record(node)
        record = old if old and session.is_done(node) else session.skip(node, decision.reason)
        session.save()
        return record
    draft = draft_record(session, node, ModelOptions(), None, decision.reason)
    draft = session.code.recorded(node, draft, None, Watched())
    unwatched = unwatchable(session.code.declared.file_of(node).read_bytes())
    return draft.but(volatile=unwatched and f"its Python {unwatched}")


def _pii(project: ParsedProject, draft: Record, names: Sequence[str], inputs: Sequence[Record]) -> frozenset[str]:
    """Finds its personal columns. One that does not declare what it is made from may hold what any input does."""
    marked = {(read.name, column) for read in inputs for column in read.pii}
    node = next((node for node in project.manifest.built if (node.kind, node.name) == ("python", draft.name)), None)
    if not (marked and node):
        return frozenset(map(str.lower, names) if marked else ())
    edges = edges_of(project.manifest, node, draft, Builds("", {read.key: read for read in inputs}))
    return frozenset(
        name.lower() for name in names if any((e.table, e.column.lower()) in marked for e in edges.of(name))
    )


def function_of(project: ParsedProject, node: Node) -> "Callable[..., pd.DataFrame]":
    """Gives a pandas asset's function. Where its inputs may be personal, its errors say only where they arose."""
    file, _, name = node.config["asset"]["function"].rpartition(":")
    if not (path := project.dir / file).is_file():
        raise UsageError(f"python_assets: {node.name} needs `function: FILE.py:NAME`, and '{file}' is not a file.")

    def call(function: Callable[..., Any], *, is_private: bool, frames: "Mapping[str, pd.DataFrame]") -> Any:
        try:
            return function(**frames)
        except Exception as error:  # the user's code
            own = [call for call in traceback.extract_tb(error.__traceback__) if call.filename == str(path)]
            told = f"{type(error).__name__} in {file}" + (f", line {own[-1].lineno}" if own else "")
            told += ". Its words are withheld, since they may quote personal data." if is_private else f": {error}"
        # Outside the handler, since Dagster would show the first error beside this one.
        raise BreadcrumbsError(f"{node.name}: {told}")

    function = call(lambda: runpy.run_path(str(path)), is_private=False, frames={}).get(name)
    if not callable(function):
        raise UsageError(f"python_assets: {file} has no function '{name}'.")
    return lambda **frames: call(function, is_private=node.id in project.manifest.near_pii, frames=frames)


def build_frame(project: ParsedProject, request: Request, node: Node) -> Record:
    """Skips or computes a pandas asset. The warehouse is free while its function runs."""
    with connect(project) as warehouse:
        warehouse.trial_schema = request.trial_schema
        # On its own it reads what is built, and leaves the pin where it is.
        session = Session(project, warehouse, request, writes=find_run(warehouse, request.run_id) is not None)
        draft = _draft_of(session, node)
        if draft.finished:
            return draft
        inputs = {
            argument: load_frame(warehouse, session.relation(session.manifest.find(name)))
            for argument, name in node.config["asset"]["inputs"].items()
        }
    frame = function_of(project, node)(**{argument: frame for argument, (frame, _) in inputs.items()})
    with connect(project) as warehouse:
        return store_frame(project, warehouse, request, draft, frame, [records for _, records in inputs.values()])
