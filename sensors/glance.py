"""Chooses the assets of the next build, in the little time that a sensor's or a schedule's tick has."""

import datetime as dt
import time
from collections.abc import Collection

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.engines import Warehouse
from breadcrumbs.project import Project
from breadcrumbs.runs.plan import plan_on
from breadcrumbs.runs.release import is_to_capture
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.sources.track import tracking
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.state.ledger.builds import key_of
from breadcrumbs.state.ledger.journal import Journal

# Beyond any of these, the run makes the plan. A tick has 60 seconds.
MOST_MODELS = 200
MOST_ROWS = 2_000_000  # that a tick may read
MOST_SECONDS = 10  # spent before planning, as on a slow warehouse


def rows_loaded(journal: Journal, dataset: str) -> int:
    """Gives about how many versions a dataset's history holds, without reading it."""
    return sum((one.added or 0) + (one.changed or 0) for one in journal.tags(dataset).values())


class Glance:
    """A draft of the next run that asks a tracked table only for its fingerprint."""

    def __init__(self, project: Project, warehouse: Warehouse, cut: dt.date) -> None:
        self._began = time.monotonic()
        self._draft = draft = Session(project, warehouse, Request(cut=cut), writes=False)
        self._stored, draft.sources.tracker.compares = dict(draft.builds.records), False
        self.moved = []  # the names of the tracked sources that may not be as the last run read them
        for node in (node for node in project.manifest.sources if tracking(project, node)):
            old = draft.record(node)
            if draft.sources.ensure(node).verified_for != (old.verified_for if old else ()):
                self.moved.append(node.name)
        self.is_due = bool(self.moved) or is_to_capture(draft)

    def selection(self, due: Collection[str]) -> tuple[list[str], list[str]]:
        """Gives the ids of the nodes to take up, and the new tags. `due` are ids that are known to need a build.

        Where a plan could take too long, they are all that lies downstream of a change, and the run skips what it can.
        A moved table has its name in place of a tag, as its rows may prove the same.
        """
        manifest = self._draft.manifest
        repinned = {
            node: tags for node in filter(has_contract, manifest.sources) if (tags := self._new(node)) is not None
        }
        if self._is_small(repinned):
            plan = plan_on(self._draft, self._stored)
            ids, tags = plan.selection, plan.new_tags
        else:
            changed = (node.id for node in manifest.sources if node in repinned or node.name in self.moved)
            ids = [node.id for node in manifest.downstream([*due, *changed])]
            tags = [tag for new in repinned.values() for tag in new]
        return ids, [*(tag for tag in tags if dataset_of(tag) not in self.moved), *self.moved]

    def _new(self, dataset: Node) -> list[str] | None:
        """Gives the tags that a dataset gains, or None if it stays as it was."""
        old, new = self._stored.get(key_of(self._draft.relation(dataset))), self._draft.sources.ensure(dataset)
        if old and (old.generation, old.verified_for) == (new.generation, new.verified_for):
            return None
        return [tag for tag in new.verified_for if not old or tag not in old.verified_for]

    def _is_small(self, repinned: Collection[Node]) -> bool:
        """A plan compares the snapshots of each dataset that moves, and reads every source that is only observed."""
        draft = self._draft
        if len(draft.manifest.built) > MOST_MODELS or time.monotonic() - self._began > MOST_SECONDS:
            return False
        journal = Journal.read(draft.warehouse)
        observed = (draft.record(node) for node in draft.sources_read() if not draft.sources.is_ready(node))
        rows = sum(rows_loaded(journal, node.name) for node in repinned)
        return rows + sum(record.row_count or 0 for record in observed if record) <= MOST_ROWS
