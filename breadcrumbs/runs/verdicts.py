"""Records how dbt's tests came out, and tells from the ledger which have passed, failed or are still to run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from breadcrumbs.declared.manifest import Node
from breadcrumbs.runs.session import Session
from breadcrumbs.state.ledger.builds import Record

NOT_RUN = "not run"


def failed_in(results: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Lists the ids of the nodes and tests whose result, as dbt gives it, is a failure or an error."""
    return [key for key, result in results.items() if result["status"] in ("fail", "error")]


def failing(session: Session, record: Record) -> set[str]:
    """Gives the ids of the tests that failed on its rows, or that warned where dbt now takes that for an error."""
    return {*record.tests.failed, *(record.tests.counts if session.project.survey.warnings_fail else ())}


def passing(session: Session, node: Node) -> set[str]:
    """Gives the ids of the tests that, as they are now, did not fail on the node's rows."""
    record = session.record(node)
    if record is None or record.tests.code != session.code.tests_hash(node):
        return set()
    return set(filter(record.tests.has_passed, _ids(session, node)))


def is_untested(session: Session, node: Node) -> bool:
    """Whether one of its dbt tests has not passed as it stands, or may come out otherwise now."""
    record, compiled = session.record(node), session.project.survey.compiled
    if record is None:
        return False
    failed = failing(session, record)
    doubtful = any(key in failed or (key in compiled and compiled[key].volatile) for key in _ids(session, node))
    return doubtful or not record.tests.all_passed(session.code.tests_hash(node))


def note_tests(session: Session, results: Mapping[str, Mapping[str, Any]]) -> None:
    """Records how dbt's tests came out. `results` has a `status` and `failures` for each id, as dbt gives them."""
    passed = {key for key, result in results.items() if result["status"] in ("pass", "warn")}
    failed = set(failed_in(results))
    found = {key: one["failures"] or 0 for key, one in results.items() if one["status"] in ("warn", "fail")}
    for node in (*session.manifest.sources, *session.manifest.built):
        record, ids = session.record(node), _ids(session, node)
        if record is None or node.id in session.locations.deferred:
            continue
        earlier = {key: count for key, count in record.tests.counts.items() if key not in passed | failed}
        tests = replace(
            record.tests,
            failed=tuple(sorted(ids & ({*record.tests.failed} - passed | failed))),
            counts={key: count for key, count in (earlier | found).items() if key in ids},
        )
        code, so_far = session.code.tests_hash(node), (passing(session, node) - failed | passed) & ids
        if ids <= passed:
            tests = replace(tests, code=code, only=())
        elif so_far and not tests.all_passed(code):
            tests = replace(tests, code=code, only=tuple(sorted(so_far)))
        if tests != record.tests:
            session.builds.add(record.but(tests=tests))


def verdicts(session: Session) -> list[dict[str, Any]]:
    """Gives each test's `name`, `model`, `status` and `failures`, as dbt would for the tables as they stand."""
    records: dict[str, list[tuple[Node, Record | None]]] = {}
    for key, tests in session.manifest.tests_over.items():
        for test in tests:
            node = session.manifest.nodes[key]
            records.setdefault(test["unique_id"], []).append((node, session.record(node)))
    found = []
    for test in session.manifest.tests_by_id(sorted(records)):
        key = test["unique_id"]
        known = [record for _, record in records[key] if record and record.finished]
        count = next((record.tests.counts[key] for record in known if key in record.tests.counts), None)
        if any(key in failing(session, record) for record in known):
            status = "error" if count is None else "fail"
        elif count is not None:
            status = "warn"
        elif all(key in passing(session, node) for node, _ in records[key]):
            status, count = "pass", 0
        else:
            status = NOT_RUN
        found.append({"name": test["name"], "model": records[key][0][0].name, "status": status, "failures": count})
    return found


def _ids(session: Session, node: Node) -> set[str]:
    return {test["unique_id"] for test in session.manifest.tests_over.get(node.id, ())}
