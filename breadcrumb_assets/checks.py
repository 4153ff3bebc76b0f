"""Defines the checks on a built asset: its capsules, and dbt's tests of it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from breadcrumb_resources.keys import Keys
from breadcrumbs.catalog import measure
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.ledger.builds import Record
from breadcrumbs.manifest import Node
from breadcrumbs.options import has_contract, model_options
from breadcrumbs.sqltext import Relation
from breadcrumbs.tracing.rollup import check_rollup
from breadcrumbs.warehouse import Warehouse

TEST_ID = "dagster_dbt/unique_id"
ROLLUP, ONE_ROW_PER_KEY = "rollup_counts_match", "one_row_per_key"


def check_specs(keys: Keys, node: Node) -> list[dg.AssetCheckSpec]:
    """Those on a node's own asset."""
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


def rollup_result(key: dg.AssetKey, node: Node, relation: Relation, warehouse: Warehouse) -> dg.AssetCheckResult:
    builds = Builds.read(warehouse)
    record = builds.get(relation)
    faults = (
        check_rollup(warehouse, relation, builds.query(record), node.options["rollup"]) if record else ["not built"]
    )
    return dg.AssetCheckResult(
        asset_key=key, check_name=ROLLUP, passed=not faults, description="; ".join(faults) or None
    )


def test_check_specs(keys: Keys, node: Node) -> list[dg.AssetCheckSpec]:
    """dbt itself holds back what follows a failed test, so these need not block."""
    return [
        dg.AssetCheckSpec(
            re.sub(r"\W", "_", test["name"], flags=re.ASCII),
            asset=keys.by_id[node.id],
            description=test.get("description") or None,
            metadata={TEST_ID: test["unique_id"]},
        )
        for test in keys.manifest.tests.get(node.id, ())
        if (test.get("attached_node") or test["depends_on"]["nodes"][0]) == node.id
    ]


def recorded_results(keys: Keys, node: Node, record: Record) -> Iterator[dg.AssetCheckResult]:
    """What the ledger has of the checks of a build made elsewhere. It does not tell a warning from a pass."""
    specs = check_specs(keys, node)
    if record.capsules is not None:
        yield from capsule_results(keys.by_id[node.id], record, {spec.key for spec in specs})
    tests = {spec.metadata[TEST_ID]: spec for spec in specs if TEST_ID in spec.metadata}
    for test in keys.manifest.tests_by_id(tests):
        failed, key = test["unique_id"] in record.failed_tests, tests[test["unique_id"]].key
        config = test["config"]
        only_fails = config.get("severity", "error").lower() == "error" and config.get("error_if", "!= 0") == "!= 0"
        if failed or (record.tested and only_fails):
            said = "As the ledger has it."
            yield dg.AssetCheckResult(asset_key=key.asset_key, check_name=key.name, passed=not failed, description=said)


def test_result(check: dg.AssetCheckKey, result: Mapping[str, Any]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=check.asset_key,
        check_name=check.name,
        passed=result["status"] == "pass",
        severity=dg.AssetCheckSeverity.WARN if result["status"] == "warn" else dg.AssetCheckSeverity.ERROR,
        description=result["message"],
        metadata={"failing_rows": result["failures"] or 0, "seconds": result["execution_time"]},
    )
