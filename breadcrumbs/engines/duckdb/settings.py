"""Keeps a DuckDB connection's time zone and other settings in step with dbt's."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.parts import SessionSettings
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import literal

# The settings of a target that `connect` applies as dbt does, or that change no result.
APPLIED = ("type", "path", "database", "schema", "threads", "settings", "config_options", "keep_open", "retries")
ZONE = "select current_setting('TimeZone')"
RESULT_SETTINGS = (
    *("TimeZone", "Calendar", "default_collation", "default_order", "default_null_order", "integer_division"),
    *("ieee_floating_point_ops", "old_implicit_casting", "scalar_subquery_error_on_multiple_rows"),
)


class DuckDBSettings(SessionSettings):
    """The settings of one connection to DuckDB."""

    zones: tuple[str, str] | None = None  # ours and the target's, unless the connection is dbt's own
    _zone: str | None = None  # the one that we last set

    def start(self, targets_zone: str | None, settings: Mapping[str, object]) -> None:
        """Puts the settings on a new connection of ours. A target without a time zone has this machine's."""
        self.zones = targets_zone or "UTC", targets_zone or self.connection.value(ZONE)
        self._zone = self.zones[0]
        self.connection.run("; ".join(f"set {name} = {literal(str(value))}" for name, value in settings.items()))

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        applied = all(name in APPLIED or not value for name, value in project.connection.items())
        return applied and project.environment.get("TZ") == os.environ.get("TZ")

    def take_dbts_zone(self, project: ProjectConfig) -> None:
        self._set_zone(self.zones[1] if self.zones else zone_of(project))

    @property
    def _known_zone(self) -> str | None:
        return self._zone if self.connection.memory.is_on else None

    def _set_zone(self, zone: str | None) -> None:
        """Sets the time zone. Without one it is this machine's, which dbt takes too."""
        if not (zone and zone == self._known_zone):
            self._zone = None
            self.connection.run(f"set TimeZone = {literal(zone)}" if zone else "reset TimeZone")
            self._zone = zone

    @contextmanager
    def _keeping_zone(self) -> Iterator[None]:
        before = self._known_zone or self.connection.value(ZONE)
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
