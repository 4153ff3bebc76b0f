"""dbt with the real Databricks adapter, whose connector is replaced by one that talks to the stand-in."""

import sys
from types import SimpleNamespace

import databricks.sql
from dbt.cli.main import cli

from breadcrumbs.engines.databricks.api import DatabricksApi
from breadcrumbs.project import Project


class Cursor(SimpleNamespace):
    active_op_handle = query_id = description = None

    def execute(self, sql, bindings=None):
        names, self.rows = DatabricksApi(Project(".")).execute(sql, reads=False)
        self.description = [(name, "string") for name in names] or None
        return self

    def schemas(self, catalog, schema):
        return self.execute("show schemas")

    def fetchall(self):
        return self.rows

    def close(self):
        pass


def connect(**arguments):
    connection = SimpleNamespace(get_session_id_hex=lambda: "0", close=lambda: None)
    connection.cursor = lambda: Cursor(connection=connection)
    return connection


if __name__ == "__main__":
    databricks.sql.connect = connect
    cli(sys.argv[1:])
