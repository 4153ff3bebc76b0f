"""Asks the auditor's questions about what was chosen on a page."""

from collections.abc import Mapping
from typing import Any

from breadcrumbs.api.answers import WhyChanged
from breadcrumbs.errors import UsageError
from breadcrumbs.explorer import deliveries
from breadcrumbs.explorer.chosen_row import ChosenRow
from breadcrumbs.explorer.table_routes import Asked
from breadcrumbs.explorer.tables import Sheet, column_named
from breadcrumbs.explorer.versions import Version, versions
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.project import Project
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.jsontext import plain
from breadcrumbs.util.results import Page

CAUSES, FOLLOWED = 20, 5  # on a page
Json = dict[str, Any]


def change(project: Project, visit: Visit, row: ChosenRow, asked: Asked) -> tuple[WhyChanged, Json]:
    """Compares a cell with the same cell in another version. Also gives the columns by which its row was matched."""
    known, column = versions(visit), asked.column
    pair = [version for version in known if version.schema in (visit.version, asked.other)]
    if len(pair) != 2:
        raise UsageError("Choose another version to compare with.")
    since, until = (one.schema for one in sorted(pair, key=_in_time))
    key = row.key(without=column_named(row.record, column).name) if asked.key is None else asked.key
    where = row.predicate(key)
    try:
        found = project.why_changed(
            row.record.name, column, where, since=since, until=until, offset=asked.offset, limit=CAUSES
        )
    except UsageError as error:
        if "matches several rows" not in str(error):
            raise
        if not key:
            raise UsageError("The table has several rows. Tick the columns that tell this one from the rest.") from None
        raise UsageError(f"Several rows have the same {' and '.join(key)}. Tick more columns to match by.") from None
    return found, row.shown(key)


def _in_time(version: Version) -> tuple[object, ...]:
    return version.kind == "current", version.cut


def change_page(found: WhyChanged, key: Json) -> Json:
    first_items = found.items.part(0, CAUSES) if found.items.offset else found.items.page
    causes: Json = {"count": found.causes.count, "page": found.causes.page}
    causes |= {"page_size": CAUSES, "item_count": found.items.count, "items": first_items}
    return {name: value for name, value in vars(found).items() if name != "items"} | {
        "causes": causes,
        "key": key,
        "gaps": plain(found.gaps),
    }


def missing(project: Project, visit: Visit, sheet: Sheet, typed: Mapping[str, str]) -> Json:
    if not (where := sheet.predicate(visit.warehouse, typed, bare="=")):
        raise UsageError("Say what the row would have in at least one column.")
    return _missing(project, sheet.record, where)


def _missing(project: Project, record: Record, where: str) -> Json:
    found = project.why_missing(record.name, where)
    return vars(found) | {"gaps": plain(found.gaps)}


def trail(project: Project, row: ChosenRow, paged: str, offset: int) -> Json:
    """Follows a row. `offset` is of the rows of the model `paged`. Without a graph, their users are not known."""
    key = row.key()
    found = project.follow(row.record.name, row.predicate(key), limit=FOLLOWED)

    def listed(name: str, rows: Page[Json]) -> Json:
        start = offset if name == paged else 0
        page = rows.part(start, FOLLOWED) if start else rows.page
        return {"name": name, "rows": {"count": rows.count, "offset": start, "page": page, "page_size": FOLLOWED}}

    users = {"reports": found.reports, "other_reports": found.other_reports, "consumers": found.consumers}
    return {
        "key": row.shown(key),
        "chosen": listed(found.dataset, found.chosen_rows),
        "models": [listed(one.name, one.rows) | {"columns": one.columns} for one in found.models],
        "passed_by": found.passed_by,
        **(users if project.hold.graph_if_any else dict.fromkeys(users)),
        "gaps": plain(found.gaps),
    }


def quarantined(project: Project, visit: Visit, tag: str, file: str, line: int) -> tuple[ChosenRow | None, Json]:
    """Says what became of a quarantined record's key. Gives the row that another record of that key made, if any."""
    record = visit.find(deliveries.find(visit, tag).dataset)
    row = ChosenRow.of_quarantine(visit, record, tag, file, line)
    if row is None:
        return None, {"dataset": record.name, "key": None}
    key = list(row.values)
    if row.count(key):
        return row, {"dataset": record.name, "key": row.shown(key)}
    if visit.mask.hides_records(record.name):  # any value may have fallen into the key's place
        visit.state.builds.mark(record, key)
    return None, {
        "dataset": record.name,
        "key": row.shown(key),
        "missing": _missing(project, record, row.predicate(key)),
    }
