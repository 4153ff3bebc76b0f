"""Words an error for a page."""

import re

from breadcrumbs.errors import BreadcrumbsError


def message(error: BreadcrumbsError, *, is_masked: bool) -> str:
    said = str(error).replace("--where", "The choice")
    if is_masked and re.match(r"dbt \w+ failed", said):  # its message may quote a model
        return "dbt cannot read the project's files. `breadcrumbs plan` says why."
    return said.replace("--show-pii", "`explore --show-pii`")
