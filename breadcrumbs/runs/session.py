"""Holds one run's view of the project: its pin, the ledger, and the decision for each node. It writes no model."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.deliveries import Check
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.adopt_tables import adopted, is_outdated_adoption
from breadcrumbs.runs.decide import Decider, Decision
from breadcrumbs.runs.request import Request, new_run
from breadcrumbs.runs.sources.pin import Sources
from breadcrumbs.runs.sources.track import tracking
from breadcrumbs.runs.upgrade import upgrade_ledger
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import OPERATED_ON, UNPROVEN, Codebase, CodeChange
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.catalog.shared_capsules import emptied
from breadcrumbs.state.catalog.snapshot import Snapshot
from breadcrumbs.state.catalog.watched import Watched
from breadcrumbs.state.ledger.builds import BUILDS, UNTRACED, Record, key_of
from breadcrumbs.state.ledger.runs import find_run, last_run, record_run

NOT_COUNTED = {"rows_added": None, "rows_changed": None, "rows_removed": None}
UNCHANGED = {"rows_added": 0, "rows_changed": 0, "rows_removed": 0}


class Session:
    """One run's state, over one connection. Each process that the run passes through makes one, and finds its pin."""

    def __init__(
        self,
        project: ParsedProject,
        warehouse: Warehouse,
        request: Request,
        *,
        writes: bool = True,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        variables = project.settings.vars if variables is None else variables
        self.project = project
        self.manifest = project.manifest
        self.warehouse = warehouse
        self.request = request
        warehouse.trial_schema = request.trial_schema
        begun = find_run(warehouse, request.run_id)
        if writes and not begun:
            upgrade_ledger(project, warehouse)
        self.ledger = Snapshot(warehouse, project.target)
        self.run = begun or new_run(project, warehouse, request, variables)
        self.locations = Locations.read(project, warehouse, request.schema)
        self.code = Codebase(project, warehouse, self.locations, self.run.cut)
        self.written: set[Node] = set()  # by a hook, and not by their own build
        self.counts_checked: dict[str, Check] = {}  # by the id of a source
        self._has_begun = begun is not None
        self._names: dict[Relation, set[str]] = {}
        self._tried: set[str] = set()
        self._hold(Sources(project, warehouse, self.ledger, Builds.read(warehouse), self.locations, request, self.run))
        if request.trial:
            self._read_in_place()
        if writes:
            self.begin()

    def _read_in_place(self) -> None:
        """Points a trial at the tables that it has borrowed, which are on its record under their own names."""
        nodes = {node.name: node for node in (*self.manifest.sources, *self.manifest.built)}
        for record in self.builds:
            is_borrowed = record.run_id == self.run.run_id and record.relation.schema != self.request.schema
            if is_borrowed and record.name in nodes:
                self.locations.defer(nodes[record.name], record.relation)

    def _hold(self, sources: Sources) -> None:
        self.sources, self.builds = sources, sources.builds
        self.decider = Decider(self.manifest, self.builds, sources.change_since, self.warehouse)

    @property
    def writes(self) -> bool:
        return self.sources.writes

    def draft(self) -> "Session":
        """Gives a copy to plan on. It reads nothing of the ledger again, and writes nothing."""
        draft = copy.copy(self)
        draft._hold(self.sources.draft(self.builds.draft()))
        draft._names, draft._tried = {}, set()
        return draft

    def begin(self) -> None:
        """Has the session write from now on. The run's first to do so pins the sources, and records the run."""
        self.sources.writes = True
        if self._has_begun:
            return
        with self.warehouse.transaction():
            BUILDS.create(self.warehouse)  # views read it
            self.sources.pin(list(filter(has_contract, self.manifest.sources)))
            self.save()
            record_run(self.warehouse, self.run)
        self._has_begun = True

    def require_newest(self) -> None:
        """Raises if a later run has begun. dbt may outlive the run that started it, and must not undo that one."""
        newest = last_run(self.warehouse, self.run.target, self.request.schema)
        if newest and newest.run_id != self.run.run_id:
            raise BreadcrumbsError(f"The run {newest.run_id} has moved the pin since this one began. Run again.")

    def save(self) -> None:
        if self.writes:
            self.builds.save(self.warehouse)

    def relation(self, node: Node) -> Relation:
        return self.locations.of(node)

    def record(self, node: Node) -> Record | None:
        return self.builds.get(self.relation(node))

    def is_done(self, node: Node) -> bool:
        """Whether this run has verified it."""
        record = self.record(node)
        return record is not None and record.finished and record.run_id == self.run.run_id

    def inputs(self, node: Node) -> list[Node]:
        """Lists what the project says that it reads, and what its last build was seen to."""
        old = self.record(node)
        seen = filter(None, map(self.locations.node_of, old.inputs if old else ()))
        return list({read.id: read for read in (*self.manifest.inputs(node), *seen) if read.id != node.id}.values())

    def sources_read(self) -> list[Node]:
        """Lists the sources with a contract or a reader and, outside a replay, those with a dbt test or `track`."""
        read = {source.id for node in self.manifest.built for source in self.inputs(node)}
        if not self.request.schema:
            read |= {
                *self.manifest.tests_over,
                *(node.id for node in self.manifest.sources if tracking(self.project, node)),
            }
        return [node for node in self.manifest.sources if node.id in read or has_contract(node)]

    def ready(self, nodes: Iterable[Node]) -> None:
        """Observes the sources among them, and settles the models that this run leaves alone."""
        for read in nodes:
            if read.kind == "source":
                self.sources.ensure(read)
                continue
            self._adopt(read)
            if read.id not in self.locations.deferred:
                self.settle(read)
            if (view := self.record(read)) and view.is_view and not self.is_done(read):  # it shows them as they are now
                behind = (self.locations.node_of(one.key) for one in self.builds.upstream(view))
                self.ready(node for node in behind if node and node.kind == "source")

    def decide(self, node: Node, compiled_sql: str | None = None) -> Decision:
        old = self.record(node)
        if old is None:
            return Decision("rebuilt", "its first build", new_code=True)
        if not self.request.scoped:
            reason = "every row was asked for" if self.request.managed else "dbt was run directly"
            return Decision("rebuilt", reason, new_code=True)
        if old.reason == UNTRACED and not old.finished:
            return Decision("rebuilt", UNTRACED, new_code=True)
        if old.keeps_history and self.project.profile.full_refresh:
            return Decision("rebuilt", "dbt is set to refresh it fully", new_code=True)
        if not self.exists(old.relation):
            return Decision("rebuilt", "its table is missing", new_code=True)
        if self._lacks_a_foreign_key(node):
            return Decision("rebuilt", "a foreign key of its contract went with its parent's table", new_code=True)
        if node.id in self.project.survey.hook_targets:
            return Decision("rebuilt", "an on-run-start or on-run-end hook writes to it", new_code=True)
        edit = self.code.change(node, old, compiled_sql) or self._other_inputs(node, old)
        return self.decider.decide(node, old, edit, compiled=compiled_sql is not None)

    def _lacks_a_foreign_key(self, node: Node) -> bool:
        if node.materialized != "table" or not (node.config.get("contract") or {}).get("enforced"):
            return False
        constraints = [one for owner in (node.entry, *node.columns.values()) for one in owner.get("constraints") or ()]
        keys = sum(one["type"] == "foreign_key" and bool(one.get("to") or one.get("expression")) for one in constraints)
        found = self.warehouse.dependents.foreign_keys(self.relation(node)) if keys else None
        return found is not None and found < keys

    def _other_inputs(self, node: Node, old: Record) -> CodeChange | None:
        """Finds that a table which it names without `ref` has joined the project, or left it."""
        joined = any(key_of(self.relation(read)) not in old.inputs for read in self.manifest.inputs(node))
        left = not old.volatile and not all(map(self.locations.node_of, old.inputs))
        return CodeChange("a table that it reads has joined or left the project") if joined or left else None

    def settle(self, node: Node) -> None:
        """Verifies a node without building it, if all that it reads is verified and has provably not changed it."""
        if not self.request.scoped or node.id in self._tried or self.is_done(node) or self.record(node) is None:
            return
        self._tried.add(node.id)
        self.ready(self.inputs(node))
        if all(map(self.is_done, self.inputs(node))) and (decision := self.decide(node)).action == "skipped":
            self.skip(node, decision.reason)

    def skip_as_planned(self, draft: "Session") -> None:
        """Takes over a draft's decisions, if it skipped every model and its sources are as they now are."""
        sources = ((self.record(node), draft.record(node)) for node in self.sources_read())
        planned = [(node, draft.record(node)) for node in self.manifest.built if not self.is_done(node)]
        skipped = [(node, record.reason) for node, record in planned if record and record.action == "skipped"]
        if len(skipped) == len(planned) and all(a and b and a.generation == b.generation for a, b in sources):
            for node, reason in skipped:
                self.skip(node, reason)

    def settle_all(self) -> None:
        self._tried.clear()
        for node in self.manifest.built:
            self.settle(node)
        self.save()

    def skip(self, node: Node, reason: str, watched: Watched | None = None) -> Record:
        old = self.builds.records[key_of(self.relation(node))]
        record = self.code.confirmed(node, self.verified(old), watched).but(
            action="skipped", reason=reason, seconds=0.0, **UNCHANGED
        )
        # A view's capsule follows its inputs, so what was measured of it no longer holds.
        stale_measure = record.is_view and record.verified_for != old.verified_for
        return self.builds.add(record.but(capsules=None) if stale_measure else record)

    def verified(self, record: Record) -> Record:
        """Gives the record as made from its inputs now, by this run."""
        return record.but(
            run_id=self.run.run_id,
            cut=self.run.cut,
            position=self.run.position,
            basis=self.builds.basis(record),
            verified_for=record.verified_for if record.kind == "seed" else self.builds.input_tags(record),
        )

    def note_writes(self, written: Iterable[Node]) -> None:
        """Records that an operation changed these tables, so that the next run builds them again as dbt would."""
        for node in written:
            if node.kind != "source" and (record := self.record(node)) and not record.keeps_history:
                self.builds.add(record.but(code={UNPROVEN: OPERATED_ON}))
            self.written.add(node)

    def capture_written(self) -> None:
        """Keeps the state in which hooks have left the tracked models that they wrote to."""
        for node in self.written:
            if node.kind != "source" and (record := self.record(node)) and record.history and record.finished:
                self.builds.add(self.sources.tracker.captured_again(node, record))
        self.save()

    def account(self) -> list[dict[str, Any]]:
        """Says what the run did with each model, for `run` to print."""
        return [{"name": node.name, **self._what_became_of(node)} for node in self.manifest.built]

    def _what_became_of(self, node: Node) -> dict[str, Any]:
        record = self.record(node)
        if record is None or record.run_id != self.run.run_id:
            return {"action": "failed", "reason": "it was held back: something before it failed or was not built"}
        counts = {name: getattr(record, name) for name in ("row_count", *NOT_COUNTED)}
        return {"action": record.action if record.finished else "failed", "reason": record.reason, **counts}

    def list_tables_again(self) -> None:
        self._names.clear()

    def exists(self, relation: Relation) -> bool:
        schema = Relation(relation.schema, "", relation.catalog)
        if schema not in self._names:
            gone = emptied(self.warehouse) if any(record.shared for record in self.builds) else ()
            hollow = {view.name.lower() for view in gone if view.schema.lower() == relation.schema.lower()}
            self._names[schema] = self.warehouse.names(relation) - hollow
        return relation.name.lower() in self._names[schema]

    def _adopt(self, node: Node) -> None:
        """Records a table that this run reads, and that no run in this ledger built. A clone may be a view of one."""
        record = self.record(node)
        if record is None and self.exists(self.relation(node)):
            self.builds.add(adopted(self.warehouse, node, self.relation(node), self.run.run_id))
        for read in (record, *(self.builds.upstream(record) if record.is_view else ())) if record else ():
            if is_outdated_adoption(read, self.run.run_id) and self.exists(read.relation):
                self.builds.add(adopted(self.warehouse, node, read.relation, self.run.run_id))
