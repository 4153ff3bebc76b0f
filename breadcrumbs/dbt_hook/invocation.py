"""One dbt command in an initialised project: what happens at each of the places that plugin.py wraps."""

import datetime as dt
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dbt_common.invocation
from dbt.adapters.factory import get_adapter
from dbt.flags import get_flags
from dbt_common.exceptions import DbtRuntimeError

from breadcrumbs import clock
from breadcrumbs.build.code import CUT_VARIABLE
from breadcrumbs.build.request import Request
from breadcrumbs.build.session import Session
from breadcrumbs.build.work import Builder, Work
from breadcrumbs.dbt_hook import nodes
from breadcrumbs.dbt_hook.connection import warehouse_beside
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.ledger.builds import Record
from breadcrumbs.project import Project
from breadcrumbs.sqltext import Relation
from breadcrumbs.steps import parse, plain_sql

Proceed = Callable[..., Any]
BUILDING = ("build", "run", "seed", "snapshot", "retry")
PASSED = ("pass", "warn", "success")
MAY_SEE_CAPSULES = re.compile(r"(?<!count\()\*|\bnatural\b|\bcolumns\s*\(", re.IGNORECASE)


class Invocation:
    session: Session
    builder: Builder

    def __init__(self, directory: Path) -> None:
        flags = get_flags()
        self.directory = directory
        self.builds_models = getattr(flags, "WHICH", "") in BUILDING
        cut = (getattr(flags, "VARS", None) or {}).get(CUT_VARIABLE)
        self.request = Request.from_environment() or Request(
            run_id=dbt_common.invocation.get_invocation_id(),
            cut=dt.date.fromisoformat(str(cut)) if cut else clock.today(),
            scoped=False,
            managed=False,
        )
        # One id names the run in Dagster, in dbt, in the ledger and in every capsule.
        dbt_common.invocation._INVOCATION_ID = self.request.run_id
        self.is_open = False
        self._turn = threading.RLock()  # dbt's threads share one connection of ours
        self._thread = threading.local()
        self._batched: dict[str, Work] = {}

    def variable(self, proceed: Proceed, var: Any, name: str, *default: Any, **named: Any) -> Any:
        return self.request.cut.isoformat() if name == CUT_VARIABLE else proceed(name, *default, **named)

    def prepare(self, proceed: Proceed, task: Any) -> None:
        os.environ["DBT_PROFILES_DIR"] = str(get_flags().PROFILES_DIR)
        with self._as_dbt_error():
            project = self.project = Project(self.directory, task.config.target_name)
            project.manifest = nodes.manifest_of(task.manifest).with_python_assets(project.settings.python_assets)
            nodes.wait_for_makers(task, project.manifest)
            proceed()
            self.traced = nodes.selected(task, project.settings.select)
            nodes.relocate(task, project, self.request)

    def hold_warehouse(self, proceed: Proceed, task: Any, selected: Any) -> Any:
        with ExitStack() as held:
            with self._as_dbt_error():
                if self.builds_models and not self.request.managed:
                    held.enter_context(self.project.lock("build"))
                if self.builds_models:
                    held.enter_context(self.project.lock("dbt"))
                adapter = get_adapter(task.config)
                warehouse = held.enter_context(warehouse_beside(self.project, adapter))
                self.session = Session(
                    self.project, warehouse, self.request, writes=self.builds_models, variables=task.config.cli_vars
                )
                if self.builds_models:
                    self.session.require_newest()
            if any(node.resource_type == "operation" for node in task.manifest.nodes.values()):
                self.session.sources.look_again()
            self.builder = Builder(self.session)
            self._hide_capsules_from(adapter)
            parse("select 1", warehouse.dialect, lambda _: None)  # loads the parser while no node is waiting for it
            self.is_open = True
            held.callback(setattr, self, "is_open", False)
            return proceed(selected)

    def run_nodes(self, proceed: Proceed, task: Any) -> Any:
        try:
            return proceed()
        finally:
            if self.is_open and self.builds_models:
                with self._turn:
                    self._note_tests({r.node.unique_id for r in task.node_results if r.status in PASSED})
                    self.session.save()

    def compile(self, proceed: Proceed, compiler: Any, node: Any, *arguments: Any, **named: Any) -> Any:
        if self.is_open and self.builds_models:
            with self._turn, self._as_dbt_error():
                self.session.ready_inputs(nodes.reader(node))
        with self._capsules_hidden():
            return proceed(node, *arguments, **named)

    def build(self, proceed: Proceed, runner: Any, model: Any, manifest: Any) -> Any:
        if not self.is_open:
            return proceed(model, manifest)
        if model.unique_id in self._batched:
            return self._build_batch(proceed, model, manifest)
        work = self._begin(model, nodes.sql_of(model))
        if work.record.finished:
            return nodes.result(model, work.record)
        nodes.fit(model, work, self.session)
        with self._ending(work), self._capsules_hidden(work.record.sql is None):
            return proceed(model, manifest)

    def build_batches(self, proceed: Proceed, runner: Any, model: Any, manifest: Any) -> Any:
        """A microbatch model is compiled again for each batch."""
        if not self.is_open:
            return proceed(model, manifest)
        with self._capsules_hidden():
            sql = runner.compiler.compile_node(model, manifest, {}).compiled_code
        work = self._batched[model.unique_id] = self._begin(model, sql)
        if work.record.finished:
            return nodes.result(model, work.record)
        with self._ending(work):
            result = proceed(model, manifest)
            if result.status != "success":
                raise DbtRuntimeError(f"Not every batch was built: {result.message}")
            return result

    def data_test(self, proceed: Proceed, runner: Any, test: Any, manifest: Any) -> Any:
        """A test that compares whole rows must not see capsules."""
        if self.is_open:
            with self._turn:
                self.session.save()  # views read the ledger
                if MAY_SEE_CAPSULES.search(test.compiled_code):
                    builds = self.session.builds
                    test.compiled_code = plain_sql(parse(test.compiled_code, builds.dialect, builds.table))
        return proceed(test, manifest)

    def unit_test(self, proceed: Proceed, runner: Any, test: Any, manifest: Any) -> Any:
        with self._capsules_hidden():
            return proceed(test, manifest)

    def _begin(self, model: Any, sql: str | None) -> Work:
        node = self.project.manifest.nodes[model.unique_id]
        with self._turn, self._as_dbt_error():
            work = self.builder.begin(node, sql, traced=self.traced is None or node.id in self.traced)
        if getattr(get_flags(), "EMPTY", False) or getattr(get_flags(), "SAMPLE", None):
            work.record = work.record.but(code_hash="only some rows")  # so the next run builds it
        return work

    def _build_batch(self, proceed: Proceed, model: Any, manifest: Any) -> Any:
        whole = self._batched[model.unique_id]
        batch = Work(whole.node, whole.options, whole.decision, whole.old, whole.record.but(sql=model.compiled_code))
        with self._turn, self._as_dbt_error():
            self.builder.stamp(batch)
        nodes.fit(model, batch, self.session)
        return proceed(model, manifest)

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

        def get_columns_in_relation(relation: Any) -> list[Any]:
            columns = listed(adapter, relation)
            if not (self.is_open and getattr(self._thread, "hiding", False) and hasattr(relation, "identifier")):
                return columns
            with self._turn:
                record = self.session.builds.get(
                    Relation(relation.schema or "", relation.identifier, relation.database)
                )
            return [column for column in columns if not _is_hidden(column.name, record)]

        adapter.get_columns_in_relation = get_columns_in_relation

    @contextmanager
    def _capsules_hidden(self, hiding: bool = True) -> Iterator[None]:
        before = getattr(self._thread, "hiding", False)
        self._thread.hiding = hiding
        try:
            yield
        finally:
            self._thread.hiding = before

    @staticmethod
    @contextmanager
    def _as_dbt_error() -> Iterator[None]:
        """dbt prints its own errors without a traceback."""
        try:
            yield
        except BreadcrumbsError as error:
            raise DbtRuntimeError(str(error)) from None


def _is_hidden(name: str, record: Record | None) -> bool:
    return record is not None and name.lower() in map(str.lower, record.hidden)
