"""Reports what one snapshot did: the rows that used it, the rows that it changed, and whom to tell."""

import json
from dataclasses import dataclass, field

from breadcrumbs import deliveries
from breadcrumbs.declared.manifest import unknown
from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.lineage.blast import Notice, blast
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.sql.text import literal, quote
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import BUILDS, Record
from breadcrumbs.util.results import Result, Rows

FINISHED = "action not in ('started', 'failed')"


@dataclass(frozen=True)
class ModelImpact:
    """What one snapshot did to one model.

    A count of None was not taken: the model is a view, was too large to compare, or is not built with the tag.
    """

    name: str
    action: str | None  # of the run that first verified it for the tag
    rows_used: int | None  # rows whose capsule names the tag now
    rows_added: int | None = None
    rows_changed: int | None = None
    rows_removed: int | None = None
    run_id: str | None = None
    together_with: list[str] = field(default_factory=list)  # other tags new in that run, which share the counts
    reason: str = ""


@dataclass(frozen=True)
class Impact(Result):
    """The models and consumers that one snapshot reached."""

    tag: str
    models: Rows[ModelImpact]
    consumers: Rows[Notice]
    complete: bool  # the consumers were found from exact lineage


def impact(project: ParsedProject, warehouse: Warehouse, graph: Graph, tag: str) -> Impact:
    builds = Builds.read(warehouse)
    naming = f"where {FINISHED} and array_contains(verified_for, {literal(tag)})"
    first = BUILDS.read(warehouse, f"{naming} qualify row_number() over (partition by relation order by seq) = 1")
    entries = {row["relation"]: row for row in first}
    known = [found.tag for found in deliveries.deliveries(warehouse)]
    if tag not in known and not entries:
        raise unknown("snapshot", tag, [*known, *{name for record in builds for name in record.verified_for}])
    dataset = dataset_of(tag)
    origin = project.manifest.find(dataset.removeprefix("seed.") if dataset.startswith("seed.") else dataset)
    models, starts = [], []
    for node in project.manifest.downstream([origin.id]):
        record = builds.get(node.relation)
        if node.kind == "source" or record is None:
            continue
        entry = entries.get(record.key)
        models.append(_of_model(warehouse, record, tag, entry))
        if entry is None:
            starts += [] if entries else [node.name]
        elif entry["action"] != "skipped":
            columns = json.loads(entry["state"])["changed_columns"]
            counts = [entry[name] for name in ("rows_added", "rows_changed", "rows_removed")]
            if record.is_view or None in counts or any(counts):
                starts += [f"{node.name}.{column}" for column in columns] if columns else [node.name]
    reach = blast(graph, [start for start in starts if graph.has(start)])
    return Impact(tag, Rows(models), reach.notify, reach.complete)


def _of_model(warehouse: Warehouse, record: Record, tag: str, entry: Row | None) -> ModelImpact:
    used = None
    if record.capsule and warehouse.exists(record.relation):
        naming = f"array_contains(({quote(record.capsule)}).src_set, {literal(tag)})"
        used = warehouse.value(f"select count(*) from {record.relation} where {naming}")
    if entry is None:
        return ModelImpact(record.name, None, used, reason="no run has built it with this snapshot in force")
    earlier = (
        f"where {FINISHED} and relation = {literal(record.key)} and seq < {entry['seq']} order by seq desc limit 1"
    )
    before = {name for row in BUILDS.read(warehouse, earlier) for name in row["verified_for"]}
    counts = entry["rows_added"], entry["rows_changed"], entry["rows_removed"]
    others = sorted(set(entry["verified_for"]) - before - {tag})
    return ModelImpact(record.name, entry["action"], used, *counts, entry["run_id"], others, entry["reason"])
