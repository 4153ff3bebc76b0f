"""Takes the subject out of a model that keeps rows of earlier runs, which no rebuild would: its table and its captures.

Lineage says which columns are the subject's key, passed on unchanged. Those rows are deleted. If the rows have a key of
their own, as an order that carries its customer's name has, they stay, and only what came from the subject is blanked.
"""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from breadcrumbs.analysis.column_edges import DIRECT
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.checksums import NUMBER
from breadcrumbs.erasure.captures import recount
from breadcrumbs.erasure.values import pattern
from breadcrumbs.errors import EngineError
from breadcrumbs.history.capture_store import CaptureStore
from breadcrumbs.ledger import journal as ledger
from breadcrumbs.ledger.builds import Record
from breadcrumbs.manifest import Manifest
from breadcrumbs.runs.row_keys import row_key
from breadcrumbs.sqltext import Column, Relation, literal, quote
from breadcrumbs.warehouse import Warehouse

OTHERWISE = ("", "")  # stands for a value that is computed, or that comes from elsewhere


@dataclass(frozen=True)
class Removal:
    """How the subject leaves one model. Names are the model's, in lower case."""

    key: Mapping[str, Any]  # the subject's key, by the column that holds each part. Empty where none does
    made_from: frozenset[str]  # the columns that the dataset has a part in
    deletes: bool
    values: Sequence[str]

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        builds: Builds,
        record: Record,
        dataset: str,
        key: Mapping[str, Any],
        values: Sequence[str],
    ) -> "Removal":
        origins = _origins(builds, record, {})
        made_from = frozenset(name for name, found in origins.items() if any(one == dataset for one, _ in found))
        holders = {part: [n for n, found in origins.items() if found == {(dataset, part.lower())}] for part in key}
        held = {names[0]: key[part] for part, names in holders.items() if names}
        node = next((node for node in manifest.built if node.name == record.name), None)
        own_key = {name.lower() for name in row_key(manifest, node, record, None)} if node else set()
        return cls(held if len(held) == len(key) else {}, made_from, not own_key or bool(own_key & made_from), values)

    def apply(self, warehouse: Warehouse, table: Relation, columns: Mapping[str, Column]) -> None:
        """`columns` gives the table's column for each of the model's."""
        blanked = [quote(column.name) for name, column in columns.items() if name in self.made_from]
        if self.key and columns.keys() >= self.key.keys():
            test = " and ".join(_is_part(columns[name], value) for name, value in self.key.items())
            if self.deletes:
                warehouse.delete(table, test)
            else:
                warehouse.execute(f"update {table} set {', '.join(f'{name} = null' for name in blanked)} where {test}")
        for name in blanked if self.values and not self.key else ():
            holds = f"regexp_matches(lower(cast({name} as varchar)), {literal(pattern(self.values))})"
            if not NUMBER.match(next(c.type for c in columns.values() if quote(c.name) == name)):
                warehouse.execute(f"update {table} set {name} = null where {holds}")


def _is_part(column: Column, value: object) -> str:
    return (
        f"{quote(column.name)} is null"
        if value is None
        else f"cast({quote(column.name)} as varchar) = {literal(value)}"
    )


def _origins(
    builds: Builds, record: Record, known: dict[str, dict[str, set[tuple[str, str]]]]
) -> dict[str, set[tuple[str, str]]]:
    """Gives the source columns that each column is made of, with OTHERWISE unless it is one of them as it is."""
    if record.key in known:
        return known[record.key]
    names, known[record.key] = [column.name.lower() for column in record.columns], {}
    inputs = {read.name: _origins(builds, read, known) for read in builds.inputs(record)}
    edges = builds.edges(record.afresh) if record.sql else None

    def of(name: str) -> Iterator[tuple[str, str]]:
        if record.kind in ("source", "seed"):
            yield record.name, name
        elif edges is None or not edges.complete:
            yield from (OTHERWISE, *(one for read in inputs.values() for found in read.values() for one in found))
        for edge in (edge for edge in edges.of(name) if edge.type == DIRECT) if edges and edges.complete else ():
            yield from inputs.get(edge.table, {}).get(edge.column.lower(), [OTHERWISE])
            yield from [] if edge.subtype == "IDENTITY" else [OTHERWISE]

    known[record.key] = {name: set(of(name)) for name in names}
    return known[record.key]


def clear_model(warehouse: Warehouse, builds: Builds, record: Record, removal: Removal) -> bool:
    """Clears a tracked model's table and its captures. Says whether the subject is known to be gone from them."""
    try:
        with ledger.writing(warehouse) as (journal, position):
            removal.apply(warehouse, record.relation, {c.name.lower(): c for c in warehouse.describe(record.relation)})
            store = CaptureStore.at(warehouse, record.history, journal)
            for one in store.each_layout:
                homes = {name.lower(): homes[0] for name, homes in one.layout.homes.items()}
                removal.apply(warehouse, store.relation("versions"), homes)
            recount([store], journal, position)
    except EngineError:  # the table cannot be updated, or a constraint forbids NULL
        return False
    rows = warehouse.value(f"select count(*) from {record.relation}")
    unknown = {"previous": "", "changed_columns": None, "drift": None, "capsules": None, "tested": ""}
    builds.add(record.but(reason="a subject was erased", generation=uuid.uuid4().hex[:16], row_count=rows, **unknown))
    builds.save(warehouse)
    return bool(removal.key)
