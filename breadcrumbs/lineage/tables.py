"""Adds to the graph its source fields, landed columns, and the columns of every model."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from breadcrumbs.declared.manifest import Manifest, Node, meta_of
from breadcrumbs.declared.options import has_contract
from breadcrumbs.deliveries.values.rules import columns_in
from breadcrumbs.lineage.graph import ROWS, Link, Vertex
from breadcrumbs.sql.analysis.column_edges import ColumnEdges, Edge
from breadcrumbs.sql.analysis.definitions import definitions, meanings
from breadcrumbs.sql.capsule import TRACE
from breadcrumbs.sql.dialects import Dialect
from breadcrumbs.sql.steps import Table, parse
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.catalog.model_edges import all_of, node_edges
from breadcrumbs.state.catalog.row_settings import RowSettings
from breadcrumbs.state.history.contract import contract_of
from breadcrumbs.state.ledger.builds import key_of
from breadcrumbs.util import clock
from breadcrumbs.util.digests import digest

EPHEMERAL_SCHEMA = "breadcrumbs_ephemeral"


def owner_name(meta: Mapping[str, object]) -> str:
    """Gives the name of an owner that has an address too."""
    owner = meta.get("owner")
    return str(owner.get("name") or "") if isinstance(owner, Mapping) and owner.get("email") else ""


def owner_of(meta: Mapping[str, object]) -> str:
    owner = meta.get("owner")
    if isinstance(owner, Mapping):
        owner = owner.get("email") or owner.get("name")
    return ", ".join(owner) if isinstance(owner, list) else str(owner or "")


@dataclass
class TableGraph:
    """Collects the vertices and links of a project's sources and models."""

    manifest: Manifest
    dialect: str
    sql: Mapping[str, str]  # compiled, by node id
    stored: Mapping[str, Sequence[Column]]  # by node id: the columns in the warehouse, of those that are there
    places: Mapping[str, Relation] = field(default_factory=dict)  # by node id, where SQL names it otherwise than dbt
    side_inputs: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by node id: what its Jinja or hooks read
    first_sql: Mapping[str, str] = field(default_factory=dict)  # of an incremental model, for when it has no table
    folder: Path = field(default_factory=Path)  # the project's
    vertices: dict[str, Vertex] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)  # by name
    _by_relation: dict[str, Table] = field(default_factory=dict)
    _spelt: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _settings(self) -> RowSettings:
        return RowSettings(self.manifest, self.folder)

    def add_all(self) -> "TableGraph":
        for node in self.manifest.nodes.values():
            if node.materialized == "source" or node.kind == "seed":
                self._add_source(node)
            elif node.kind != "source" and (node.materialized != "ephemeral" or node.id in self.sql):
                self._add_model(node)
        for node in self.manifest.built:
            self._link_side_inputs(node)
        return self

    def _link_side_inputs(self, node: Node) -> None:
        """Links a model to all that its Jinja or hooks read. Any column may reach any, so a walk is widened there."""
        names = [name for name in self.side_inputs.get(node.id, ()) if name in self.vertices]
        if not names or node.name not in self.vertices:
            return
        note = self.vertices[node.name].note or f"its Jinja or a hook reads {', '.join(names)}"
        self.vertices[node.name] = self.vertices[node.name]._replace(note=note)
        self.links += [Link(name, node.name, ROWS) for name in names]
        self.link_edges(all_of({name: self.column_names(name) for name in names if name in self.tables}), node.name)

    def table_at(self, relation: Relation) -> Table | None:
        return self._by_relation.get(key_of(relation))

    def column_names(self, table: str) -> list[str]:
        return [column.name for column in self.tables[table].columns] if table in self.tables else []

    def column_id(self, table: str, column: str) -> str | None:
        return self._spelt.get(f"{table}.{column}".lower())

    def add(self, vertex: Vertex) -> str:
        self.vertices[vertex.id] = vertex
        if vertex.table:
            self._spelt[vertex.id.lower()] = vertex.id
            self.links.append(Link(vertex.table, vertex.id, ROWS))
        return vertex.id

    def link_edges(self, edges: frozenset[Edge], target: str) -> None:
        for edge in edges:
            # A surrogate key or a capsule has no node of its own: it stands for its row.
            source = self.column_id(edge.table, edge.column) or edge.table
            if source in self.vertices and source != target:
                self.links.append(Link(source, target, f"{edge.type} {edge.subtype}".lower()))

    def _register(self, node: Node, names: Sequence[str], hidden: Sequence[str]) -> None:
        if not names:
            return
        types = {column.name: column.type for column in self.stored.get(node.id, ())}
        relation = Relation(EPHEMERAL_SCHEMA, node.entry["name"]) if node.materialized == "ephemeral" else node.relation
        table = self.tables[node.name] = Table(
            node.name, relation, [Column(n, types.get(n, "")) for n in names], hidden
        )
        for known in (relation, self.places.get(node.id, relation)):
            self._by_relation[key_of(known)] = table
            self._by_relation.setdefault(known.label.lower(), table)

    def _known_columns(self, node: Node) -> list[str]:
        path = (
            Path(node.entry.get("root_path") or "", node.entry["original_file_path"]) if node.kind == "seed" else None
        )
        if path and path.exists():
            with path.open(encoding="utf-8-sig", newline="") as file:
                return next(csv.reader(file, delimiter=node.config.get("delimiter") or ","), [])
        stored = [column.name for column in self.stored.get(node.id, ())]
        return stored or [name for name in node.columns if name != TRACE]

    def _add_source(self, node: Node) -> None:
        owner = owner_of(meta := {**(node.entry.get("source_meta") or {}), **node.meta})
        contract = contract_of(node, Dialect()) if has_contract(node) else None
        names = [column.name for column in contract.columns] if contract else self._known_columns(node)
        note, named = "" if names else "its columns are not known", owner_name(meta)
        settings = digest(*self._settings.of(node))
        self.add(Vertex(node.name, "dataset", owner=owner, note=note, owner_name=named, settings=settings))
        self._register(node, names, (contract.sk, TRACE) if contract else ())
        for name in names:
            column = self._column(node, name, "raw_column", owner)
            declared = contract.column(name) if contract else None
            if declared and declared.formerly and clock.today() <= (declared.formerly.until or clock.today()):
                column = column._replace(formerly=f"{node.name}.{declared.formerly.name}")
            self.add(column)
            if source_field := _column_meta(node, name).get("source_field"):
                self.add(Vertex(str(source_field), "source_column", owner=owner, pii=column.pii))
                self.links.append(Link(str(source_field), column.id, "direct identity"))
        if contract and contract.terms.filter:
            deciding = columns_in(contract, "filter", contract.terms.filter)
            self.links += [Link(f"{node.name}.{name}", node.name, "indirect filter") for name in deciding]

    def _add_model(self, node: Node) -> None:
        owner = owner_of(node.meta)
        if node.materialized == "incremental":  # it may read itself
            first = parse(self.first_sql[node.id], self.dialect, self.table_at) if node.id in self.first_sql else None
            self._register(node, (first and first.columns) or self._known_columns(node), (TRACE,))
        query = parse(self.sql[node.id], self.dialect, self.table_at) if node.id in self.sql else None
        inputs = {read.name: self.column_names(read.name) for read in self.manifest.inputs(node)}
        edges = node_edges(self.manifest, node, query, inputs)
        computed, rows = definitions(query) if query else ({}, str(node.entry.get("checksum", {}).get("checksum", "")))
        meant, rows_meant = meanings(query) if query else ({}, rows)
        extra = self._known_columns(node) if node.kind != "model" or not edges.complete else []
        names = list({name.lower(): name for name in (*edges.columns, *extra)}.values())
        model = Vertex(node.name, "model", owner=owner, note=edges.place or "", definition=rows, meaning=rows_meant)
        settings = digest(*self._settings.of(node))
        self.add(model._replace(owner_name=owner_name(node.meta), stored_as=_stored_as(node), settings=settings))
        self.add(Vertex(f"job:{node.name}", "job", owner=owner))
        self._register(node, names, () if node.materialized == "ephemeral" else (TRACE,))
        for position, name in enumerate(names, 1):
            column = self._column(node, name, "model_column", owner)._replace(definition=computed.get(name, ""))
            self.add(column._replace(meaning=meant[name], position=position) if name in meant else column)
        self._link_model(node, edges, names)

    def _link_model(self, node: Node, edges: ColumnEdges, names: Sequence[str]) -> None:
        self.link_edges(edges.rows if edges.complete else edges.rows | edges.others, node.name)
        self.links += [
            Link(table, node.name, ROWS) for table in edges.tables if table in self.vertices and table != node.name
        ]
        by_name = {name.lower(): inputs for name, inputs in edges.columns.items()}
        for name in names:
            column, inputs = f"{node.name}.{name}", by_name.get(name.lower(), edges.others)
            self.link_edges(inputs if edges.complete else frozenset(), column)
            sources = (self.column_id(edge.table, edge.column) for edge in inputs if edge.type == "DIRECT")
            if any(source and self.vertices[source].pii for source in sources):
                self.vertices[column] = self.vertices[column]._replace(pii=True)

    def _column(self, node: Node, name: str, kind: str, owner: str) -> Vertex:
        declared = _declared(node, name)
        data_type = (declared.get("data_type") or "").lower().replace(" ", "")
        own = owner_of(_column_meta(node, name)) if declared else ""
        return Vertex(
            f"{node.name}.{name}", kind, node.name, own or owner, pii=name.lower() in node.pii, data_type=data_type
        )


def _stored_as(node: Node) -> str:
    if node.materialized == "ephemeral":
        return "no table"
    return ".".join(filter(None, (node.config.get("schema"), node.relation.name)))


def _declared(node: Node, column: str) -> Mapping[str, Any]:
    return next((entry for key, entry in node.columns.items() if key.lower() == column.lower()), {})


def _column_meta(node: Node, name: str) -> dict[str, object]:
    meta = meta_of(_declared(node, name))
    return {**meta, **(meta.get("breadcrumbs") or {})}
