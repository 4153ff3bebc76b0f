"""Walks the graph to all that a column or node reaches, or is made from, and whom to tell."""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from breadcrumbs.lineage.graph import ROWS, TABLES, TYPES, Graph, Link, collector_paused
from breadcrumbs.util.results import Result, Rows

CAVEAT = "Only registered consumers are known. Anyone who queries these tables without being registered is not listed."


@dataclass(frozen=True, slots=True)
class ReachedVertex:
    """A vertex that a walk reached, and the path to it."""

    id: str
    type: str
    depth: int
    path: tuple[str, ...]  # from where the walk began to this
    edges: tuple[str, ...]  # the type of each step along it
    owner: str = ""
    pii: bool = False


class Hop(NamedTuple):
    """The place that a walk has come to, and how."""

    key: str
    path: tuple[str, ...]
    edges: tuple[str, ...]


@dataclass(frozen=True)
class Notice:
    """Someone to tell, and why."""

    name: str
    email: str
    role: str  # consumer or owner
    why: list[str]


@dataclass(frozen=True)
class Blast(Result):
    """All that a walk reached, and whom to tell."""

    complete: bool
    impacted: Rows[ReachedVertex]
    notify: Rows[Notice] = field(default_factory=Rows)
    widened: Rows[dict[str, str]] = field(default_factory=Rows)  # each place where a whole table stood in for columns
    note: str = CAVEAT


@collector_paused()
def blast(graph: Graph, names: Iterable[str], *, upstream: bool = False, avoiding: Collection[str] = ()) -> Blast:
    """Walks from some names to all that they reach or, `upstream`, are made from.

    A table's name stands for its rows and all its columns. Each start is itself in the result, at depth 0.
    The walk does not go into the tables that it is `avoiding`.
    """
    asked = {name: _table_in_place_of(graph, name) for name in names}
    starts = [table or graph.find(name).id for name, table in asked.items()]
    starts += [column for start in starts for column in graph.columns(start)]
    walk = _Walk(graph, starts, upstream, avoiding)
    found, vertices = walk.found, graph.vertices
    begun = set(starts)
    # Downstream, a place matters only once the walk has gone into it.
    tables = {vertices[key].table or key for key in found if upstream or key not in begun}
    tables.update(filter(None, asked.values()))
    widened = [{"id": key, "reason": vertices[key].note} for key in sorted(tables) if vertices[key].note]
    shown = [at for key, at in found.items() if at.type not in TABLES or key in begun or not graph.has_columns(key)]
    passed = {key for at in (*shown, *walk.jobs.values()) for key in at.path[:-1]}
    shown += [found[key] for key in passed - {at.id for at in shown}]
    order = {name: place for place, name in enumerate(TYPES)}
    impacted = sorted([*shown, *walk.jobs.values()], key=lambda at: (order[at.type], at.depth, at.id))
    return Blast(not widened, Rows(impacted), Rows(_notices(graph, impacted, found)), Rows(widened))


def _table_in_place_of(graph: Graph, name: str) -> str | None:
    """Finds the table of a column that is not in the graph, if not all of that table's columns are known."""
    table = name.rpartition(".")[0]
    found = graph.find(table) if not graph.has(name) and graph.has(table) else None
    return found.id if found and found.type in TABLES and found.note and not graph.has_columns(found.id) else None


def pii_blast(graph: Graph) -> Blast:
    """Walks from each column that is marked `pii` for itself, not for what it is made from."""
    marked = {key for key, vertex in graph.vertices.items() if vertex.pii}
    inheriting = {link[1] for key in marked for link in graph.onward.get(key, ()) if link[2].startswith("direct")}
    return blast(graph, sorted(key for key in marked if not {key, graph.vertices[key].table} & inheriting))


class _Walk:
    """A breadth-first walk of the graph, which goes by columns wherever that gets there.

    A table's own node is passed through unseen between a filter, say, and the table's columns. It is a step of a
    path only where nothing but its rows leads on, as to another model's `count(*)`.
    """

    def __init__(self, graph: Graph, starts: Iterable[str], upstream: bool, avoiding: Collection[str]) -> None:
        self.graph = graph
        self.avoiding = avoiding
        self.upstream = upstream
        self.found: dict[str, ReachedVertex] = {}
        self.unseen: set[str] = set()
        self.jobs: dict[str, ReachedVertex] = {}
        self._starts = dict.fromkeys(starts)
        self._waiting = deque(Hop(key, (key,), ()) for key in self._starts)
        self._by_rows: deque[tuple[Link, Hop]] = deque()
        while self._waiting or self._by_rows:
            if self._waiting:
                self._visit(self._waiting.popleft())
            else:
                self._follow_rows(*self._by_rows.popleft())

    def _visit(self, step: Hop) -> None:
        key, path, edges = step
        if key in self.found:
            return
        vertices = self.graph.vertices
        vertex = vertices[key]
        self.found[key] = ReachedVertex(key, vertex.type, len(edges), path, edges, vertex.owner, vertex.pii)
        job = f"job:{vertex.table or key}"
        if job in vertices and job not in self.jobs and (edges or self.upstream):
            way = path if self.upstream and vertex.table else path[:-1] or path
            told = (*edges, "made by")[: len(way)]
            self.jobs[job] = ReachedVertex(job, "job", len(way), (*way, job), told, vertices[job].owner)
        is_passed = key in self.unseen
        links = (self.graph.backward if self.upstream else self.graph.onward).get(key, ())
        # A column that is both copied and grouped by is told as copied.
        for link in sorted(links, key=lambda link: link[2] == ROWS or not link[2].startswith("direct")):
            onward = link[0] if self.upstream else link[1]
            if onward in self.found or onward in self._starts or (vertices[onward].table or onward) in self.avoiding:
                continue
            if vertices[link[1]].table == link[0]:  # between a table and a column of its own
                if self.upstream:
                    self.unseen.add(onward)
                before = (path[:-1], edges) if is_passed else (path, (*edges, ROWS))
                self._waiting.appendleft(Hop(onward, (*before[0], onward), before[1]))
            elif vertices[link[0]].type in TABLES:
                self._by_rows.append((link, step))
            else:
                if vertices[onward].type in TABLES and self.graph.has_columns(onward):
                    self.unseen.add(onward)
                self._waiting.append(self._along(link, step, onward, passing=is_passed))

    def _follow_rows(self, link: Link, step: Hop) -> None:
        onward = link[0] if self.upstream else link[1]
        if onward not in self.found:
            if not self.upstream and self.graph.has_columns(onward):
                self.unseen.add(onward)
            self._waiting.append(self._along(link, step, onward, passing=self.upstream and step.key in self.unseen))

    @staticmethod
    def _along(link: Link, step: Hop, onward: str, *, passing: bool) -> Hop:
        path, edges = (step.path[:-1], step.edges[:-1]) if passing else step[1:]
        return Hop(onward, (*path, onward), (*edges, "use" if link[2].startswith("use") else link[2]))


def _notices(graph: Graph, impacted: list[ReachedVertex], found: dict[str, ReachedVertex]) -> list[Notice]:
    notices = []
    for consumer in (at for at in impacted if at.type == "consumer"):
        uses = {
            f"{graph.vertices[source].table or source}: {kind[4:]}".removesuffix(": ")
            for source, _, kind in graph.backward.get(consumer.id, ())
            if source in found
        }
        notices.append(Notice(consumer.id.partition(":")[2], consumer.owner, "consumer", sorted(uses)))
    owned: dict[str, dict[str, None]] = {}
    for at in impacted:
        if at.owner and at.type not in ("consumer", "job"):
            owned.setdefault(at.owner, {})[graph.vertices[at.id].table or at.id] = None
    names = {one.owner: one.owner_name for one in graph.vertices.values() if one.owner_name} if owned else {}
    return notices + [
        Notice(names.get(owner, owner), owner if "@" in owner else "", "owner", list(what))
        for owner, what in sorted(owned.items())
    ]
