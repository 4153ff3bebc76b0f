"""Wraps the methods of dbt's and Jinja's classes. A project without breadcrumbs.yml goes straight through.

Two more are wrapped on the adapter itself, by `Command` and `PostgresLink`.
These are dbt internals. tests/dbt_hook/ pins them, and pyproject.toml caps dbt's version.
"""

import functools
import os
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt.flags import get_flags
from dbt.plugins.manager import dbtPlugin
from dbt_common.exceptions import DbtRuntimeError

if TYPE_CHECKING:
    from breadcrumbs.dbt_hook.invocation import Invocation


class Breadcrumbs(dbtPlugin):
    """The plugin that dbt loads at its start."""

    invocation: "Invocation | None" = None  # one process may run dbt several times, on several projects

    def initialize(self) -> None:
        Breadcrumbs.invocation = None
        directory = Path(getattr(get_flags(), "PROJECT_DIR", None) or os.getcwd())
        if (directory / "breadcrumbs.yml").exists():
            try:
                from breadcrumbs.dbt_hook.invocation import Invocation

                wrap_dbt()
            except (AttributeError, ImportError) as error:
                raise DbtRuntimeError(
                    f"Data Breadcrumbs cannot hook into dbt {version('dbt-core')} ({error}), and would build untraced. "
                    "Install dbt-core 1.11 or 1.12, or take breadcrumbs.yml out of the project."
                ) from None
            Breadcrumbs.invocation = Invocation()


@functools.cache
def wrap_dbt() -> None:
    from dbt.compilation import Compiler
    from dbt.context.base import Var
    from dbt.graph.selector_methods import QualifiedNameSelectorMethod
    from dbt.task.clone import CloneRunner, CloneTask
    from dbt.task.compile import CompileTask
    from dbt.task.retry import RetryTask
    from dbt.task.run import MicrobatchModelRunner, ModelRunner, RunTask
    from dbt.task.run_operation import RunOperationTask
    from dbt.task.test import TestRunner

    _wrap(Var, "__call__", "variable")
    _wrap(QualifiedNameSelectorMethod, "search", "select")
    _wrap(CompileTask, "_runtime_initialize", "prepare")
    _wrap(CompileTask, "execute_with_hooks", "hold_warehouse")
    _wrap(CompileTask, "execute_nodes", "run_nodes")
    _wrap(RunTask, "get_hooks_by_type", "project_hooks")
    _wrap(RunTask, "get_hook_sql", "operation")
    _wrap(Compiler, "_compile_code", "compile")
    _wrap(ModelRunner, "execute", "build")
    _wrap(MicrobatchModelRunner, "execute", "build_batches")
    _wrap(TestRunner, "execute_data_test", "data_test")
    _wrap(TestRunner, "execute_unit_test", "unit_test")
    _wrap(RetryTask, "run", "retry")
    _wrap(CloneTask, "execute_with_hooks", "hold_for_cloning")
    _wrap(CloneRunner, "execute", "clone")
    _wrap(RunOperationTask, "_run_unsafe", "run_operation")
    _wrap_jinja()


def _wrap(owner: type, name: str, handler: str) -> None:
    """Sends calls to a method of the Invocation, which gets dbt's own method, bound, then its object and arguments."""
    original: Callable[..., Any] = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(self: Any, *arguments: Any, **named: Any) -> Any:
        if Breadcrumbs.invocation is None:
            return original(self, *arguments, **named)
        return getattr(Breadcrumbs.invocation, handler)(functools.partial(original, self), self, *arguments, **named)

    setattr(owner, name, wrapped)


def _wrap_jinja() -> None:
    """Has Jinja report its calls and look-ups, in a thread that is being watched."""
    import jinja2.defaults
    from dbt_common.clients.jinja import CallableMacroGenerator, MacroFuzzEnvironment
    from jinja2.runtime import Context

    from breadcrumbs.dbt_hook import watch

    call, call_macro = MacroFuzzEnvironment.call, CallableMacroGenerator.call_macro

    def watched_call(environment: Any, context: Any, called: Any, /, *arguments: Any, **named: Any) -> Any:
        if watch.current.watch is None:
            return call(environment, context, called, *arguments, **named)
        return watch.call(functools.partial(call, environment, context, called), called, arguments, named)

    def watched_macro(generator: Any, /, *arguments: Any, **named: Any) -> Any:
        return watch.call_macro(functools.partial(call_macro, generator), generator, arguments, named)

    def noting(original: Callable[..., Any], note: Callable[..., None]) -> Callable[..., Any]:
        @functools.wraps(original)
        def noted(*arguments: Any) -> Any:
            note(arguments[-1])
            return original(*arguments)

        return noted

    replacements: list[tuple[type, str, Any]] = [
        (MacroFuzzEnvironment, "call", watched_call),
        (CallableMacroGenerator, "call_macro", watched_macro),
        (Context, "resolve_or_missing", noting(Context.resolve_or_missing, watch.read_name)),
        # `context.run_started_at` and `builtins['run_started_at']`
        (MacroFuzzEnvironment, "getattr", noting(MacroFuzzEnvironment.getattr, watch.read_name)),
        (MacroFuzzEnvironment, "getitem", noting(MacroFuzzEnvironment.getitem, watch.read_name)),
    ]
    for owner, name, replacement in replacements:
        setattr(owner, name, replacement)
    filters = jinja2.defaults.DEFAULT_FILTERS
    filters["random"] = noting(filters["random"], lambda _: watch.note("reads chance"))
