"""Notices when a source without a contract changes, and reads it at the cut if it has validity columns."""

import datetime as dt
import re
from collections.abc import Sequence
from functools import cache

from breadcrumbs.analysis.changes import NET, Change, ChangedRows
from breadcrumbs.catalog.checksums import as_texts, checksum_sql
from breadcrumbs.catalog.locations import external_location
from breadcrumbs.dialects import dialect_named
from breadcrumbs.digests import digest
from breadcrumbs.errors import EngineError
from breadcrumbs.ledger.builds import Record
from breadcrumbs.manifest import Node
from breadcrumbs.options import Validity, source_options
from breadcrumbs.sqltext import Column, literal, quote
from breadcrumbs.warehouse import TableVersion, Warehouse

MAX_FEED = 2_000_000  # rows; a longer change feed is not worth copying


def rows_of(node: Node, columns: Sequence[Column], cut: dt.date, known_at: dt.datetime | None) -> str:
    validity = source_options(node).history
    rows = f"select * from {external_location(node) or node.relation}"
    return f"{rows} where {_in_force(validity, columns, cut, known_at)}" if validity else rows


def _in_force(validity: Validity, columns: Sequence[Column], cut: dt.date, known_at: dt.datetime | None) -> str:
    """The state at the end of the cut's day. An end that is NULL, or far in the future, is open."""
    start, end = (f"cast({quote(name)} as date)" for name in (validity.valid_from, validity.valid_to))
    after = ">=" if validity.end == "inclusive" else ">"
    conditions = [f"{start} <= {literal(cut)}", f"({end} is null or {end} {after} {literal(cut)})"]
    if validity.known_to:
        until = _in_utc(validity.known_to, columns)
        conditions.append(f"({until} is null or {until} > {literal(known_at or dt.datetime(2999, 1, 1))})")
    if validity.known_from and known_at:
        conditions.append(f"{_in_utc(validity.known_from, columns)} <= {literal(known_at)}")
    return " and ".join(conditions)


def _in_utc(name: str, columns: Sequence[Column]) -> str:
    """A cast would give the time in the zone of whoever reads the view."""
    has_zone = any(c.name.lower() == name.lower() and c.type.upper().endswith(" WITH TIME ZONE") for c in columns)
    return f"({quote(name)} at time zone 'UTC')" if has_zone else f"cast({quote(name)} as timestamp)"


def fingerprint(warehouse: Warehouse, node: Node, rows: str, columns: Sequence[Column]) -> tuple[str, int]:
    """A text that changes when the rows do, and their count."""
    options = source_options(node)
    # These print alike whichever type they hold.
    mixed = [quote(column.name) for column in columns if re.search(r"\b(union|variant)\b", column.type, re.IGNORECASE)]
    encoded, text = (dialect_named(warehouse.dialect).spellings[name] for name in ("encoded", "text"))
    texts = [*as_texts(warehouse, columns), *(encoded.format(warehouse.translate(name)) for name in mixed)]
    measure = (not options.history and options.fingerprint) or checksum_sql(warehouse, texts)
    query = f"select count(*) as n, {text.format(measure)} as m from ({warehouse.translate(rows)}) as observed"
    with warehouse.printing_alike(in_utc=False):
        count, value = warehouse.run(query)[0].values()
    types = [(column.name, column.type) for column in columns]
    return digest(count, value, types, *warehouse.collations(rows)), count


def version_of(warehouse: Warehouse, node: Node, known_at: dt.datetime | None) -> TableVersion | None:
    """Gives the engine's own version of a source: as it was at an instant, while that can be read, or as it is."""
    if source_options(node).history:  # its rows depend on the cut too
        return None
    then = version_known_at(warehouse, node, known_at) if known_at else None
    return then if isinstance(then, TableVersion) else warehouse.table_version(node.relation)


def version_known_at(warehouse: Warehouse, node: Node, known_at: dt.datetime) -> TableVersion | str:
    """Gives the version that a source had at an instant, or why that cannot be read."""
    instant = known_at.astimezone(dt.UTC).replace(tzinfo=None) if known_at.tzinfo else known_at
    then, now = (warehouse.table_version(node.relation, at) for at in (instant, None))
    if then is None or now is None:
        return "its table's log does not go back that far"
    return now if then.rows == now.rows else warehouse.why_unreadable(node.relation, then) or then


def version_tag(dataset: str, version: TableVersion) -> str:
    return f"{dataset}@{version.table_id}:v{version.changed_in}"


def change_in_versions(warehouse: Warehouse, source: Record, generation: str) -> Change:
    """Describes what happened to a versioned source since one of its generations. The rows are its change feed's."""
    (shape, _, after), (same_shape, _, until) = generation.partition("|"), source.generation.partition("|")
    if shape != same_shape or int(after) >= int(until):
        return Change(f"{source.name} changed")

    @cache
    def rows() -> ChangedRows | None:
        names = [column.name for column in source.columns]
        try:
            feed = warehouse.change_feed(source.relation, int(after), int(until), names, NET)
            stored = feed and warehouse.scratch(f"{feed} limit {MAX_FEED + 1}", lasting=True)
        except EngineError:  # it is not switched on, or its files are gone
            return None
        if not stored or warehouse.value(f"select count(*) from {stored}") > MAX_FEED:
            return None
        return ChangedRows.of_difference(f"select * from {stored}", source.columns)

    # The feed is not asked for hidden columns, which a reader may name.
    return Change(f"{source.name} changed", None, (lambda: None) if source.hidden else rows)
