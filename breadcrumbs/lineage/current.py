"""Makes the graph of the project as it stands, once for each state of its files and of its tables' columns."""

from contextlib import suppress
from pathlib import Path

from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.lineage.graph import Graph, Vertex
from breadcrumbs.lineage.stored_graphs import versions
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.util import clock
from breadcrumbs.util.digests import digest
from breadcrumbs.util.files import write_whole

CACHE = "graph.json"  # in the work folder, after a line with the state that it is of and its id


def current_graph(project: ParsedProject) -> Graph:
    """Gives the project's graph, from the cache if it can. It opens the warehouse itself, and may start dbt."""
    if not project.is_supported:
        from breadcrumbs.lineage.artifacts import artifact_graph

        return artifact_graph(project)
    _ = project.manifest  # parsed before the warehouse is held
    with connect(project, read_only=True) as warehouse:
        state = _state(project, Builds.read(warehouse))
    cache = project.work_dir / CACHE
    stamp, _, text = cache.read_text(encoding="utf-8").partition("\n") if cache.exists() else ("", "", "")
    if stamp.partition(" ")[0] == state:
        return Graph.from_text(text)
    from breadcrumbs.lineage.assemble import working_graph

    graph = working_graph(project)
    write_whole(cache, f"{state} {graph.id}\n{graph.to_text()}")
    return graph


def is_graph_stored(project: ParsedProject, warehouse: Warehouse, builds: Builds) -> bool:
    """Whether the cache shows that the stored graph is the project's. It makes no graph, and reads none."""
    with suppress(FileNotFoundError), (project.work_dir / CACHE).open(encoding="utf-8") as cache:
        state, _, graph_id = cache.readline().strip().partition(" ")
        if state == _state(project, builds):
            return [graph_id] == [one["graph_id"] for one in versions(warehouse, project.target, clock.today())[:1]]
    return False


def _state(project: ParsedProject, builds: Builds) -> str:
    built = {record.key: (record.columns, record.sql, record.side_inputs) for record in builds}
    # A rename's compatibility window ends with the passing of time.
    renames = (one.formerly for contract in contracts(project.manifest).values() for one in contract.columns)
    windows = [clock.today() <= rename.until for rename in renames if rename and rename.until]
    return digest(project.survey.fingerprint, Vertex._fields, windows, sorted(built.items()))


def manifest_graph(project: ParsedProject, path: Path) -> Graph:
    """Returns the graph of another version of the project, from its compiled manifest."""
    from breadcrumbs.lineage import artifacts, assemble

    manifest = assemble.read_compiled_manifest(path)
    return assemble.graph_of(project, manifest) if project.is_supported else artifacts.graph_of(project, manifest.data)
