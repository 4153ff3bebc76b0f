"""Judges what, beside its SQL, decides a node's rows. `check-change` and `review` both ask here.

A setting counts unless it is known to change no row, so one that a package or a later dbt brings is never missed.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from breadcrumbs.declared.manifest import Manifest, Node, meta_of
from breadcrumbs.state.catalog.declared_code import DBT_PACKAGES, NOT_COMPARED, filled, undispatched
from breadcrumbs.state.catalog.locations import external_location
from breadcrumbs.state.catalog.watched import HOOKS, hook_texts
from breadcrumbs.util.digests import digest

IDLE_CONFIG = (
    *(name for name in NOT_COMPARED if name not in HOOKS),
    *("alias", "target_schema", "target_database", "materialized", "grants", "persist_docs", "indexes", "unlogged"),
    *("freshness", "static_analysis", "on_configuration_change", "on_error", "contract", "asset"),
)
DEFAULT_CONFIG = {"on_schema_change": "ignore"}
IDLE_OPTIONS = (
    *("consumers", "track", "capsule_storage", "src_set", "fingerprint"),
    *("objectives", "expected", "keep_files_days", "keep_quarantine_days"),
)
MADE_ANEW = ("view", "table", "ephemeral")  # which hold the same rows


class RowSettings:
    """The config, contracts, files and macros of one version of a project, as far as they can change rows."""

    def __init__(self, manifest: Manifest, folder: Path) -> None:
        self.manifest, self.folder = manifest, folder

    def of(self, node: Node) -> tuple[str | None, dict[str, Any]]:
        """Gives the node's kind of build, and its settings. They are the same on every target."""
        found = self._of_source(node) if node.kind == "source" else self._of_built(node)
        options = {name: value for name, value in node.options.items() if name not in IDLE_OPTIONS}
        return None if node.materialized in MADE_ANEW else node.materialized, filled(found | {"options": options})

    def project_hooks(self) -> list[str]:
        """Gives the text of the on-run-start and on-run-end hooks, and of the macros that they name."""
        entries = self.manifest.data["nodes"]
        texts = [entries[key]["raw_code"] for key in sorted(entries) if entries[key]["resource_type"] == "operation"]
        return [*texts, *self.macros_named(texts).values()]

    def inlined(self, node: Node) -> list[Node]:
        """Lists a node, and the ephemeral models that dbt writes into its SQL."""
        found, nodes = [node], self.manifest.nodes
        for one in found:
            parents = (nodes[key] for key in one.parents if key in nodes)
            found += [parent for parent in parents if parent.materialized == "ephemeral" and parent not in found]
        return found

    def jinja_of(self, node: Node) -> list[str]:
        """Gives the texts that are rendered to build a node."""
        hooks = (text for name in HOOKS for text in hook_texts(node.config, name))
        return [*(one.entry.get("raw_code") or "" for one in self.inlined(node)), *hooks]

    @cached_property
    def macros_digest(self) -> str:
        return digest(self._macros)

    def _of_source(self, node: Node) -> dict[str, Any]:
        """Leaves out which columns it has, and their types, which are compared one by one."""
        metas = {name: meta_of(column) for name, column in node.columns.items()}
        metas = {name: meta | (meta.get("breadcrumbs") or {}) for name, meta in metas.items()}
        read_as = {name: {term: meta.get(term) for term in ("header", "date_format")} for name, meta in metas.items()}
        return {"table": node.relation.label.lower(), "file": external_location(node), "columns": read_as}

    def _of_built(self, node: Node) -> dict[str, Any]:
        config = node.config
        found = {name: value for name, value in config.items() if name not in IDLE_CONFIG}
        found = {name: value for name, value in found.items() if value != DEFAULT_CONFIG.get(name)}
        if (config.get("contract") or {}).get("enforced"):
            columns = [[name, one.get("data_type"), one.get("constraints")] for name, one in node.columns.items()]
            found["contract"] = [config["contract"].get("alias_types"), columns, node.entry.get("constraints")]
        called = [text for name in HOOKS for text in hook_texts(config, name)]
        found["macros"] = self.macros_named([*called, f"materialization_{node.materialized}"])
        if node.kind == "python":
            found["python"] = [config["asset"]["function"], config["asset"]["inputs"], self._content(node)]
        elif node.kind == "seed":
            checksum = node.entry.get("checksum") or {}
            found["seed"] = self._content(node) if checksum.get("name") == "path" else checksum.get("checksum")
        return found

    def _content(self, node: Node) -> str | None:
        path = self.folder / (node.entry.get("root_path") or "") / node.entry["original_file_path"]
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def macros_named(self, texts: Iterable[str]) -> dict[str, str]:
        """Finds the project's and its packages' macros that the texts name, and those that these name in turn."""
        found: dict[str, str] = {}
        waiting = list(texts)
        while waiting:
            text = waiting.pop()
            named = {key: code for key, (name, code) in self._macros.items() if key not in found and _has(text, name)}
            found |= named
            waiting += named.values()
        return dict(sorted(found.items()))

    @cached_property
    def _macros(self) -> Mapping[str, tuple[str, str]]:
        """The name and text of each macro that is not dbt's own, by its id."""
        macros = ((key, *key.split(".", 2)[1:], one) for key, one in self.manifest.data.get("macros", {}).items())
        return {
            key: (undispatched(name), one["macro_sql"])
            for key, package, name, one in macros
            if package not in DBT_PACKAGES
        }


def _has(text: str, name: str) -> bool:
    """Whether a text has the name, alone or between underscores, as dbt's dispatch writes one.

    >>> _has("default__m()", "m"), _has("materialization_table", "m")
    (True, False)
    """
    return name in text and re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text) is not None
