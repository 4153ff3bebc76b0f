"""Parses a project, compiles all of it that needs no warehouse, and writes the survey. It runs as a program."""

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from dbt.adapters.factory import FACTORY
from dbt.cli.main import dbtRunner
from dbt.compilation import Compiler
from dbt.context.providers import generate_runtime_model_context
from dbt.flags import get_flags

from breadcrumbs.dbt_hook import nodes, start_hooks
from breadcrumbs.dbt_hook.plugin import Breadcrumbs, wrap_dbt
from breadcrumbs.dbt_hook.watch import Watch, watching
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.survey import Compiled
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project
from breadcrumbs.runs.nodes.side_inputs import side_inputs
from breadcrumbs.runs.request import Request
from breadcrumbs.state.catalog.declared_code import DBT_PACKAGES
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.catalog.watched import HOOKS, Watched, hook_texts
from breadcrumbs.util import clock
from breadcrumbs.util.digests import hashed
from breadcrumbs.util.jsontext import to_json


def main() -> None:
    """Takes the arguments of `dbt parse`."""
    config, manifest = _parse()
    try:
        compiler = Surveyor(nodes.open_project(config, manifest), config, manifest)
    except BreadcrumbsError as error:
        sys.exit(str(error))
    Path(get_flags().TARGET_PATH, "survey.json").write_text(to_json(compiler.survey_all()), encoding="utf-8")
    if compiler.config_moves:  # a run that used this parse would have today's cut and this moment in that config
        Path(get_flags().TARGET_PATH, "partial_parse.msgpack").unlink(missing_ok=True)


def main_for_lineage() -> None:
    """Writes each model's SQL instead, on any adapter. An incremental model has that of its first build too."""
    compiler = OfflineCompiler(*_parse())
    models = (node for node in compiler.manifest.nodes.values() if node.resource_type in ("model", "snapshot"))
    branches = {
        node.unique_id: [
            compiler.compiled(node, later) for later in sorted({False, node.config.materialized == "incremental"})
        ]
        for node in models
    }
    Path(get_flags().TARGET_PATH, "compiled.json").write_text(to_json(branches), encoding="utf-8")


def _parse() -> tuple[Any, Any]:
    parsed = dbtRunner().invoke(sys.argv[1:])
    if not parsed.success:
        sys.exit(1)  # dbt has said why
    adapter: Any = next(iter(FACTORY.adapters.values()))
    return adapter.config, parsed.result


class OfflineCompiler:
    """Compiles with the adapter out of reach."""

    def __init__(self, config: Any, manifest: Any) -> None:
        self.config, self.manifest = config, manifest
        self.environment: set[str] = set()
        self.config_moves = False  # some Jinja may set its config, which dbt does as it parses, by the cut or the clock
        wrap_dbt()
        if Breadcrumbs.invocation:
            Breadcrumbs.invocation.request = Request()

    def compiled(self, entry: Any, incremental: bool) -> dict[str, Any]:
        """Returns what compiling adds to a node in manifest.json."""
        entry = self._compile_node(entry, Watched(), incremental)
        return {"compiled_code": entry.compiled_code, "extra_ctes": [cte.to_dict() for cte in entry.extra_ctes]}

    def _compile(self, entry: Any, watched: Watched, incremental: bool = False) -> str | None:
        return self._compile_node(entry, watched, incremental).compiled_code

    def _compile_node(self, entry: Any, watched: Watched, incremental: bool) -> Any:
        entry, flagged = copy.deepcopy(entry), Watched()
        compile_node = Compiler(self.config).compile_node

        def on_config() -> None:
            self.config_moves |= flagged.cut or bool(flagged.unsteady)

        watch = Watch(flagged, "Jinja", None, incremental=incremental, on_config=on_config)
        self._offline(watch, compile_node, entry, self.manifest, {}, False)
        if flagged.failed:  # the rest of its Jinja was not seen
            on_config()
        if flagged.asked or flagged.cut or flagged.environment:
            # dbt compiles an ephemeral model once. What this one does must be seen in each of its readers.
            for other in (other for other in self.manifest.nodes.values() if other.is_ephemeral_model):
                other.compiled, other.extra_ctes_injected, other.extra_ctes = False, False, []
        watched.absorb(flagged)
        return entry

    def _offline(self, watch: Watch, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with watching(watch):
                return function(*arguments)
        except Exception:  # it asked for the warehouse, or is at fault: a run will compile it, and say which
            watch.watched.asked = watch.watched.failed = True
            return None
        finally:
            self.environment |= watch.watched.environment


class Surveyor(OfflineCompiler):
    """Compiles every node that needs no warehouse, and gathers the results."""

    def __init__(self, project: Project, config: Any, manifest: Any) -> None:
        super().__init__(config, manifest)
        self.project, self.survey, self.dialect = project, project.survey, project.adapter
        self.locations = Locations(project.manifest, self.dialect, project.settings.ledger_schema)
        self.names = {node.relation.name.lower(): node for node in project.manifest.nodes.values()}
        self.environment = set(self.survey.parsed_environment)

    def survey_all(self) -> Any:
        self._package_settings()
        self.survey.warnings_fail = bool(get_flags().WARN_ERROR or get_flags().WARN_ERROR_OPTIONS.error)
        if isinstance(selector := self.project.settings.track, str):
            graph = Compiler(self.config).compile(self.manifest, write=False)
            self.survey.tracked = sorted(nodes.selected(graph, self.manifest, selector) or ())
        with nodes.relocate(self.config, self.manifest, self.locations, Request()):
            self._compile_all()
        self.survey.environment = sorted(self.environment)
        own = (node for node in self.manifest.nodes.values() if node.package_name == self.config.project_name)
        models = (node for node in own if node.resource_type == "model" and node.language == "sql")
        self.survey.model_files = [node.original_file_path for node in models]
        return self.survey

    def _compile_all(self) -> None:
        for node in self.project.manifest.built:
            if node.kind != "python":
                self.survey.compiled[node.id] = self._model(node)
        for test in (node for node in self.manifest.nodes.values() if node.resource_type == "test"):
            self.survey.compiled[test.unique_id] = self._test(test)
        self._start_hooks()
        self._hook_targets()

    def _package_settings(self) -> None:
        """Notes the environment variables that the packages' dbt_project.yml read, of which dbt keeps no list."""
        watched, packages = Watched(), self.config.load_dependencies().items()
        with watching(Watch(watched, None, None)):
            for name, package in packages:
                if name not in (*DBT_PACKAGES, self.config.project_name):
                    self.config.new_project(package.project_root)
        self.environment |= watched.environment
        self.survey.parsed_environment = sorted(self.environment)

    def _model(self, node: Node) -> Compiled:
        entry, watched, in_hooks = self.manifest.nodes[node.id], Watched(), Watched()
        builds = () if node.kind == "seed" else (False, True) if node.materialized == "incremental" else (False,)
        texts = [self._compile(entry, watched, incremental) for incremental in builds]
        for part in HOOKS:
            for text in hook_texts(node.config, part):
                render = generate_runtime_model_context(entry, self.config, self.manifest)["render"]
                in_hooks.hooks[text] = self._offline(Watch(in_hooks, part, None), render, text) or ""
        self._note_named(node, texts if node.entry.get("language") == "sql" else (), in_hooks)
        watched.cut |= in_hooks.cut
        hooks = None if in_hooks.asked else hashed(self.project.key, in_hooks.rendered(node.config)).forms
        values = (self.project.environment.get(name, "") for name in self.environment)
        is_kept = not (watched.asked or watched.cut or watched.environment or hashed(b"", texts, values).secret)
        branches = [text or "" for text in texts if is_kept]
        return dataclasses.replace(self._compiled(watched, texts, hooks), branches=branches)

    def _test(self, test: Any) -> Compiled:
        from breadcrumbs.sql.steps.statements import read_statements

        watched, known = Watched(), self.project.manifest.stored(test.depends_on.nodes)
        text = self._compile(test, watched)
        statements = read_statements(text or "", self.dialect)
        volatile = watched.asked or any(
            statement.kind != "query"
            or statement.volatile
            or statement.outside
            or any(self.locations.node_at(name.relation) not in known for name in statement.reads)
            for statement in statements
        )
        kept = None if volatile or watched.cut or watched.environment else text
        return dataclasses.replace(self._compiled(watched, [text]), volatile=volatile, text=kept)

    def _compiled(self, watched: Watched, texts: Sequence[str | None], hooks: Sequence[str] | None = None) -> Compiled:
        sql = None if watched.asked else [form for text in texts for form in hashed(self.project.key, text).forms]
        return Compiled(sql, hooks, str(clock.today()) if watched.cut else None)

    def _note_named(self, node: Node, texts: Iterable[str | None], in_hooks: Watched) -> None:
        """Notes the project's tables that it reads and dbt does not know that it does."""
        from breadcrumbs.sql.steps.statements import read_statements

        known = {node.id, *(read.id for read in self.project.manifest.inputs(node))}
        others = [name for name, other in self.names.items() if other.id not in known]
        shared = len(self.names) < len(self.project.manifest.nodes)  # two schemas have a table of one name
        for text in filter(None, texts):
            lower = text.lower()
            if shared or any(name in lower for name in others):
                in_hooks.statements += [("Jinja", statement) for statement in read_statements(text, self.dialect)]
        for text in in_hooks.hooks.values():
            in_hooks.statements += [("post-hook", statement) for statement in read_statements(text, self.dialect)]
        if found := {read.id for _, read in side_inputs(node, in_hooks, self.locations.node_at).read} - known:
            self.survey.named[node.id] = sorted(found)

    def _start_hooks(self) -> None:
        watched = Watched()
        texts = [self._compile(hook, watched) or "" for hook in start_hooks.in_order(self.config, self.manifest)]
        settings, writes = start_hooks.effects(texts, self.dialect)
        self.survey.start_settings = (
            None if watched.failed or (settings and (watched.asked or watched.cut)) else settings
        )
        self.survey.start_writes = writes or watched.failed

    def _hook_targets(self) -> None:
        hooks = (node for node in self.manifest.nodes.values() if node.resource_type == "operation")
        texts = [self._compile(hook, Watched()) or "" for hook in hooks]
        written = map(self.locations.node_at, start_hooks.targets(texts, self.dialect))
        self.survey.hook_targets = sorted({node.id for node in written if node and node.kind != "source"})
        self.survey.hooks_export = start_hooks.copy_rows(texts, self.dialect)
