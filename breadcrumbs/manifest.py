"""What dbt's manifest says of a project's sources, seeds, models and snapshots."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from breadcrumbs.errors import UsageError
from breadcrumbs.sqltext import Relation

BUILT_KINDS = ("model", "seed", "snapshot")


def meta_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """dbt takes `meta` in two places."""
    return {**(entry.get("meta") or {}), **((entry.get("config") or {}).get("meta") or {})}


@dataclass(frozen=True)
class Node:
    """A source, seed, model or snapshot. A source is named `<source>.<table>`, the others by dbt's name."""

    id: str
    kind: str
    name: str
    relation: Relation
    parents: tuple[str, ...]
    entry: Mapping[str, Any] = field(compare=False, repr=False)  # as in manifest.json

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "Node":
        kind, name = str(entry["resource_type"]), entry["name"]
        if kind == "source":
            name = f"{entry['source_name']}.{name}"
        elif entry.get("version") is not None:
            name = f"{name}_v{entry['version']}"
        table = entry["identifier"] if kind == "source" else entry["alias"]
        parents = tuple(dict.fromkeys(entry.get("depends_on", {}).get("nodes", ())))
        return cls(entry["unique_id"], kind, name, Relation(entry["schema"], table, entry["database"]), parents, entry)

    @property
    def config(self) -> Mapping[str, Any]:
        return self.entry.get("config") or {}

    @property
    def materialized(self) -> str:
        return self.config.get("materialized", "source")

    @property
    def meta(self) -> dict[str, Any]:
        return meta_of(self.entry)

    @property
    def options(self) -> Any:
        """`meta.breadcrumbs`, as the user wrote it."""
        return self.meta.get("breadcrumbs") or {}

    @property
    def columns(self) -> Mapping[str, Mapping[str, Any]]:
        return self.entry.get("columns") or {}

    @property
    def pii(self) -> frozenset[str]:
        """The columns marked `pii`, by meta or by tag, in lower case."""
        return frozenset(name.lower() for name, column in self.columns.items() if _is_pii(column))


def _is_pii(column: Mapping[str, Any]) -> bool:
    meta = meta_of(column)
    tags = [*(column.get("tags") or ()), *((column.get("config") or {}).get("tags") or ())]
    return bool(meta.get("pii") or (meta.get("breadcrumbs") or {}).get("pii") or "pii" in tags)


class Manifest:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self.data = data

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """By id, parents first."""
        built = (entry for entry in self.data["nodes"].values() if entry["resource_type"] in BUILT_KINDS)
        nodes = {entry["unique_id"]: Node.of(entry) for entry in (*self.data["sources"].values(), *built)}
        order = TopologicalSorter({key: nodes[key].parents for key in sorted(nodes)}).static_order()
        return {key: nodes[key] for key in order if key in nodes}

    @property
    def sources(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.kind == "source"]

    @property
    def built(self) -> list[Node]:
        """What dbt makes a table or view of, parents first."""
        return [node for node in self.nodes.values() if node.materialized not in ("source", "ephemeral")]

    def inputs(self, node: Node) -> list[Node]:
        """The relations that a node's SQL reads: its parents, looking through ephemeral ones."""
        found: dict[str, Node] = {}
        for parent in (self.nodes[key] for key in node.parents if key in self.nodes):
            for read in self.inputs(parent) if parent.materialized == "ephemeral" else [parent]:
                found[read.id] = read
        return list(found.values())

    def downstream(self, ids: Iterable[str]) -> list[Node]:
        """The given nodes and all that is built from them, parents first."""
        reached = set(ids)
        for node in self.nodes.values():
            if reached.intersection(node.parents):
                reached.add(node.id)
        return [node for node in self.nodes.values() if node.id in reached]

    def find(self, name: str) -> Node:
        """A node by its name, `schema.table` or dbt id, in any letter case."""
        for spelling in (lambda node: node.name, lambda node: node.relation.label, lambda node: node.id):
            matches = [node for node in self.nodes.values() if spelling(node).lower() == name.lower()]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise UsageError(f"'{name}' could be any of {', '.join(node.id for node in matches)}.")
        raise unknown("model or dataset", name, [node.name for node in self.nodes.values()])


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    close = difflib.get_close_matches(name, list(known), n=3)
    return UsageError(f"There is no {kind} '{name}'." + (f" Did you mean {' or '.join(close)}?" if close else ""))
