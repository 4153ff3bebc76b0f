"""Builds one node: skips or patches it here, or acts before and after dbt's materialization."""

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import METRIC_VIEW, ModelOptions, is_managed, model_options, why_left_alone
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.runs.compare.compare_builds import compared
from breadcrumbs.runs.compare.diff_rows import comparable
from breadcrumbs.runs.compare.drift import with_drift
from breadcrumbs.runs.compare.row_keys import unmerged_columns
from breadcrumbs.runs.decide import Decision
from breadcrumbs.runs.nodes.entries import close_build, fail_build, note_start, with_old_code
from breadcrumbs.runs.nodes.materialize import materialize
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.nodes.patch_table import patch_table
from breadcrumbs.runs.nodes.prepare import described, draft_record, stamp, stamper_of
from breadcrumbs.runs.nodes.record_inputs import Inputs
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.capsule import CAPSULE_TYPE, is_capsule
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, words_in
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.code import OVERWRITTEN, UNPROVEN
from breadcrumbs.state.catalog.shared_capsules import make_inline
from breadcrumbs.state.catalog.watched import Watched
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.digests import digest
from breadcrumbs.util.secrets import concealed

REFRESHED = "the engine may refresh it at any time"


class Builder:
    """Takes each node from its decision to its finished table."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.warehouse = session.warehouse
        self.builds = session.builds
        self.found_as_views: set[str] = set()  # the keys of relations that dbt will replace, and not add to
        self.inputs = Inputs(session)
        self.stamper = stamper_of(session)

    def begin(
        self, node: Node, compiled: str | None, watched: Watched | None = None, *, traced: bool = True
    ) -> NodeBuild:
        """Skips or patches a node, or else makes way for it. Unless its record is `finished`, build it and `finish`."""
        self.session.ready(self.session.inputs(node))
        sql = None if node.entry.get("language") == "python" else compiled
        return self._begin(node, self.session.decide(node, compiled), sql, compiled, watched or Watched(), traced)

    def build_again(self, node: Node) -> Record | None:
        """Brings a plain model up to date from the SQL that last built it. Gives None if that may no longer hold."""
        self.session.ready(self.session.inputs(node))
        old, decision = self.session.record(node), self.session.decide(node)
        if old is None or decision.new_code:
            return None
        watched = Watched(environment=set(old.environment), cut="cut" in old.code)
        work = self._begin(node, decision, old.sql, None, watched, old.capsule is not None)
        if not work.record.finished:
            try:
                self.materialize(work)
            except BreadcrumbsError as error:
                fail_build(self.session, work, str(error), may_quote=isinstance(error, EngineError))
                raise
            self._finish(work, with_old_code(self.session, work, work.record.but(action="rebuilt")))
        return work.record

    def _begin(
        self, node: Node, decision: Decision, sql: str | None, compiled: str | None, watched: Watched, traced: bool
    ) -> NodeBuild:
        session, old = self.session, self.session.record(node)
        options = model_options(node) if traced else ModelOptions(trace=False)
        draft = self.inputs.with_jinja_reads(node, draft_record(session, node, options, sql, decision.reason), watched)
        if old and not decision.new_code and _jinja_inputs(old) != _jinja_inputs(draft):
            decision = Decision("rebuilt", "its Jinja reads other things than it did", new_code=True)
        if decision.action == "skipped":
            skipped = old if old and session.is_done(node) else session.skip(node, decision.reason, watched)
            return close_build(self.session, NodeBuild(node, options, decision, old, skipped), skipped)
        work = NodeBuild(node, options, decision, old, draft.but(reason=decision.reason), compiled, watched)
        try:
            stamp(session, work)
            self._keep_tables(work.record)
            with self.warehouse.scratch_space():
                if decision.action == "patched" and patch_table(session, work):
                    return work
            self._make_way(work)
        except EngineError as error:
            raise EngineError(fail_build(self.session, work, str(error), may_quote=True)) from None
        except BreadcrumbsError as error:
            fail_build(self.session, work, str(error))
            raise
        return work

    def _keep_tables(self, record: Record) -> None:
        """Makes ordinary tables of the inputs with shared capsules, if its SQL needs one, as for `rowid`."""
        if words_in(record.sql or "") & dialect_named(self.warehouse.dialect).only_on_tables:
            for read in (read for read in self.builds.inputs(record) if read.shared):
                make_inline(self.warehouse, read.relation)

    def materialize(self, work: NodeBuild) -> None:
        """Builds it without dbt's materialization, which must be known to do no more."""
        assert work.traced is not None
        work.stored = materialize(self.warehouse, work.record, work.traced)

    def finish(self, work: NodeBuild) -> Record:
        record = self.inputs.with_other_reads(work.node, work.record.but(action="rebuilt"), work.watched)
        record = self.session.code.recorded(work.node, record, work.compiled, work.watched)
        if is_managed(work.node):  # its rows may change before the next run, which must not compare with them
            record = record.but(code={**record.code, UNPROVEN: REFRESHED}, volatile=REFRESHED)
        if work.unproven:
            record = record.but(code={UNPROVEN: work.unproven})
        return self._finish(work, record)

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
        record = described(self.session, record)
        record = record.but(unmerged=unmerged_columns(work.node, record) if work.old else ())
        if record.opaque and any(read.pii for read in self.builds.inputs(record)):
            record = record.but(pii=frozenset(column.name.lower() for column in record.columns))  # any might hold it
        if record.is_view:
            sql = concealed(record.sql or "", record.secrets, self.builds.dialect)
            shape = (sql, record.columns, sorted(record.pii), record.routes or record.code_hash, record.capsule)
            return close_build(self.session, work, record.but(generation=digest(*shape))).record
        record = measure.counted(self.warehouse, record, work.stored)
        if not self.session.request.schema:  # a replay's rows are no part of its history
            record = self.session.sources.tracker.with_capture(work.node, record)
        record = with_drift(self.session, work, compared(self.session, work, record))
        return close_build(self.session, work, record).record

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
        note_start(self.session, work)

    def _fit_capsule_column(self, record: Record) -> None:
        """Adds the capsule's column to a table that keeps its rows, or drops it, without a full refresh."""
        columns = self.warehouse.columns(record.relation) or []
        for column in columns:
            if is_capsule(column) and column.name != record.capsule:
                self.warehouse.drop_column(record.relation, column.name)
        if columns and record.capsule and all(column.name.lower() != record.capsule.lower() for column in columns):
            self.warehouse.add_columns(record.relation, [Column(record.capsule, CAPSULE_TYPE)])


def _jinja_inputs(record: Record) -> object:
    return record.jinja_reads, record.jinja_volatile
