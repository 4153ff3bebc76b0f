"""Defines the PITs, the source views and dbt's nodes. They are one op, since one build holds one pin."""

import datetime as dt
from collections.abc import Iterator
from typing import Any

import dagster as dg

from breadcrumb_assets import checks
from breadcrumb_assets.erasing import finish_erasures
from breadcrumb_assets.loads import ERROR, check_result
from breadcrumb_assets.skipped import SkipReporter
from breadcrumb_resources.io_manager import Stage
from breadcrumb_resources.keys import IO_MANAGER, Keys
from breadcrumb_resources.project import ProjectResource
from breadcrumb_sensors.runs import CUT_TAG, FULL_TAG, PLANNED_TAG
from breadcrumbs import clock, deliveries
from breadcrumbs.catalog import measure
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.locations import Locations
from breadcrumbs.ledger.builds import Record
from breadcrumbs.lineage.publish import publish
from breadcrumbs.manifest import Node
from breadcrumbs.options import has_contract
from breadcrumbs.project import Project
from breadcrumbs.runs.execute import Outcome, catch_up, execute, run_nodes
from breadcrumbs.runs.request import Request

ONE_ROW_PER_KEY = "one_row_per_key"


def request_of(run: dg.DagsterRun) -> Request:
    cut = dt.date.fromisoformat(run.tags[CUT_TAG]) if CUT_TAG in run.tags else clock.today()
    return Request(run.run_id, cut, scoped=run.tags.get(FULL_TAG) != "true")


def model_assets(keys: Keys) -> list[dg.AssetsDefinition]:
    contracted = [node for node in keys.manifest.sources if has_contract(node)]
    nodes = [*contracted, *(node for node in keys.manifest.built if node.kind != "python")]
    if not nodes:
        return []
    specs = [*(_pit_spec(keys, node) for node in contracted), *(_spec(keys, node) for node in nodes)]
    check_specs = [
        *(dg.AssetCheckSpec(ONE_ROW_PER_KEY, asset=keys.stage(node, "pit"), blocking=True) for node in contracted),
        *(spec for node in nodes for spec in checks.capsule_check_specs(keys.by_id[node.id], node)),
        *(dg.AssetCheckSpec(checks.ROLLUP, asset=keys.by_id[node.id]) for node in nodes if "rollup" in node.options),
        *(spec for node in nodes for spec in checks.test_check_specs(keys, node)),
    ]

    @dg.multi_asset(
        name="breadcrumbs_models",
        specs=[spec.replace_attributes(skippable=True).with_io_manager_key(IO_MANAGER) for spec in specs],
        check_specs=check_specs,
        can_subset=True,
    )
    def models(context: dg.AssetExecutionContext, breadcrumbs: ProjectResource) -> Iterator[Any]:
        finish_erasures(breadcrumbs.project(), wait=False)
        yield from Step(context, breadcrumbs.project(), keys, nodes).events()

    return [models]


def _pit_spec(keys: Keys, source: Node) -> dg.AssetSpec:
    return dg.AssetSpec(
        keys.stage(source, "pit"),
        deps=[keys.stage(source, "scd2")],
        group_name="point_in_time",
        kinds={keys.project.adapter},
        description=f"For each key of {source.name}, the version in force at the cut.",
    )


def _spec(keys: Keys, node: Node) -> dg.AssetSpec:
    spec = keys.dbt_spec(node)
    folder = node.entry["fqn"][1] if len(node.entry["fqn"]) > 2 else f"{node.kind}s"
    group = "sources" if node.kind == "source" else dg.AssetKey(folder).to_python_identifier().replace(" ", "_")
    return spec.replace_attributes(
        deps=keys.parents(node),
        group_name=spec.group_name or group.encode("ascii", "ignore").decode() or "models",
        description=node.entry.get("description") or spec.description or f"{node.name} at the current cut.",
    )


class Step:
    """One execution of the op."""

    def __init__(self, context: dg.AssetExecutionContext, project: Project, keys: Keys, nodes: list[Node]) -> None:
        self.context = context
        self.project = project
        self.keys = keys
        self.nodes = [node for node in nodes if node.id in project.manifest.nodes]
        self.assets = context.selected_asset_keys
        self.checks = set(context.selected_asset_check_keys)
        specs = (spec for spec in context.assets_def.check_specs if spec.key in self.checks)
        self.tests = {spec.key: spec.metadata[checks.TEST_ID] for spec in specs if checks.TEST_ID in spec.metadata}

    def events(self) -> Iterator[Any]:
        outcome = self._build() if self.assets else self._test_only()
        skips = SkipReporter(self.context, self.project, self.keys, outcome.records)
        checked = self._records_to_check(outcome)
        for node in self.nodes:
            key = self.keys.by_id[node.id]
            if record := outcome.records.get(node.id):
                yield from self._outputs(node, record, skips)
            if node.id in checked:
                yield from checks.capsule_results(key, checked[node.id], self.checks)
        skips.report_others(self.nodes)
        yield from list(self._other_results(outcome))
        for check, test in self.tests.items():
            if test in outcome.results and outcome.results[test]["status"] != "skipped":
                yield checks.test_result(check, outcome.results[test])
        if self.assets:
            names = [node.name for node in self.nodes if self.keys.by_id[node.id] in self.assets]
            publish(self.project, self.context.run.run_id, names)
        if outcome.error:
            raise dg.Failure(outcome.error, allow_retries=False)

    def _build(self) -> Outcome:
        chosen = [
            node
            for node in self.nodes
            if self.keys.by_id[node.id] in self.assets or self.keys.stage(node, "pit") in self.assets
        ]
        observed = [read for node in chosen for read in self.keys.manifest.inputs(node) if read.kind == "source"]
        ids = {node.id for node in chosen} | {read.id for read in observed if not has_contract(read)}
        others = [test for check, test in self.tests.items() if check.asset_key not in self.assets]
        request = request_of(self.context.run)
        planned = PLANNED_TAG in self.context.run.tags
        outcome = execute(self.project, request, ids, others, planned=planned)
        return catch_up(self.project, request, outcome) if planned else outcome

    def _test_only(self) -> Outcome:
        entries = self.project.manifest.tests_by_id(self.tests.values())
        return run_nodes(self.project, request_of(self.context.run), "test", entries) if entries else Outcome()

    def _outputs(self, node: Node, record: Record, skips: SkipReporter) -> Iterator[dg.Output]:
        values: dict[dg.AssetKey, object] = {self.keys.by_id[node.id]: record}
        if has_contract(node):
            pit = Stage(deliveries.contracts(self.project.manifest)[node.name].pit)
            values = {self.keys.stage(node, "pit"): pit, **values}
        for key, value in values.items():
            if key in self.assets:
                name = self.context.assets_def.get_output_name_for_asset_key(key)
                version = dg.DataVersion(record.verified_hash)
                yield dg.Output(value, name, data_version=version, tags=skips.input_versions(node, key))
                skips.note_output(key, record)
                if record.action == "skipped":
                    skips.observe(key, record)
            else:
                skips.report(node, key, record)

    def _records_to_check(self, outcome: Outcome) -> dict[str, Record]:
        """The build measured what it took up. Anything else is measured now, a table that failed its checks too."""
        asked = {check.asset_key for check in self.checks if check.name in measure.CHECKS}
        found = {}
        with self.project.warehouse(read_only=True) as warehouse:
            builds, locations = Builds.read(warehouse), Locations.read(self.project, warehouse)
            for node in (node for node in self.nodes if self.keys.by_id[node.id] in asked):
                record = builds.get(locations.of(node))
                if node.id in outcome.records and self.keys.by_id[node.id] in self.assets:
                    found[node.id] = outcome.records[node.id]
                elif record and record.columns and warehouse.exists(record.relation):
                    unsound = record.action == "failed" and any(measure.faulty_rows(record).values())
                    if unsound or self.keys.by_id[node.id] not in self.assets:
                        found[node.id] = measure.measured(warehouse, record)
        return found

    def _other_results(self, outcome: Outcome) -> Iterator[dg.AssetCheckResult]:
        """Of PITs and roll-up keys. The caller takes them all before it yields any, so that the warehouse is let go."""
        contracts = deliveries.contracts(self.project.manifest)
        with self.project.warehouse(read_only=True) as warehouse:
            for node in self.nodes:
                key, pit = self.keys.by_id[node.id], self.keys.stage(node, "pit")
                if dg.AssetCheckKey(pit, ONE_ROW_PER_KEY) in self.checks:
                    yield check_result(
                        pit, ONE_ROW_PER_KEY, deliveries.check_pit(warehouse, contracts[node.name]), ERROR
                    )
                failed_to_build = key in self.assets and node.id not in outcome.records
                if dg.AssetCheckKey(key, checks.ROLLUP) in self.checks and not failed_to_build:
                    yield checks.rollup_result(key, node, node.relation, warehouse)
