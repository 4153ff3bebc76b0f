"""Works out what a project's on-run-start hooks can do to its models."""

from collections.abc import Sequence
from typing import Any

from dbt.hooks import get_hook_dict

from breadcrumbs.sql.steps.statements import Statement, read_statements
from breadcrumbs.sql.text import Relation
from breadcrumbs.util.digests import SECRET_NAME, digest, without_secrets


def in_order(config: Any, manifest: Any) -> list[Any]:
    """Lists the on-run-start hooks as dbt runs them: those of packages first."""
    hooks = (node for node in manifest.nodes.values() if node.resource_type == "operation")
    starting = (hook for hook in hooks if "on-run-start" in hook.tags)
    return sorted(starting, key=lambda hook: (hook.package_name == config.project_name, hook.package_name, hook.index))


def effects(texts: Sequence[str], dialect: str) -> tuple[str, bool]:
    """Returns a digest of what they set or define, empty if nothing, and whether they may change a table."""
    settings, writes = [], False
    for text in (get_hook_dict(text).get("sql") or "" for text in texts):
        for statement in read_statements(text, dialect):
            writes |= statement.kind in ("write", "unknown")
            if statement.kind == "setting" and not any(map(SECRET_NAME.search, statement.words - {"key"})):
                settings.append(without_secrets(text[statement.start : statement.end]))
    return digest(settings) if settings else "", writes


def targets(texts: Sequence[str], dialect: str) -> list[Relation]:
    """Returns the tables that hooks write to."""
    return [name.relation for statement in _statements(texts, dialect) for name in statement.targets]


def copy_rows(texts: Sequence[str], dialect: str) -> bool:
    """Tells whether hooks may copy a table's rows to a file or another table."""
    return any(one.kind == "unknown" or (one.kind == "write" and one.reads) for one in _statements(texts, dialect))


def _statements(texts: Sequence[str], dialect: str) -> list[Statement]:
    return [one for text in texts for one in read_statements(get_hook_dict(text).get("sql") or "", dialect)]
