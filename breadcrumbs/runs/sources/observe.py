"""Notices when a source without a contract changes, and reads it at the cut if it has validity columns."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from breadcrumbs.declared.manifest import Node, unknown
from breadcrumbs.declared.options import Validity, source_options
from breadcrumbs.deliveries.values.numbers import matches
from breadcrumbs.engines import TableVersion, Warehouse
from breadcrumbs.errors import BreadcrumbsError, EngineError, UsageError
from breadcrumbs.runs.compare.row_keys import unique_columns
from breadcrumbs.sql.analysis.changes import NET, Change, ChangedRows
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, literal, quote, quote_all
from breadcrumbs.state.catalog.checksums import as_texts, checksum_sql
from breadcrumbs.state.catalog.locations import external_location
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.digests import digest

MAX_FEED = 2_000_000  # rows; a longer change feed is not worth copying
# How an inclusive end spells a day's last moment: in seconds, in SQL Server's ticks, and in milliseconds or finer.
LAST_TICKS = (dt.time(23, 59, 59), dt.time(23, 59, 59, 997_000), dt.time(23, 59, 59, 999_000))
TEXT = re.compile(r"varchar|char|text|string", re.IGNORECASE)
WITH_OFFSET = r".*:[0-9.]+ ?(?:Z|UTC|[+-][0-9:]+)"
FIVETRAN_ACTIVE = "_fivetran_active"
OF_ANY_FILTER = {"is", "not", "null", "true", "and", "or"}


def rows_of(node: Node, columns: Sequence[Column], cut: dt.date, known_at: dt.datetime | None) -> str:
    validity = source_options(node).history
    rows = f"select * from {external_location(node) or node.relation}"
    if not validity:
        return rows
    try:
        _business_keys(node, validity, columns)
        return f"{rows} where {_in_force(validity, columns, cut, known_at)}"
    except UsageError as error:
        raise UsageError(f"meta.breadcrumbs.history of {node.name}: {error}") from None


def _in_force(validity: Validity, columns: Sequence[Column], cut: dt.date, known_at: dt.datetime | None) -> str:
    """The state at the end of the cut's day. An end that is NULL, or far in the future, is open."""
    start, end = (_in_utc(_column(name, columns)) for name in (validity.valid_from, validity.valid_to))
    lasts = f"cast({end} as date) > {literal(cut)}"
    if validity.end == "inclusive":
        lasts += f" or {_ends_with_the_day(validity, columns, cut)}"
    conditions = [f"cast({start} as date) <= {literal(cut)}", f"({end} is null or {lasts})"]
    if validity.known_to:
        until = _in_utc(_column(validity.known_to, columns))
        conditions.append(f"({until} is null or {until} > {literal(known_at or dt.datetime(2999, 1, 1))})")
    if validity.known_from and known_at:
        conditions.append(f"{_in_utc(_column(validity.known_from, columns))} <= {literal(known_at)}")
    return " and ".join(conditions)


def _ends_with_the_day(validity: Validity, columns: Sequence[Column], cut: dt.date) -> str:
    """Gives a test that an inclusive end names the cut's whole day, or its last moment."""
    first, last = (_column(name, columns) for name in (validity.valid_from, validity.valid_to))
    if last.type.lower() == "date":
        return f"{quote(last.name)} = {literal(cut)}"
    start, end = _in_utc(first), _in_utc(last)
    midnight, *ticks = (literal(dt.datetime.combine(cut, time)) for time in (dt.time.min, *LAST_TICKS))
    in_days = f"{start} = cast(cast({start} as date) as timestamp)"  # dates that are stored as timestamps
    if TEXT.match(last.type):
        in_days += f" or {quote(last.name)} not like '%:%'"
    return f"{end} >= {ticks[-1]} or {end} in ({', '.join(ticks[:-1])}) or ({end} = {midnight} and ({in_days}))"


def _column(name: str, columns: Sequence[Column]) -> Column:
    for column in columns:
        if column.name.lower() == name.lower():
            return column
    raise unknown("column", name, [column.name for column in columns])


def _in_utc(column: Column) -> str:
    """Gives it as a timestamp. A cast would give an instant in the zone of whoever reads the view."""
    name = quote(column.name)
    if column.type.upper().endswith(" WITH TIME ZONE"):
        return f"({name} at time zone 'UTC')"
    if not TEXT.match(column.type):
        return f"cast({name} as timestamp)"
    return (
        f"(case when {matches(f'trim({name})', WITH_OFFSET)} then (cast({name} as timestamptz) at time zone 'UTC') "
        f"else cast(nullif(trim({name}), '') as timestamp) end)"
    )


def _business_keys(node: Node, validity: Validity, columns: Sequence[Column]) -> list[tuple[str, ...]]:
    """Lists the sets of columns that are declared to tell one version in force from every other."""
    if validity.key is not None:
        names = [validity.key] if isinstance(validity.key, str) else validity.key
        return [tuple(_column(name, columns).name for name in names)] if names else []
    own = (validity.valid_from, validity.valid_to, validity.known_from, validity.known_to, validity.surrogate_key)
    of_versions = {name.lower() for name in own if name} | {FIVETRAN_ACTIVE}
    spelt = {column.name.lower(): column.name for column in columns}
    keys = []
    for declared in unique_columns(node, (test for test in node.source_tests if _holds_for_a_cut(test, of_versions))):
        names = [name for name in (name.strip('"` ').lower() for name in declared) if name not in of_versions]
        if names and all(name in spelt for name in names):
            keys.append(tuple(spelt[name] for name in names))
    return list(dict.fromkeys(keys))


def _holds_for_a_cut(test: Mapping[str, Any], of_versions: set[str]) -> bool:
    """Whether a test is an error if it fails, and chooses its rows by nothing but their version."""
    config = test.get("config") or {}
    chosen_by = set(re.findall(r"\w+", (config.get("where") or "").lower())) - OF_ANY_FILTER
    return chosen_by <= of_versions and str(config.get("severity")).lower() != "warn"


def _require_no_overlap(
    warehouse: Warehouse, node: Node, validity: Validity, rows: str, columns: Sequence[Column]
) -> None:
    """Raises if a key has two versions among the rows in force. It quotes no value, since any may be personal."""
    for key in _business_keys(node, validity, columns):
        is_keyed = " or ".join(f"{quote(name)} is not null" for name in key)
        repeated = f"select 1 as one from ({rows}) as r where {is_keyed} group by {quote_all(key)} having count(*) > 1"
        if count := warehouse.value(f"select count(*) from ({repeated}) as repeated"):
            raise BreadcrumbsError(
                f"The source {node.name} has versions that overlap: at the cut, {count:,} "
                f"{'value' if count == 1 else 'values'} of its key ({', '.join(key)}) would be counted more than once. "
                f"Mend {validity.valid_from} and {validity.valid_to} in the table, or check `key` and "
                f"`end: {validity.end}` under its `meta.breadcrumbs.history`."
            )


def fingerprint(warehouse: Warehouse, node: Node, rows: str, columns: Sequence[Column]) -> tuple[str, int]:
    """A text that changes when the rows do, and their count. Versions that overlap are an error."""
    options = source_options(node)
    if options.history:
        _require_no_overlap(warehouse, node, options.history, rows, columns)
    # These print alike whichever type they hold.
    mixed = [column.name for column in columns if re.search(r"\b(union|variant)\b", column.type, re.IGNORECASE)]
    encoded, text = (dialect_named(warehouse.dialect).spellings[name] for name in ("encoded", "text"))
    texts = [*as_texts(warehouse, columns), *(encoded.format(warehouse.quote(name)) for name in mixed)]
    measure = (not options.history and options.fingerprint) or checksum_sql(warehouse, texts)
    query = f"select count(*) as n, {text.format(measure)} as m from ({warehouse.translate(rows)}) as observed"
    with warehouse.settings.printing_alike(in_utc=False):
        count, value = warehouse.run(query)[0].values()
    types = [(column.name, column.type) for column in columns]
    return digest(count, value, types, *warehouse.catalog.collations(rows)), count


def version_of(warehouse: Warehouse, node: Node) -> TableVersion | None:
    """Gives the engine's own version of a source, unless its rows depend on the cut too."""
    return None if source_options(node).history else warehouse.versions.table_version(node.relation)


def version_known_at(warehouse: Warehouse, node: Node, known_at: dt.datetime) -> TableVersion | str:
    """Gives the version that a source had at an instant, or why that cannot be read."""
    instant = known_at.astimezone(dt.UTC).replace(tzinfo=None) if known_at.tzinfo else known_at
    then, now = (warehouse.versions.table_version(node.relation, at) for at in (instant, None))
    if then is None or now is None:
        return "its table's log does not go back that far"
    return now if then.rows == now.rows else warehouse.versions.why_unreadable(node.relation, then) or then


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
            feed = warehouse.versions.change_feed(source.relation, int(after), int(until), names, NET)
            stored = feed and warehouse.scratch(f"{feed} limit {MAX_FEED + 1}", lasting=True)
        except EngineError:  # it is not switched on, or its files are gone
            return None
        if not stored or warehouse.value(f"select count(*) from {stored}") > MAX_FEED:
            return None
        return ChangedRows.of_difference(f"select * from {stored}", source.columns)

    # The feed is not asked for hidden columns, which a reader may name.
    return Change(f"{source.name} changed", None, (lambda: None) if source.hidden else rows)
