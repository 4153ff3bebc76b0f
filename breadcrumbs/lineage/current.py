"""Makes the graph of the project as it stands, once for each state of its files and of its tables' columns."""

from pathlib import Path

from breadcrumbs.engines import connect
from breadcrumbs.lineage.graph import Graph, Vertex
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.util import clock
from breadcrumbs.util.digests import digest
from breadcrumbs.util.files import write_whole


def current_graph(project: ParsedProject) -> Graph:
    """Gives the project's graph, from the cache if it can. It opens the warehouse itself, and may start dbt."""
    if not project.is_supported:
        from breadcrumbs.lineage.artifacts import artifact_graph

        return artifact_graph(project)
    code = project.survey.fingerprint
    with connect(project, read_only=True) as warehouse:
        builds = Builds.read(warehouse)
    # A rename's compatibility window ends with the passing of time.
    built = {record.key: (record.columns, record.sql, record.side_inputs) for record in builds}
    state = digest(code, Vertex._fields, clock.today(), built)
    cache = project.work_dir / "graph.json"
    stamp, _, text = cache.read_text(encoding="utf-8").partition("\n") if cache.exists() else ("", "", "")
    if stamp == state:
        return Graph.from_text(text)
    from breadcrumbs.lineage.assemble import working_graph

    graph = working_graph(project)
    write_whole(cache, f"{state}\n{graph.to_text()}")
    return graph


def manifest_graph(project: ParsedProject, path: Path) -> Graph:
    """Returns the graph of another version of the project, from its compiled manifest."""
    from breadcrumbs.lineage import artifacts, assemble

    manifest = assemble.read_compiled_manifest(path)
    return assemble.graph_of(project, manifest) if project.is_supported else artifacts.graph_of(project, manifest.data)
