"""Holds the sources still for one run: those with a contract at its pin, the others as it first saw them."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import source_options
from breadcrumbs.engines import Native, TableVersion, Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.decide import describe
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.sources import observe
from breadcrumbs.runs.sources.track import Tracker, tracking
from breadcrumbs.sql.analysis.changes import NET, Change, ChangedRows
from breadcrumbs.sql.capsule import TRACE, constant_capsule, is_capsule, source_route
from breadcrumbs.sql.text import Column, Relation, literal
from breadcrumbs.state import history
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import SETTINGS, WRITTEN_MEANWHILE, settings_hash
from breadcrumbs.state.catalog.locations import Locations, external_location
from breadcrumbs.state.catalog.row_settings import RowSettings
from breadcrumbs.state.catalog.snapshot import Snapshot
from breadcrumbs.state.history.capture import Look
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.state.history.difference import difference
from breadcrumbs.state.history.pins import is_pinned, move_pins, require_free_names
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.builds import LAST_DAY, Record
from breadcrumbs.state.ledger.observations import tag_for
from breadcrumbs.state.ledger.runs import Run
from breadcrumbs.util.digests import digest

Seen = tuple[TableVersion | None, list[Column] | None, Look | None]


class Sources:
    """The sources as one run reads them."""

    def __init__(
        self,
        project: ParsedProject,
        warehouse: Warehouse,
        ledger: Snapshot,
        builds: Builds,
        locations: Locations,
        request: Request,
        run: Run,
    ) -> None:
        self.project = project
        self.warehouse = warehouse
        self.ledger = ledger
        self.builds = builds
        self.locations = locations
        self.request = request
        self.run = run
        self.writes = False  # until the run begins
        self.contracts = contracts(project.manifest)
        self.has_sole_connection = False  # no statement of the user's runs while this session lasts
        self.is_behind = False  # a tracked source has moved, and this session may not capture it
        self._settings = RowSettings(project.manifest, project.dir)
        self._seen: set[str] = set()
        self.unchanged: dict[str, Seen] = {}  # by node id: the tracked tables that a draft found as last captured
        self._planned: dict[str, Seen] = {}
        self._pending: dict[str, Change | None] = {}  # by key: what a capture would record, where none may be written
        self.tracker = Tracker(project, warehouse, run.run_id)
        self.then: Mapping[str, Record] = {}  # in a replay, by node id: the earlier state that a source is to show
        self._changes: dict[tuple[str, str, str], Change | None] = {}

    def draft(self, builds: Builds) -> "Sources":
        """Gives a copy that adds to other builds, and writes nothing. A difference is worked out once for both."""
        draft = Sources(self.project, self.warehouse, self.ledger, builds, self.locations, self.request, self.run)
        draft._changes = self._changes
        return draft

    def take_over(self, draft: "Sources") -> None:
        """Spares a second look at the tracked tables that a draft has just found unchanged, on this connection."""
        self._planned = dict(draft.unchanged)

    @cached_property
    def in_force(self) -> Mapping[str, str]:
        return history.in_force(self.warehouse, self.contracts, self.run.cut, self.run.position)

    def is_ready(self, node: Node) -> bool:
        """Whether it has a record for this run. This asks the warehouse nothing."""
        old = self.builds.get(self.locations.of(node))
        return bool(old and old.run_id == self.run.run_id and old.columns)

    def pin(self, nodes: Sequence[Node]) -> None:
        """Moves the main target's views of these sources, which have contracts, and gives each its record."""
        run, due = self.run, [(node, self.contracts[node.name]) for node in nodes if not self.is_ready(node)]
        main = [contract for node, contract in due if self.locations.of(node) == contract.relation]
        if stores := [Store.open(self.warehouse, contract, run.position) for contract in main]:
            move_pins(self.warehouse, stores, self.ledger.pins, (run.cut, run.position), run.build)
        for node in nodes:
            self.ensure(node)

    def ensure(self, node: Node, *, again: bool = False) -> Record:
        """Gives a source's record for this run, observing it first if need be."""
        relation = self.locations.of(node)
        old = self.builds.get(relation)
        if old and self.is_ready(node) and not again:
            return old
        record = Record(
            name=node.name,
            kind="source",
            relation=relation,
            materialized="source",
            action="pinned",
            run_id=self.run.run_id,
            built_by=self.run.run_id,
            cut=self.run.cut,
            position=self.run.position,
            pii=node.pii,
            routes=(source_route(node.name),),
            certain=True,
            code={SETTINGS: settings_hash(self.project, self._settings, node).stored},
        )
        record = self._pinned(record, old) if node.name in self.contracts else self._observed(node, record, old)
        if old and old.generation == record.generation:
            kept = old.capsules if old.verified_for == record.verified_for else None
            record = record.but(tests=old.tests, row_count=old.row_count, capsules=kept)
        return self.builds.add(record)

    def capture(self, node: Node) -> None:
        """Captures a source if it is tracked and there, whether or not this run writes anything else."""
        if tracking(self.project, node):
            version, columns = self._described(node)
            if columns:
                self.tracker.look(node, node.relation, columns, version, in_full=self.request.in_full)

    def is_in_place(self, node: Node) -> bool:
        """Whether pinning it would write nothing."""
        relation, contract = self.locations.of(node), self.contracts.get(node.name)
        if contract and relation == contract.relation:
            store = Store.open(self.warehouse, contract, self.run.position)
            return is_pinned(store, self.ledger.pins.get(node.name), (self.run.cut, self.run.position))
        return self.warehouse.exists(relation) if contract else relation == node.relation

    def look_again(self, nodes: Iterable[Node]) -> None:
        """Observes afresh those of the sources that this run has seen already, after a hook may have written."""
        for node in () if self.request.schema else nodes:  # a replay leaves such statements out
            seen = self.builds.get(self.locations.of(node))
            if seen and seen.kind == "source" and not seen.contract and seen.run_id == self.run.run_id:
                self.ensure(node, again=True)

    def change_since(self, source: Record, generation: str) -> Change | None:
        memo = (source.name, source.generation, generation)
        if memo not in self._changes and source.history:
            self._changes[memo] = self._change_in_captures(source, generation)
        if memo not in self._changes and source.version:
            self._changes[memo] = observe.change_in_versions(self.warehouse, source, generation)
        if memo not in self._changes:
            if generation.partition("|")[0] != source.generation.partition("|")[0]:
                return Change(f"{source.name} has a new contract, an erasure, or its first snapshot")
            found = history.changes(
                self.warehouse, self.contracts[source.name], _state(generation), _state(source.generation)
            )
            self._changes[memo] = as_change(source, found)
        return self._changes[memo]

    def _change_in_captures(self, source: Record, generation: str) -> Change | None:
        (shape, _, since), (same_shape, _, until) = generation.partition("|"), source.generation.partition("|")
        if shape != same_shape:
            return Change(f"{source.name} has other columns, an erasure, or its first capture")
        store, changes = CaptureStore.of(self.warehouse, source), []
        try:
            if int(since) != int(until.partition("|")[0]):
                changes.append(as_change(source, difference(store, (LAST_DAY, int(since)), source.read_at)))
        except EngineError:  # as when a type of the user's no longer has a value that history holds
            return Change(f"{source.name} changed")
        return both(next(iter(changes), None), self._pending.get(source.key))

    def moved_under(self, built: Record) -> str | None:
        """Names a tracked source that did not stand still while a model read it. A version is read as it was."""
        for read in () if built.is_view or self.request.schema else self.builds.upstream(built):
            is_read_as_it_is = read.kind == "source" and read.history and not (read.version and built.kind != "python")
            if is_read_as_it_is and (built.basis.get(read.key) != read.generation or self.has_moved(read)):
                return read.name + WRITTEN_MEANWHILE
        return None

    def has_moved(self, source: Record) -> bool:
        """Whether a tracked source may no longer be as this run captured it."""
        node = self.locations.node_at(source.relation)
        if node is None or not source.history or self.is_undisturbed(node):
            return False
        try:
            version, columns = self._described(node)
            with self.warehouse.settings.printing_alike(in_utc=False):
                now = columns and self.tracker.capturer(node, node.relation, columns, version).fingerprint()
        except EngineError:
            return True
        return now != self._look_of(source).capture.fingerprint

    def is_undisturbed(self, node: Node) -> bool:
        """Whether it was captured over this connection, which is the only one that could have written to it since."""
        return self.has_sole_connection and node.id in self._seen and self.warehouse.catalog.is_own_table(node.relation)

    def _pinned(self, record: Record, old: Record | None) -> Record:
        contract, run, warehouse = self.contracts[record.name], self.run, self.warehouse
        if record.relation != contract.relation:  # otherwise the pin asks
            require_free_names(warehouse, [contract])
        tags = (self.in_force[record.name],) if record.name in self.in_force else ()
        columns = tuple(Column(column.name, column.type) for column in contract.columns)
        erasures = self.ledger.erasures[record.name]
        state, abandoned = history.revision(warehouse, contract, (run.cut, run.position), erasures)
        shape = digest(columns, contract.key, sorted(record.pii), erasures, bool(tags), *abandoned)
        revision = digest(shape, state)
        unchanged = old is not None and old.code_hash == revision
        is_ours_to_show = self.writes and record.relation != contract.relation
        if is_ours_to_show and (self.request.schema or not (unchanged and warehouse.exists(record.relation))):
            # The PIT is the main target's. A replay and any other target have only a view.
            capsule = constant_capsule(tags, source_route(record.name), run.build)
            rows = history.rows_at(warehouse, contract, run.cut, run.position)
            self._show(record.relation, f"select *, {capsule} as {TRACE} from ({rows}) as at_cut")
        return record.but(
            contract=True,
            verified_for=tags,
            code_hash=revision,
            generation=old.generation if old and unchanged else f"{shape}|{run.cut}|{run.position}",
            columns=columns,
            hidden=(contract.sk, TRACE),
            capsule=TRACE,
        )

    def _observed(self, node: Node, record: Record, old: Record | None) -> Record:
        warehouse, validity = self.warehouse, source_options(node).history
        if (then := self.then.get(node.id)) and then.history:
            return self._captured(node, record, self._look_of(then))
        seen = self._planned.pop(node.id, None)
        version, columns, look = seen or (*self._described(node, then), None)
        if columns is None:
            # Perhaps a seed or a hook of this run makes it. If not, dbt's error on reading it is the clear one.
            return record.but(generation=f"absent|{self.run.run_id}", reason="it does not exist")
        if not (then or look or self.request.trial):
            look = self.tracker.look(node, node.relation, columns, version, writes=self.writes)
        if look and not (self.writes or look.pending or look.is_unrecorded):
            self.unchanged[node.id] = version, columns, look
        # A source that is no longer tracked keeps its tag until it changes.
        if old and old.history and not (self.request.schema or tracking(self.project, node) or self.has_moved(old)):
            look = self._look_of(old)
        rows = observe.rows_of(node, columns, self.run.cut, self.request.known_at)
        if self.writes and record.relation != node.relation and not (look and self.request.schema):
            shown = version and Native(f"select * from {warehouse.versions.at_version(node.relation, version)}")
            # A view would go on to show later rows under the replay's date.
            is_stored = self.request.sealed or bool(self.request.schema and not (version or validity))
            is_stored |= self.request.trial and not version
            self._show(record.relation, shown or rows, stored=is_stored)
            rows = f"select * from {record.relation}" if is_stored and not validity else rows
        if look:
            self._seen.add(node.id)
            self.is_behind |= look.is_unrecorded
            if self.writes:
                self.tracker.check_columns(node, columns)
            return self._captured(node, record.but(version=None if self.request.schema else version), look)
        record = _with_columns(record, columns, [validity.surrogate_key] if validity and validity.surrogate_key else [])
        hidden = list(record.hidden)
        if version:
            shape = digest(version.table_id, columns, sorted(record.pii), hidden)
            return record.but(
                verified_for=(observe.version_tag(node.name, version),),
                generation=f"{shape}|{version.changed_in}",
                version=None if self.request.sealed else version,
            )
        try:
            fingerprint, count = observe.fingerprint(warehouse, node, rows, columns)
        except EngineError:
            if not tracking(self.project, node):
                raise
            # The models may read only the columns or rows that can be read.
            return record.but(generation=f"unread|{self.run.run_id}", reason="it cannot be read whole")
        tag = tag_for(
            warehouse,
            node.name,
            fingerprint,
            (then or old or record).verified_for,
            may_return=validity is not None,
            record=self.writes and not self.request.trial,
        )
        doubted = [self.run.run_id] if self.request.in_full and source_options(node).fingerprint else []
        generation = digest(tag, sorted(record.pii), hidden, *doubted)
        return record.but(verified_for=(tag,), generation=generation, row_count=count)

    def _look_of(self, source: Record) -> Look:
        store = CaptureStore.of(self.warehouse, source)
        capture = store.last_look(source.captured)
        assert capture is not None
        return Look(store, capture)

    def _captured(self, node: Node, record: Record, look: Look) -> Record:
        store, capture = look.store, look.capture
        if look.pending and look.changes is None:
            return record.but(verified_for=(capture.tag,), generation=f"uncaptured|{self.run.run_id}")
        last = store.last_look() if look.pending else capture
        assert last is not None
        if self.writes and self.request.schema:
            self._show(record.relation, store.table_at(last.position))
        record = _with_columns(record, [Column(field.name, field.type) for field in store.contract.columns])
        changed_in = store.last_change(last.position)
        # No difference between captures shows what became of a row with an erased key.
        unseen = [self.ledger.erasures[node.name], changed_in if last.blocked else 0]
        stored = [(column["home"], column["collation"]) for column in store.layout.recorded["columns"]]
        generation = f"{digest(store.contract.dataset, stored, sorted(record.pii), *unseen)}|{changed_in}"
        record = record.but(history=store.contract.dataset, captured=last.position, row_count=last.good)
        if look.changes:
            self._pending[record.key] = as_change(record, look.changes) or Change(f"{node.name} changed")
        return record.but(verified_for=(capture.tag,), generation=generation + "|pending" * look.pending)

    def _described(self, node: Node, then: Record | None = None) -> tuple[TableVersion | None, list[Column] | None]:
        """Gives a source's version and columns. One that cannot be read is absent, unless a model reads it."""
        try:
            return self._version_of(node, then) or (None, self._columns_of(node))
        except EngineError as error:
            if any(node in self.project.manifest.inputs(reader) for reader in self.project.manifest.built):
                raise EngineError(f"The source {node.name} cannot be read: {error}") from None
            return None, None

    def _version_of(self, node: Node, then: Record | None = None) -> tuple[TableVersion, list[Column]] | None:
        """Gives the version to read, and its columns."""
        if not (version := then.version if then else observe.version_of(self.warehouse, node)):
            return None
        try:
            at_version = self.warehouse.versions.at_version(node.relation, version)
            return version, self.warehouse.query_columns(f"select * from {at_version}")
        except EngineError:  # some tables have a log and refuse to be read by version
            return None

    def _columns_of(self, node: Node) -> list[Column] | None:
        if not (location := external_location(node)):
            return self.warehouse.columns(node.relation)
        self.warehouse.run(f"set file_search_path = {literal(str(self.project.home))}")
        described = self.warehouse.run(f"describe select * from {location}")
        return [Column(row["column_name"], row["column_type"]) for row in described]

    def _show(self, relation: Relation, query: str, *, stored: bool = False) -> None:
        self.warehouse.create_schema(relation)
        replace = self.warehouse.replace_table if stored else self.warehouse.replace_view
        replace(relation, query)


def _with_columns(record: Record, columns: Sequence[Column], others: Sequence[str] = ()) -> Record:
    """Gives the record these columns, and hides any capsule among them, and the `others`."""
    hidden = (*(column.name for column in columns if is_capsule(column)), *others)
    return record.but(columns=tuple(c for c in columns if c.name.lower() not in map(str.lower, hidden)), hidden=hidden)


def both(first: Change | None, second: Change | None) -> Change | None:
    """Describes two changes as one, for a plan, which does not ask for the rows."""
    if not (first and second):
        return first or second
    columns = None if first.columns is None or second.columns is None else first.columns | second.columns
    return replace(second, columns=columns)


def as_change(source: Record, found: "history.Changes") -> Change | None:
    # A tracked table's readers see no surrogate key.
    sk = [Column(source.hidden[0], "bigint")] if source.contract else []
    names = {*(column.name for column in (*source.columns, *sk)), *source.hidden}.intersection(found.columns)
    if not (found.added or found.removed or names):
        return None
    # A capsule among a tracked table's columns is no part of the changed rows.
    if not source.contract and source.hidden:
        return Change(f"{source.name} changed")
    columns = None if found.added or found.removed else frozenset(name.lower() for name in names)

    def rows() -> ChangedRows:
        both = f"select *, -1 as {NET} from ({found.old_rows}) union all select *, 1 from ({found.new_rows})"
        return ChangedRows.of_difference(both, [*source.columns, *sk])

    counts = {"added": found.added, "changed": found.changed, "removed": found.removed}
    counted = ", ".join(f"{count:,} {verb}" for verb, count in counts.items() if count)
    told = columns and (
        columns - {c.name.lower() for c in sk} or columns
    )  # a new version always has a new surrogate key
    return Change(describe(source.name, told) + (f" ({counted})" if counted else ""), columns, rows)


def _state(generation: str) -> "history.State":
    _, cut, position = generation.split("|")
    return dt.date.fromisoformat(cut), int(position)
