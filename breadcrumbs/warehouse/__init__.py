"""The one way to an engine. To add one: subclass Warehouse in a module here, and name it in ENGINES."""

import importlib
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from breadcrumbs.config import ProjectConfig
from breadcrumbs.errors import UsageError
from breadcrumbs.warehouse.base import Row, Warehouse

__all__ = ["ENGINES", "Row", "Warehouse", "adapter_version", "connect", "missing_extra", "require_engine"]

# dbt adapter type -> the module whose `connect(project, read_only, patience)` opens it
ENGINES = {"duckdb": "duckdb_engine", "spark": "spark_engine", "databricks": "databricks_engine"}


def connect(
    project: ProjectConfig, *, read_only: bool = False, patience: float | None = None
) -> AbstractContextManager[Warehouse]:
    require_engine(project)
    module = importlib.import_module(f"{__name__}.{ENGINES[project.adapter]}")
    return module.connect(project, read_only, patience)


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
