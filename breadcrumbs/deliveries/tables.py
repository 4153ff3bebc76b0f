"""Finds deliveries that arrive as rows of a warehouse table, with a reporting date and a delivery id on each."""

import datetime as dt
from collections.abc import Collection, Mapping

from breadcrumbs.deliveries.landing import Arrival
from breadcrumbs.history.contract import Contract
from breadcrumbs.history.terms import FromTable
from breadcrumbs.sqltext import Relation, literal, quote
from breadcrumbs.warehouse import Warehouse


def relation_of(source: FromTable) -> Relation:
    *catalog, schema, name = source.table.split(".")
    return Relation(schema, name, *catalog)


def arrivals(warehouse: Warehouse, contract: Contract, known: Mapping[str, Collection[str]]) -> list[Arrival]:
    """A delivery that has gained or lost rows since it was loaded is a correction."""
    source = contract.terms.from_table
    if not (source and warehouse.exists(relation_of(source))):
        return []
    date, label = _date_and_label(source)
    found = []
    for row in warehouse.query(
        f"select {date} as cut, {label} as label, count(*) as n from {relation_of(source)} "
        f"group by 1, 2 order by 1, min({quote(source.delivery_column)})"
    ):
        name = name_of(source, row["cut"], row["label"])
        if (fingerprint := f"{name} has {row['n']} rows") not in known.get(name, ()):
            found.append(Arrival(contract.dataset, row["cut"], name, fingerprint))
    return found


def name_of(source: FromTable, date: dt.date | None, label: str) -> str:
    return f"{source.table}/{date}/{label}"


def rows_of(source: FromTable, name: str) -> str:
    """The table and `where` clause for one delivery."""
    _, date, label = name.split("/", 2)
    date_sql, label_sql = _date_and_label(source)
    return f"{relation_of(source)} where {date_sql} = date {literal(date)} and {label_sql} = {literal(label)}"


def _date_and_label(source: FromTable) -> tuple[str, str]:
    return (
        f"try_cast({quote(source.date_column)} as date)",
        f"coalesce(cast({quote(source.delivery_column)} as varchar), '')",
    )
