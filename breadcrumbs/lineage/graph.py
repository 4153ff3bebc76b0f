"""Defines the lineage graph, and its stored form.

A table's own node stands for its rows. What decides which rows there are, such as a filter's column, points at it,
and it points at each of the table's columns and at the rows of every table that reads it.
"""

import gc
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.errors import UsageError

TABLES = ("dataset", "model")
# In the order in which data passes through them.
TYPES = (
    "source_column",
    "dataset",
    "raw_column",
    "job",
    "model",
    "model_column",
    "measure",
    "metric",
    "mart",
    "report",
    "consumer",
)
ROWS = "rows"  # the type of an edge that leaves a table's own node


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection, which would search a large graph's many small, live objects again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Vertex(NamedTuple):
    """A field, column, table, metric, report or consumer in the graph."""

    id: str
    type: str
    table: str = ""  # of a column
    owner: str = ""  # of a consumer, its address
    note: str = ""  # why its inputs could not be told exactly
    pii: bool = False
    definition: str = ""  # a hash of how it is computed
    data_type: str = ""  # where one is declared
    formerly: str = ""  # its old id, while a rename is within its compatibility window
    meaning: str = ""  # as `definition`, of all that decides the result; graphs of format 1 have none
    position: int = 0  # of a model's column, from 1
    owner_name: str = ""  # where `owner` is an address
    stored_as: str = ""  # a model's custom schema and alias, which are the same on every target
    settings: str = ""  # a hash of what decides a table's rows, beside SQL: its config, contract or file


class Link(NamedTuple):
    """A typed edge from one vertex to another that depends on it."""

    source: str
    target: str
    type: str  # OpenLineage's type and subtype, as in `indirect filter`; ROWS; or `use` and a use case


class Graph:
    """A project's column lineage."""

    def __init__(self, vertices: Iterable[Vertex], links: Iterable[Link]) -> None:
        self.vertices = {vertex.id: vertex for vertex in vertices}
        self.links = list(links)

    @cached_property
    def onward(self) -> dict[str, list[Link]]:
        found = defaultdict(list)
        for link in self.links:
            found[link[0]].append(link)
        return found

    @cached_property
    def backward(self) -> dict[str, list[Link]]:
        found = defaultdict(list)
        for link in self.links:
            found[link[1]].append(link)
        return found

    def columns(self, table: str) -> list[str]:
        return [link[1] for link in self.onward.get(table, ()) if self.vertices[link[1]].table == table]

    def has_columns(self, table: str) -> bool:
        return any(self.vertices[link[1]].table == table for link in self.onward.get(table, ()))

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def find(self, name: str) -> Vertex:
        """Finds a vertex by its id in any letter case, by an ending that only it has, or with a schema in front."""
        matches = self._matches(name)
        if len(matches) > 1:
            raise UsageError(f"'{name}' could be any of {', '.join(sorted(matches))}. Give one of those.")
        if not matches:
            raise unknown("column, table, metric or report", name, self.vertices)
        return self.vertices[matches[0]]

    def _matches(self, name: str) -> list[str]:
        if name in self.vertices:
            return [name]
        wanted, unqualified = name.lower(), name.lower().partition(".")[2]
        tests = (
            lambda vertex: wanted in (vertex.id.lower(), vertex.formerly.lower()),
            lambda vertex: vertex.id.lower().endswith((f".{wanted}", f":{wanted}")) and vertex.type != "job",
            lambda vertex: vertex.id.lower() == unqualified and vertex.type.startswith("model") and "." in unqualified,
        )
        found = ([vertex.id for vertex in self.vertices.values() if test(vertex)] for test in tests)
        return next(filter(None, found), [])

    def to_text(self) -> str:
        """Writes the stored form, which is the same for the same graph, however it was put together."""
        return json.dumps(
            {"vertices": sorted(self.vertices.values()), "links": sorted(set(self.links))}, separators=(",", ":")
        )

    @classmethod
    @collector_paused()
    def from_text(cls, text: str) -> "Graph":
        data = json.loads(text)
        return cls(starmap(Vertex, data["vertices"]), map(Link._make, data["links"]))

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.to_text().encode()).hexdigest()[:16]
