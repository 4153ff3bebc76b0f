"""Follows the dbt commands that change tables without building a model: `clone` and `run-operation`."""

from typing import Any

from dbt.flags import get_flags

from breadcrumbs.dbt_hook.command import Command, Proceed, as_dbt_error
from breadcrumbs.runs.adopt_tables import adopted, cloned
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.watched import Watched


class Operations(Command):
    """A dbt command, with what we do around `clone` and `run-operation`."""

    def run_operation(self, proceed: Proceed, task: Any, *arguments: Any) -> Any:
        if not self.open_project(task):
            return proceed(*arguments)
        watched = Watched()
        with self.open_session(task, writes=False, changes=None):
            if not self.is_open:
                return proceed(*arguments)
            try:
                with self.watching(watched, "post-hook"):
                    return proceed(*arguments)
            finally:
                self.note_writes(watched)

    def hold_for_cloning(self, proceed: Proceed, task: Any, selected: Any) -> Any:
        if not self.open_project(task):
            return proceed(selected)
        with self.open_session(task, writes=False, changes=selected):
            return proceed(selected)

    def clone(self, proceed: Proceed, runner: Any, model: Any, manifest: Any) -> Any:
        """Records the copy as holding what its origin holds."""
        if not (self.is_open and model.defer_relation):
            return proceed(model, manifest)
        node, other, session = self.project.manifest.nodes[model.unique_id], model.defer_relation, self.session
        origin, warehouse = Relation(other.schema, other.alias, other.database), session.warehouse
        with self.turn, as_dbt_error():
            stays = warehouse.exists(node.relation) and not getattr(get_flags(), "FULL_REFRESH", False)
            if not stays and origin != node.relation and warehouse.exists(origin):
                known = session.builds.get(origin) or adopted(warehouse, node, origin, self.request.run_id)
                known = known if session.builds.get(origin) else session.builds.add(known)
                session.builds.add(cloned(known, node.relation, self.request.run_id, None).but(action="started"))
                session.builds.save(warehouse)
            else:
                return proceed(model, manifest)
        with self.watching(Watched(), None):
            result = proceed(model, manifest)
        is_view = self.adapter.get_relation(model.database, model.schema, model.alias).is_view
        with self.turn, as_dbt_error():
            sql = f"select * from {warehouse.name(origin)}" if is_view else None
            session.builds.add(cloned(known, node.relation, self.request.run_id, sql))
            session.builds.save(warehouse)
        return result
