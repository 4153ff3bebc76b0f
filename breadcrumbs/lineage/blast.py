"""Walking the graph: all that a column or node reaches, or is made from, and whom to tell."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from breadcrumbs.lineage.graph import ROWS, TABLES, TYPES, Graph, Link

CAVEAT = "Only registered consumers are known. Anyone who queries these tables without being registered is not listed."


@dataclass(frozen=True, slots=True)
class Reached:
    id: str
    type: str
    depth: int
    path: tuple[str, ...]  # one of the shortest, from where the walk began to this
    edges: tuple[str, ...]  # the type of each step along it
    owner: str = ""
    pii: bool = False


@dataclass(frozen=True)
class Notice:
    name: str
    email: str
    role: str  # consumer or owner
    why: list[str]


@dataclass(frozen=True)
class Blast:
    complete: bool
    impacted: list[Reached]
    notify: list[Notice] = field(default_factory=list)
    widened: list[dict[str, str]] = field(default_factory=list)  # each place where a whole table stood in for columns
    note: str = CAVEAT


def blast(graph: Graph, names: Iterable[str], *, upstream: bool = False) -> Blast:
    """A table's name stands for its rows and all its columns. Each start is itself in the result, at depth 0."""
    starts = [graph.find(name).id for name in names]
    starts += [column for start in starts for column in graph.columns(start)]
    found, jobs = _walk(graph, starts, upstream)
    vertices = graph.vertices
    begun = set(starts)
    # Downstream, a place matters only once the walk has gone into it.
    tables = {vertices[key].table or key for key in found if upstream or key not in begun}
    widened = [{"id": key, "reason": vertices[key].note} for key in sorted(tables) if vertices[key].note]
    shown = [at for key, at in found.items() if at.type not in TABLES or key in begun or not graph.has_columns(key)]
    order = {name: place for place, name in enumerate(TYPES)}
    impacted = sorted([*shown, *jobs], key=lambda at: (order[at.type], at.depth, at.id))
    return Blast(not widened, impacted, _notices(graph, impacted, found), widened)


def pii_blast(graph: Graph) -> Blast:
    """From each column that is marked for itself, not for what it is made from."""
    marked = {key for key, vertex in graph.vertices.items() if vertex.pii}
    inheriting = {link[1] for key in marked for link in graph.onward.get(key, ()) if link[2].startswith("direct")}
    return blast(graph, sorted(key for key in marked if not {key, graph.vertices[key].table} & inheriting))


def _walk(graph: Graph, starts: list[str], upstream: bool) -> tuple[dict[str, Reached], list[Reached]]:
    """Breadth first. A table's own node is passed through: it is no step of a path."""
    vertices, links, far = graph.vertices, graph.backward if upstream else graph.onward, 0 if upstream else 1
    found: dict[str, Reached] = {}
    jobs: dict[str, Reached] = {}
    waiting: deque[tuple[str, int, tuple[str, ...], tuple[str, ...]]] = deque((key, 0, (), ()) for key in starts)
    while waiting:
        key, depth, before, edges = waiting.popleft()
        if key in found:
            continue
        vertex = vertices[key]
        passing = vertex.type in TABLES and bool(before) and graph.has_columns(key)
        path = before if passing else (*before, key)
        found[key] = Reached(key, vertex.type, depth, path, edges[: len(path) - 1], vertex.owner, vertex.pii)
        job = f"job:{vertex.table or key}"
        if job in vertices and job not in jobs and (before or upstream):
            way = path if upstream else before
            jobs[job] = Reached(job, "job", depth, (*way, job), (*edges, "made by")[: len(way)], vertices[job].owner)
        for link in links.get(key, ()):
            if link[far] not in found:
                told = (*edges[: len(path) - 1], _label(link, edges[len(path) - 1 :]))
                if link[2] == ROWS and vertices[link[1]].table == link[0]:
                    waiting.appendleft((link[far], depth, path, told))
                else:
                    waiting.append((link[far], depth + 1, path, told))
    return found, list(jobs.values())


def _label(link: Link, pending: tuple[str, ...]) -> str:
    """A step through tables' own nodes is named for the edge that says why: the filter, the join or the grouping."""
    kind = "use" if link[2].startswith("use") else link[2]
    return kind if not pending or pending[0] == ROWS else pending[0]


def _notices(graph: Graph, impacted: list[Reached], found: dict[str, Reached]) -> list[Notice]:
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
    return notices + [
        Notice(owner, owner if "@" in owner else "", "owner", list(what)) for owner, what in sorted(owned.items())
    ]
