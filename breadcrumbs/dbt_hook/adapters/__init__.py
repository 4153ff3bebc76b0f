"""What the hook does differently on each of dbt's adapters. No other file of the hook asks which one it is."""

from typing import Any

from breadcrumbs.dbt_hook.adapters.base import AdapterLink
from breadcrumbs.dbt_hook.adapters.duckdb import DuckDBLink
from breadcrumbs.dbt_hook.adapters.postgres import PostgresLink

__all__ = ["AdapterLink", "link_to"]

LINKS: dict[str, type[AdapterLink]] = {"duckdb": DuckDBLink, "postgres": PostgresLink}


def link_to(adapter: Any) -> AdapterLink:
    return LINKS.get(adapter.type(), AdapterLink)(adapter)
