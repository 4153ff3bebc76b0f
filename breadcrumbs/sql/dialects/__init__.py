"""What each SQL dialect can do, and how it spells it. Other code asks a Dialect, never an engine's name."""

from breadcrumbs.errors import UsageError
from breadcrumbs.sql.dialects.base import Dialect
from breadcrumbs.sql.dialects.duckdb import DuckDB
from breadcrumbs.sql.dialects.lineage_only import BigQuery, Redshift, Snowflake, Trino
from breadcrumbs.sql.dialects.postgres import Postgres
from breadcrumbs.sql.dialects.spark import Databricks, Spark

__all__ = ["DIALECTS", "PORTABLE", "Dialect", "dialect_named"]

# By the name that sqlglot has for the dialect, and dbt for its adapter.
DIALECTS = {kind.name: kind() for kind in (DuckDB, Spark, Databricks, BigQuery, Postgres, Redshift, Snowflake, Trino)}
PORTABLE = DuckDB.name  # in which our own SQL and a contract's rules are written, for every engine


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise UsageError(f"There is no SQL dialect '{name}'. Known are {', '.join(DIALECTS)}.")
    return DIALECTS[name]
