"""Runs SQL on an all-purpose cluster, which the Statement Execution API does not serve."""

import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import databricks.sql
from databricks.sdk import WorkspaceClient
from databricks.sql.exc import Error

from breadcrumbs.engines.databricks.login import engine_error
from breadcrumbs.engines.spark.cluster import ESCAPES, ZONE

SESSION = {ZONE: "UTC", ESCAPES: "false"}


class ClusterSession:
    """One session of Databricks' SQL connector, opened when first needed. `ours` go over the profile's settings."""

    def __init__(self, target: Mapping[str, Any], client: WorkspaceClient, ours: Mapping[str, str] = SESSION) -> None:
        self._target, self._client, self._ours = target, client, ours
        self._connection: Any = None
        self._turn = threading.Lock()  # the connector's connections cannot be shared by threads

    def execute(self, sql: str) -> tuple[list[str], list[list[Any]]]:
        with self._turn:
            try:
                self._connection = self._connection or self._open()
                with closing(self._connection.cursor()) as cursor:  # closing it also stops the statement
                    cursor.execute(sql)
                    names = [column[0] for column in cursor.description or ()]
                    return names, [list(row) for row in cursor.fetchall()] if names else []
            except (Error, OSError) as error:
                raise engine_error(self._target, error) from None

    def _open(self) -> Any:
        target = self._target
        return databricks.sql.connect(
            server_hostname=target["host"],
            http_path=target["http_path"],
            credentials_provider=lambda: self._client.config.authenticate,
            catalog=target.get("catalog") or target.get("database"),
            session_configuration={**(target.get("session_properties") or {}), **self._ours},
            enable_telemetry=False,
        )

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Error, OSError):
                connection.close()
