"""Runs dbt's data tests on the tables of a close, and refuses it for one that fails and is not waived."""

from collections.abc import Collection, Mapping
from typing import Any

from breadcrumbs.declared.manifest import Manifest, unknown
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.execute import run_nodes
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.verdicts import NOT_RUN, failed_in


def tests_named(manifest: Manifest, names: Collection[str]) -> list[str]:
    """Gives the ids of the tests with these names or ids."""
    tests = manifest.all_tests
    known = {*tests, *(test["name"] for test in tests.values())}
    for name in names:
        if name not in known:
            raise unknown("dbt test named", name, {test["name"] for test in tests.values()})
    return [key for key, test in tests.items() if key in names or test["name"] in names]


def run_tests(
    project: ParsedProject, request: Request, waived: Collection[str], left_out: Collection[str]
) -> list[dict[str, Any]]:
    """Runs the data tests in a close's replay, and lists the results. `left_out` has the sources that it lacks."""
    manifest = project.manifest
    tests = {key: test for key, test in manifest.all_tests.items() if test["resource_type"] == "test"}
    reads = {key: {node.id for node in manifest.stored(test["depends_on"]["nodes"])} for key, test in tests.items()}
    due = [test for key, test in tests.items() if reads[key].isdisjoint(left_out)]
    outcome = run_nodes(project, request, "test", due) if due else None
    results = outcome.results if outcome else {}
    if outcome and any(test["unique_id"] not in results for test in due):
        raise BreadcrumbsError(f"Nothing was sealed, since dbt did not run every test:\n{outcome.error}")
    require_passed(manifest, results, waived)
    return [
        {
            "name": test["name"],
            "id": key,
            "status": results.get(key, {}).get("status", NOT_RUN),
            "failures": results.get(key, {}).get("failures"),
            "waived": key in waived,
        }
        for key, test in sorted(tests.items())
    ]


def require_passed(manifest: Manifest, results: Mapping[str, Mapping[str, Any]], waived: Collection[str]) -> None:
    failed = [key for key in failed_in(results) if key not in waived]
    if tests := manifest.tests_by_id(failed):
        lines = "".join(f"\n  {test['name']}: {results[test['unique_id']]['message']}" for test in tests)
        raise BreadcrumbsError(
            f"Nothing was sealed, since a dbt test fails:{lines}\n"
            f"Mend the data, or seal the failure with --waive {tests[0]['name']}."
        )
