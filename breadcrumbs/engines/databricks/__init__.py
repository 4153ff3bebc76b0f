"""Databricks: its login, its APIs, and where it differs from Spark."""

from dataclasses import replace

from breadcrumbs.engines import spark

CAPABILITIES = replace(
    spark.CAPABILITIES,
    has_workspace=True,
    positional_strategies=("replace_where", "microbatch"),
    default_port=None,
    remnants="old Delta versions, until REORG TABLE ... APPLY (PURGE) and VACUUM; and the workspace's query history",
)
