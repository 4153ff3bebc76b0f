"""Acts before and after each node that one dbt command compiles, builds or tests."""

import copy
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dbt.flags import get_flags
from dbt_common.exceptions import CompilationError, DbtRuntimeError

from breadcrumbs.dbt_hook import full_refresh, nodes, start_hooks, watch
from breadcrumbs.dbt_hook.command import Proceed, as_dbt_error, warn
from breadcrumbs.dbt_hook.dropped_views import DroppedViews
from breadcrumbs.dbt_hook.hook_warnings import hooks_that_see_capsules
from breadcrumbs.dbt_hook.operations import Operations
from breadcrumbs.dbt_hook.untraced import blanking
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.survey import Compiled
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.masking.build_errors import safe_error
from breadcrumbs.runs.nodes.data_tests import without_capsules
from breadcrumbs.runs.nodes.entries import fail_build
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.nodes.prepare import stamp
from breadcrumbs.runs.nodes.rebuild import Builder
from breadcrumbs.runs.nodes.storage import switch_storage
from breadcrumbs.runs.progress import send_records
from breadcrumbs.runs.verdicts import note_tests
from breadcrumbs.sql.steps import parse
from breadcrumbs.sql.steps.replace_tables import replace_tables
from breadcrumbs.sql.text import words_in
from breadcrumbs.state.catalog.code import PARTIAL
from breadcrumbs.state.catalog.shared_capsules import drop_unused
from breadcrumbs.state.catalog.watched import Watched, hook_texts
from breadcrumbs.state.ledger.builds import key_of
from breadcrumbs.util.digests import hashed


class SomeBatchesFailed(Exception):
    """Raised where a microbatch model was built only in part."""


class Invocation(Operations):
    """A dbt command, with what we do around each node that it runs."""

    builder: Builder
    dropped: DroppedViews

    def __init__(self) -> None:
        super().__init__()
        self._is_traced = False
        self._compiled: dict[str, Watched] = {}  # by node id
        self._batched: dict[str, NodeBuild] = {}
        self._start_hooks: list[str] = []

    def prepare(self, proceed: Proceed, task: Any) -> None:
        self._is_traced = self.open_project(task)
        proceed()
        if not self._is_traced:
            return
        if self.builds_models:
            nodes.wait_for_inputs(task, self.project.manifest)
        self.traced = nodes.selected(task.graph, task.manifest, self.project.settings.select)
        if isinstance(selector := self.project.settings.track, str):
            self.project.survey.tracked = sorted(nodes.selected(task.graph, task.manifest, selector) or ())
        if self.request.schema and _takes_some_rows():
            raise DbtRuntimeError("A replay needs every row. Unset DBT_EMPTY and DBT_SAMPLE.")

    def project_hooks(self, proceed: Proceed, task: Any, *arguments: Any, **named: Any) -> list[Any]:
        """Leaves on-run-start and on-run-end hooks out of a replay, since they could write anywhere."""
        return [] if self._is_traced and self.request.schema else proceed(*arguments, **named)

    def hold_warehouse(self, proceed: Proceed, task: Any, selected: Any) -> Any:
        if not self._is_traced:
            return proceed(selected)
        with self.open_session(task, writes=self.builds_models, changes=selected if self.builds_models else ()):
            if not self.is_open:
                return proceed(selected)
            self.builder = Builder(self.session)
            self.session.sources.tracker.warn = warn
            built = (node for node in self.project.manifest.built if node.id in selected and self.builds_models)
            with as_dbt_error():
                self.dropped = DroppedViews(self.session, self.link, map(self.session.relation, built))
            parse("select 1", self.session.warehouse.dialect, lambda _: None)  # loads the parser while no node waits
            if self.builds_models and not self.request.schema:
                with as_dbt_error():  # before dbt looks: it would refresh an incremental model that is a view
                    chosen = (node for node in self.project.manifest.built if node.id in selected)
                    switch_storage(self.session, chosen, only_to_inline=True)
                for message in hooks_that_see_capsules(task, selected, self.session, self.traced):
                    warn(message)
            result = proceed(selected)
            if self.session.written and self.builds_models and not self.request.schema:
                with as_dbt_error():
                    self.session.capture_written()
            return result

    def operation(self, proceed: Proceed, task: Any, adapter: Any, hook: Any, *arguments: Any) -> str:
        """Guards an on-run-start or on-run-end hook that is about to be sent."""
        sql = proceed(adapter, hook, *arguments)
        if not self.is_open:
            return sql
        self._start_hooks += [sql] if "on-run-start" in hook.tags else []
        watched = self._seen_compiling(hook)
        sql = self.guard(watched).send("post-hook", sql)
        self.note_writes(watched)
        return sql

    def run_nodes(self, proceed: Proceed, task: Any) -> Any:
        if not (self.is_open and self.builds_models):
            return proceed()
        nodes.follow_deferral(task, self.session.locations)
        if not self.request.schema:
            self._after_start_hooks()
        try:
            return proceed()
        finally:
            results = {
                one.node.unique_id: {"status": one.status, "failures": one.failures} for one in task.node_results
            }
            with self.turn, as_dbt_error():
                self.dropped.restore()
                note_tests(self.session, results)
                self.session.save()
                if not self.request.trial:
                    drop_unused(self.session.warehouse)

    def _after_start_hooks(self) -> None:
        session = self.session
        self.project.survey.start_settings = start_hooks.effects(self._start_hooks, session.warehouse.dialect)[0]
        if self._start_hooks:
            with as_dbt_error():
                session.sources.look_again(session.manifest.sources)

    def compile(self, proceed: Proceed, compiler: Any, node: Any, *arguments: Any, **named: Any) -> Any:
        if not self.is_open or (watch.current.watch and watch.current.watch.incremental is not None):
            return proceed(node, *arguments, **named)
        if self.builds_models:
            with self.turn, as_dbt_error():
                reads = self.session.manifest.inputs(nodes.reader(node))
                self.dropped.restore(map(self.session.relation, reads if node.resource_type != "operation" else ()))
                # A hook that comes first must not settle what it may be about to change.
                self.session.ready(read for read in reads if read.kind == "source" or node.resource_type != "operation")
        watched = Watched()
        with self.watching(watched, "Jinja"):
            compiled = proceed(node, *arguments, **named)
        self._compiled[node.unique_id] = watched
        return compiled

    def build(self, proceed: Proceed, runner: Any, model: Any, manifest: Any) -> Any:
        if self.could_not_connect:
            with as_dbt_error(), blanking(model, self.project.manifest.nodes[model.unique_id], self.link):
                return proceed(model, manifest)
        if not self.is_open:
            return proceed(model, manifest)
        if model.unique_id in self._batched:
            return self._build_batch(proceed, model, manifest)
        work = self._begin(model)
        if work.record.finished:
            return nodes.result(model, work.record.action.upper())
        if work.record.shared:
            return self._build_shared(runner, model, work)
        self._note_full_refresh(runner, model, manifest, work)
        with self._ending(work), self._materializing(model, work):
            return proceed(model, manifest)

    def _note_full_refresh(self, runner: Any, model: Any, manifest: Any, work: NodeBuild) -> None:
        """Keeps what an incremental model's drift is checked against."""
        if work.record.materialized != "incremental" or self.request.schema:
            return
        is_batched = model.config.incremental_strategy == "microbatch"
        work.is_afresh = (
            work.is_afresh or full_refresh.is_full_refresh(model)
        ) and not full_refresh.takes_some_batches()
        if work.record.sql is None or (is_batched and full_refresh.takes_some_batches()):
            return
        if work.is_afresh:
            work.refresh_sql = work.record.sql
        elif sql := full_refresh.refresh_sql(runner, model, manifest, self.guard(afresh := Watched())):
            work.watched.environment |= afresh.environment
            work.watched.called |= afresh.called
            with self.turn:
                record = work.record.but(
                    sql=replace_tables(sql, self.session.warehouse.dialect, self.session.locations.moved)
                )
                is_sound = not is_batched or full_refresh.is_same_in_batches(self.session.builds.query(record))
            work.refresh_sql = record.sql if is_sound else None

    def _build_shared(self, runner: Any, model: Any, work: NodeBuild) -> Any:
        model.build_path = model.get_target_write_path(runner.config.target_path, "run")
        model.write_node(runner.config.project_root, model.build_path, work.sql)
        with self._ending(work), self.turn, as_dbt_error():
            self.builder.materialize(work)
        self.link.cache_as(work.record.relation, "view")
        return nodes.result(model, f"OK {work.record.row_count}", work.record.row_count)

    def build_batches(self, proceed: Proceed, runner: Any, model: Any, manifest: Any) -> Any:
        """Begins and ends a microbatch model, which dbt compiles again for each batch."""
        if not self.is_open:
            return proceed(model, manifest)
        whole = runner.compiler.compile_node(copy.deepcopy(model), manifest, {}, write=False)
        work = self._batched[model.unique_id] = self._begin(whole)
        if work.record.finished:
            return nodes.result(model, work.record.action.upper())
        self._note_full_refresh(runner, model, manifest, work)
        with suppress(SomeBatchesFailed), self._ending(work):
            result = proceed(model, manifest)
            if result.status != "success":
                raise SomeBatchesFailed(f"Not every batch was built: {result.message}")
        return result  # which tells `dbt retry` the batches that are left

    def data_test(self, proceed: Proceed, runner: Any, test: Any, manifest: Any) -> Any:
        if not self.is_open:
            return proceed(test, manifest)
        with nodes.edited(test, "compiled_code", "config"):
            if self.request.schema:  # it reads the close's tables, and leaves the stored failures of the current ones
                test.config.store_failures, test.config.store_failures_as = False, None
                dialect = self.session.warehouse.dialect
                test.compiled_code = replace_tables(test.compiled_code, dialect, self.session.locations.moved)
            with self.turn:
                self.session.save()  # views read the ledger
                self._note_compiled(test)
                self.guard(Watched()).keep_tables(test.compiled_code)
                test.compiled_code = without_capsules(test.compiled_code, self.session.builds, test.depends_on.macros)
            with self._telling_safely(test):
                return proceed(test, manifest)

    @contextmanager
    def _telling_safely(self, node: Any) -> Iterator[None]:
        """Keeps values out of the error of a test or a batch, where we pass dbt's log on."""
        try:
            yield
        except DbtRuntimeError as error:
            ids = node.depends_on.nodes if _may_quote(error) else ()
            secrets = self.project.secrets.of(self._seen_compiling(node).environment)
            with self.turn:
                manifest, sql = self.project.manifest, node.compiled_code
                told = safe_error(self.session.warehouse, manifest, ids, sql, str(error), secrets)
            if self.request.managed and told != str(error):
                raise DbtRuntimeError(told) from None
            raise

    def unit_test(self, proceed: Proceed, runner: Any, test: Any, manifest: Any) -> Any:
        with self.capsules_hidden():
            return proceed(test, manifest)

    def _note_compiled(self, test: Any) -> None:
        """Notes what a test compiled to. Under plain dbt there is no survey to say that."""
        watched = self._seen_compiling(test)
        sql = (
            None if watched.asked else hashed(self.project.key, self.session.code.as_in_main(test.compiled_code)).forms
        )
        found = Compiled(sql, cut=str(self.request.cut) if watched.cut else None)
        self.project.survey.compiled.setdefault(test.unique_id, found)

    def _seen_compiling(self, node: Any) -> Watched:
        watched = Watched()
        for key in (node.unique_id, *(cte.id for cte in getattr(node, "extra_ctes", ()))):
            watched.absorb(self._compiled.get(key, Watched()))
        return watched

    def _begin(self, model: Any) -> NodeBuild:
        node, watched, flags = self.project.manifest.nodes[model.unique_id], self._seen_compiling(model), get_flags()
        shared = [read.relation for read in map(self.session.record, self.session.inputs(node)) if read and read.shared]
        self.link.let_go_of([self.session.relation(node), *shared], committing_writes=True)  # its Jinja read them
        with self.turn, as_dbt_error():
            traced = self.traced is None or node.id in self.traced
            self._look_at_old_relation(node)
            work = self.builder.begin(node, getattr(model, "compiled_code", None), watched, traced=traced)
            if _takes_some_rows():
                work.unproven = PARTIAL
            elif node.kind == "seed" and not (self.request.managed or getattr(flags, "FULL_REFRESH", False)):
                edit = work.old and self.session.code.change(node, work.old)
                work.unproven = "dbt put the changed seed into its old table" if edit and edit.certain else None
            if work.record.finished:
                send_records(self.session)
        return work

    def _look_at_old_relation(self, node: Node) -> None:
        relation = self.session.relation(node)
        if node.materialized == "view":  # which may be skipped
            self.dropped.restore([relation])
        self.dropped.forget(relation)
        if self.link.cached_kind(relation) in ("view", "materialized_view"):
            self.builder.found_as_views.add(key_of(relation))

    def _is_to_make_anew(self, work: NodeBuild) -> bool:
        """Whether a materialized view needs a full refresh. Plain dbt drops one with its parent, and we may not."""
        record = work.record
        if self.link.cached_kind(record.relation) != "materialized_view" or work.sql is None:
            return False
        if record.materialized != "materialized_view":
            return record.materialized == "incremental"
        with self.turn, as_dbt_error():
            return self.session.warehouse.dependents.keeps_another_query(record.relation, work.sql)

    def _keep_tables_for_hooks(self, work: NodeBuild) -> None:
        """Makes ordinary tables of the inputs that a post-hook names, before dbt's transaction locks their views."""
        if self.link.locks_what_it_reads:
            words = words_in(" ".join(hook_texts(work.node.config, "post-hook")))
            for read in self.session.builds.upstream(work.record):
                if {read.name.lower(), read.relation.name.lower()} & words:
                    self.guard(work.watched, work).make_table(read.relation)

    def _build_batch(self, proceed: Proceed, model: Any, manifest: Any) -> Any:
        whole = self._batched[model.unique_id]
        batch = dataclasses.replace(whole, record=whole.record.but(sql=model.compiled_code))
        with self.turn, as_dbt_error():
            stamp(self.session, batch)
        with self._telling_safely(model), self._materializing(model, batch):
            return proceed(model, manifest)

    @contextmanager
    def _materializing(self, model: Any, work: NodeBuild) -> Iterator[None]:
        self._keep_tables_for_hooks(work)
        anew = self._is_to_make_anew(work)
        with (
            nodes.fitted(model, work, self.session),
            self.capsules_hidden(work.record.sql is None),
            self.watching(work.watched, None, work),
        ):
            model.config.full_refresh = True if anew else model.config.full_refresh
            if header := model.config.get("sql_header"):
                model.config["sql_header"] = self.guard(work.watched, work).send("pre-hook", header)
            yield

    @contextmanager
    def _ending(self, work: NodeBuild) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with self.turn, as_dbt_error():
                told = fail_build(self.session, work, str(error), may_quote=_may_quote(error))
            if self.request.managed and told != str(error) and not isinstance(error, SomeBatchesFailed):
                raise DbtRuntimeError(told) from None
            raise
        with self.turn, as_dbt_error():
            self.builder.finish(work)
            send_records(self.session)


def _may_quote(error: Exception) -> bool:
    """Whether it may be an engine's error, and not Jinja's or one in our own words."""
    is_ours = isinstance(error.__context__, BreadcrumbsError) and not isinstance(error.__context__, EngineError)
    return not (is_ours or isinstance(error, CompilationError | SomeBatchesFailed))


def _takes_some_rows() -> bool:
    return bool(getattr(get_flags(), "EMPTY", False) or getattr(get_flags(), "SAMPLE", None))
