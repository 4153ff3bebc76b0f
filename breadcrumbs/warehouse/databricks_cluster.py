"""Runs SQL on an all-purpose cluster, which the Statement Execution API does not serve."""

import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import databricks.sql
from databricks.sdk import WorkspaceClient
from databricks.sql.exc import Error

from breadcrumbs.warehouse.databricks_login import engine_error

SESSION = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parser.escapedStringLiterals": "false",
}


class ClusterSession:
    """One session of Databricks' SQL connector, opened when it is first needed."""

    def __init__(self, target: Mapping[str, Any], client: WorkspaceClient) -> None:
        self._target, self._client = target, client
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
            session_configuration={**(target.get("session_properties") or {}), **SESSION},
            enable_telemetry=False,
        )

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Error, OSError):
                connection.close()
