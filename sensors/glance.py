"""Finds which sources have moved since the last build. It plans nothing, since a tick has 60 seconds: the run does."""

import datetime as dt
from collections.abc import Collection

from breadcrumbs.declared.options import has_contract
from breadcrumbs.engines import Warehouse
from breadcrumbs.project import Project
from breadcrumbs.runs.capture import is_to_capture
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.sources.track import tracking


class Glance:
    """The sources as the next run would find them. It reads the ledger, and each tracked table's fingerprint."""

    def __init__(self, project: Project, warehouse: Warehouse, cut: dt.date) -> None:
        self._before = Session(project, warehouse, Request(cut=cut), writes=False)
        self._draft = draft = self._before.draft()
        draft.sources.tracker.compares = False
        self.moved = []  # the names of the tracked sources that may not be as the last run read them
        for node in (node for node in project.manifest.sources if tracking(project, node)):
            old = draft.record(node)
            if draft.sources.ensure(node).verified_for != (old.verified_for if old else ()):
                self.moved.append(node.name)
        self.is_due = bool(self.moved) or is_to_capture(draft)

    def selection(self, due: Collection[str]) -> tuple[list[str], list[str]]:
        """Gives the ids of all that lies downstream of a change or of the `due` ids, and the new tags.

        A moved table has its name in place of a tag, as its rows may prove the same.
        """
        manifest, tags = self._draft.manifest, []
        changed = [node.id for node in manifest.sources if node.name in self.moved]
        for node in filter(has_contract, manifest.sources):
            old, new = self._before.record(node), self._draft.sources.ensure(node)
            if not old or (old.generation, old.verified_for) != (new.generation, new.verified_for):
                changed.append(node.id)
                tags += [tag for tag in new.verified_for if not old or tag not in old.verified_for]
        reached = [*due, *changed]
        reached += self._due_before_pandas() if reached else []
        return [node.id for node in manifest.downstream(reached)], [*tags, *self.moved]

    def _due_before_pandas(self) -> list[str]:
        """Lists the volatile or edited nodes that are pandas assets, or that one is built from.

        The run will plan to build that asset. It cannot unless it is selected, nor anything that follows it.
        """
        session, built = self._before, self._before.manifest.built
        before = session.manifest.upstream_ids(node.id for node in built if node.kind == "python")
        records = ((node, session.record(node)) for node in built if node.id in before)
        return [node.id for node, old in records if old and (old.unrepeatable or session.code.change(node, old))]
