"""Builds and tests plain models without starting dbt.

A model whose SQL fails, or whose test finds a row, goes to dbt with all that follows it: the verdict is dbt's.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from breadcrumbs.declared.manifest import Node
from breadcrumbs.errors import BreadcrumbsError, UnsoundError
from breadcrumbs.runs.events import Recorded, Result
from breadcrumbs.runs.needs_dbt import Entry, tested_by
from breadcrumbs.runs.nodes.data_tests import DataTests
from breadcrumbs.runs.nodes.rebuild import Builder
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.verdicts import note_tests

log = logging.getLogger(__name__)

WORTH_SAVING = 10  # seconds; the end of a shorter build waits for the next entry, and a kill would have it redone
SKIPPED: Result = {"status": "skipped", "message": None, "failures": None, "execution_time": 0}


class PlainBuild:
    """One pass over some nodes and their tests. `left` has the ids of the nodes that are dbt's from the start."""

    def __init__(self, session: Session, nodes: Sequence[Node], tests: Sequence[Entry], left: set[str]) -> None:
        self.session, self.nodes = session, nodes
        self.results: dict[str, Result] = {}  # what is decided here, as dbt would give it
        self.left = set(left)
        self._waiting = {node.id for node in nodes} | left
        self._due = [(test, tested_by(session, test)) for test in tests]
        self._tester = DataTests(session)

    def events(self) -> Iterator[Recorded]:
        session = self.session
        session.sources.has_sole_connection = True
        try:
            with session.warehouse.settings.as_dbt(session.project):
                for node in self.nodes:
                    self._test_what_is_ready()
                    if node.id not in self.left and node.id not in self.results:
                        self._take_up(node)
                        yield Recorded(session.builds.news())
                self._test_what_is_ready()
        except BaseException:  # as when it is cancelled: what was built stays built
            with suppress(BreadcrumbsError):
                session.save()
            raise
        note_tests(session, self.results)
        self.left -= self.results.keys()

    def _take_up(self, node: Node) -> None:
        try:
            if node.kind == "source" or self._build(node):
                self._waiting.remove(node.id)
            else:
                self._hand_over({node.id})
        except UnsoundError as error:  # dbt would build it again, and nobody would learn that the check failed
            stopped = {found.id for found in self.session.manifest.downstream({node.id})} & self._waiting
            self.results |= dict.fromkeys(stopped, SKIPPED)
            self.results |= {test["unique_id"]: SKIPPED for test, reads in self._due if reads & stopped}
            self.results[node.id] = {**SKIPPED, "status": "error", "message": str(error)}

    def _save_for_views(self, nodes: Iterable[Node]) -> None:
        """Saves the ledger before a view is read, since its capsules come from there."""
        if any(node.materialized == "view" for node in nodes):
            self.session.save()

    def _build(self, node: Node) -> bool:
        self._save_for_views(self.session.inputs(node))
        try:
            record = Builder(self.session).build_again(node)
        except UnsoundError:
            raise
        except BreadcrumbsError:
            return False
        if record:
            is_saved = record.action == "patched" and self.session.warehouse.can.has_transactions
            if record.seconds > WORTH_SAVING and not is_saved:
                self.session.save()
            log.info("%s %s in %.2f s", record.action.capitalize(), node.name, record.seconds)
        return record is not None

    def _hand_over(self, ids: set[str]) -> None:
        self._waiting |= ids
        self.left |= {node.id for node in self.session.manifest.downstream(ids)} & self._waiting

    def _test_what_is_ready(self) -> None:
        survey = self.session.project.survey
        for test, reads in [(test, reads) for test, reads in self._due if not reads & self._waiting]:
            self._due.remove((test, reads))
            self._save_for_views(self.session.manifest.nodes[key] for key in reads)
            key, began = test["unique_id"], time.monotonic()
            only_warns = test["config"]["severity"].lower() == "warn" and not survey.warnings_fail
            if how := self._tester.passes(test, survey.compiled[key].text or ""):
                seconds = time.monotonic() - began
                self.results[key] = {"status": "pass", "message": how, "failures": 0, "execution_time": seconds}
            elif key in self._tester.refused or not only_warns:
                self._hand_over(reads)
