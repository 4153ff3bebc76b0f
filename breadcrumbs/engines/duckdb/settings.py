"""Keeps a DuckDB connection's time zone and other settings in step with dbt's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.parts import SessionSettings
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import literal

# The settings of a target that `connect` applies as dbt does, or that change no result.
APPLIED = ("type", "path", "database", "schema", "threads", "settings", "config_options", "keep_open", "retries")
RESULT_SETTINGS = (
    *("TimeZone", "Calendar", "default_collation", "default_order", "default_null_order", "integer_division"),
    *("ieee_floating_point_ops", "old_implicit_casting", "scalar_subquery_error_on_multiple_rows"),
)


class DuckDBSettings(SessionSettings):
    """The settings of one connection to DuckDB."""

    zones: tuple[str, str | None] | None = None  # ours and the target's, unless the connection is dbt's own

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        applied = all(name in APPLIED or not value for name, value in project.connection.items())
        return applied and project.environment.get("TZ") == os.environ.get("TZ")

    def take_dbts_zone(self, project: ProjectConfig) -> None:
        self._set_zone(zone_of(project))

    def _set_zone(self, zone: str | None) -> None:
        """Sets the time zone. Without one it is this machine's, which dbt takes too."""
        self.connection.run(f"set TimeZone = {literal(zone)}" if zone else "reset TimeZone")

    @contextmanager
    def _keeping_zone(self) -> Iterator[None]:
        before = self.connection.value("select current_setting('TimeZone')")
        try:
            yield
        finally:
            with suppress(EngineError):  # a failed transaction takes no statement
                self._set_zone(before)

    @contextmanager
    def as_dbt(self, project: ProjectConfig) -> Iterator[None]:
        with self._keeping_zone():
            self.take_dbts_zone(project)
            yield

    @contextmanager
    def printing_alike(self, *, in_utc: bool) -> Iterator[None]:
        """Goes back to the connection's first zone, in which the values of stored checksums were printed."""
        with self._keeping_zone():
            if self.zones:
                ours, dbts = self.zones
                self._set_zone(ours if in_utc else dbts)
            yield

    def result_settings(self, project: ProjectConfig) -> dict[str, str]:
        with self.as_dbt(project):
            rows = self.connection.run(
                f"select name, value from duckdb_settings() where name in {literal(RESULT_SETTINGS)}"
            )
        return {row["name"]: row["value"] for row in rows if row["value"]}


def zone_of(project: ProjectConfig) -> str | None:
    settings = project.connection.get("settings") or {}
    return next((str(value) for name, value in settings.items() if name.lower() == "timezone"), None)
