"""Tells whether a Databricks warehouse or cluster reads our SQL as it reads dbt's."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.databricks.api import DatabricksApi
from breadcrumbs.engines.parts import SessionSettings
from breadcrumbs.engines.spark.cluster import ESCAPES, RESULT_SETTINGS, UTC, ZONE
from breadcrumbs.errors import EngineError

Send = Callable[[str], tuple[list[str], Sequence[Sequence[Any]]]]
WAREHOUSE_SETTINGS = ("ansi_mode", "legacy_time_parser_policy")
IDLE_PROPERTIES = ("query_tags", "statement_timeout", "use_cached_result")  # they change no result


@dataclass
class DatabricksSettings(SessionSettings):
    """The settings that dbt's sessions have, asked for when first needed."""

    project: ProjectConfig
    workspace: DatabricksApi
    send: Send

    @cached_property
    def _dbts(self) -> dict[str, str]:
        """Gives the settings that may change a result, as a session without ours has them."""
        if not self.workspace.is_cluster:
            return _settings(self.send, WAREHOUSE_SETTINGS)
        from breadcrumbs.engines.databricks.cluster import ClusterSession

        with closing(ClusterSession(self.project.connection, self.workspace.client, {})) as session:
            return _settings(session.execute, RESULT_SETTINGS)

    def defaults(self) -> dict[str, str]:
        return self._dbts

    def reads_sql_as_dbt(self) -> bool:
        if self.workspace.is_cluster:  # whose session has the profile's properties, but our zone and our escapes
            return self._dbts.get(ZONE) in UTC and self._dbts.get(ESCAPES, "").lower() == "false"
        properties = self.project.connection.get("session_properties") or {}  # which the API has no session for
        given = {name.lower(): value for name, value in properties.items()}
        return all(
            name in IDLE_PROPERTIES
            or (name in ("timezone", ZONE.lower()) and value in UTC)
            or (name in self._dbts and str(value).lower() == self._dbts[name].lower())
            for name, value in given.items()
        )


def _settings(send: Send, names: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        with suppress(EngineError):  # serverless compute hides most of them
            found.update((name, str(row[-1])) for row in send(f"set {name}")[1])
    return found
