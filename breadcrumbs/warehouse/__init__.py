"""The one way to an engine. To add one: subclass Warehouse in a module here, and name it in ENGINES."""

import importlib
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from breadcrumbs.errors import UsageError
from breadcrumbs.warehouse.base import Row, Warehouse

if TYPE_CHECKING:
    from breadcrumbs.project import Project

__all__ = ["Row", "Warehouse", "connect"]

# dbt adapter type -> the module whose `connect(project, read_only, patience)` opens it
ENGINES = {"duckdb": "duckdb_engine", "spark": "spark_engine", "databricks": "databricks_engine"}


def connect(project: "Project", *, read_only: bool, patience: float | None = None) -> AbstractContextManager[Warehouse]:
    adapter = project.connection.get("type")
    if adapter not in ENGINES:
        raise UsageError(f"The target '{project.target}' is {adapter}; supported are {', '.join(ENGINES)}.")
    return importlib.import_module(f"{__name__}.{ENGINES[adapter]}").connect(project, read_only, patience)
