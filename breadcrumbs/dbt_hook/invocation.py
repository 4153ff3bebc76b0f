"""One dbt command in an initialised project: what happens at each of the places that plugin.py wraps."""

import copy
import dataclasses
import datetime as dt
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import MethodType
from typing import Any

import dbt_common.invocation
from dbt.adapters.factory import get_adapter
from dbt.flags import get_flags
from dbt_common.exceptions import DbtRuntimeError

from breadcrumbs import clock
from breadcrumbs.build.code import CUT_VARIABLE
from breadcrumbs.build.request import Request
from breadcrumbs.build.session import Session
from breadcrumbs.build.watched import Part, Watched
from breadcrumbs.build.work import Builder, Work
from breadcrumbs.dbt_hook import nodes, start_hooks, watch
from breadcrumbs.dbt_hook.connection import warehouse_beside
from breadcrumbs.dbt_hook.guard import Guard
from breadcrumbs.digests import hashed
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.ledger.builds import Record
from breadcrumbs.steps import parse, plain_sql
from breadcrumbs.survey import Compiled

Proceed = Callable[..., Any]
BUILDING = ("build", "run", "seed", "snapshot", "retry")
PASSED = ("pass", "warn", "success")
MAY_SEE_CAPSULES = re.compile(r"(?<!count\()\*|\bnatural\b|\bcolumns\s*\(", re.IGNORECASE)


class SomeBatchesFailed(Exception):
    pass


class Invocation:
    session: Session
    builder: Builder

    def __init__(self) -> None:
        self.request = Request.from_environment() or _plain_request()
        # One id names the run in Dagster, in dbt, in the ledger and in every capsule.
        dbt_common.invocation._INVOCATION_ID = self.request.run_id
        self.is_open = False
        self._turn = threading.RLock()  # dbt's threads share one connection of ours
        self._compiled: dict[str, Watched] = {}  # by node id
        self._batched: dict[str, Work] = {}
        self._start_hooks: list[str] = []
        self._hiding = threading.local()

    def variable(self, proceed: Proceed, var: Any, var_name: str, *default: Any, **named: Any) -> Any:
        if var_name != CUT_VARIABLE:
            watch.read_variable(var_name)
            return proceed(var_name, *default, **named)
        if watch.current.watch:
            watch.current.watch.watched.cut = True
        return self.request.cut.isoformat()

    def prepare(self, proceed: Proceed, task: Any) -> None:
        self.builds_models = getattr(get_flags(), "WHICH", "") in BUILDING
        with self._as_dbt_error():
            project = self.project = nodes.open_project(task.config, task.manifest, managed=self.request.managed)
            proceed()
            if self.builds_models:
                nodes.wait_for_inputs(task, project.manifest)
            self.traced = nodes.selected(task, project.settings.select)
        if self.request.schema:
            task.get_hooks_by_type = lambda kind: []  # on-run-start and on-run-end could write anywhere

    def hold_warehouse(self, proceed: Proceed, task: Any, selected: Any) -> Any:
        with ExitStack() as held:
            with self._as_dbt_error():
                if self.builds_models and not self.request.managed:
                    held.enter_context(self.project.lock("build"))
                if self.builds_models:
                    held.enter_context(self.project.lock("dbt"))
                adapter = self.adapter = get_adapter(task.config)
                held.enter_context(nodes.relocate(task.config, task.manifest, self.project, self.request))
                warehouse = held.enter_context(warehouse_beside(self.project, adapter))
                self.session = Session(
                    self.project, warehouse, self.request, writes=self.builds_models, variables=task.config.cli_vars
                )
                if self.builds_models:
                    self.session.require_newest()
            self.builder = Builder(self.session)
            self._hide_capsules_from(adapter)
            parse("select 1", warehouse.dialect, lambda _: None)  # loads the parser while no node is waiting for it
            self.is_open = True
            held.callback(setattr, self, "is_open", False)
            return proceed(selected)

    def operation(self, proceed: Proceed, task: Any, adapter: Any, hook: Any, *arguments: Any) -> str:
        """An on-run-start or on-run-end hook, as it is about to be sent."""
        sql = proceed(adapter, hook, *arguments)
        if not self.is_open:
            return sql
        self._start_hooks += [sql] if "on-run-start" in hook.tags else []
        return self._guard(Watched()).send("post-hook", sql)

    def run_nodes(self, proceed: Proceed, task: Any) -> Any:
        if self.is_open and self.builds_models and not self.request.schema:
            self._after_start_hooks()
        try:
            return proceed()
        finally:
            if self.is_open and self.builds_models:
                with self._turn:
                    self._note_tests({r.node.unique_id for r in task.node_results if r.status in PASSED})
                    self.session.save()

    def _after_start_hooks(self) -> None:
        session = self.session
        self.project.survey.start_settings = start_hooks.effects(self._start_hooks, session.warehouse.dialect)[0]
        if self._start_hooks:
            with self._as_dbt_error():
                session.sources.look_again(session.manifest.sources)

    def compile(self, proceed: Proceed, compiler: Any, node: Any, *arguments: Any, **named: Any) -> Any:
        if not self.is_open:
            return proceed(node, *arguments, **named)
        if self.builds_models:
            with self._turn, self._as_dbt_error():
                reads = self.session.manifest.inputs(nodes.reader(node))
                # A hook that comes first must not settle what it may be about to change.
                self.session.ready(read for read in reads if read.kind == "source" or node.resource_type != "operation")
        watched = Watched()
        with self._watching(watched, "Jinja"):
            compiled = proceed(node, *arguments, **named)
        self._compiled[node.unique_id] = watched
        return compiled

    def build(self, proceed: Proceed, runner: Any, model: Any, manifest: Any) -> Any:
        if not self.is_open:
            return proceed(model, manifest)
        if model.unique_id in self._batched:
            return self._build_batch(proceed, model, manifest)
        work = self._begin(model)
        if work.record.finished:
            return nodes.result(model, work.record)
        with self._ending(work), self._materializing(model, work):
            return proceed(model, manifest)

    def build_batches(self, proceed: Proceed, runner: Any, model: Any, manifest: Any) -> Any:
        """A microbatch model is compiled again for each batch."""
        if not self.is_open:
            return proceed(model, manifest)
        whole = runner.compiler.compile_node(copy.deepcopy(model), manifest, {}, write=False)
        work = self._batched[model.unique_id] = self._begin(whole)
        if work.record.finished:
            return nodes.result(model, work.record)
        with suppress(SomeBatchesFailed), self._ending(work):
            result = proceed(model, manifest)
            if result.status != "success":
                raise SomeBatchesFailed(f"Not every batch was built: {result.message}")
        return result  # which tells `dbt retry` the batches that are left

    def data_test(self, proceed: Proceed, runner: Any, test: Any, manifest: Any) -> Any:
        """A test that compares whole rows must not see capsules."""
        if not self.is_open:
            return proceed(test, manifest)
        with nodes.edited(test, "compiled_code"):
            with self._turn:
                self.session.save()  # views read the ledger
                self._note_compiled(test)
                if MAY_SEE_CAPSULES.search(test.compiled_code):
                    builds = self.session.builds
                    test.compiled_code = plain_sql(parse(test.compiled_code, builds.dialect, builds.table))
            return proceed(test, manifest)

    def unit_test(self, proceed: Proceed, runner: Any, test: Any, manifest: Any) -> Any:
        with self._capsules_hidden():
            return proceed(test, manifest)

    def _note_compiled(self, test: Any) -> None:
        """Under plain dbt there is no survey to say what a test compiles to."""
        watched = self._seen_compiling(test)
        sql = None if watched.asked else hashed(self.project.key, test.compiled_code).forms
        found = Compiled(sql, cut=str(self.request.cut) if watched.cut else None)
        self.project.survey.compiled.setdefault(test.unique_id, found)

    def _seen_compiling(self, node: Any) -> Watched:
        watched = Watched()
        for key in (node.unique_id, *(cte.id for cte in getattr(node, "extra_ctes", ()))):
            watched.absorb(self._compiled.get(key, Watched()))
        return watched

    def _begin(self, model: Any) -> Work:
        node, watched, flags = self.project.manifest.nodes[model.unique_id], self._seen_compiling(model), get_flags()
        with self._turn, self._as_dbt_error():
            traced = self.traced is None or node.id in self.traced
            work = self.builder.begin(node, getattr(model, "compiled_code", None), watched, traced=traced)
            if getattr(flags, "EMPTY", False) or getattr(flags, "SAMPLE", None):
                work.unproven = "dbt built it from only some rows"
            elif node.kind == "seed" and not (self.request.managed or getattr(flags, "FULL_REFRESH", False)):
                edit = work.old and self.session.code.change(node, work.old)
                work.unproven = "dbt put the changed seed into its old table" if edit and edit.certain else None
        if header := node.config.get("sql_header"):
            self._guard(watched, work).send("pre-hook", header)
        return work

    def _build_batch(self, proceed: Proceed, model: Any, manifest: Any) -> Any:
        whole = self._batched[model.unique_id]
        batch = dataclasses.replace(whole, record=whole.record.but(sql=model.compiled_code))
        with self._turn, self._as_dbt_error():
            self.builder.stamp(batch)
        with self._materializing(model, batch):
            return proceed(model, manifest)

    def _guard(self, watched: Watched, work: Work | None = None) -> Guard:
        return Guard(self.session, self.adapter, self._turn, watched, work)

    @contextmanager
    def _watching(self, watched: Watched, part: Part | None, work: Work | None = None) -> Iterator[None]:
        with watch.watching(watch.Watch(watched, part, self._guard(watched, work).send, bool(self.request.schema))):
            yield

    @contextmanager
    def _materializing(self, model: Any, work: Work) -> Iterator[None]:
        with (
            nodes.fitted(model, work, self.session),
            self._capsules_hidden(work.record.sql is None),
            self._watching(work.watched, None, work),
        ):
            yield

    @contextmanager
    def _ending(self, work: Work) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with self._turn:
                self.builder.fail(work, str(error))
            raise
        with self._turn, self._as_dbt_error():
            self.builder.finish(work)

    def _note_tests(self, passed: set[str]) -> None:
        session = self.session
        for key, tests in session.manifest.tests.items():
            node = session.manifest.nodes.get(key)
            record = node and session.record(node)
            if node and record and session.untested(node) and all(test["unique_id"] in passed for test in tests):
                session.builds.add(record.but(tested=session.code.tests_hash(node)))

    def _hide_capsules_from(self, adapter: Any) -> None:
        """A macro that lists an input's columns gets the list that it would get without the product."""
        listed = type(adapter).get_columns_in_relation

        def get_columns_in_relation(adapter: Any, relation: Any) -> list[Any]:
            columns = listed(adapter, relation)
            if not (self.is_open and (getattr(self._hiding, "on", False) or watch.is_users_jinja())):
                return columns
            with self._turn:
                record = self.session.builds.get(watch.relation_of(relation))
            return [column for column in columns if not _is_hidden(column.name, record)]

        adapter.get_columns_in_relation = MethodType(get_columns_in_relation, adapter)

    @contextmanager
    def _capsules_hidden(self, hiding: bool = True) -> Iterator[None]:
        before = getattr(self._hiding, "on", False)
        self._hiding.on = hiding
        try:
            yield
        finally:
            self._hiding.on = before

    @staticmethod
    @contextmanager
    def _as_dbt_error() -> Iterator[None]:
        """dbt prints its own errors without a traceback."""
        try:
            yield
        except BreadcrumbsError as error:
            raise DbtRuntimeError(str(error)) from None


def _plain_request() -> Request:
    cut = (getattr(get_flags(), "VARS", None) or {}).get(CUT_VARIABLE)
    run_id = dbt_common.invocation.get_invocation_id()
    return Request(run_id, dt.date.fromisoformat(str(cut)) if cut else clock.today(), scoped=False, managed=False)


def _is_hidden(name: str, record: Record | None) -> bool:
    return record is not None and name.lower() in map(str.lower, record.hidden)
