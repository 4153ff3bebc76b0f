"""Spark and Delta: the connection, the translation of our SQL, and a local server. Databricks builds on these."""

from breadcrumbs.engines.capabilities import Capabilities

CAPABILITIES = Capabilities(
    has_transactions=False,
    opens_tables_slowly=True,
    casts_text_slowly=True,
    default_port=10001,
    remnants="the storage's own trash, versions and backups",
)
