"""Finds deliveries that arrive as rows of a warehouse table, with a reporting date and a delivery id on each."""

import datetime as dt
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from breadcrumbs.deliveries.files.landing import Arrival
from breadcrumbs.deliveries.staging.headers import DEFAULT_FLAG, wanted_names
from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import Relation, literal, quote
from breadcrumbs.state.catalog.checksums import as_texts, checksum_sql
from breadcrumbs.state.history.contract import Contract, plain_name
from breadcrumbs.state.history.store import effective
from breadcrumbs.state.history.terms import FromTable
from breadcrumbs.state.ledger.journal import Delivery, Journal
from breadcrumbs.util import clock

GONE = "is gone"  # in the fingerprint of the refusal that says so
TRACK = "for a table that is edited in place, remove the contract and set `track: true`"


@dataclass(frozen=True)
class TableArrival(Arrival):
    """A delivery in a table that history does not agree with."""

    # `doubled`: an earlier release loaded its correction beside it, and not in its place.
    state: Literal["present", "gone", "purged", "doubled"] = "present"
    rows: int = 0


def relation_of(source: FromTable) -> Relation:
    *catalog, schema, name = source.table.split(".")
    return Relation(schema, name, *catalog)


def arrivals(
    warehouse: Warehouse, contract: Contract, journal: Journal, known: Mapping[str, Collection[str]]
) -> list[Arrival]:
    """Lists the deliveries that are new, that have other rows than were loaded, or that have left the table."""
    if not (source := contract.terms.from_table):
        return []
    present = {one.name: one for one in _present(warehouse, contract, source)}
    tags = [tag for tag in journal.tags(contract.dataset).values() if is_from_table(tag)]
    counting = effective(journal.tags(contract.dataset).values(), contract.terms.mode)
    standing = {tag.name: tag for tag in counting if is_from_table(tag) and tag.name.startswith(f"{source.table}/")}
    first = {tag.name: tag.n for tag in reversed(tags)}
    missed = {tag.name for tag in tags if is_gone(tag)}
    doubled = {tag.name: standing[tag.name] for tag in counting if standing.get(tag.name, tag) is not tag}
    found = [
        TableArrival(contract.dataset, tag.date, name, f"{name} is doubled", state="doubled")
        for name, tag in doubled.items()
    ]
    last_of_date = {tag.date: first[tag.name] for tag in standing.values()}
    for name, one in present.items():
        is_superseded = name in first and first[name] < last_of_date.get(one.date, 0)
        is_thinned = name in standing and one.rows < standing[name].source and _is_old(source, standing[name])
        if not (is_thinned or (is_superseded and contract.terms.mode == "snapshot")):
            found.append(one)
    for name, tag in standing.items():
        if name in present:
            continue
        if not (
            _is_old(source, tag) or (contract.terms.mode == "snapshot" and _gave_way(tag, present.values(), first))
        ):
            found.append(TableArrival(contract.dataset, tag.date, name, f"{name} {GONE}: {tag.tag}", state="gone"))
        elif name in missed:
            found.append(TableArrival(contract.dataset, tag.date, name, f"{name} was purged", state="purged"))
    return [one for one in found if one.fingerprint not in known.get(one.name, ())]


def _present(warehouse: Warehouse, contract: Contract, source: FromTable) -> list[TableArrival]:
    """Scans the table for its deliveries, each with a checksum of the columns that the contract reads."""
    if not (columns := warehouse.columns(relation_of(source))):
        return []
    read = wanted_names(contract) | {plain_name(contract.terms.delete_column or DEFAULT_FLAG)}
    texts = as_texts(warehouse, sorted((c for c in columns if plain_name(c.name) in read), key=lambda c: c.name))
    date, label, order = map(warehouse.translate, (*_date_and_label(source), quote(source.delivery_column)))
    found = []
    for row in warehouse.run(
        f"select {date} as cut, {label} as label, count(*) as n, {checksum_sql(warehouse, texts)} as total "
        f"from {warehouse.name(relation_of(source))} group by 1, 2 order by 1, min({order})"
    ):
        name = name_of(source, row["cut"], row["label"])
        fingerprint = f"{counted(name, row['n'])} with checksum {int(row['total']):x}"
        found.append(TableArrival(contract.dataset, row["cut"], name, fingerprint, rows=row["n"]))
    return found


def _is_old(source: FromTable, tag: Delivery) -> bool:
    """Whether a delivery is so old that the contract lets the sender purge it."""
    assert tag.date
    return source.purged_after_days is not None and (clock.today() - tag.date).days >= source.purged_after_days


def _gave_way(snapshot: Delivery, present: Iterable[Arrival], first: Mapping[str, int]) -> bool:
    """Whether the table has a later snapshot for the same date, or has later ones only."""
    assert snapshot.date
    own = (snapshot.date, first[snapshot.name])
    places = [(one.date, first.get(one.name, snapshot.n + 1)) for one in present if one.date]
    return any(place > own and place[0] == snapshot.date for place in places) or min(places, default=own) > own


def is_from_table(tag: Delivery) -> bool:
    return tag.kind == "delivery" and not tag.files


def is_gone(tag: Delivery) -> bool:
    """Whether it is the open refusal that says that a delivery has left its table."""
    return tag.status == "refused" and tag.fingerprint.startswith(f"{tag.name} {GONE}")


def counted(name: str, rows: int) -> str:
    """Gives the start of a fingerprint, and all of one that an earlier release recorded."""
    return f"{name} has {rows} rows"


def name_of(source: FromTable, date: dt.date | None, label: str) -> str:
    return f"{source.table}/{date}/{label}"


def rows_of(source: FromTable, name: str) -> str:
    """Gives the table and `where` clause for one delivery."""
    _, date, label = name.split("/", 2)
    date_sql, label_sql = _date_and_label(source)
    return f"{relation_of(source)} where {date_sql} = date {literal(date)} and {label_sql} = {literal(label)}"


def _date_and_label(source: FromTable) -> tuple[str, str]:
    return (
        f"try_cast({quote(source.date_column)} as date)",
        f"coalesce(cast({quote(source.delivery_column)} as varchar), '')",
    )
