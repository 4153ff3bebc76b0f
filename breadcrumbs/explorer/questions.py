"""Asks the auditor's questions about what was chosen on a page."""

from collections.abc import Mapping, Sequence
from typing import Any

from breadcrumbs.errors import UsageError
from breadcrumbs.explorer import deliveries
from breadcrumbs.explorer.chosen_row import ChosenRow
from breadcrumbs.explorer.tables import Sheet, column_named
from breadcrumbs.explorer.versions import Version, versions
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.questions import follow, why_changed, why_missing
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.jsontext import plain

CAUSES, FOLLOWED = 20, 5  # on a page
Json = dict[str, Any]


def change(
    visit: Visit, row: ChosenRow, column: str, other: str, key: Sequence[str] | None
) -> tuple[why_changed.CellChange, Json]:
    """Compares a cell with the same cell in another version. Also gives the columns by which its row was matched."""
    known = versions(visit)
    pair = [version for version in known if version.schema in (visit.version, other)]
    if len(pair) != 2:
        raise UsageError("Choose another version to compare with.")
    since, until = (visit.side(one.schema, one.name) for one in sorted(pair, key=_in_time))
    key = row.key(without=column_named(row.record, column).name) if key is None else key
    where = row.predicate(key)
    try:
        found = why_changed.why_changed(since, until, row.record.name, column, where)
    except UsageError as error:
        if "matches several rows" not in str(error):
            raise
        if not key:
            raise UsageError("The table has several rows. Tick the columns that tell this one from the rest.") from None
        raise UsageError(f"Several rows have the same {' and '.join(key)}. Tick more columns to match by.") from None
    return found, row.shown(key)


def _in_time(version: Version) -> tuple[object, ...]:
    return version.kind == "current", version.cut


def change_page(found: why_changed.CellChange, key: Json, offset: int) -> Json:
    causes = {"count": found.causes.count, "page": found.causes.page(offset, CAUSES), "page_size": CAUSES}
    causes |= {"item_count": found.causes.item_count, "items": found.causes.items(0, CAUSES)}
    return vars(found) | {"causes": causes, "key": key, "gaps": plain(found.gaps)}


def missing(visit: Visit, sheet: Sheet, typed: Mapping[str, str]) -> Json:
    if not (where := sheet.predicate(visit.warehouse, typed, bare="=")):
        raise UsageError("Say what the row would have in at least one column.")
    return _missing(visit, sheet.record, where)


def _missing(visit: Visit, record: Record, where: str) -> Json:
    found = why_missing.why_missing(visit.side(), record.name, where)
    return vars(found) | {"gaps": plain(found.gaps)}


def trail(visit: Visit, row: ChosenRow, graph: Graph | None, paged: str, offset: int) -> Json:
    """Follows a row. `offset` is of the rows of the model `paged`. Without a graph, their users are not known."""
    key = row.key()
    found = follow.follow(visit.side(), row.record.name, row.predicate(key))
    use = follow.use_of(found, graph) if graph else None

    def listed(one: follow.ReachedRows) -> Json:
        start = offset if one.record.name == paged else 0
        rows = {"count": one.count, "offset": start, "page": one.page(start, FOLLOWED), "page_size": FOLLOWED}
        return {"name": one.record.name, "rows": rows, "columns": one.columns}

    return {
        "key": row.shown(key),
        "chosen": listed(found.chosen),
        "models": [listed(one) for one in found.models],
        "passed_by": found.passed_by,
        "reports": use and use.reports,
        "other_reports": use and use.other_reports,
        "consumers": use and visit.mask.without_names(plain(use.consumers)),
        "gaps": plain(found.gaps),
    }


def quarantined(visit: Visit, tag: str, file: str, line: int) -> tuple[ChosenRow | None, Json]:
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
    return None, {"dataset": record.name, "key": row.shown(key), "missing": _missing(visit, record, row.predicate(key))}
