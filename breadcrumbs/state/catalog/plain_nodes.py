"""Tells where dbt would do no more with a node than run its SQL, so that we can do the same without dbt."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.declared_code import DBT_PACKAGES, filled, undispatched

# Settings that the stock materializations of tables, views and tests do not read, or that are in the compiled SQL.
IDLE_SETTINGS = (
    *("enabled", "alias", "schema", "database", "tags", "meta", "group", "static_analysis", "materialized", "docs"),
    *("access", "freshness", "event_time", "quoting", "full_refresh", "on_configuration_change", "on_error"),
    *("unique_key", "incremental_strategy", "on_schema_change", "batch_size", "lookback", "begin", "where", "severity"),
)
DEFAULTS = {"fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0", "contract": {"alias_types": True}}
SAID = {"pre-hook": "hooks", "post-hook": "hooks", "contract": "an enforced contract", "grants": "grants"}
# dbt's macros that have done their work once a node is compiled.
COMPILED_IN = re.compile(r"generate_(schema|alias|database)_name|test_\w+|get_where_subquery")
OTHER_CONNECTIONS = ("plugins", "remote", "is_ducklake")  # settings of a target whose tables only dbt reaches


class PlainNodes:
    """Says of each node why it needs dbt, if it does."""

    def __init__(self, project: ParsedProject, warehouse: Warehouse) -> None:
        self.project = project
        self.warehouse = warehouse

    def why_not(self, entry: Mapping[str, Any]) -> str | None:
        """Why dbt may do more with a model or a test, given as in manifest.json."""
        config = entry.get("config") or {}
        if entry.get("language") != "sql":
            return "it is not SQL"
        if config.get("materialized") not in ("table", "view", "test"):
            return f"it runs its own materialization ({config.get('materialized')})"
        defaults = DEFAULTS | self.warehouse.settings.default_config()
        for name, value in _switched_on(config).items():
            if name not in IDLE_SETTINGS and value != defaults.get(name):
                return f"it has {SAID.get(name, f'the setting {name}')}"
        if setting := next(filter(self.project.connection.get, OTHER_CONNECTIONS), None):
            return f"the target has the setting {setting}"
        if not self.warehouse.catalog.is_own_catalog(entry["database"]):
            return "it is in another database"
        return self.replaced_macro(entry)

    def replaced_macro(self, entry: Mapping[str, Any]) -> str | None:
        replacing = (macro for package, macro in self._replaced if package in (None, entry.get("package_name")))
        return next((f"the project replaces dbt's macro {macro}" for macro in replacing), None)

    @cached_property
    def _replaced(self) -> list[tuple[str | None, str]]:
        """dbt's macros that another stands in for, each with the one package where it does, or None for all."""
        data = self.project.manifest.data
        macros = [key.split(".", 2)[1:] for key in data["macros"]]
        stock = {undispatched(name) for package, name in macros if package in DBT_PACKAGES}
        searched = (
            rule["search_order"]
            for rule in self.project.survey.dispatch or ()
            if rule["macro_namespace"] in DBT_PACKAGES
        )
        everywhere = {
            data.get("metadata", {}).get("project_name"),
            *(package for order in searched for package in order),
        }
        return [
            (None if package in everywhere or name.startswith("materialization_") else package, undispatched(name))
            for package, name in macros
            if package not in DBT_PACKAGES
            and undispatched(name) in stock
            and not COMPILED_IN.fullmatch(undispatched(name))
        ]


def _switched_on(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested = {name: _switched_on(value) if isinstance(value, Mapping) else value for name, value in settings.items()}
    return {name: value for name, value in filled(nested).items() if value is not False}
