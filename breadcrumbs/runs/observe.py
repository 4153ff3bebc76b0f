"""Notices when a source without a contract changes, and reads it at the cut if it has validity columns."""

import datetime as dt
import re
from collections.abc import Sequence

from breadcrumbs.catalog.checksums import as_texts, checksum_sql
from breadcrumbs.catalog.locations import external_location
from breadcrumbs.dialects import dialect_named
from breadcrumbs.digests import digest
from breadcrumbs.manifest import Node
from breadcrumbs.options import Validity, source_options
from breadcrumbs.sqltext import Column, literal, quote
from breadcrumbs.warehouse import Warehouse


def rows_of(node: Node, cut: dt.date, known_at: dt.datetime | None) -> str:
    validity = source_options(node).history
    rows = f"select * from {external_location(node) or node.relation}"
    return f"{rows} where {_in_force(validity, cut, known_at)}" if validity else rows


def _in_force(validity: Validity, cut: dt.date, known_at: dt.datetime | None) -> str:
    """The state at the end of the cut's day. An end that is NULL, or far in the future, is open."""
    start, end = (f"cast({quote(name)} as date)" for name in (validity.valid_from, validity.valid_to))
    after = ">=" if validity.end == "inclusive" else ">"
    conditions = [f"{start} <= {literal(cut)}", f"({end} is null or {end} {after} {literal(cut)})"]
    if validity.known_to:
        until = f"cast({quote(validity.known_to)} as timestamp)"
        conditions.append(f"({until} is null or {until} > {literal(known_at or dt.datetime(2999, 1, 1))})")
    if validity.known_from and known_at:
        conditions.append(f"cast({quote(validity.known_from)} as timestamp) <= {literal(known_at)}")
    return " and ".join(conditions)


def fingerprint(warehouse: Warehouse, node: Node, rows: str, columns: Sequence[Column]) -> tuple[str, int]:
    """A text that changes when the rows do, and their count."""
    options = source_options(node)
    # These print alike whichever type they hold.
    mixed = [quote(column.name) for column in columns if re.search(r"\b(union|variant)\b", column.type, re.IGNORECASE)]
    encoded, text = (dialect_named(warehouse.dialect).spellings[name] for name in ("encoded", "text"))
    texts = [*as_texts(warehouse, columns), *(encoded.format(warehouse.translate(name)) for name in mixed)]
    measure = (not options.history and options.fingerprint) or checksum_sql(warehouse, texts)
    query = f"select count(*) as n, {text.format(measure)} as m from ({warehouse.translate(rows)}) as observed"
    count, value = warehouse.run(query)[0].values()
    types = [(column.name, column.type) for column in columns]
    return digest(count, value, types, *warehouse.collations(rows)), count
