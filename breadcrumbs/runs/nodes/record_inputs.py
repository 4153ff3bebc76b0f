"""Completes a build's record with what it reads beyond dbt's `depends_on`, and with why it may be volatile."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from breadcrumbs.declared.manifest import Node
from breadcrumbs.runs.nodes.side_inputs import side_inputs
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.analysis.volatility import why_volatile
from breadcrumbs.state.catalog.code import LEFT_OUT, OVERWRITTEN
from breadcrumbs.state.catalog.watched import HOOKS, Watched
from breadcrumbs.state.ledger.builds import EXPORTS, Record, key_of

if TYPE_CHECKING:
    from breadcrumbs.sql.steps import Query


class Inputs:
    """Adds to a record the inputs that dbt does not know of."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.builds = session.builds
        self.locations = session.locations

    def with_jinja_reads(self, node: Node, record: Record, watched: Watched) -> Record:
        """Adds what its Jinja read while it compiled."""
        found = side_inputs(node, watched, self.locations.node_at)
        # A change to the columns of a table that its SQL reads is never skipped.
        scanned = {table.name for table in self._query(record).inputs} if found.described and record.sql else set()
        described = [other for _, other in found.described if other.name not in scanned]
        read = [*(other for _, other in found.read), *described]
        unordered = self._unordered(node, read)
        volatile = found.reason(jinja=True) or (unordered and f"its Jinja {unordered}")
        return self._reading(record, read).but(jinja_reads=self._keys(read), jinja_volatile=volatile)

    def with_named_tables(self, node: Node, record: Record) -> Record:
        """Adds the project's tables that its SQL names without `ref`, and points it to where this run keeps them."""
        query, unordered = self._query(record), None
        if query.outside or any(key_of(table.relation) not in (record.key, *record.inputs) for table in query.inputs):
            from breadcrumbs.sql.steps.replace_tables import replace_tables
            from breadcrumbs.sql.steps.statements import read_statements

            sql, dialect = record.sql or "", self.builds.dialect
            names = (name.relation for statement in read_statements(sql, dialect) for name in statement.reads)
            read = [other for other in map(self.locations.node_at, names) if other and other.id != node.id]
            record = self._reading(record, read).but(sql=replace_tables(sql, dialect, self.locations.moved))
            query, unordered = self._query(record), self._unordered(node, read)
        scanned = [key_of(table.relation) for table in query.inputs]
        record = self._with_keys(record, scanned)
        if earlier := {key_of(table.relation) for table in query.earlier_inputs} - {record.key, *record.jinja_reads}:
            record = record.but(earlier_reads=tuple(sorted(earlier)))
            record = record.but(verified_for=self.builds.input_tags(record))
        foreign = next((key for key in scanned if not self.locations.node_of(key)), None)
        volatile = why_volatile(query) or (foreign and f"it reads {foreign}, which this run does not build")
        return record.but(volatile=volatile or (unordered and f"it {unordered}"))

    def with_other_reads(self, node: Node, record: Record, watched: Watched) -> Record:
        """Adds what its hooks, Python and custom materialization read, once they have run."""
        found = side_inputs(node, watched, self.locations.node_at)
        self.note_writes(found.written, f"the build of {node.name}")
        record = record.but(code={EXPORTS: " and ".join(sorted(found.exports))}) if found.exports else record
        if self.session.request.trial and (unwritten := self._unwritten(watched)):
            record = record.but(code={**record.code, LEFT_OUT: unwritten})
        read = [other for part, other in (*found.read, *found.described) if part != "Jinja"]
        unordered = self._unordered(node, read)
        volatile = record.volatile or found.reason(jinja=False) or (unordered and f"its hook or Python {unordered}")
        record = self._reading(record, read).but(other_reads=self._keys(read), volatile=volatile)
        # An erasure runs a replay's hooks again. One that read the environment might hold a secret.
        if (
            not self.session.request.schema
            or self.session.code.declared.hashed(watched.hooks, secret=watched.hooks_read_environment).secret
        ):
            return record
        pre, post = (tuple(sql for part, sql in watched.ran if part == hook) for hook in HOOKS)
        return record.but(pre_hooks=pre, post_hooks=post)

    def _unwritten(self, watched: Watched) -> str:
        """Names the project's tables that the statements which were left out would, or might, have changed."""
        nodes = (self.locations.node_at(name.relation) for one in watched.left_out for name in one.targets)
        unknown = ["what cannot be told"] * any(one.kind in ("unknown", "setting") for one in watched.left_out)
        return ", ".join([*sorted({node.name for node in nodes if node}), *unknown])

    def note_writes(self, nodes: Sequence[Node], writer: str) -> None:
        """Observes the sources among them again. A model among them no longer holds what its own code gives."""
        self.session.sources.look_again(nodes)
        self.session.written.update(nodes)
        written = () if self.session.request.trial else nodes
        for record in filter(None, (self.session.record(node) for node in written if node.kind != "source")):
            if OVERWRITTEN not in record.code:
                volatile = record.volatile or f"{writer} writes to it"
                self.builds.add(record.but(volatile=volatile, code={**record.code, OVERWRITTEN: writer}))

    def _query(self, record: Record) -> "Query":
        return self.builds.query(record, self.session.warehouse.first_column)

    def _keys(self, nodes: Iterable[Node]) -> tuple[str, ...]:
        return tuple(sorted({key_of(self.session.relation(node)) for node in nodes}))

    def _reading(self, record: Record, nodes: list[Node]) -> Record:
        self.session.ready(nodes)
        return self._with_keys(record, self._keys(nodes))

    def _with_keys(self, record: Record, keys: Iterable[str]) -> Record:
        inputs = tuple(dict.fromkeys([*record.inputs, *keys]))
        if inputs == record.inputs:
            return record
        wider = self.session.verified(record.but(inputs=inputs))
        # What it has read already may have moved on since.
        return wider.but(basis={**wider.basis, **record.basis})

    def _unordered(self, node: Node, read: Iterable[Node]) -> str | None:
        manifest = self.session.manifest
        late = (other for other in read if other.kind != "source" and not manifest.is_before(other, node))
        return next((f"reads {other.name}, which dbt does not build before it" for other in late), None)
