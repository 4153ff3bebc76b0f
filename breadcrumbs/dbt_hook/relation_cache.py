"""Reads dbt's list of relations, and keeps it true after we have made or dropped one."""

from typing import Any

from dbt.adapters.reference_keys import _make_ref_key

from breadcrumbs.sql.text import Relation


def cache_as(adapter: Any, relation: Relation, kind: str | None) -> None:
    """Tells dbt that the name is now a table or a view, or nothing. The views that read it stay listed."""
    known, cache = _for_dbt(adapter, relation, kind), adapter.cache
    with cache.lock:
        readers = {}
        if old := cache.relations.get(key := _make_ref_key(known)):
            readers, old.referenced_by = old.referenced_by, {}  # or dbt would take them off its list too
        adapter.cache_dropped(known)
        if kind:
            adapter.cache_added(known)
            cache.relations[key].referenced_by = readers


def cached_kind(adapter: Any, relation: Relation) -> str | None:
    """Gives what dbt has listed under the name, without asking the warehouse."""
    found = adapter.cache.relations.get(_make_ref_key(_for_dbt(adapter, relation)))
    return found and found.inner.type


def _for_dbt(adapter: Any, relation: Relation, kind: str | None = None) -> Any:
    return adapter.Relation.create(relation.catalog, relation.schema, relation.name, kind)
