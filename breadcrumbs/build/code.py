"""A node's code as a hash, known without compiling it: its text, settings, macros, variables and environment."""

import datetime as dt
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from breadcrumbs.manifest import Node
from breadcrumbs.project import Project
from breadcrumbs.settings import read_yaml

TRACING = 1  # raise it when a release gives the same SQL another capsule, so that every model is built again
CUT_VARIABLE = "breadcrumbs_cut"
VAR_CALL = re.compile(r"""(?<![\w.])var\(\s*(?:['"]([\w.-]+)['"]\s*[,)])?""")
ENV_VAR_CALL = re.compile(r"""env_var\(\s*['"](\w+)""")
# Jinja that asks the warehouse or the clock: only compiling it says what SQL it gives.
DYNAMIC = re.compile(
    r"\b(run_query|statement\(|adapter\.execute|adapter\.get_relation|load_relation|run_started_at|invocation_id"
    r"|modules\.datetime|graph\.|env_var\(\s*[^\s'\"])"
)
NOT_CODE = ("meta", "tags", "docs", "group", "access", "enabled")  # settings that change no row
DBT_PACKAGES = ("dbt", "dbt_duckdb", "dbt_spark", "dbt_databricks")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Code:
    hash: str  # `<code>` or, where it reads the cut, `<code>@<cut>`
    dynamic: bool

    def differs(self, recorded: str) -> str | None:
        if recorded == self.hash:
            return None
        same_code = recorded.partition("@")[0] == self.hash.partition("@")[0]
        return "it reads the cut, which moved" if same_code else "its code, settings or variables changed"


class Codebase:
    def __init__(self, project: Project, cut: dt.date, variables: Mapping[str, Any]) -> None:
        self.project = project
        self.manifest = project.manifest
        self.cut = cut
        self.variables = variables
        self._known: dict[str, Code] = {}

    def of(self, node: Node) -> Code:
        if node.id not in self._known:
            self._known[node.id] = self._read(node)
        return self._known[node.id]

    def tests_hash(self, node: Node) -> str:
        """Empty where dbt has no tests of the node."""
        tests = self.manifest.tests.get(node.id, ())
        return digest(sorted((test["unique_id"], test.get("raw_code")) for test in tests)) if tests else ""

    def seed_hash(self, node: Node) -> str:
        """dbt's own checksum of a large seed is only its path."""
        with self._file(node).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]

    def _file(self, node: Node) -> Path:
        return self.project.dir / (node.entry.get("root_path") or "") / node.entry["original_file_path"]

    def _read(self, node: Node) -> Code:
        parts = [node, *self._inlined(node)]
        settings = [_filled({k: v for k, v in part.config.items() if k not in NOT_CODE}) for part in parts]
        texts = [part.entry.get("raw_code") or "" for part in parts]
        texts += [self.manifest.data["macros"][macro]["macro_sql"] for macro in sorted(self._macros(parts))]
        if node.kind == "python":
            texts.append(self._file(node).read_text(encoding="utf-8"))
        text = "\n".join(texts) + json.dumps(settings, sort_keys=True, default=str).replace('\\"', '"')
        names = set(VAR_CALL.findall(text))  # an empty name is one that Jinja computes
        variables = [
            {name: value for name, value in layer.items() if name in names or "" in names}
            for layer in self._variable_layers
        ]
        text += str(variables)
        ours = self.project.settings
        code = digest(
            text,
            TRACING,
            {name: os.getenv(name) for name in ENV_VAR_CALL.findall(text)},
            [node.options, sorted(node.pii), ours.src_set, ours.select, self.project.target],
            [parent.id for parent in self.manifest.inputs(node)],
            self.seed_hash(node) if node.kind == "seed" else None,
            _contracted_columns(node),
        )
        reads_cut = CUT_VARIABLE in text or "" in names
        return Code(f"{code}@{self.cut}" if reads_cut else code, bool(DYNAMIC.search(text)))

    def _inlined(self, node: Node) -> Iterator[Node]:
        for parent in (self.manifest.nodes.get(key) for key in node.parents):
            if parent and parent.materialized == "ephemeral":
                yield parent
                yield from self._inlined(parent)

    def _macros(self, nodes: list[Node]) -> set[str]:
        """The project's and its packages' macros that these call. dbt's own count by name, in the callers' text."""
        macros = self.manifest.data["macros"]
        waiting = [macro for node in nodes for macro in node.entry.get("depends_on", {}).get("macros", ())]
        seen: set[str] = set()
        while waiting:
            macro = waiting.pop()
            if macro not in seen and macro in macros:
                seen.add(macro)
                waiting += macros[macro]["depends_on"]["macros"]
        return {macro for macro in seen if macro.split(".")[1] not in DBT_PACKAGES}

    @cached_property
    def _variable_layers(self) -> list[Mapping[str, Any]]:
        """dbt_project.yml may also hold variables by package."""
        declared = read_yaml(self.project.dir / "dbt_project.yml").get("vars") or {}
        return [self.variables, declared, *(value for value in declared.values() if isinstance(value, dict))]


def _contracted_columns(node: Node) -> object:
    enforced = (node.config.get("contract") or {}).get("enforced")
    return enforced and [_filled([c["name"], c.get("data_type"), c.get("constraints")]) for c in node.columns.values()]


def _filled(value: Any) -> Any:
    """Settings in one form, whether they come from manifest.json or from dbt's objects."""
    if isinstance(value, Mapping):
        items = ((key, _filled(item)) for key, item in value.items())
        return {key: item for key, item in items if item not in (None, {}, [])}
    if isinstance(value, dt.datetime):
        return value.isoformat()
    return [_filled(item) for item in value] if isinstance(value, list | tuple) else value
