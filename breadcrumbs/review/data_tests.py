"""Finds the dbt tests that fail with a change, and did not without it."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.review.bench import Bench
from breadcrumbs.review.edits import ProjectCode
from breadcrumbs.review.ground import Ground
from breadcrumbs.review.result import FailingTest
from breadcrumbs.review.sides import Side
from breadcrumbs.runs.events import Result
from breadcrumbs.runs.needs_dbt import Entry, why_only_dbt
from breadcrumbs.runs.nodes.data_tests import DataTests
from breadcrumbs.sql.steps.replace_tables import replace_tables
from breadcrumbs.state.catalog.declared_code import filled

SEVERITY = {"pass": 0, "warn": 1, "fail": 2, "error": 2}
PASSED: Result = {"status": "pass", "failures": 0}


def edited_since_last_build(code: ProjectCode, ground: Ground) -> set[str]:
    """Gives the ids of the tests that may be new or edited: all those of a table whose tests' hash is another."""
    manifest, found = code.project.manifest, set()
    for key, tests in manifest.tests_over.items():
        last = ground.last_built.get(manifest.nodes[key].name)
        if not (last and (code.base.is_unedited(last) or last.tests.code == code.base.tests_hash(manifest.nodes[key]))):
            found |= {test["unique_id"] for test in tests}
    return found


def edited_between(before: ProjectCode, after: ProjectCode) -> set[str]:
    def described(code: ProjectCode, key: str) -> object:
        test, compiled = code.project.manifest.all_tests.get(key), code.project.survey.compiled.get(key)
        text = test and [test.get("checksum"), test.get("test_metadata"), code.base.settings.macros_digest]
        return test and [(compiled and compiled.sql) or [text, code.project.survey.variables], filled(test["config"])]

    return {key for key in after.project.manifest.all_tests if described(before, key) != described(after, key)}


def newly_failing(bench: Bench, differing: Collection[str], edited: Collection[str]) -> list[FailingTest]:
    """Runs the tests that are edited or read a table that differs. Any that fails is asked of the earlier side."""
    before, after = bench.plan.before, bench.plan.after
    tests = after.project.manifest.all_tests
    due = [test for key, test in tests.items() if key in edited or set(_reads(after, test)).intersection(differing)]
    results = _run(bench, after, due)
    failing = [key for key, result in results.items() if SEVERITY[result["status"]]]
    earlier = _earlier(bench, before, failing, edited)
    return [
        FailingTest(tests[key]["name"], _reads(after, tests[key]), results[key]["status"], results[key]["failures"])
        for key in sorted(failing)
        if SEVERITY[results[key]["status"]] > SEVERITY[earlier.get(key, PASSED)["status"]]
    ]


def _earlier(bench: Bench, before: Side, ids: Iterable[str], edited: Collection[str]) -> Mapping[str, Result]:
    """Gives the earlier side's verdicts. Of a test that is no longer as last built, only the ledger has one."""
    tests, ground = before.project.manifest.all_tests, bench.ground
    known = [tests[key] for key in ids if key in tests and before.inputs.keys() >= set(_reads(before, tests[key]))]
    if before.project is not bench.plan.after.project:
        return _run(bench, before, known)
    found, due = dict[str, Result](), []
    for test in known:
        key, names = test["unique_id"], _reads(before, test)
        verdicts = [ground.last_built[name].tests for name in names if name in ground.last_built]
        is_as_built = all(bench.plan.table(before, name) is ground.last_built.get(name) for name in names)
        if key not in edited and not (is_as_built and all(one.has_passed(key) for one in verdicts)):
            due.append(test)
        elif any(key in one.failed for one in verdicts):
            found[key] = {"status": "fail"}
        elif any(key in one.counts for one in verdicts):
            found[key] = {"status": "warn"}
    # An error there may only show that the test is newer than the table.
    return found | {key: one for key, one in _run(bench, before, due).items() if one["status"] != "error"}


def _reads(side: Side, test: Entry) -> list[str]:
    return [node.name for node in side.project.manifest.stored(test["depends_on"]["nodes"])]


def _run(bench: Bench, side: Side, tests: Sequence[Entry]) -> dict[str, Result]:
    """Runs plain tests ourselves. dbt gives the verdict on each that finds a row, and on all others."""
    if not tests:
        return {}
    names = {name for test in tests for name in _reads(side, test)}
    # dbt reads the types of a unit test's inputs from their tables.
    units = (name for test in tests if test["resource_type"] == "unit_test" for name in _reads(side, test))
    names |= {read for name in units for read in side.inputs[name]}
    bench.provide({side: names})
    session, results = bench.session(side, names), dict[str, Result]()
    tester, dialect = DataTests(session), session.warehouse.dialect
    with session.warehouse.settings.as_dbt(side.project):
        for test in () if why_only_dbt(session) else tests:
            compiled = side.project.survey.compiled.get(test["unique_id"])
            sql = compiled and not session.code.plain.why_not(test) and compiled.text
            if sql and tester.passes(test, replace_tables(sql, dialect, session.locations.moved)):
                results[test["unique_id"]] = PASSED
    if left := [test for test in tests if test["unique_id"] not in results]:
        outcome = bench.run_dbt(side, "test", left)
        if any(outcome.results.get(test["unique_id"], {}).get("status") not in SEVERITY for test in left):
            error = bench.told(side, outcome.error or "")
            raise BreadcrumbsError(f"{side.label} has tests that dbt did not run. Mend them.\n{error}")
        results |= outcome.results
    return results
