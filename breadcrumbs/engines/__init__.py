"""Connects to a project's warehouse. Each engine has a folder here.

`core.py` declares what an engine must offer, `parts.py` what it may, and `base.py` what is built on those.
"""

import importlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from types import ModuleType

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.capabilities import Capabilities
from breadcrumbs.engines.core import Native, Row
from breadcrumbs.engines.parts import TableVersion
from breadcrumbs.errors import UsageError

__all__ = [
    "ENGINES",
    "WRITTEN",
    "Capabilities",
    "Native",
    "Row",
    "TableVersion",
    "Warehouse",
    "adapter_version",
    "capabilities_of",
    "connect",
    "missing_extra",
    "require_engine",
    "sole_builder",
    "write_mark",
]

# dbt's adapter types. Each one's folder has its `CAPABILITIES`, and an `engine.py` with `connect`.
ENGINES = ["duckdb", "spark", "databricks", "postgres"]
WRITTEN = "written"  # touched after each connection that may write, unless the module has a `write_mark` of its own


def capabilities_of(adapter: str) -> Capabilities:
    """Gives what an engine can do, without importing its driver. An adapter that we do not support has the defaults."""
    return importlib.import_module(f"{__name__}.{adapter}").CAPABILITIES if adapter in ENGINES else Capabilities()


@contextmanager
def connect(project: ProjectConfig, *, read_only: bool = False, patience: float | None = None) -> Iterator[Warehouse]:
    engine = _engine(project)
    opened = engine.connect(project, read_only, patience)
    with opened if read_only or hasattr(engine, "write_mark") else _marking(project, opened) as warehouse:
        warehouse.secrets = project.secrets
        yield warehouse


@contextmanager
def sole_builder(project: ProjectConfig) -> Iterator[None]:
    """Keeps the target's other builds out: this machine's, and all others where the engine is a server."""
    engine = _engine(project)
    with project.lock("build"), ExitStack() as held:
        if not capabilities_of(project.adapter).runs_in_process:
            warehouse = held.enter_context(engine.connect(project, False, None))
            held.enter_context(warehouse.turns.sole_builder(project.target))
        yield


def write_mark(project: ProjectConfig) -> object:
    """Changes when this machine may have written to the warehouse. It is found without a connection."""
    if own := getattr(_engine(project), "write_mark", None):
        return own(project)
    path = project.shared_work_dir / WRITTEN
    return path.stat().st_mtime_ns if path.exists() else None


@contextmanager
def _marking(project: ProjectConfig, opened: AbstractContextManager[Warehouse]) -> Iterator[Warehouse]:
    try:
        with opened as warehouse:
            yield warehouse
    finally:
        (project.shared_work_dir / WRITTEN).touch()


def _engine(project: ProjectConfig) -> ModuleType:
    require_engine(project)
    return importlib.import_module(f"{__name__}.{project.adapter}.engine")


def require_engine(project: ProjectConfig) -> None:
    """Raises unless the target is of a supported engine, whose dbt adapter is installed."""
    if project.adapter not in ENGINES:
        raise UsageError(
            f"The target '{project.target}' is {project.adapter}; supported are {', '.join(ENGINES)}. "
            "Plain dbt builds it untraced, and `blast`, `graph` and `check-change` work."
        )
    if not adapter_version(project.adapter):
        raise missing_extra(project.adapter)


def missing_extra(extra: str) -> UsageError:
    return UsageError(f"A {extra} target needs more packages: pip install 'data-breadcrumbs[{extra}]'")


@cache
def adapter_version(adapter: str) -> str | None:
    try:
        return version(f"dbt-{adapter}")
    except PackageNotFoundError:
        return None
