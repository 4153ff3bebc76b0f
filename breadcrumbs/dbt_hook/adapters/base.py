"""Connects us beside one of dbt's adapters, and keeps its list of relations true after we have made or dropped one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from dbt.adapters.reference_keys import _make_ref_key

from breadcrumbs.engines import Warehouse
from breadcrumbs.project import Project
from breadcrumbs.sql.text import Relation


class AdapterLink:
    """Our side of one of dbt's adapters. As it stands here, it serves one that has no transactions."""

    shares_connection = False  # our statements go through dbt's own connection
    locks_what_it_reads = False  # until dbt's transaction ends
    capsule_type: str | None = None  # where dbt cannot tell it from a stored column

    def __init__(self, adapter: Any) -> None:
        self.adapter = adapter

    @contextmanager
    def warehouse_beside(self, project: Project) -> Iterator[Warehouse]:
        """Opens our own connection."""
        with project.warehouse() as warehouse, warehouse.settings.as_dbt(project):
            yield warehouse

    def warehouse_within(self, beside: Warehouse) -> Warehouse:
        """Gives a connection whose changes dbt's open transaction in this thread sees."""
        return beside

    def let_go_of(self, relations: Iterable[Relation], *, committing_writes: bool) -> bool:
        """Commits dbt's transaction so far, if it has locked one of these. Returns whether they are free."""
        return True

    def cache_as(self, relation: Relation, kind: str | None) -> None:
        """Tells dbt that the name is now a table or a view, or nothing. The views that read it stay listed."""
        known, cache = self.relation(relation, kind), self.adapter.cache
        with cache.lock:
            readers = {}
            if old := cache.relations.get(key := _make_ref_key(known)):
                readers, old.referenced_by = old.referenced_by, {}  # or dbt would take them off its list too
            self.adapter.cache_dropped(known)
            if kind:
                self.adapter.cache_added(known)
                cache.relations[key].referenced_by = readers

    def cached_kind(self, relation: Relation) -> str | None:
        """Gives what dbt has listed under the name, without asking the warehouse."""
        found = self.adapter.cache.relations.get(_make_ref_key(self.relation(relation)))
        return found and found.inner.type

    def relation(self, relation: Relation, kind: str | None = None) -> Any:
        return self.adapter.Relation.create(relation.catalog, relation.schema, relation.name, kind)
