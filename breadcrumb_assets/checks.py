"""Defines the checks on a built asset: its capsules, and dbt's tests of it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from breadcrumb_assets.loads import ERROR, check_result
from breadcrumb_assets.shown_checks import evaluation, missing, report
from breadcrumb_resources.findings import ONE_ROW_PER_KEY, ROLLUP, Inspector
from breadcrumb_resources.keys import Keys
from breadcrumb_sensors.ticks import PATIENCE
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract, model_options
from breadcrumbs.project import Project
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Journal
from breadcrumbs.util.digests import digest

TEST_ID = "dagster_dbt/unique_id"


def check_specs(keys: Keys, node: Node) -> list[dg.AssetCheckSpec]:
    """Defines the checks on a node's own asset."""
    key = keys.by_id[node.id]
    rollup = [dg.AssetCheckSpec(ROLLUP, asset=key)] if "rollup" in node.options else []
    return [*capsule_check_specs(key, node), *rollup, *(test_check_specs(keys, node) if keys.tests_are_checks else ())]


def capsule_check_specs(key: dg.AssetKey, node: Node) -> list[dg.AssetCheckSpec]:
    traced = has_contract(node) or (node.kind != "seed" and model_options(node).trace)
    promises = measure.CHECKS.items() if traced else ()
    return [dg.AssetCheckSpec(name, asset=key, description=promise, blocking=True) for name, promise in promises]


def capsule_results(key: dg.AssetKey, record: Record, wanted: set[dg.AssetCheckKey]) -> Iterator[dg.AssetCheckResult]:
    for name, rows in measure.faulty_rows(record).items():
        if dg.AssetCheckKey(key, name) in wanted:
            yield dg.AssetCheckResult(
                asset_key=key,
                check_name=name,
                passed=not rows,
                description=None if record.capsule else "This model is outside the `select` of breadcrumbs.yml.",
                metadata={"failing_rows": rows, "rows": record.row_count or 0},
            )


def own_checks(keys: Keys, node: Node) -> list[dg.AssetCheckKey]:
    """Lists the checks of a node and of its PIT that we run ourselves, without dbt."""
    key = keys.by_id[node.id]
    return [
        *([dg.AssetCheckKey(keys.stage(node, "pit"), ONE_ROW_PER_KEY)] if has_contract(node) else ()),
        *([dg.AssetCheckKey(key, ROLLUP)] if "rollup" in node.options else ()),
        *(spec.key for spec in capsule_check_specs(key, node)),
    ]


def own_results(
    keys: Keys, node: Node, inspector: Inspector, wanted: set[dg.AssetCheckKey]
) -> Iterator[dg.AssetCheckResult]:
    """Runs those of `own_checks` that are wanted, on the tables as they stand."""
    key = keys.by_id[node.id]
    for asset, name in ((keys.stage(node, "pit"), ONE_ROW_PER_KEY), (key, ROLLUP)):
        if dg.AssetCheckKey(asset, name) in wanted and (found := inspector.check(node, name)):
            yield check_result(asset, name, found, ERROR)
    if any(dg.AssetCheckKey(key, name) in wanted for name in measure.CHECKS) and (record := inspector.measured(node)):
        yield from capsule_results(key, record, wanted)


def fill_gaps(
    instance: dg.DagsterInstance, project: Project, keys: Keys, nodes: Sequence[Node], most_rows: int | None = None
) -> None:
    """Runs those of the nodes' own checks that show no result, and reports them outside any run.

    It stops short of reading more than `most_rows` in all.
    """
    wanted = missing(instance, (check for node in nodes for check in own_checks(keys, node)))
    results: list[dg.AssetCheckResult] = []
    if not wanted:
        return
    with project.warehouse(read_only=True, patience=None if most_rows is None else PATIENCE) as warehouse:
        inspector = Inspector(project, warehouse)
        for node in (node for node in nodes if not wanted.isdisjoint(own_checks(keys, node))):
            if most_rows is not None:
                if (rows := _rows(node, inspector.record(node), inspector.journal)) is None or rows > most_rows:
                    continue
                most_rows -= rows
            results += own_results(keys, node, inspector, wanted)
    report(instance, [evaluation(result) for result in results])


def _rows(node: Node, record: Record | None, journal: Journal) -> int | None:
    """Gives about how many rows a node's checks read, where the ledger knows."""
    if has_contract(node):
        return sum((one.added or 0) + (one.changed or 0) for one in journal.tags(node.name).values())
    return record.row_count if record and not record.is_view else None


def test_check_specs(keys: Keys, node: Node) -> list[dg.AssetCheckSpec]:
    """Defines a check for each dbt test. They need not block, since dbt holds back what follows a failed one."""
    over = keys.manifest.tests.get(node.id, ())
    tests = [test for test in over if (test.get("attached_node") or test["depends_on"]["nodes"][0]) == node.id]
    names = [re.sub(r"\W", "_", test["name"], flags=re.ASCII) for test in tests]
    taken = Counter([*names, ROLLUP, *measure.CHECKS])  # Dagster refuses two checks of one name on an asset
    return [
        dg.AssetCheckSpec(
            name if taken[name] == 1 else f"{name}_{digest(test['unique_id'])[:8]}",
            asset=keys.by_id[node.id],
            description=test.get("description") or None,
            metadata={TEST_ID: test["unique_id"]},
        )
        for name, test in zip(names, tests, strict=True)
    ]


def recorded_results(keys: Keys, node: Node, record: Record) -> Iterator[dg.AssetCheckResult]:
    """What the ledger has of the checks of a build made elsewhere."""
    specs = check_specs(keys, node)
    if record.capsules is not None:
        yield from capsule_results(keys.by_id[node.id], record, {spec.key for spec in specs})
    tests = {spec.metadata[TEST_ID]: spec for spec in specs if TEST_ID in spec.metadata}
    for test, spec in tests.items():
        status = "fail" if test in record.tests.failed else "warn" if test in record.tests.counts else "pass"
        if status != "pass" or record.tests.has_passed(test):
            found = {"status": status, "failures": record.tests.counts.get(test), "execution_time": 0}
            yield test_result(spec.key, {**found, "message": "As the ledger has it."})


def test_result(check: dg.AssetCheckKey, result: Mapping[str, Any]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=check.asset_key,
        check_name=check.name,
        passed=result["status"] == "pass",
        severity=dg.AssetCheckSeverity.WARN if result["status"] == "warn" else dg.AssetCheckSeverity.ERROR,
        description=result["message"],
        metadata={"failing_rows": result["failures"] or 0, "seconds": result["execution_time"]},
    )
