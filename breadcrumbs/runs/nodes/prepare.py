"""Prepares a node's build: drafts its record, and gives its SQL a capsule."""

import uuid
from dataclasses import replace

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import ModelOptions
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.nodes.record_inputs import Inputs
from breadcrumbs.runs.nodes.stamp_capsules import Stamper
from breadcrumbs.runs.nodes.storage import is_to_share
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.sources.read_versions import VersionedReads
from breadcrumbs.sql.capsule import source_route
from breadcrumbs.state.ledger.builds import Record, key_of


def draft_record(session: Session, node: Node, options: ModelOptions, compiled_sql: str | None, reason: str) -> Record:
    """Gives the record of a build that is about to begin."""
    if session.request.trial and session.relation(node).schema != session.request.schema:
        raise BreadcrumbsError(f"A trial reads {node.name} where it is stored, and so must not build it.")
    old = session.record(node)
    stored_whole = session.request.sealed and node.materialized == "view"
    capsule = options.trace_column if options.trace and node.kind != "seed" else None
    record = Record(
        *(node.name, node.kind, session.relation(node), "table" if stored_whole else node.materialized),
        reason=reason,
        built_by=session.run.run_id,
        generation=uuid.uuid4().hex[:16],
        sql=compiled_sql,
        inputs=tuple(key_of(session.relation(read)) for read in session.manifest.inputs(node)),
        columns=old.columns if old else (),
        hidden=(capsule,) if capsule else (),
        pii=node.pii,
        capsule=capsule,
        shared=bool(capsule) and is_to_share(session, node),
    )
    if node.kind == "seed":
        dataset = f"seed.{node.name}"
        tags = (f"{dataset}@{session.code.declared.seed_hash(node)}",)
        record = record.but(verified_for=tags, routes=(source_route(dataset),), certain=True)
    return session.verified(record)


def stamp(session: Session, work: NodeBuild) -> None:
    """Gives the work the SQL to run, and its record what that SQL reads."""
    record = work.record
    if record.sql is None:
        work.reads = _versioned_reads(session, record)
        if record.kind != "seed":
            route = stamper_of(session).route_past(record, f"opaque:python {record.name}")
            work.record = record.but(routes=(route,), opaque="it is Python")
        return
    if record.keeps_history and session.warehouse.exists(record.relation):  # its SQL may read its own table
        session.builds.records[record.key] = record = described(session, record)
    record = record.but(secrets=session.code.secrets(work.node, work.watched, record.sql))
    record = Inputs(session).with_named_tables(work.node, record)
    volatile = "it keeps roll-up keys" if work.options.rollup and record.is_view else record.volatile
    record = record.but(volatile=volatile, pii=record.pii | _inherited_pii(session, record))
    traced, work.record = stamper_of(session).stamp(record, work.options)
    work.reads = _versioned_reads(session, work.record)
    work.traced = replace(traced, sql=work.reads.pinned(traced.sql)) if work.reads else traced


def stamper_of(session: Session) -> Stamper:
    return Stamper(session.warehouse, session.builds, session.run.build, session.project.settings.src_set)


def described(session: Session, record: Record) -> Record:
    """Gives the record with the columns that its table has now."""
    columns = session.warehouse.describe(record.relation)
    return record.but(columns=tuple(column for column in columns if column.name not in record.hidden))


def _versioned_reads(session: Session, record: Record) -> VersionedReads | None:
    """Holds a build to its sources' versions. A replay needs none: its own view of a source holds the version."""
    return None if session.request.schema else VersionedReads(session.warehouse, session.builds, record)


def _inherited_pii(session: Session, record: Record) -> frozenset[str]:
    """Finds the output columns whose values are made from a column that is marked."""
    marked = {(read.name, column) for read in session.builds.inputs(record) for column in read.pii}
    if not marked:
        return frozenset()
    return frozenset(
        name.lower()
        for name, inputs in session.builds.edges(record).columns.items()
        if any(edge.type == "DIRECT" and (edge.table, edge.column.lower()) in marked for edge in inputs)
    )
