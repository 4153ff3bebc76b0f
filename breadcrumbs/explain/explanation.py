"""Assembles an explanation: the graph, within a budget, and the source cells, a page at a time."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.explain.build_nodes import NodeBuilder
from breadcrumbs.explain.cell import Cell, find_row
from breadcrumbs.explain.nodes import PAGE, ChoosingStep, Page, SourceNode, ValueNode
from breadcrumbs.masking import Mask
from breadcrumbs.rows import Cells, Gap, Origins, Search, Value, context_of, describe_cells, stored_value, stream_cells
from breadcrumbs.sql.steps import Table

Json = dict[str, Any]
MOST_NODES = 400
ROLES = ("value", "rows", "context")


class Explanation(AbstractContextManager["Explanation"]):
    """How one cell was calculated, read on demand. Close it, or use it in a `with`: it keeps temporary tables."""

    def __init__(
        self,
        warehouse: Warehouse,
        origins: Origins,
        table: Table,
        cell: Cell,
        mask: Mask,
        *,
        build: Mapping[str, Any] | None = None,
        known_gaps: Callable[[], Iterable[Gap]] = tuple,
    ) -> None:
        self._table, self.build, self._mask = table, build, mask
        self._search = Search(warehouse, origins)
        self._context_search = Search(warehouse, self._search.origins, with_context=True)
        names = {column.name.lower(): column.name for column in table.columns}
        if cell.column.lower() not in names:
            raise unknown(f"column of {table.name} named", cell.column, names.values())
        self._column, self._copy = names[cell.column.lower()], cell.copy
        self._scan, self._values = find_row(self._search, table, cell)
        self._field = next(f for f, name in self._scan.columns.items() if name == self._column)
        self._known_gaps = list(known_gaps())

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._search.close()
        self._context_search.close()

    def answer(self, budget: int = 40, offset: int = 0, limit: int = PAGE) -> Json:
        """Gives the graph, within a `budget` of queries, and a page of the source cells with their exact count."""
        counted = {role: self._cells.page(role == "rows", offset, limit) for role in ("value", "rows")}
        graph, sources = self._graph(self._root, "", 0, budget)
        pages = [cell for _, page in counted.values() for cell in page]
        cited = [(node.row, node.column) for node in sources]
        described = iter(describe_cells(self._search, [*pages, *cited], self._mask))
        listed = {
            role: _page(self._cells, count, offset, [next(described) for _ in page])
            for role, (count, page) in counted.items()
        }
        _attach(graph, sources, list(described))
        return {
            "model": self._table.name,
            "column": self._column,
            "value": self._mask.value(self._values[self._field].python, self._field.pii or self._root.pii),
            "complete": not self._gaps,
            "gaps": self._gaps,
            "build": self.build,
            "graph": graph,
            "source_cells": listed["value"],
            "source_rows": listed["rows"],
        }

    def expand(self, path: str, offset: int = 0, budget: int = 20) -> Json:
        """Gives the graph from the node at `path` on, with its inputs from `offset`."""
        node = self._root
        for step in path.split(".") if path else ():
            entries = node.inputs(int(step)).entries if step.isdecimal() else ()
            if not entries:
                raise UsageError(f"This explanation has no node at '{path}'.")
            node = entries[0][0]
        graph, sources = self._graph(node, path, max(offset, 0), budget)
        cited = [(node.row, node.column) for node in sources]
        _attach(graph, sources, describe_cells(self._search, cited, self._mask))
        return graph | {"gaps": self._gaps}

    def cells(self, role: str = "value", offset: int = 0, limit: int = PAGE) -> Json:
        """Gives one page of the cell's sources in a role.

        `value`: the cells that made it. `rows`: those that were counted. `context`: all rows that it rests on.
        """
        if role not in ROLES or offset < 0 or limit < 1:
            raise UsageError(f"A page is of {', '.join(ROLES)}, from offset 0 or more, with a limit of 1 or more.")
        cells = self._context if role == "context" else self._cells
        count, page = cells.page(role != "value", offset, limit)
        found = _page(cells, count, offset, describe_cells(self._search, page, self._mask))
        return found | {"complete": not (self._gaps or cells.search.gaps)}

    def all_cells(self, *roles: str) -> Iterator[Json]:
        """Streams the source cells, then the counted rows, or one role. Send no other statement until it ends."""
        for role in roles or ("value", "rows"):
            yield from stream_cells(self._cells, self._mask, counted=role == "rows")

    def row_queries(self, role: str = "value") -> dict[str, str]:
        """Gives each dataset's query for all rows in a role, as surrogate keys or whole. They end with `close`."""
        return (self._context if role == "context" else self._cells).row_queries(role != "value")

    @property
    def context_gaps(self) -> list[Json]:
        """What keeps the rows that the cell's row rests on from all being known."""
        return [dataclasses.asdict(gap) for gap in dict.fromkeys([*self._context.search.gaps, *self._known_gaps])]

    @property
    def _gaps(self) -> list[Json]:
        return [dataclasses.asdict(gap) for gap in dict.fromkeys([*self._search.gaps, *self._known_gaps])]

    @cached_property
    def _root(self) -> ValueNode:
        row, term = stored_value(self._search, self._scan, self._values, self._copy, self._field)
        return NodeBuilder(self._search).node(row, term)

    @cached_property
    def _cells(self) -> Cells:
        cells = Cells(self._search)
        self._root.collect_once(cells, set())
        return cells

    @cached_property
    def _context(self) -> Cells:
        return context_of(self._context_search, self._scan, self._values, self._copy)

    def _graph(self, root: ValueNode, path: str, offset: int, budget: int) -> tuple[Json, list[SourceNode]]:
        """Lists nodes and edges breadth first, so that what the budget leaves out lies furthest from the cell."""
        last_query = self._search.queries + budget
        nodes: dict[str, Json] = {}
        edges, sources, waiting = [], [], deque([(root, path, offset)])
        while waiting:
            node, path, offset = waiting.popleft()
            if node.id in nodes:
                known = nodes[node.id]["context"]
                known += [entry for entry in map(self._context_json, node.context) if entry not in known]
                continue
            affordable = node is root or (
                len(nodes) < MOST_NODES and (node.is_free or self._search.queries < last_query)
            )
            page = node.inputs(offset) if node.has_inputs and affordable else None
            nodes[node.id] = self._node_json(node, path, page)
            sources += [node] if isinstance(node, SourceNode) else []
            for place, (found, role) in enumerate(page.entries if page else (), offset):
                edges.append({"from": found.id, "to": node.id, "role": role, "place": place})
                waiting.append((found, f"{path}.{place}".lstrip("."), 0))
        return {"root": root.id, "nodes": list(nodes.values()), "edges": edges}, sources

    def _shown(self, value: Value | None, pii: bool, model: str) -> object:
        return self._mask.value(self._mask.computed(value.python, model) if value else None, pii)

    def _node_json(self, node: ValueNode, path: str, page: Page | None) -> Json:
        reveals = node.pii or any(found.pii for found, _ in (page.entries if page else ()))
        return {
            "id": node.id,
            "path": path,
            "kind": node.kind,
            "model": node.model,
            "label": node.label,
            "expression": self._mask.expression(node.expression, node.pii),
            "equation": None if self._mask.hides(reveals) else self._mask.computed(node.equation, node.model),
            "value": self._shown(node.value, node.pii, node.model),
            "is_row": node.value is None,  # it stands for a row that was counted or tested, and has no value
            "pii": node.pii,
            "gap": node.gap,
            "expanded": page is not None or not node.has_inputs,
            "inputs": page
            and {"count": page.count, "offset": page.offset, "shown": len(page.entries), "label": _label(page)},
            "context": [self._context_json(context) for context in node.context],
            "source": None,
        }

    def _context_json(self, context: ChoosingStep) -> Json:
        step, _, expression = context.step.partition(":")
        # A value that was found equal to a personal one gives it away.
        compared = step not in ("aggregate", "window") and any(f.pii for f, _ in context.values)
        values: Json = {}
        for f, value in context.values:
            shown = self._shown(value, f.pii or compared, context.model)
            names = (f"{f.name} ({n})" for n in itertools.count(2))
            values[next(one for one in itertools.chain([f.name], names) if values.get(one, shown) == shown)] = shown
        return {"model": context.model, "step": step, "expression": expression, "values": values}


def _label(page: Page) -> str:
    if len(page.entries) == page.count:
        return f"all {page.count:,} {page.label}" if page.count != 1 else f"1 {page.label.removesuffix('s')}"
    return f"{page.label} {page.offset + 1:,} to {page.offset + len(page.entries):,} of {page.count:,}"


def _page(cells: Cells, count: int, offset: int, page: list[Json]) -> Json:
    page = [cell | {"in_force": None} if cell["dataset"] in cells.in_several_states else cell for cell in page]
    return {"count": count, "offset": offset, "page": page}


def _attach(graph: Json, sources: list[SourceNode], described: list[Json]) -> None:
    by_id = {node.id: cell for node, cell in zip(sources, described, strict=True)}
    for node in graph["nodes"]:
        node["source"] = by_id.get(node["id"])
