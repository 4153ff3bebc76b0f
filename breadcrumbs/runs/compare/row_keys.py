"""Chooses the columns by which a table's rows are replaced and compared."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.sql.text import Column
from breadcrumbs.state.ledger.builds import Record

if TYPE_CHECKING:
    from breadcrumbs.sql.steps import Query


def row_key(manifest: Manifest, node: Node, record: Record, query: "Query | None") -> tuple[str, ...]:
    """Returns the key, or () if none is known. It need not be unique: rows that share it go together."""
    if declared := first_key(declared_keys(manifest, node), record.columns):
        return declared
    from breadcrumbs.sql.analysis.keys import grouping_key

    names = {column.name.lower() for column in record.columns}
    return tuple(name for name in grouping_key(query) if name.lower() in names) if query else ()


def first_key(candidates: Iterable[Sequence[str]], columns: Sequence[Column]) -> tuple[str, ...]:
    """Gives the first candidate whose names are all columns, spelt as the table spells them."""
    spelt = {column.name.lower(): column.name for column in columns}
    for candidate in candidates:
        names = [name.strip().strip('"`').lower() for name in candidate]
        if names and all(name in spelt for name in names):
            return tuple(spelt[name] for name in names)
    return ()


def declared_keys(manifest: Manifest, node: Node) -> Iterator[Sequence[str]]:
    """Yields what the project says is unique: dbt's `unique_key`, then its tests, then a primary key."""
    key = node.config.get("unique_key") or ()
    yield key.split(",") if isinstance(key, str) else key
    yield from unique_columns(node, manifest.tests.get(node.id, ()))


def unique_columns(node: Node, tests: Iterable[Mapping[str, Any]]) -> Iterator[Sequence[str]]:
    """Yields the columns of each unique test among these, then those of the node's primary key."""
    for test in tests:
        generic = test.get("test_metadata") or {}
        is_own = (test.get("attached_node") or test["depends_on"]["nodes"][-1]) == node.id  # a source's has none
        if is_own and generic.get("name") == "unique":
            yield [generic["kwargs"].get("column_name", "")]
        elif is_own and generic.get("name") == "unique_combination_of_columns":
            yield generic["kwargs"].get("combination_of_columns") or ()
    yield node.entry.get("primary_key") or ()
    constrained = ((name, column.get("constraints") or ()) for name, column in node.columns.items())
    yield [name for name, constraints in constrained if any(one.get("type") == "primary_key" for one in constraints)]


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
