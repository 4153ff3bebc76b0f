"""Every place where dbt's own code is wrapped. A project without breadcrumbs.yml goes straight through.

These are dbt internals. tests/dbt/test_hook.py pins them, and pyproject.toml caps dbt's version.
"""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt.flags import get_flags
from dbt.plugins.manager import dbtPlugin

if TYPE_CHECKING:
    from breadcrumbs.dbt_hook.invocation import Invocation


class Breadcrumbs(dbtPlugin):
    invocation: "Invocation | None" = None  # one process may run dbt several times, on several projects

    def initialize(self) -> None:
        Breadcrumbs.invocation = None
        directory = Path(getattr(get_flags(), "PROJECT_DIR", None) or os.getcwd())
        if (directory / "breadcrumbs.yml").exists():
            from breadcrumbs.dbt_hook.invocation import Invocation

            _wrap_dbt()
            Breadcrumbs.invocation = Invocation(directory)


@functools.cache
def _wrap_dbt() -> None:
    from dbt.compilation import Compiler
    from dbt.context.base import Var
    from dbt.task.compile import CompileTask
    from dbt.task.run import MicrobatchModelRunner, ModelRunner
    from dbt.task.test import TestRunner

    _wrap(Var, "__call__", "variable")
    _wrap(CompileTask, "_runtime_initialize", "prepare")
    _wrap(CompileTask, "execute_with_hooks", "hold_warehouse")
    _wrap(CompileTask, "execute_nodes", "run_nodes")
    _wrap(Compiler, "_compile_code", "compile")
    _wrap(ModelRunner, "execute", "build")
    _wrap(MicrobatchModelRunner, "execute", "build_batches")
    _wrap(TestRunner, "execute_data_test", "data_test")
    _wrap(TestRunner, "execute_unit_test", "unit_test")


def _wrap(owner: type, name: str, handler: str) -> None:
    """The Invocation's method gets dbt's own method, bound, then its object and arguments."""
    original: Callable[..., Any] = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(self: Any, *arguments: Any, **named: Any) -> Any:
        if Breadcrumbs.invocation is None:
            return original(self, *arguments, **named)
        return getattr(Breadcrumbs.invocation, handler)(functools.partial(original, self), self, *arguments, **named)

    setattr(owner, name, wrapped)
