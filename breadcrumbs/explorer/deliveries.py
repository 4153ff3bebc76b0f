"""Lists deliveries on both timelines, and their quarantined records."""

from typing import Any

from breadcrumbs import deliveries
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.explorer.tables import PAGE
from breadcrumbs.manifest import unknown
from breadcrumbs.project import Project
from breadcrumbs.sqltext import literal
from breadcrumbs.warehouse import Warehouse

SHOWN = (
    *("tag", "dataset", "date", "known_at", "status", "kind", "name", "who", "why"),
    *("source", "good", "quarantined", "dropped", "added", "changed", "removed"),
)


def listed(project: Project, warehouse: Warehouse, *, show_pii: bool) -> list[dict[str, Any]]:
    """The reason for a refusal may quote the file."""
    builds = Builds.read(warehouse)
    pinned = {
        tag for node in project.manifest.sources for tag in getattr(builds.get(node.relation), "verified_for", ())
    }
    return [
        {name: getattr(one, name) for name in SHOWN}
        | {"reason": one.reason if show_pii or one.status != "refused" else "see `breadcrumbs status`"}
        | {"in_use": one.tag in pinned}
        for one in deliveries.deliveries(warehouse)
    ]


def quarantine(project: Project, warehouse: Warehouse, tag: str, offset: int, *, show_pii: bool) -> dict[str, Any]:
    known = {one.tag: one for one in deliveries.deliveries(warehouse)}
    if tag not in known:
        raise unknown("delivery", tag, known)
    relation = deliveries.find_contract(project.manifest, known[tag].dataset).quarantine
    if not warehouse.exists(relation):
        return {"count": 0, "rows": [], "page_size": PAGE, "masked": not show_pii}
    of_tag = f"from {relation} where snapshot = {literal(tag)}"
    record = "record" if show_pii else "null as record"
    rows = warehouse.query(
        f"select file, line, reasons, {record} {of_tag} order by file, line limit {PAGE} offset {offset}"
    )
    return {
        "count": warehouse.value(f"select count(*) {of_tag}"),
        "rows": rows,
        "page_size": PAGE,
        "masked": not show_pii,
    }
