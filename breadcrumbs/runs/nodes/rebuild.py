"""Builds one node: skips or patches it here, or acts before and after dbt's materialization."""

import time
import uuid
from dataclasses import replace

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import METRIC_VIEW, ModelOptions, is_managed, model_options, why_left_alone
from breadcrumbs.errors import BreadcrumbsError, EngineError, UnsoundError
from breadcrumbs.masking.build_errors import safe_error
from breadcrumbs.runs.compare.compare_builds import compared, with_difference
from breadcrumbs.runs.compare.diff_rows import comparable
from breadcrumbs.runs.compare.drift import with_drift
from breadcrumbs.runs.compare.row_keys import unmerged_columns
from breadcrumbs.runs.decide import Decision
from breadcrumbs.runs.nodes.materialize import materialize
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.nodes.patch import Patch, work_out_patch
from breadcrumbs.runs.nodes.record_inputs import Inputs
from breadcrumbs.runs.nodes.stamp_capsules import Stamper
from breadcrumbs.runs.nodes.storage import is_to_share
from breadcrumbs.runs.session import NOT_COUNTED, Session
from breadcrumbs.runs.sources.read_versions import VersionedReads
from breadcrumbs.sql.capsule import CAPSULE_TYPE, is_capsule, source_route
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, words_in
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.code import OVERWRITTEN, UNPROVEN
from breadcrumbs.state.catalog.shared_capsules import make_inline
from breadcrumbs.state.catalog.watched import Watched
from breadcrumbs.state.ledger.builds import Record, key_of
from breadcrumbs.util.digests import digest
from breadcrumbs.util.secrets import concealed

# The engine's own words may quote a value, and a reason is shown in Dagster.
GIVEN_UP = "patching was given up, as the engine refused a query"
REFRESHED = "the engine may refresh it at any time"


class Builder:
    """Takes each node from its decision to its record in the ledger."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.warehouse = session.warehouse
        self.builds = session.builds
        self.found_as_views: set[str] = set()  # the keys of relations that dbt will replace, and not add to
        self.inputs = Inputs(session)
        self.stamper = Stamper(session.warehouse, session.builds, session.run.build, session.project.settings.src_set)

    def begin(
        self, node: Node, compiled: str | None, watched: Watched | None = None, *, traced: bool = True
    ) -> NodeBuild:
        """If the work's record is `finished`, nothing is left to do. Otherwise build it, then `finish` or `fail`."""
        self.session.ready(self.session.inputs(node))
        sql = None if node.entry.get("language") == "python" else compiled
        return self._begin(node, self.session.decide(node, compiled), sql, compiled, watched or Watched(), traced)

    def build_again(self, node: Node, old: Record) -> Record:
        """Brings a plain model up to date from the SQL that last built it, which must be known to hold still."""
        self.session.ready(self.session.inputs(node))
        watched = Watched(environment=set(old.environment), cut="cut" in old.code)
        work = self._begin(node, self.session.decide(node), old.sql, None, watched, old.capsule is not None)
        if not work.record.finished:
            try:
                self.materialize(work)
            except BreadcrumbsError as error:
                self.fail(work, str(error), may_quote=isinstance(error, EngineError))
                raise
            self._finish(work, self._with_old_code(work, work.record.but(action="rebuilt")))
        return work.record

    def _begin(
        self, node: Node, decision: Decision, sql: str | None, compiled: str | None, watched: Watched, traced: bool
    ) -> NodeBuild:
        session, old = self.session, self.session.record(node)
        options = model_options(node) if traced else ModelOptions(trace=False)
        draft = self.inputs.with_jinja_reads(node, self.draft(node, options, sql, decision.reason), watched)
        if old and not decision.new_code and _jinja_inputs(old) != _jinja_inputs(draft):
            decision = Decision("rebuilt", "its Jinja reads other things than it did", new_code=True)
        if decision.action == "skipped":
            skipped = old if old and session.is_done(node) else session.skip(node, decision.reason, watched)
            return self._close(NodeBuild(node, options, decision, old, skipped), skipped)
        work = NodeBuild(node, options, decision, old, draft.but(reason=decision.reason), compiled, watched)
        try:
            self.stamp(work)
            self._keep_tables(work.record)
            with self.warehouse.scratch_space():
                if decision.action == "patched" and self._patch(work):
                    return work
            self._make_way(work)
        except EngineError as error:
            raise EngineError(self.fail(work, str(error), may_quote=True)) from None
        except BreadcrumbsError as error:
            self.fail(work, str(error))
            raise
        return work

    def draft(self, node: Node, options: ModelOptions, compiled_sql: str | None, reason: str) -> Record:
        session, old = self.session, self.session.record(node)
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

    def stamp(self, work: NodeBuild) -> None:
        record = work.record
        if record.sql is None:
            work.reads = self._versioned_reads(record)
            if record.kind != "seed":
                route = self.stamper.route_past(record, f"opaque:python {record.name}")
                work.record = record.but(routes=(route,), opaque="it is Python")
            return
        if record.keeps_history and self.warehouse.exists(record.relation):  # its SQL may read its own table
            self.builds.records[record.key] = record = self._described(record)
        record = record.but(secrets=self.session.code.secrets(work.node, work.watched, record.sql))
        record = self.inputs.with_named_tables(work.node, record)
        volatile = "it keeps roll-up keys" if work.options.rollup and record.is_view else record.volatile
        record = record.but(volatile=volatile, pii=record.pii | self._inherited_pii(record))
        traced, work.record = self.stamper.stamp(record, work.options)
        work.reads = self._versioned_reads(work.record)
        work.traced = replace(traced, sql=work.reads.pinned(traced.sql)) if work.reads else traced

    def _versioned_reads(self, record: Record) -> VersionedReads | None:
        """A replay needs none: its own view of a source holds the version."""
        return None if self.session.request.schema else VersionedReads(self.warehouse, self.builds, record)

    def _keep_tables(self, record: Record) -> None:
        """A view has no `rowid`, for one."""
        if words_in(record.sql or "") & dialect_named(self.warehouse.dialect).only_on_tables:
            for read in (read for read in self.builds.inputs(record) if read.shared):
                make_inline(self.warehouse, read.relation)

    def materialize(self, work: NodeBuild) -> None:
        """Builds it without dbt's materialization, which must be known to do no more."""
        assert work.traced is not None
        work.stored = materialize(self.warehouse, work.record, work.traced)

    def _inherited_pii(self, record: Record) -> frozenset[str]:
        """The output columns whose values are made from a column that is marked."""
        marked = {(read.name, column) for read in self.builds.inputs(record) for column in read.pii}
        if not marked:
            return frozenset()
        return frozenset(
            name.lower()
            for name, inputs in self.builds.edges(record).columns.items()
            if any(edge.type == "DIRECT" and (edge.table, edge.column.lower()) in marked for edge in inputs)
        )

    def finish(self, work: NodeBuild) -> Record:
        record = self.inputs.with_other_reads(work.node, work.record.but(action="rebuilt"), work.watched)
        record = self.session.code.recorded(work.node, record, work.compiled, work.watched)
        if is_managed(work.node):  # its rows may change before the next run, which must not compare with them
            record = record.but(code={**record.code, UNPROVEN: REFRESHED}, volatile=REFRESHED)
        if work.unproven:
            record = record.but(code={UNPROVEN: work.unproven})
        return self._finish(work, record)

    def _with_old_code(self, work: NodeBuild, record: Record) -> Record:
        built_as = {
            name: getattr(work.old, name) for name in ("code", "code_hash", "macros", "variables", "environment")
        }
        return self.session.code.confirmed(work.node, record.but(**built_as), work.watched)

    def _finish(self, work: NodeBuild, record: Record) -> Record:
        if record.materialized in ("table_function", METRIC_VIEW):  # it has no rows to count
            return self.builds.add(record)
        if why_left_alone(work.node):  # it may have copied an input's capsule, as `select * from stream(...)` does
            copied = filter(is_capsule, self.warehouse.describe(record.relation))
            record = record.but(hidden=tuple(column.name for column in copied))
        if record.capsule and record.sql is None:
            record = record.but(routes=(self.stamper.route_past(record, f"opaque:python {record.name}"),))
            self.stamper.stamp_stored_rows(record, (record.routes or ())[0])
        elif record.capsule and record.other_reads and record.materialized not in ("view", "external"):
            opaque = self.stamper.stamp_other_reads(record)
            record = record.but(routes=None, certain=False, opaque=record.opaque or opaque)
        elif record.capsule and record.materialized == "table" and work.node.config.get("post-hook"):
            self.stamper.stamp_stored_rows(record, self.stamper.route_past(record, "opaque:added by a hook"))
            record = record.but(routes=None, certain=False)
        record = self._described(record)
        record = record.but(unmerged=unmerged_columns(work.node, record) if work.old else ())
        if record.opaque and any(read.pii for read in self.builds.inputs(record)):
            record = record.but(pii=frozenset(column.name.lower() for column in record.columns))  # any might hold it
        if record.is_view:
            sql = concealed(record.sql or "", record.secrets, self.builds.dialect)
            shape = (sql, record.columns, sorted(record.pii), record.routes or record.code_hash, record.capsule)
            return self._close(work, record.but(generation=digest(*shape))).record
        record = measure.counted(self.warehouse, record, work.stored)
        if not self.session.request.schema:  # a replay's rows are no part of its history
            record = self.session.sources.tracker.with_capture(work.node, record)
        return self._close(work, with_drift(self.session, work, compared(self.session, work, record))).record

    def fail(self, work: NodeBuild, error: str, *, may_quote: bool = False) -> str:
        """Distrusts whatever the table holds now, and returns the error as it may be told.

        The SQL and run that made the table stay on record. An engine's error `may_quote` a value.
        """
        secrets = self.session.code.secrets(work.node, work.watched, work.record.sql)
        ids = [work.node.id] if may_quote else []
        error = safe_error(self.warehouse, self.session.manifest, ids, work.record.sql, error, secrets)
        kept = work.old or work.record.but(verified_for=(), secrets=secrets)
        failure = {"action": "failed", "reason": error.strip()[:2000], "run_id": self.session.run.run_id}
        self.builds.add(kept.but(generation=work.record.generation, previous="", **failure, **NOT_COUNTED))
        self.session.save()
        return error

    def _make_way(self, work: NodeBuild) -> None:
        record, old = work.record, work.old
        small = old is not None and old.finished and old.row_count is not None and old.row_count <= work.most_compared
        # Its readers were built from other rows than it holds, if something wrote to it afterwards.
        intact = old is not None and not old.code.keys() & {UNPROVEN, OVERWRITTEN}
        work.is_comparable = intact and old is not None and old.finished
        work.is_afresh |= record.keeps_history and (
            record.key in self.found_as_views or not self.warehouse.exists(record.relation)
        )
        if (
            old
            and small
            and intact
            and self.session.request.scoped
            and not (old.is_view or record.is_view or old.history)
        ):
            try:
                work.before = self.warehouse.scratch(f"select {comparable(old)[0]} from {old.relation}", lasting=True)
            except EngineError:
                work.before = None  # someone altered or dropped the table, which the rebuild mends
        if record.materialized in ("incremental", "snapshot") and record.key not in self.found_as_views:
            self._fit_capsule_column(record)
        self._note_start(work)

    def _note_start(self, work: NodeBuild) -> None:
        """If the process dies after this, the table may hold either build, and the next run rebuilds it."""
        record, old = work.record, work.old
        either = tuple(sorted({*record.verified_for, *(old.verified_for if old else ())}))
        begun: dict[str, object] = {
            "action": "started",
            "reason": record.reason,
            "run_id": record.run_id,
            "verified_for": either,
        }
        begun["shared"] = record.shared or bool(old and old.shared)
        self.builds.add((old or record).but(generation=record.generation, previous="", **begun, **NOT_COUNTED))
        self.session.save()

    def _fit_capsule_column(self, record: Record) -> None:
        """A table that keeps its rows gains the column, or loses it, without a full refresh."""
        columns = self.warehouse.columns(record.relation) or []
        for column in columns:
            if is_capsule(column) and column.name != record.capsule:
                self.warehouse.drop_column(record.relation, column.name)
        if columns and record.capsule and all(column.name.lower() != record.capsule.lower() for column in columns):
            self.warehouse.add_columns(record.relation, [Column(record.capsule, CAPSULE_TYPE)])

    def _patch(self, work: NodeBuild) -> bool:
        old, record = work.old, work.record
        assert old is not None and work.traced is not None and work.reads is not None
        try:
            decision = replace(work.decision, parts_sql=work.reads.pinned(work.decision.parts_sql))
            patch = work_out_patch(self.warehouse, old, decision, work.traced)
        except EngineError:
            # Old and new rows are mixed while keys are sought, and a cast may refuse a pair that never existed.
            work.record = record.but(reason=f"{record.reason}; {GIVEN_UP}")
            return False
        if patch is None:
            work.record = record.but(reason=f"{record.reason}; so many rows are affected that a rebuild is cheaper")
            work.most_compared = self.warehouse.can.most_compared
            return False
        found = patch.difference
        if found.is_empty:
            reason = f"{record.reason}; the rows in question were computed again, and came out the same"
            self._close(work, self.session.skip(work.node, reason, work.watched))
            return True
        written = patch.routes(self.warehouse, record)
        routes = None if old.routes is None or written is None else tuple({*old.routes, *written})
        record = self._with_old_code(work, record.but(shared=old.shared))
        record = with_difference(self.session, old, record, found).but(
            action="patched",
            reason=f"{record.reason}; keys computed again: {patch.recomputed:,}",
            row_count=(old.row_count or 0) + found.added - found.removed,
            routes=routes and tuple(sorted(routes, key=lambda route: route.id)),
            certain=record.certain and old.certain,
        )
        if not self._apply(work, patch, record):
            return False
        self._close(work, record)
        return True

    def _apply(self, work: NodeBuild, patch: Patch, record: Record) -> bool:
        if self.warehouse.can.has_transactions:
            with self.warehouse.transaction():
                patch.apply(self.warehouse)
                self.builds.add(record)
                self.session.save()
            return True
        self._note_start(work)
        try:
            patch.apply(self.warehouse)
        except EngineError:
            # It may have committed all the same, so the table no longer shows what its readers were built from.
            work.old = self.builds.records[record.key]
            work.record = work.record.but(reason=f"{work.record.reason}; {GIVEN_UP}")
            return False
        return True

    def _described(self, record: Record) -> Record:
        columns = self.warehouse.describe(record.relation)
        return record.but(columns=tuple(column for column in columns if column.name not in record.hidden))

    def _close(self, work: NodeBuild, record: Record) -> NodeBuild:
        """Measures and checks the capsules, where a caller wants that. A failed check fails the build."""
        if work.reads and (moved := work.reads.moved(record) or self.session.sources.moved_under(record)):
            record = record.but(code={UNPROVEN: moved}, reason=f"{record.reason}; {moved}", drift=None)
        left = record.row_count if record.action in ("skipped", "patched") and not record.is_view else None
        if self.session.request.managed:
            record = measure.measured(self.warehouse, record)
        if left not in (None, record.row_count):
            if not record.keeps_history:
                self.fail(work, altered := f"it has {record.row_count:,} rows where its builds left {left:,}")
                raise UnsoundError(f"{record.name} was altered: {altered}. The next run builds it again.")
            record = record.but(row_count=left)  # no build brings those rows back, so `reconcile` must go on telling
        faults = {check: rows for check, rows in measure.faulty_rows(record).items() if rows}
        work.record = record.but(seconds=round(time.monotonic() - work.began, 3))
        if faults:
            told = "; ".join(f"{check} fails on {rows:,} rows" for check, rows in faults.items())
            work.old = work.record
            self.fail(work, told)
            raise UnsoundError(f"The capsules of {record.name} are not sound: {told}.")
        self.builds.add(work.record)
        return work


def _jinja_inputs(record: Record) -> object:
    return record.jinja_reads, record.jinja_volatile
