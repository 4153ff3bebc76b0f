"""Logs in to a Databricks workspace as the dbt profile says."""

import copy
from collections.abc import Mapping
from typing import Any

from databricks.sdk import WorkspaceClient

from breadcrumbs.errors import EngineError, UsageError

SECRETS = ("token", "client_secret", "azure_client_secret")


def sdk_client(target: Mapping[str, Any]) -> WorkspaceClient:
    """Logs in. Any login but a token is left to dbt-databricks, slow as it is, so that both are one principal."""
    if target.get("token"):
        return WorkspaceClient(host=target["host"], token=target["token"], auth_type="pat")
    if not target.get("auth_type"):
        raise UsageError("The Databricks target needs `token`, or `auth_type: oauth`, as dbt-databricks does.")
    from dbt.adapters.databricks.credentials import DatabricksCredentials

    try:
        settings = DatabricksCredentials.translate_aliases(copy.deepcopy(dict(target)))
        return DatabricksCredentials.from_dict(settings).authenticate().api_client
    except Exception as error:  # the adapter raises a bare one when every login has failed
        raise engine_error(target, error) from None


def engine_error(target: Mapping[str, Any], error: Exception) -> EngineError:
    """Gives the error without any of the target's secrets."""
    text = f"Databricks: {error}"
    for secret in filter(None, map(target.get, SECRETS)):
        text = text.replace(secret, "***")
    return EngineError(text)
