"""Reads tables as DataFrames without their capsule, and stores a DataFrame with one."""

import runpy
import traceback
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import ModelOptions
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.nodes.inspect_python import unwatchable
from breadcrumbs.runs.nodes.rebuild import Builder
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
    """The rows, and the records of all that they come from as of this moment, the table's own first."""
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
    """`loaded` is what `load_frame` gave for each input, so a build in between cannot make the capsule lie."""
    frame = flat(frame)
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


def flat(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A named index is data, as after `groupby`. Any other is dropped."""
    return frame.reset_index(drop=not any(frame.index.names))


def draft_of(session: Session, node: Node) -> Record:
    """The record of a pandas asset of breadcrumbs.yml before it runs, or a finished one if it can be skipped."""
    decision = session.decide(node)
    if decision.action == "skipped":
        old = session.record(node)
        record = old if old and session.is_done(node) else session.skip(node, decision.reason)
        session.save()
        return record
    draft = session.code.recorded(
        node, Builder(session).draft(node, ModelOptions(), None, decision.reason), None, Watched()
    )
    unwatched = unwatchable(session.code.declared.file_of(node).read_bytes())
    return draft.but(volatile=unwatched and f"its Python {unwatched}")


def _pii(project: ParsedProject, draft: Record, names: Sequence[str], inputs: Sequence[Record]) -> frozenset[str]:
    """A column that does not declare what it is made from may hold anything that its inputs do."""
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
    if not (project.dir / file).is_file():
        raise UsageError(f"python_assets: {node.name} needs `function: FILE.py:NAME`, and '{file}' is not a file.")
    function = runpy.run_path(str(project.dir / file)).get(name)
    if not callable(function):
        raise UsageError(f"python_assets: {file} has no function '{name}'.")

    def without_values(**frames: "pd.DataFrame") -> "pd.DataFrame":
        try:
            return function(**frames)
        except Exception as error:  # the user's code
            calls = traceback.extract_tb(error.__traceback__)
            line = [call.lineno for call in calls if call.filename == str(project.dir / file)][-1:]
            told = f"{type(error).__name__} in {file}{''.join(f', line {number}' for number in line)}"
        # Outside the handler, since Dagster would show the first error beside this one.
        raise BreadcrumbsError(f"{node.name}: {told}. Its words are withheld, since they may quote personal data.")

    return without_values if node.id in project.manifest.near_pii else function


def build_without_dagster(session: Session, node: Node) -> Record:
    """As a replay does."""
    inputs = {
        argument: load_frame(session.warehouse, session.relation(session.manifest.find(name)))
        for argument, name in node.config["asset"]["inputs"].items()
    }
    frame = function_of(session.project, node)(**{argument: frame for argument, (frame, _) in inputs.items()})
    draft, loaded = draft_of(session, node), [records for _, records in inputs.values()]
    return store_frame(session.project, session.warehouse, session.request, draft, frame, loaded)
