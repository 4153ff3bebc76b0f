"""Chooses the columns by which a table's rows are replaced and compared."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from breadcrumbs.ledger.builds import Record
from breadcrumbs.manifest import Manifest, Node

if TYPE_CHECKING:
    from breadcrumbs.steps import Query


def row_key(manifest: Manifest, node: Node, record: Record, query: "Query | None") -> tuple[str, ...]:
    """Returns the key, or () if none is known. It need not be unique: rows that share it go together."""
    spelt = {column.name.lower(): column.name for column in record.columns}
    for candidate in _declared_keys(manifest, node):
        names = [name.strip().strip('"`').lower() for name in candidate]
        if names and all(name in spelt for name in names):
            return tuple(spelt[name] for name in names)
    from breadcrumbs.analysis.keys import grouping_key

    return tuple(name for name in grouping_key(query) if name.lower() in spelt) if query else ()


def _declared_keys(manifest: Manifest, node: Node) -> Iterator[Sequence[str]]:
    key = node.config.get("unique_key") or ()
    yield key.split(",") if isinstance(key, str) else key
    for test in manifest.tests.get(node.id, ()):
        generic = test.get("test_metadata") or {}
        if test.get("attached_node") == node.id and generic.get("name") == "unique":
            yield [generic["kwargs"].get("column_name", "")]
        elif test.get("attached_node") == node.id and generic.get("name") == "unique_combination_of_columns":
            yield generic["kwargs"].get("combination_of_columns") or ()
    yield node.entry.get("primary_key") or ()


def unmerged_columns(node: Node, record: Record) -> tuple[str, ...]:
    """Names the columns that an incremental model's merge does not update, apart from its key."""

    def named(setting: str) -> set[str]:
        given = node.config.get(setting) or ()
        return {name.strip('"`').lower() for name in ([given] if isinstance(given, str) else given)}

    if record.materialized != "incremental":
        return ()
    key, updated, excluded = map(named, ("unique_key", "merge_update_columns", "merge_exclude_columns"))
    names = (column.name for column in record.columns if column.name.lower() not in key)
    return tuple(name for name in names if name.lower() in excluded or (updated and name.lower() not in updated))
