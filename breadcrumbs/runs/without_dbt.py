"""Builds and tests plain models without starting dbt, while the project is as it was when dbt last compiled them.

A model whose SQL fails, or whose test finds a row, goes to dbt with all that follows it: the verdict is dbt's.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

from breadcrumbs.declared.manifest import Node
from breadcrumbs.errors import BreadcrumbsError, UnsoundError
from breadcrumbs.runs.nodes.data_tests import DataTests
from breadcrumbs.runs.nodes.rebuild import Builder
from breadcrumbs.runs.progress import send_records
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.verdicts import note_tests
from breadcrumbs.util.secrets import variables_in

log = logging.getLogger(__name__)

Entry = Mapping[str, Any]
# The flags of `dbt build` that only say where the project is, or what to log.
IDLE_FLAGS = ("profile", "project_dir", "target", "log_", "use_colors", "send_anonymous", "debug", "quiet", "threads")
SKIPPED: Entry = {"status": "skipped", "message": None, "failures": None, "execution_time": 0}


def why_dbt(session: Session, nodes: Sequence[Node], tests: Sequence[Entry]) -> str | None:
    """Why these need dbt. It is all or nothing, since a patch passes its changed rows on only within one process."""
    project, request = session.project, session.request
    if request.schema or not request.scoped:
        return "every row was asked for"
    if not session.warehouse.settings.stands_in_for_dbt(project):
        return "only dbt connects as the target says"
    if flag := next((name for name in project.profile.flags_set if not name.startswith(IDLE_FLAGS)), None):
        return f"the environment sets dbt's flag {flag}"
    if any(entry["resource_type"] == "operation" for entry in session.manifest.data["nodes"].values()):
        return "the project has on-run-start or on-run-end hooks"
    reasons = (
        *((node.name, _model_needs_dbt(session, node)) for node in nodes if node.kind != "source"),
        *((test["name"], _test_needs_dbt(session, test)) for test in tests),
    )
    return next((f"{name}: {reason}" for name, reason in reasons if reason), None)


def _model_needs_dbt(session: Session, node: Node) -> str | None:
    old, compiled = session.record(node), session.project.survey.compiled.get(node.id)
    if not (old and old.finished and session.code.is_unedited(old)) or session.code.change(node, old):
        return "its code is not known to be what last built it"
    if not (compiled and compiled.sql) or old.side_inputs or old.unrepeatable:
        return "it takes a run to compile, or is volatile"
    if variables_in(old.sql):
        return "its stored SQL lacks a value from the environment"
    if any(parent not in session.manifest.nodes for parent in node.parents):
        return "it calls a function that dbt makes"
    return session.code.plain.why_not(node.entry)


def _test_needs_dbt(session: Session, test: Entry) -> str | None:
    compiled, locations = session.project.survey.compiled.get(test["unique_id"]), session.locations
    if not (compiled and compiled.text and session.project.survey.fingerprint):
        return "its SQL is not kept"
    reads = session.manifest.stored(test["depends_on"]["nodes"])
    if any(locations.of(node) != locations.in_main(node) for node in reads):
        return "its SQL names the main target's source"
    return session.code.plain.why_not(test)


def build(session: Session, nodes: Sequence[Node], tests: Sequence[Entry]) -> tuple[dict[str, Entry], set[str]]:
    """Returns what was decided here, as dbt's results would give it, and the ids of the nodes left to dbt."""
    manifest, builder, tester = session.manifest, Builder(session), DataTests(session)
    parents = {test["unique_id"]: {node.id for node in manifest.stored(test["depends_on"]["nodes"])} for test in tests}
    waiting, results, left = {node.id for node in nodes}, dict[str, Entry](), set[str]()
    due = list(tests)
    session.sources.has_sole_connection = True

    def hand_over(ids: set[str]) -> None:
        left.update(node.id for node in manifest.downstream(ids) if node.id in waiting or node.id in ids)
        waiting.update(ids)

    def stop_at(node: Node, error: UnsoundError) -> None:
        """dbt would build it again, and nobody would learn that the check failed."""
        stopped = {found.id for found in manifest.downstream({node.id})} & waiting
        results.update(dict.fromkeys(stopped, SKIPPED))
        results.update({key: SKIPPED for key, reads in parents.items() if reads & stopped})
        results[node.id] = {**SKIPPED, "status": "error", "message": str(error)}

    def test_what_is_ready() -> None:
        for test in [test for test in due if not parents[test["unique_id"]] & waiting]:
            due.remove(test)
            key, began = test["unique_id"], time.monotonic()
            if how := tester.passes(test, session.project.survey.compiled[key].text or ""):
                results[key] = {
                    "status": "pass",
                    "message": how,
                    "failures": 0,
                    "execution_time": time.monotonic() - began,
                }
            elif key in tester.refused or not _only_warns(session, test):
                hand_over(parents[key])

    with session.warehouse.settings.as_dbt(session.project):
        for node in nodes:
            test_what_is_ready()
            if node.id in left or node.id in results:
                continue
            try:
                if node.kind == "source" or _build(session, builder, node):
                    waiting.remove(node.id)
                else:
                    hand_over({node.id})
            except UnsoundError as error:
                stop_at(node, error)
        test_what_is_ready()
    note_tests(session, results)
    session.save()
    return results, left - results.keys()


def _only_warns(session: Session, test: Entry) -> bool:
    return test["config"]["severity"].lower() == "warn" and not session.project.survey.warnings_fail


def _build(session: Session, builder: Builder, node: Node) -> bool:
    old = session.record(node)
    assert old is not None
    session.ready(session.inputs(node))
    if session.decide(node).new_code:
        return False
    try:
        record = builder.build_again(node, old)
    except UnsoundError:
        raise
    except BreadcrumbsError:
        return False
    session.save()  # views read the ledger
    send_records(session)
    log.info("%s %s in %.2f s", record.action.capitalize(), node.name, record.seconds)
    return True
