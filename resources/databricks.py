"""Sends our SQL to Databricks, inside Dagster, through dagster-databricks' client resource."""

from collections.abc import Mapping
from typing import Any

from dagster_databricks import DatabricksClientResource
from dagster_databricks.resources import OauthCredentials
from databricks.sdk import WorkspaceClient

from breadcrumbs.warehouse import databricks_api


def workspace_client(target: Mapping[str, Any]) -> WorkspaceClient:
    """Made for each connection and never part of a run's config, so no secret is stored or shown."""
    secrets: dict[str, Any] = databricks_api.credentials(target)
    login = secrets if "token" in secrets else {"oauth_credentials": OauthCredentials(**secrets)}
    return DatabricksClientResource(host=target["host"], **login).get_client().workspace_client


def use_client_resource() -> None:
    databricks_api.make_client = workspace_client
