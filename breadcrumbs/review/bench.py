"""Builds each side's tables in its scratch schema, as a trial that the ledger does not hear of."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import is_in_place
from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.masking.build_errors import withheld
from breadcrumbs.review.plan import Plan
from breadcrumbs.review.recorded import build_recorded
from breadcrumbs.review.sides import Side
from breadcrumbs.runs.events import Outcome
from breadcrumbs.runs.execute import Entries, run_nodes
from breadcrumbs.runs.needs_dbt import why_only_dbt
from breadcrumbs.runs.nodes.copies import copy_rows
from breadcrumbs.runs.nodes.entries import fail_build
from breadcrumbs.runs.nodes.rebuild import Builder
from breadcrumbs.runs.request import new_run
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.steps.replace_tables import replace_tables
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.runs import record_run

log = logging.getLogger(__name__)


class Bench(ExitStack):
    """Gets the tables that a review compares. It keeps one connection, but for while dbt or pandas is at work."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan, self.ground = plan, plan.ground
        self.known = self.ground.builds.draft()  # with what the sides have built
        self.built: dict[str, None] = {}
        self.doubts: dict[str, str] = {}  # by model: why the earlier side's table is not known to be its code's
        self._warehouse: Warehouse | None = None
        self._begun: set[Side] = set()

    @property
    def warehouse(self) -> Warehouse:
        self._warehouse = self._warehouse or self.enter_context(connect(self.plan.after.project))
        return self._warehouse

    def let_go(self) -> None:
        self._warehouse = None
        self.close()

    def hold_sources(self, names: Collection[str]) -> None:
        """Fixes each source that comparing these could read, before any stored table is taken on trust."""
        plan, apart = self.plan, self.plan.apart
        plan.apart = apart | set(names)
        while True:
            _, due = plan.wanted(dict.fromkeys((plan.before, plan.after), names))
            sources = {side: list(filter(side.is_source, due[side])) for side in due}
            if not any(sources.values()):
                break
            for side in sources:
                self._build(side, sources[side])
        plan.apart = apart

    def provide(self, names: Mapping[Side, Collection[str]]) -> None:
        """Sees that each side has these tables."""
        stored, due = self.plan.wanted(names)
        for side in stored:
            side.tables |= {name: self.ground.tables[name] for name in stored[side]}
        for side in due:
            self._build(side, due[side])

    def session(self, side: Side, reads: Iterable[str]) -> Session:
        """Opens the side's trial, in which these names stand for the tables that it has of them."""
        warehouse, request = self.warehouse, side.request
        warehouse.trial_schema = request.schema
        if side not in self._begun:
            run = new_run(side.project, warehouse, request, side.project.settings.vars)
            record_run(warehouse, replace(run, position=self.ground.position))
            self._begun.add(side)
        builds = Builds.read(warehouse)
        for record in filter(None, (self.plan.table(side, name) for name in reads)):
            for behind in self.known.upstream(record) if record.is_view else ():
                if behind.key not in builds.records:
                    builds.add(behind.but(shared=False))
            if getattr(builds.records.get(record.key), "run_id", None) != request.run_id:
                builds.add(record.but(run_id=request.run_id, shared=False))
        builds.save(warehouse)
        return Session(side.project, warehouse, request)

    def run_dbt(self, side: Side, verb: str, entries: Entries) -> Outcome:
        self.let_go()
        return run_nodes(side.project, side.request, verb, entries)

    def told(self, side: Side, error: str) -> str:
        """Words a failure. A build masks it by its own side's marks, which the change may have taken away."""
        marked = {name for name, record in self.ground.last_built.items() if record.pii}
        marked |= {name for one in (self.plan.before, self.plan.after) for name, node in one.nodes.items() if node.pii}
        near = side.project.manifest.near_pii
        if all(name in side.nodes and side.nodes[name].id in near for name in marked):
            return error
        failed = [name for name in side.nodes if f"\n{name}: " in f"\n{error}"]
        return ": ".join([*failed, withheld("An error")])

    def _not_built(self, side: Side, error: str) -> BreadcrumbsError:
        said = f"{side.label} does not build, so nothing was compared. Mend it and review again."
        return BreadcrumbsError(f"{said}\n{self.told(side, error)}")

    def _build(self, side: Side, names: Sequence[str]) -> None:
        """Builds in turn all that needs no dbt, then all that dbt can, then a pandas asset, until nothing is left."""
        waiting = list(names)
        while waiting:
            session = self.session(side, (read for name in waiting for read in side.inputs[name]))
            with session.warehouse.settings.as_dbt(side.project):
                for name in list(waiting):
                    if set(side.inputs[name]).isdisjoint(waiting) and self._build_here(side, session, name):
                        waiting.remove(name)
            for_dbt: list[str] = []
            for name in waiting:
                is_ready = set(side.inputs[name]).intersection(waiting) <= set(for_dbt)
                for_dbt += [name] if is_ready and name in side.nodes and side.nodes[name].kind != "python" else []
            if nodes := [side.nodes[name] for name in for_dbt or waiting[:1]]:
                self._build_elsewhere(side, session, nodes)
                waiting = [name for name in waiting if name not in side.tables]

    def _build_here(self, side: Side, session: Session, name: str) -> bool:
        node = side.nodes.get(name)
        if node is None:
            self._take_recorded(side, session, name)
        elif node.kind == "source":
            self._hold(side, session, node)
        elif sql := plain_sql_of(session, node):
            self._build_plain(side, session, node, sql)
        else:
            return False
        session.save()
        return True

    def _hold(self, side: Side, session: Session, node: Node) -> None:
        """Shows a source as the ground's models read it, where that state is kept, and otherwise as it is now."""
        then = self.ground.tables.get(node.name) if node.name in side.as_stored else None
        if self.ground.close and is_in_place(node):
            raise BreadcrumbsError(
                f"{side.label} reads {node.name}, which the close '{self.ground.close}' does not hold in that form. "
                "Today's rows cannot stand for it, so leave --on out."
            )
        session.sources.then = {node.id: then} if then and (then.history or then.version) else {}
        record = session.sources.ensure(node)
        if not then or record.verified_for != then.verified_for:
            self.plan.moved.add(node.name)
        side.tables[node.name] = self.known.records[record.key] = record

    def _build_plain(self, side: Side, session: Session, node: Node, sql: str) -> None:
        log.info("Building %s.", node.name)
        builder, sql = Builder(session), replace_tables(sql, session.warehouse.dialect, session.locations.moved)
        try:
            work = builder.begin(node, sql)
            try:
                builder.materialize(work)
            except EngineError as error:
                raise EngineError(fail_build(session, work, str(error), may_quote=True)) from None
            builder.finish(work)
        except BreadcrumbsError as error:
            raise self._not_built(side, f"{node.name}: {error}") from None
        self._note(side, session, [node])

    def _take_recorded(self, side: Side, session: Session, name: str) -> None:
        """Builds the code last built from the ledger's SQL. Failing that, the stored table stands in, with a doubt."""
        last, stored = side.recorded[name], self.ground.tables.get(name)
        inputs = {read: self.plan.table(side, read) for read in side.inputs[name]}
        if last.kind in ("source", "seed"):
            found = (stored or last) if last.kind == "source" else last
        elif isinstance(made := build_recorded(session, self.ground.builds, last, inputs), str):
            self.doubts[name], found = made, stored or last
        else:
            self.built[name] = None
            found = self.known.records[made.key] = made
        side.tables[name] = found
        if found.relation.schema != side.request.schema:
            session.builds.add(found.but(run_id=session.run.run_id, shared=False))
            if node := self.plan.after.nodes.get(name):
                session.locations.defer(node, found.relation)

    def _build_elsewhere(self, side: Side, session: Session, nodes: Sequence[Node]) -> None:
        for node in (node for node in nodes if node.kind == "snapshot" and node.name in self.ground.tables):
            copy_rows(session, node, self.ground.tables[node.name].but(history=""))  # its past, which dbt adds to
        # Jinja may read any table by its name.
        plan = self.plan
        others = (plan.readable(side) | plan.readable(plan.after)) - plan.apart - plan.undecided
        self.provide({side: others})
        self.session(side, [*others, *(read for node in nodes for read in side.inputs[node.name])])
        if nodes[0].kind == "python":
            from breadcrumbs.runs.nodes.pandas_frames import build_frame

            log.info("Building %s.", nodes[0].name)
            self.let_go()
            try:
                build_frame(side.project, side.request, nodes[0])
            except BreadcrumbsError as error:
                raise self._not_built(side, str(error)) from None
        elif failure := self.run_dbt(side, "build", [node.entry for node in nodes]).error:
            raise self._not_built(side, failure)
        self._note(side, self.session(side, ()), nodes)

    def _note(self, side: Side, session: Session, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if not (session.is_done(node) and (record := session.record(node))):
                raise self._not_built(side, f"{node.name}: dbt left it out.")
            side.tables[node.name] = self.known.records[record.key] = record
            self.built[node.name] = None


def plain_sql_of(session: Session, node: Node) -> str | None:
    """Gives a model's SQL, if dbt would do no more than run it."""
    compiled = session.project.survey.compiled.get(node.id)
    if not (compiled and compiled.branches) or session.project.settings.select or why_only_dbt(session):
        return None
    return None if session.code.plain.why_not(node.entry) else compiled.branches[0]
