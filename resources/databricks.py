"""Sends our SQL to Databricks, inside Dagster, through dagster-databricks' client resource."""

from collections.abc import Mapping
from typing import Any

from dagster_databricks import DatabricksClientResource
from databricks.sdk import WorkspaceClient

from breadcrumbs.engines.databricks import api
from breadcrumbs.engines.databricks.login import sdk_client


def workspace_client(target: Mapping[str, Any]) -> WorkspaceClient:
    """Makes a client for one connection. It is no part of a run's config, so no secret is stored or shown."""
    if not target.get("token"):  # the resource knows fewer logins than dbt does
        return sdk_client(target)
    return DatabricksClientResource(host=target["host"], token=target["token"]).get_client().workspace_client


def use_client_resource() -> None:
    api.make_client = workspace_client
