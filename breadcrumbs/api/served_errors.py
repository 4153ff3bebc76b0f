"""Words an error for someone who reads it through a server, and has typed no flags."""

import re

from breadcrumbs.errors import BreadcrumbsError


def message(error: BreadcrumbsError, *, is_masked: bool, server: str = "explore", where: str = "The choice") -> str:
    said = str(error).replace("--where", where)
    if is_masked and re.match(r"dbt \w+ failed", said):  # its message may quote a model
        return "dbt cannot read the project's files. `breadcrumbs plan` says why."
    return said.replace("--show-pii", f"`{server} --show-pii`")
