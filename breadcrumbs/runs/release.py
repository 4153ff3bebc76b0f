"""Runs a release: loads what has arrived, captures, plans and builds. Every command and op that builds calls this."""

import logging
import uuid
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from breadcrumbs import deliveries
from breadcrumbs.declared.manifest import Node
from breadcrumbs.engines import Warehouse, connect, sole_builder
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs import guards
from breadcrumbs.runs.capture import capture_tracked, captures_of, is_to_capture
from breadcrumbs.runs.events import Ending, Event, Opened, Outcome, Pinned
from breadcrumbs.runs.execute import follow_dbt
from breadcrumbs.runs.idle import repeated_run
from breadcrumbs.runs.needs_dbt import left_to_dbt, tested_by
from breadcrumbs.runs.nodes.pandas_frames import build_frame
from breadcrumbs.runs.nodes.storage import switch_storage
from breadcrumbs.runs.plan import make_plan
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.upgrade import upgrade_ledger
from breadcrumbs.runs.verdicts import is_untested, note_tests
from breadcrumbs.runs.without_dbt import PlainBuild
from breadcrumbs.state.catalog import measure, shared_capsules
from breadcrumbs.state.ledger.runs import record_repeat

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scope:
    """How much a release takes up. Nodes and tests are named by their ids."""

    loads: bool = False  # what waits in the landing folder, first
    planned: bool = False  # it builds what its plan finds, and answers for the whole project
    among: Collection[str] | None = None  # the only nodes that a planned release may build
    chosen: Collection[str] = ()  # what one without a plan builds. A planned one only sees that they are tested
    tests: Collection[str] = ()  # to run beside those of what it builds
    elsewhere: Collection[str] = ()  # what the run's other steps build
    may_repeat: bool = False  # with nothing to do, it only records that it repeats the last run
    is_live: bool = False  # someone is watching, so dbt tells of each node as it ends


EVERYTHING = Scope(loads=True, planned=True)


def release(project: ParsedProject, request: Request, scope: Scope = EVERYTHING) -> Generator[Event, None, None]:
    """Yields events, and last the `Outcome`. Until then the warehouse may be held, and closing this stops the build.

    An error is raised while nothing has been loaded or pinned. Any later one is in the outcome.
    """
    work = _Release(project, request, scope)
    with sole_builder(project), work.held:
        try:
            yield from work.events()
        except BreadcrumbsError as error:
            if not work.outcome.deliveries:
                raise
            work.outcome.fail(str(error))
    yield work.outcome


def bring_up_to_date(project: ParsedProject, request: Request, scope: Scope = EVERYTHING) -> Outcome:
    """Runs a release to its end."""
    return [event for event in release(project, request, scope) if isinstance(event, Outcome)][-1]


def load_all(project: ParsedProject, warehouse: Warehouse, outcome: Outcome) -> None:
    """Loads what has arrived. A dataset that cannot be loaded holds no other up."""
    for dataset in sorted({arrival.dataset for arrival in deliveries.pending(project, warehouse)}):
        outcome.load_id = outcome.load_id or str(uuid.uuid4())
        try:
            deliveries.load_pending(project, warehouse, dataset, outcome.load_id)
        except BreadcrumbsError as error:
            outcome.fail(str(error), dataset)
    if outcome.load_id:
        outcome.deliveries = [one for one in deliveries.deliveries(warehouse) if one.run_id == outcome.load_id]


class _Release:
    """The state of one release. It keeps one connection, which it lets go only while dbt or pandas is at work."""

    def __init__(self, project: ParsedProject, request: Request, scope: Scope) -> None:
        self.project, self.manifest, self.request, self.scope = project, project.manifest, request, scope
        self.outcome, self.held = Outcome(), ExitStack()
        self._session: Session | None = None
        self._tests = list(scope.tests)
        self._later = self._behind_pandas({*scope.chosen, *scope.elsewhere})  # a test that reads one waits for it
        self._tested_frames: set[str] = set()

    def events(self) -> Iterator[Event]:
        warehouse = self._connect()
        yield Opened(warehouse)
        if self.scope.loads:
            load_all(self.project, warehouse, self.outcome)
        is_upgraded = upgrade_ledger(self.project, warehouse)
        session = self._session = Session(self.project, warehouse, self.request, writes=False)
        draft = self._plan(session) if self.scope.planned else None
        may_repeat = self.scope.may_repeat and not (self.outcome.selection or is_upgraded)
        if draft and may_repeat and (repeated := repeated_run(session, draft)):
            record_repeat(warehouse, self.request.run_id, repeated)
            yield self._conclude(draft)
            return
        try:
            chosen = set(self.outcome.selection if draft else self.scope.chosen)
            self._pin(session, chosen, draft)
            yield Pinned(session)
            yield from self._build(chosen)
            ending = self._conclude(self.session)
        except BreadcrumbsError as error:
            self.outcome.fail(str(error))
            self._let_go()
            ending = self._conclude(Session(self.project, self._connect(), self.request, writes=False))
        yield ending

    def _connect(self) -> Warehouse:
        self.held.enter_context(self.project.lock("dbt"))
        warehouse = self.held.enter_context(connect(self.project))
        schemas = {node.relation.schema for node in self.manifest.nodes.values()}
        warehouse.memory.schemas = sorted({*schemas, warehouse.ledger_schema, shared_capsules.schema_of(warehouse)})
        warehouse.memory.is_on = True
        return warehouse

    def _let_go(self) -> None:
        self._session = None
        self.held.close()

    @property
    def session(self) -> Session:
        self._session = self._session or Session(self.project, self._connect(), self.request)
        return self._session

    def _plan(self, session: Session) -> Session:
        """Captures what has moved, and selects. Gives the draft that the plan was made on."""
        draft = session.draft()
        draft.sources.tracker.compares = False
        if self.request.in_full or is_to_capture(draft):
            capture_tracked(session)
            draft = session.draft()
            draft.sources.tracker.compares = False
        plan = make_plan(session, draft)
        # An earlier step of the run may have built some, and a volatile model must not be built twice.
        done = [node for node in self.manifest.built if session.is_done(node)]
        untested = (node for node in done if node.id in self.scope.chosen and is_untested(session, node))
        self._tests += [test["unique_id"] for node in untested for test in self.manifest.tests_over.get(node.id, ())]
        allowed = self._allowed({*plan.selection} - {node.id for node in done})
        self.outcome.selection = [key for key in plan.selection if key in allowed]
        self.outcome.new_tags = plan.new_tags
        self._later = self._behind_pandas(set(plan.selection))
        return draft

    def _allowed(self, ids: set[str]) -> set[str]:
        """Leaves out the models that this release may not build, and all that is built from those."""
        if self.scope.among is None:
            return ids
        others = ids.intersection(node.id for node in self.manifest.built).difference(self.scope.among)
        return ids - self._downstream(others)

    def _downstream(self, ids: Iterable[str]) -> set[str]:
        return {node.id for node in self.manifest.downstream(ids)}

    def _behind_pandas(self, ids: set[str]) -> set[str]:
        """Gives the pandas assets among these, and those of them that are built from one."""
        return ids & self._downstream(node.id for node in self._nodes(ids) if node.kind == "python")

    def _nodes(self, ids: set[str]) -> list[Node]:
        return [node for node in self.manifest.nodes.values() if node.id in ids]

    def _pin(self, session: Session, chosen: set[str], draft: Session | None) -> None:
        """Begins the run, and makes the sources ready. Those whose tests are due join the chosen."""
        if chosen and not self.request.schema:
            log.info("Building at the cut %s.", self.request.cut)
        if draft:
            session.sources.take_over(draft.sources)
        session.begin()
        switch_storage(session, () if self.request.schema else self.manifest.built)
        for node in (node for node in self.manifest.sources if node.id in chosen and node.materialized == "source"):
            record = session.sources.ensure(node)
            if record.contract and not self.request.schema:
                session.builds.add(measure.measured(session.warehouse, record))
        if draft:
            session.ready(session.sources_read())
            tested = (node for node in self.manifest.sources if node.id in self.manifest.tests_over)
            chosen |= {node.id for node in tested if is_untested(session, node)}
            if chosen.isdisjoint(node.id for node in self.manifest.built):
                session.skip_as_planned(draft)
        session.save()
        for lost in guards.lost_rows(session, chosen):
            self.outcome.fail(lost)

    def _build(self, ids: set[str]) -> Iterator[Event]:
        """Builds in turn the SQL that waits for no pandas asset, and the first pandas asset that is left."""
        waiting, tried = set(ids), set[str]()
        while True:
            waiting -= yield from self._test_frames()
            first = waiting - self._behind_pandas(waiting)
            yield from self._build_sql(self._nodes(first))
            tried |= first
            waiting -= first | guards.held_back(self.session, self._nodes(first), self.outcome.results)
            if unforeseen := self._unforeseen(waiting, tried):
                waiting |= unforeseen
                continue
            if not waiting:
                if self.scope.planned:
                    yield from self._test_frames()
                return
            # Parents come first, so nothing before this one is still waiting.
            frame = self._nodes(waiting)[0]
            self._build_frame(frame)
            tried.add(frame.id)
            waiting -= {frame.id} | guards.held_back(self.session, [frame], {})

    def _test_frames(self) -> Generator[Event, None, set[str]]:
        """Runs the tests that are due on the pandas assets that this run has verified. Gives what they hold back."""
        session, tests = self.session, self.manifest.tests_over
        frames = [node for node in self.manifest.built if node.kind == "python" and node.id not in self._tested_frames]
        frames = [node for node in frames if session.is_done(node) and is_untested(session, node)]
        if not frames:
            return set()
        self._tested_frames |= {node.id for node in frames}
        self._tests += [test["unique_id"] for node in frames for test in tests.get(node.id, ())]
        yield from self._build_sql([])
        return guards.held_back(self.session, frames, self.outcome.results)

    def _unforeseen(self, waiting: set[str], tried: set[str]) -> set[str]:
        """Finds what the plan meant to skip, where a parent changed by more than its SQL says: a float's digit, say.

        What was built from those meanwhile is taken up again.
        """
        if not self.scope.planned or self.outcome.errors:
            return set()
        undone = {node.id for node in self.manifest.built if not self.session.is_done(node)}
        found = self._allowed(undone - self._downstream(waiting)) - tried
        self.outcome.selection += sorted(found.difference(self.outcome.selection))
        return found | (self._downstream(found) & tried)

    def _build_sql(self, nodes: Sequence[Node]) -> Iterator[Event]:
        session, manifest = self.session, self.manifest
        unreconciled = guards.unreconciled(session, nodes)
        for error in unreconciled.values():
            self.outcome.fail(error)
        stopped = self._downstream(unreconciled)
        nodes = [node for node in nodes if node.id not in stopped]
        over = (test["unique_id"] for node in nodes for test in manifest.tests_over.get(node.id, ()))
        due = [key for key in dict.fromkeys([*self._tests, *over]) if key not in self.request.waived]
        unbuilt = {node.id for node in self._nodes(self._later) if not session.is_done(node)}
        unbuilt -= {node.id for node in nodes}
        self._tests = [test["unique_id"] for test in manifest.tests_by_id(due) if tested_by(session, test) & unbuilt]
        tests = manifest.tests_by_id(key for key in due if key not in self._tests)
        is_idle = not tests and all(node.kind == "source" for node in nodes)
        if not is_idle and (left := left_to_dbt(session, nodes, tests)) is not None:
            plain = PlainBuild(session, nodes, tests, left)
            yield from plain.events()
            self.outcome.add_results(plain.results)
            nodes = [node for node in nodes if node.id in plain.left]
            tests = [test for test in tests if test["unique_id"] not in plain.results]
        called = {parent for node in nodes for parent in node.parents}
        entries = [
            *(node.entry for node in nodes if node.kind != "source"),
            *(() if self.request.schema else tests),
            *(entry for key, entry in manifest.data.get("functions", {}).items() if key in called),
        ]
        if entries:
            session.save()
            self._let_go()
            yield from follow_dbt(self.project, self.request, "build", entries, self.outcome, live=self.scope.is_live)
        note_tests(self.session, self.outcome.results)  # dbt may have run only some of a model's tests
        self.session.settle_all()

    def _build_frame(self, node: Node) -> None:
        session = self.session
        record = session.record(node) if session.is_done(node) else None
        is_current = record is not None and not session.builds.behind(record)
        if not is_current and all(map(session.is_done, self.manifest.inputs(node))):
            self._let_go()
            self._tested_frames.discard(node.id)
            try:
                build_frame(self.project, self.request, node)
            except BreadcrumbsError as error:
                self.outcome.fail(str(error), node.id)

    def _conclude(self, session: Session) -> Ending:
        stored = (*self.manifest.sources, *self.manifest.built)
        self.outcome.records = {n.id: record for n in stored if session.is_done(n) and (record := session.record(n))}
        self.outcome.models = session.account()
        self.outcome.captures = captures_of(session.warehouse, self.request.run_id)
        return Ending(session, self.outcome)
