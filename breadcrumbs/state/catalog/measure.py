"""Counts the capsules that a table really holds, and checks that they are sound."""

from collections.abc import Mapping, Sequence
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.capsule import Route, prov_hash, stored_route, stored_routes_sql
from breadcrumbs.sql.text import quote
from breadcrumbs.state.catalog.shared_capsules import Numbered, find_shared
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.jsontext import plain

Capsules = Sequence[Mapping[str, Any]]
MAX_ROUTES = 256
CHECKS = {
    "trace_is_present": "Every row has a capsule.",
    "run_id_is_set": "Every capsule names the run that computed its row.",
    "src_set_is_not_empty": "Every capsule names a snapshot.",
    "prov_hash_matches": "Every prov_hash is the SHA-256 of its src_set.",
}


def measured(warehouse: Warehouse, record: Record) -> Record:
    """The record with its row count, and each different capsule with its rows, newest first. `ops` is left out."""
    try:
        if record.capsule:
            return _with_capsules(warehouse, record, record.capsule)
    except EngineError:
        if any(c.name.lower() == (record.capsule or "").lower() for c in warehouse.columns(record.relation) or ()):
            raise
    rows = warehouse.value(f"select count(*) from {record.relation}")
    absent = ({"present": False, "src_set": None, "prov_hash": None, "run_id": None, "rows": rows},)
    return record.but(row_count=rows, capsules=absent if record.capsule and rows else ())


def _with_capsules(warehouse: Warehouse, record: Record, column: str) -> Record:
    trace = quote(column)
    build = ", ".join(
        f"({trace}).build.{quote(name)} as {quote(name)}" for name in ("run_id", "code_ref", "version", "ts")
    )
    source, count = _capsules_in(warehouse, record)
    groups = warehouse.query(
        f'select ({trace}).src_set as src_set, ({trace}).prov_hash as prov_hash, {build}, {count} as "rows" '
        f"from {source} group by all order by ts desc, prov_hash"
    )
    capsules = [
        {"present": any(group[name] is not None for name in group if name != "rows"), **group} for group in groups
    ]
    return record.but(row_count=sum(group["rows"] for group in groups), capsules=tuple(plain(capsules)))


def counted(warehouse: Warehouse, record: Record, shared: Numbered | None = None) -> Record:
    """The record with its row count, and with only the routes that rows have: each one lengthens its readers' SQL.

    `shared` is where its rows are, if the caller knows.
    """
    possible = {route.id: route for route in record.routes or ()}
    if not record.capsule or (len(possible) == 1 and not record.keeps_history):
        return record.but(
            row_count=warehouse.value(f"select count(*) from {shared.rows if shared else record.relation}")
        )
    source, count = _capsules_in(warehouse, record, shared)
    by_route = f"select ({quote(record.capsule)}).route as route, {count} as n from {source} group by 1"
    rows = {row["route"]: row["n"] for row in warehouse.query(by_route)}
    taken = sorted(rows.keys() - {None}) or list(possible)[:1]
    if possible.keys() >= set(taken):
        routes = tuple(possible[route] for route in taken)
    else:
        routes = routes_taken(warehouse, record, shared) if len(taken) <= MAX_ROUTES else ()
    return record.but(row_count=sum(rows.values()), routes=routes or None)


def routes_taken(warehouse: Warehouse, record: Record, shared: Numbered | None = None) -> tuple[Route, ...]:
    """Reads the routes that its rows have. The record's own may be more, depending on how it was built."""
    if not record.capsule or record.contract:
        return record.routes or ()
    first = f"order by ({quote(record.capsule)}).route limit {MAX_ROUTES + 1}"
    source, _ = _capsules_in(warehouse, record, shared)
    return tuple(stored_route(**row) for row in warehouse.query(f"{stored_routes_sql(source, record.capsule)} {first}"))


def _capsules_in(warehouse: Warehouse, record: Record, shared: Numbered | None = None) -> tuple[str, str]:
    """What to read the capsules from, and the aggregate that counts their rows. A shared one is read once."""
    shared = shared or (find_shared(warehouse, record.relation) if record.shared else None)
    if shared and record.capsule:
        return f"({shared.counted(record.capsule)}) as counted", "cast(sum(n) as bigint)"
    return str(record.relation), "count(*)"


def faulty_rows(record: Record) -> dict[str, int]:
    """For each of CHECKS, the rows of a measured record that fail it."""
    faults = dict.fromkeys(CHECKS, 0)
    for capsule in record.capsules or ():
        rows = capsule["rows"]
        if not capsule["present"]:
            # A table that keeps its own history may have rows from before it was traced.
            faults["trace_is_present"] += 0 if record.keeps_history else rows
            continue
        faults["run_id_is_set"] += 0 if capsule["run_id"] else rows
        faults["src_set_is_not_empty"] += 0 if capsule["src_set"] or _may_name_nothing(record) else rows
        faults["prov_hash_matches"] += 0 if capsule["prov_hash"] == prov_hash(capsule["src_set"] or ()) else rows
    return faults


def _may_name_nothing(record: Record) -> bool:
    """Whether some rows come from no source: a calendar's, or under `fed` those of a branch of constants."""
    return not record.verified_for or any(not route.datasets for route in record.routes or ())
