"""Declares what an engine tells of the things that hang on a relation, so that they outlive its replacement."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from breadcrumbs.sql.text import Relation


@dataclass(frozen=True)
class SavedView:
    """What it takes to make a view again."""

    relation: Relation
    is_materialized: bool
    reads: tuple[Relation, ...]
    statements: tuple[str, ...]


class Dependents(ABC):
    """The part of a `Warehouse` that knows views, keys and policies. By default nothing is dropped with a table."""

    @abstractmethod
    def exists(self, relation: Relation) -> bool: ...

    def views(self) -> dict[Relation, str]:
        """A text that names what it reads, for each view in the target's catalog, where capsules can be shared."""
        return {}

    def views_over(self, relations: Iterable[Relation]) -> list[SavedView]:
        """Lists the views that the engine would drop with any of these, each after those that it reads."""
        return []

    def restore_view(self, view: SavedView) -> bool:
        """Makes one of `views_over` again, and says whether it could."""
        return False

    def keeps_another_query(self, view: Relation, native_query: str) -> bool:
        """Whether a refresh would fill the materialized view from some other query."""
        return False

    def restore_missing(self, views: Iterable[SavedView]) -> None:
        """Makes again those of `views_over` that are gone."""
        for view in views:
            if not self.exists(view.relation):
                self.restore_view(view)

    def needs_a_table(self, relation: Relation) -> bool:
        """Whether the table has something that a view cannot have, such as a policy, a constraint or an index."""
        return False

    def foreign_keys(self, relation: Relation) -> int | None:
        """Counts a table's foreign keys, on an engine that drops them with the table that they point at."""
        return None
