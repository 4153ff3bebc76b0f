"""Adds to the graph its measures, metrics, marts, reports and consumers."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from breadcrumbs.declared.manifest import Node, meta_of
from breadcrumbs.lineage.consumers import Consumer, ModelReader, consumers_of, reader_id, readers
from breadcrumbs.lineage.graph import Link, Vertex
from breadcrumbs.lineage.tables import TableGraph, owner_name, owner_of
from breadcrumbs.sql.analysis.column_edges import column_edges
from breadcrumbs.sql.steps import parse
from breadcrumbs.sql.steps.spelling import relation_name
from breadcrumbs.util.digests import digest

# As in `{{ Dimension('order__status') }}`, in a filter or a grouping.
MENTION = re.compile(r"""\b(Dimension|TimeDimension|Entity|Metric)\(\s*\\?['"](\w+)""")
USE = "direct identity"


class SemanticGraph:
    """Adds what reads the models to a graph of tables."""

    def __init__(self, graph: TableGraph) -> None:
        self.graph = graph
        self.manifest = graph.manifest
        self.elements: dict[str, list[tuple[str, str]]] = {}  # a dimension's or entity's name -> table and expression

    def add_all(self) -> None:
        for model in self.manifest.data.get("semantic_models", {}).values():
            self._add_measures(model)
        found = list(readers(self.manifest))
        for reader in found:
            parameters = [reader.entry.get(name) for name in ("type", "type_params", "filter", "query_params")]
            owned = reader.entry if owner_of(reader.entry) else meta_of(reader.entry)
            definition = "" if reader.type == "report" else digest(parameters)
            owner, name = owner_of(owned), owner_name(owned)
            self.graph.add(Vertex(reader.id, reader.type, owner=owner, definition=definition, owner_name=name))
        for reader in found:
            self._link(reader)
            self._add_consumers([reader.id], reader.uses.consumers)
        for node in self.manifest.built:
            self._add_consumers(self._whole(node), consumers_of(node.options, node.name))

    def _add_measures(self, model: Mapping[str, Any]) -> None:
        table = self.manifest.nodes[model["depends_on"]["nodes"][0]].name
        expressions = {e["name"]: e.get("expr") or e["name"] for e in (*model["dimensions"], *model["entities"])}
        for name, expression in expressions.items():
            self.elements.setdefault(name, []).append((table, expression))
        for measure in model["measures"]:
            definition = digest([measure.get(name) for name in ("agg", "expr", "agg_params", "non_additive_dimension")])
            target = self.graph.add(
                Vertex(f"measure:{measure['name']}", "measure", owner=owner_of(meta_of(measure)), definition=definition)
            )
            self.graph.links.append(Link(table, target, "rows"))
            self._link_expression(table, str(measure.get("expr") or measure["name"]), target, "direct aggregation")
            window = measure.get("non_additive_dimension") or {}
            time = measure.get("agg_time_dimension") or (model.get("defaults") or {}).get("agg_time_dimension")
            for name in (time, window.get("name"), *(window.get("window_groupings") or ())):
                if name in expressions:
                    self._link_expression(table, expressions[name], target, "indirect group_by")

    def _link_expression(self, table: str, expression: str, target: str, kind: str) -> None:
        graph = self.graph
        source = relation_name(graph.dialect, graph.tables[table].relation) if table in graph.tables else table
        edges = column_edges(parse(f"select {expression} as v from {source}", graph.dialect, graph.table_at))
        if not edges.complete:
            self._widen(target, f"its expression `{expression}` could not be followed")
        named = (graph.column_id(edge.table, edge.column) for edge in edges.of("v"))
        graph.links += [Link(column, target, kind) for column in named if column]

    def _link(self, reader: ModelReader) -> None:
        graph, parameters = self.graph, reader.entry.get("type_params") or {}
        for parent in reader.entry["depends_on"]["nodes"]:
            if source := reader_id(parent):
                graph.links.append(Link(source, reader.id, "direct transformation" if reader.type == "metric" else USE))
            elif parent in self.manifest.nodes:
                self._link_table(self.manifest.nodes[parent], reader)
        if reader.type == "metric" and reader.entry["type"] not in ("derived", "ratio"):
            measures = parameters.get("input_measures") or [parameters.get("measure")]
            graph.links += [Link(f"measure:{one['name']}", reader.id, "direct aggregation") for one in measures if one]
        for name in reader.uses.marts:
            self._link_named(f"mart:{name}" if f"mart:{name}" in graph.vertices else None, name, reader)
        for name in reader.uses.columns:
            self._link_named(graph.column_id(*name.rpartition(".")[::2]), name, reader)
        query = reader.entry.get("query_params") or {}
        self._link_mentions(reader, [parameters, reader.entry.get("filter"), query.get("where")], "indirect filter")
        self._link_mentions(reader, query.get("group_by"), "indirect group_by")
        conversion = parameters.get("conversion_type_params") or {}
        self._link_elements(reader, [conversion.get("entity")], "indirect join")

    def _link_table(self, node: Node, reader: ModelReader) -> None:
        named = [name for name in reader.uses.columns if name.lower().startswith(f"{node.name}.".lower())]
        if not named or not all(self.graph.column_id(*name.rpartition(".")[::2]) for name in named):
            self.graph.links += [Link(source, reader.id, USE) for source in self._whole(node)]

    def _whole(self, node: Node) -> list[str]:
        names = [node.name] if node.name in self.graph.vertices else [read.name for read in self.manifest.inputs(node)]
        return [*(f"{name}.{column}" for name in names for column in self.graph.column_names(name)), *names]

    def _link_named(self, source: str | None, name: str, reader: ModelReader) -> None:
        if source:
            self.graph.links.append(Link(source, reader.id, USE))
        else:
            self._widen(reader.id, f"it names {name}, which does not exist")

    def _link_mentions(self, reader: ModelReader, settings: object, kind: str) -> None:
        for called, path in MENTION.findall(json.dumps(settings)):
            if called == "Metric":
                self._link_named(f"metric:{path}" if f"metric:{path}" in self.graph.vertices else None, path, reader)
                continue
            # `customer__region` is a dimension that is reached through an entity.
            *entities, last = path.split("__")
            self._link_elements(reader, [last], kind)
            self._link_elements(
                reader, [name for name in entities if len(self.elements.get(name, ())) > 1], "indirect join"
            )

    def _link_elements(self, reader: ModelReader, names: Iterable[str | None], kind: str) -> None:
        for name in names:
            for table, expression in self.elements.get(name or "", ()):
                self._link_expression(table, expression, reader.id, kind)

    def _add_consumers(self, sources: list[str], consumers: Iterable[Consumer]) -> None:
        for consumer in consumers:
            target = f"consumer:{consumer.name}"
            known = self.graph.vertices.get(target, Vertex(target, "consumer"))
            self.graph.add(known._replace(owner=consumer.email or known.owner))
            # The use case belongs to the edge, since one person may use several reports.
            self.graph.links += [Link(source, target, f"use {consumer.use_case}".strip()) for source in sources]

    def _widen(self, target: str, why: str) -> None:
        self.graph.add(self.graph.vertices[target]._replace(note=why))
