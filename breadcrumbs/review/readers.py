"""Finds the reports and people that read what a review found to differ."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from breadcrumbs.errors import UsageError
from breadcrumbs.lineage.assemble import assemble
from breadcrumbs.lineage.blast import Notice, blast
from breadcrumbs.lineage.gate import differences
from breadcrumbs.lineage.graph import TABLES, Graph
from breadcrumbs.lineage.tables import TableGraph
from breadcrumbs.review.plan import Plan
from breadcrumbs.review.result import DIFFERENT, SAME, ModelReview
from breadcrumbs.review.sides import Side

COMPUTED = ("measure", "metric", "mart")  # by whoever queries them, so no table shows their numbers


@dataclass(frozen=True)
class Readers:
    """The reports that are reached, and whom to tell."""

    reports: list[str]
    notices: list[Notice]


def reach(plan: Plan, models: Sequence[ModelReview]) -> tuple[Readers, list[str]]:
    """Gives the readers on either side, and a gap for each metric that is defined otherwise."""
    before, after = plan.before, plan.after
    has_metrics = any(side.project.manifest.data.get("semantic_models") for side in (before, after))
    if not has_metrics and all(model.verdict == SAME for model in models):
        return Readers([], []), []
    try:
        now = _graph_of(plan, after)
        then = plan.ground.graph if before.project is after.project else _graph_of(plan, before)
    except UsageError as error:
        return Readers([], []), [f"The reports and people are not known. {error}"]
    found = differences(then, now) if then else ()
    redefined = {one.id: what for one, kind, what in found if one.type in COMPUTED and kind != "additive"}
    gaps = [f"{key}: {what}. A review compares tables, and does not compute it." for key, what in redefined.items()]
    if has_metrics and not then:
        gaps.append("No lineage graph is stored, so the metrics' definitions were not compared. Give --against REF.")
    return _readers_of([now, *filter(None, [then])], models, redefined), gaps


def _graph_of(plan: Plan, side: Side) -> Graph:
    """Makes a graph of a side's columns and their readers. It has no SQL, since each table's difference is known."""
    records = {name: plan.table(side, name) or plan.ground.tables.get(name) for name in side.nodes}
    stored = {side.nodes[name].id: record.columns for name, record in records.items() if record}
    project = side.project
    return assemble(
        TableGraph(project.manifest, project.adapter, {}, stored, folder=project.dir), project.settings.edges
    )


def _readers_of(graphs: Sequence[Graph], models: Iterable[ModelReview], others: Iterable[str]) -> Readers:
    """Walks from each column that differs, and from the `others`. It goes into no other table: those were compared."""
    reports, notices = set[str](), dict[tuple[str, str], Notice]()
    starts = {model.name: _differing(model) for model in models if model.verdict != SAME} | dict.fromkeys(others)
    for graph in graphs:
        tables = {key for key, vertex in graph.vertices.items() if vertex.type in TABLES}
        found = blast(graph, _in_graph(graph, starts), avoiding=tables)
        reports |= {at.id.partition(":")[2] for at in found.impacted if at.type == "report"}
        notices = {(one.role, one.name): one for one in found.notify} | notices
    return Readers(sorted(reports), [notices[key] for key in sorted(notices)])


def _differing(model: ModelReview) -> list[str] | None:
    """Names the columns that differ, or gives None where rows came or went, or no one column is known to."""
    if model.added != 0 or model.removed != 0:
        return None
    names = [column.name for column in model.columns if column.differs or column.changed is None]
    return None if model.verdict == DIFFERENT and not names else names


def _in_graph(graph: Graph, starts: Mapping[str, list[str] | None]) -> Iterator[str]:
    for name, columns in ((name, columns) for name, columns in starts.items() if name in graph.vertices):
        known = {key.lower(): key for key in graph.columns(name)}
        keys = [known.get(f"{name}.{column}".lower()) for column in columns or ()]
        yield from filter(None, keys) if known and columns is not None else [name]
