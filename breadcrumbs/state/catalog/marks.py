"""Finds the columns that are personal by a mark: their own, or that of a column which is made from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.ledger.builds import Record

if TYPE_CHECKING:
    from breadcrumbs.sql.analysis.column_edges import ColumnEdges


class Records(Protocol):
    """The latest record of each relation, and how they read one another."""

    def __iter__(self) -> Iterator[Record]: ...
    def get(self, relation: Relation) -> Record | None: ...
    def inputs(self, record: Record) -> list[Record]: ...
    def edges(self, record: Record) -> "ColumnEdges": ...


class Marks:
    """Takes today's marks and those of each build together, and carries them upstream. Names are in lower case."""

    def __init__(self, builds: Records, manifest: Manifest) -> None:
        """`builds` is the ledger as it was recorded, without today's marks."""
        self._builds = builds
        self._nodes = {node.name: node for node in manifest.nodes.values()}
        self._found: dict[str, set[str]] = defaultdict(set)  # by key
        self._visited: set[str] = set()

    def of(self, record: Record) -> frozenset[str]:
        """Gives a record's marked columns. In a close, they include those of the current table with its name."""
        node = self._nodes.get(record.name)
        current = self._builds.get(node.relation) if node else None
        alike = [record, current or record]
        waiting = list(alike)
        while waiting:
            if (one := waiting.pop()).key not in self._visited:
                self._visited.add(one.key)
                self._spread(one, self._own(one))
                waiting += self._readers[one.key]
        return record.pii.union(node.pii if node else (), *(self._found[one.key] for one in alike))

    def declared(self, name: str | None = None) -> frozenset[str]:
        """Gives the columns that a node's YAML marks today, or that any node's does."""
        return frozenset(column for node in self._nodes.values() if name in (None, node.name) for column in node.pii)

    @cached_property
    def _readers(self) -> dict[str, list[Record]]:
        readers = defaultdict(list)
        for record in self._builds:
            for read in self._builds.inputs(record):
                readers[read.key].append(record)
        return readers

    def _own(self, record: Record) -> Iterator[str]:
        """Yields the columns that carry a mark themselves. A build records them mixed with those that inherit one."""
        if node := self._nodes.get(record.name):
            yield from node.pii
        inherited = {name for read in self._builds.inputs(record) for name in read.pii}
        if inherited and (record.opaque or not record.sql):
            return
        for name in record.pii - inherited:
            if not any(column in read.pii for read, column in self._made_from(record, name)):
                yield name

    def _spread(self, record: Record, names: Iterable[str]) -> None:
        waiting = [(record, name) for name in names]
        while waiting:
            one, name = waiting.pop()
            if name not in self._found[one.key]:
                self._found[one.key].add(name)
                waiting += self._made_from(one, name)

    def _made_from(self, record: Record, name: str) -> list[tuple[Record, str]]:
        """Lists the input columns that give a column its value. Where that is not known, those with its name."""
        inputs = self._builds.inputs(record)
        edges = self._builds.edges(record) if record.sql and inputs else None
        if edges is None or not edges.complete:
            return [(read, name) for read in inputs if any(column.name.lower() == name for column in read.columns)]
        giving = [edge for edge in edges.of(name) if edge.type == "DIRECT" or edge.subtype == "CONDITIONAL"]
        return [(read, edge.column.lower()) for read in inputs for edge in giving if edge.table == read.name]
