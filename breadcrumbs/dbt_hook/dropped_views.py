"""Makes again the views that dbt drops with a model, on an engine where a drop cascades."""

from collections.abc import Iterable

from breadcrumbs.dbt_hook.adapters import AdapterLink
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.text import Relation


class DroppedViews:
    """The views over some relations, saved before dbt builds any of those."""

    def __init__(self, session: Session, link: AdapterLink, relations: Iterable[Relation]) -> None:
        self.session, self.link = session, link
        self._saved = {view.relation.label: view for view in session.warehouse.dependents.views_over(relations)}

    def restore(self, relations: Iterable[Relation] | None = None) -> None:
        """Restores these and what they read, or else all. Ask only for those whose inputs dbt has done with."""
        for label in list(self._saved) if relations is None else [relation.label for relation in relations]:
            if (view := self._saved.pop(label, None)) and not self.session.warehouse.exists(view.relation):
                self.restore(view.reads)
                kind = "materialized_view" if view.is_materialized else "view"
                self._tell_dbt(view.relation, kind if self.session.warehouse.dependents.restore_view(view) else None)
                self.session.list_tables_again()

    def forget(self, relation: Relation) -> None:
        """Leaves a view to dbt, which is about to build it, and tells dbt if it went with a table that we replaced."""
        if (view := self._saved.pop(relation.label, None)) and not self.session.warehouse.exists(view.relation):
            self._tell_dbt(view.relation, None)

    def _tell_dbt(self, relation: Relation, kind: str | None) -> None:
        self.link.cache_as(Relation(relation.schema, relation.name, self.session.manifest.catalog), kind)
