"""Reads what dbt's manifest says of a project's sources, seeds, models and snapshots."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from breadcrumbs.declared.settings import PythonAsset
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.text import Relation

BUILT_KINDS = ("model", "seed", "snapshot", "python")


def meta_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Gives an entry's `meta`, merged from the two places where dbt takes it."""
    return {**(entry.get("meta") or {}), **((entry.get("config") or {}).get("meta") or {})}


@dataclass(frozen=True)
class Node:
    """A source, seed, model, snapshot or pandas asset. A source is named `<source>.<table>`."""

    id: str
    kind: str
    name: str
    relation: Relation
    parents: tuple[str, ...]
    entry: Mapping[str, Any] = field(compare=False, repr=False)  # as in manifest.json
    adapter: str | None = field(default=None, compare=False)
    source_tests: Sequence[Mapping[str, Any]] = field(default=(), compare=False, repr=False)  # dbt's, if it is a source

    @classmethod
    def of(cls, entry: Mapping[str, Any], adapter: str | None = None) -> "Node":
        kind, name = str(entry["resource_type"]), entry["name"]
        if kind == "source":
            name = f"{entry['source_name']}.{name}"
        elif entry.get("version") is not None:
            name = f"{name}_v{entry['version']}"
        table = entry["identifier"] if kind == "source" else entry["alias"]
        parents = tuple(dict.fromkeys(entry.get("depends_on", {}).get("nodes", ())))
        relation = Relation(entry["schema"], table, entry["database"])
        return cls(entry["unique_id"], kind, name, relation, parents, entry, adapter)

    @property
    def config(self) -> Mapping[str, Any]:
        return self.entry.get("config") or {}

    @property
    def materialized(self) -> str:
        """dbt's materialization, or `source`. A source that names one of the project's tables is `ephemeral`."""
        return self.config.get("materialized", "ephemeral" if self.parents else "source")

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


def _link_sources_to_their_makers(nodes: dict[str, Node]) -> None:
    """Adds the edge, which dbt lacks, from a seed or a pandas asset to the source that names its table."""
    made = {str(node.relation).lower(): node for node in nodes.values() if node.kind != "source"}
    for source in [node for node in nodes.values() if node.kind == "source"]:
        if maker := made.get(str(source.relation).lower()):
            if source.id in _ancestors(nodes, maker.id):
                del nodes[source.id]  # a model that reads an earlier build of its own descendant
            else:
                nodes[source.id] = replace(source, parents=(maker.id,))


def _link_named_tables(nodes: dict[str, Node], named: Mapping[str, Sequence[str]]) -> None:
    """Adds an edge for each table that a model names without `ref`. Its own descendant gets none: it is volatile."""
    for key, others in named.items():
        for other in others:
            if key in nodes and other in nodes and key not in _ancestors(nodes, other):
                nodes[key] = replace(nodes[key], parents=tuple(dict.fromkeys([*nodes[key].parents, other])))


def _ancestors(nodes: Mapping[str, Node], key: str) -> set[str]:
    found, waiting = set(), [key]
    while waiting:
        if (key := waiting.pop()) in nodes and key not in found:
            found.add(key)
            waiting += nodes[key].parents
    return found


class Manifest:
    """dbt's manifest, as nodes that can be found by name and walked in order."""

    def __init__(self, data: Mapping[str, Any], named: Mapping[str, Sequence[str]] | None = None) -> None:
        """`named` gives, by id, the nodes that each reads without `ref` or `source`."""
        self.data = data
        self.named = named or {}

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """Every node by its id, parents first."""
        built = (entry for entry in self.data["nodes"].values() if entry["resource_type"] in BUILT_KINDS)
        adapter = self.data.get("metadata", {}).get("adapter_type")
        nodes = {entry["unique_id"]: Node.of(entry, adapter) for entry in (*self.data["sources"].values(), *built)}
        nodes |= {
            key: replace(nodes[key], source_tests=self.tests[key]) for key in self.data["sources"] & self.tests.keys()
        }
        _link_sources_to_their_makers(nodes)
        _link_named_tables(nodes, self.named)
        order = TopologicalSorter({key: nodes[key].parents for key in sorted(nodes)}).static_order()
        return {key: nodes[key] for key in order if key in nodes}

    @cached_property
    def catalog(self) -> str | None:
        """The catalog of the project's own models. Spark has none."""
        return next((node.relation.catalog for node in self.nodes.values() if node.kind != "source"), None)

    @cached_property
    def all_tests(self) -> dict[str, Mapping[str, Any]]:
        """dbt's data and unit tests, by their ids."""
        entries = (*self.data["nodes"].values(), *self.data.get("unit_tests", {}).values())
        return {entry["unique_id"]: entry for entry in entries if entry["resource_type"] in ("test", "unit_test")}

    @cached_property
    def tests(self) -> dict[str, list[Mapping[str, Any]]]:
        """The tests, by the id of each node that they read."""
        found: dict[str, list[Mapping[str, Any]]] = {}
        for entry in self.all_tests.values():
            for parent in entry["depends_on"]["nodes"]:
                found.setdefault(parent, []).append(entry)
        return found

    @cached_property
    def tests_over(self) -> dict[str, list[Mapping[str, Any]]]:
        """The tests by each stored node, looking through ephemeral ones. A test that reads none goes with the last."""
        found: dict[str, list[Mapping[str, Any]]] = {}
        for entry in self.all_tests.values():
            for node in self.stored(entry["depends_on"]["nodes"]) or self.built[-1:]:
                found.setdefault(node.id, []).append(entry)
        return found

    def tests_by_id(self, ids: Iterable[str]) -> list[Mapping[str, Any]]:
        return [self.all_tests[key] for key in ids if key in self.all_tests]

    def with_python_assets(self, assets: Mapping[str, PythonAsset]) -> "Manifest":
        """Adds the pandas assets of breadcrumbs.yml. One may read another that is listed above it."""
        manifest = self
        for label, asset in assets.items():
            schema, _, name = label.rpartition(".")
            if not schema or any(node.name == name for node in manifest.nodes.values()):
                raise UsageError(f"python_assets: '{label}' must be SCHEMA.TABLE, with a name that no model has.")
            entry = {
                "unique_id": f"python.{label}",
                "resource_type": "python",
                "name": name,
                "alias": name,
                "schema": schema,
                "database": self.catalog,
                "depends_on": {"nodes": [manifest.find(read).id for read in asset.inputs.values()]},
                "config": {"materialized": "table", "asset": asset.model_dump(), "meta": {"owner": asset.owner}},
                "description": asset.description,
                "original_file_path": asset.function.rpartition(":")[0],
            }
            nodes = {**manifest.data["nodes"], entry["unique_id"]: entry}
            manifest = Manifest({**self.data, "nodes": nodes}, self.named)
        return manifest

    @property
    def sources(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.materialized == "source"]

    @property
    def built(self) -> list[Node]:
        """The nodes that become a table or a view, parents first."""
        return [node for node in self.nodes.values() if node.materialized not in ("source", "ephemeral")]

    def built_named(self, name: str) -> Node | None:
        """Finds the node that a ledger record of this name was built from, if the project still has it."""
        return next((node for node in self.built if node.name == name), None)

    def inputs(self, node: Node) -> list[Node]:
        """Lists the nodes that a node's SQL reads: its parents, looking through ephemeral ones."""
        return self.stored(node.parents)

    def stored(self, ids: Iterable[str]) -> list[Node]:
        found: dict[str, Node] = {}
        for parent in (self.nodes[key] for key in ids if key in self.nodes):
            for read in self.inputs(parent) if parent.materialized == "ephemeral" else [parent]:
                found[read.id] = read
        return list(found.values())

    @cached_property
    def near_pii(self) -> frozenset[str]:
        """The ids of the nodes that may hold a marked column's values, as far as can be told without their SQL."""
        origins = self.upstream_ids(node.id for node in self.nodes.values() if node.pii)
        return frozenset(node.id for node in self.downstream(origins))

    def is_before(self, first: Node, second: Node) -> bool:
        """Whether the second is built from the first, directly or not."""
        return first.id in _ancestors(self.nodes, second.id)

    def upstream_ids(self, ids: Iterable[str]) -> set[str]:
        """Gives these ids, and those of all that they are built from."""
        return {found for key in ids for found in _ancestors(self.nodes, key)}

    def downstream(self, ids: Iterable[str]) -> list[Node]:
        """Lists the given nodes and all that is built from them, parents first."""
        reached = set(ids)
        for node in self.nodes.values():
            if reached.intersection(node.parents):
                reached.add(node.id)
        return [node for node in self.nodes.values() if node.id in reached]

    def find(self, name: str) -> Node:
        """Finds a node by its name, `schema.table` or dbt id, in any letter case."""
        for spelling in (lambda node: node.name, lambda node: node.relation.label, lambda node: node.id):
            matches = [node for node in self.nodes.values() if spelling(node).lower() == name.lower()]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise UsageError(
                    f"'{name}' could be any of {', '.join(node.id for node in matches)}. Give one of those."
                )
        raise unknown("model or dataset", name, [node.name for node in self.nodes.values()])


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    names = sorted(known)
    offered = difflib.get_close_matches(name, names, n=3) or (names if len(names) <= 5 else [])
    some = f" Give one such as {', '.join(names[:3])}." * bool(names)
    return UsageError(f"There is no {kind} '{name}'." + (f" Did you mean {' or '.join(offered)}?" if offered else some))
