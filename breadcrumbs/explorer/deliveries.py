"""Lists deliveries on both timelines, and their quarantined records."""

from typing import Any

from breadcrumbs import deliveries
from breadcrumbs.declared.manifest import unknown
from breadcrumbs.explorer.tables import PAGE
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.contract import find_contract
from breadcrumbs.state.ledger.journal import Delivery

SHOWN = (
    *("tag", "dataset", "date", "known_at", "status", "reason", "kind", "name", "who", "why"),
    *("source", "good", "quarantined", "dropped", "added", "changed", "removed"),
)


def listed(visit: Visit) -> list[dict[str, Any]]:
    """Lists every delivery. One is `in_use` where the chosen version was built from it."""
    pinned = {tag for record in visit.side().records() if record.kind == "source" for tag in record.verified_for}
    return [
        {name: getattr(one, name) for name in SHOWN} | {"in_use": one.tag in pinned}
        for one in deliveries.deliveries(visit.warehouse)
    ]


def find(visit: Visit, tag: str) -> Delivery:
    known = {one.tag: one for one in deliveries.deliveries(visit.warehouse)}
    if tag not in known:
        raise unknown("delivery", tag, known)
    return known[tag]


def quarantine(visit: Visit, tag: str, offset: int) -> dict[str, Any]:
    dataset, warehouse = find(visit, tag).dataset, visit.warehouse
    relation = find_contract(visit.project.manifest, dataset).quarantine
    found = {"count": 0, "rows": [], "page_size": PAGE, "masked": visit.mask.hides_records(dataset)}
    if not warehouse.exists(relation):
        return found
    of_tag = f"from {relation} where snapshot = {literal(tag)}"
    record = "null as record" if found["masked"] else "record"
    rows = warehouse.query(
        f"select file, line, reasons, {record} {of_tag} order by file, line limit {PAGE} offset {offset}"
    )
    return found | {"count": warehouse.value(f"select count(*) {of_tag}"), "rows": rows}
