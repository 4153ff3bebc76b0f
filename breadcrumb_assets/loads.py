"""Defines the landing, quarantine and dual SCD2 assets of one contract, and their checks."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from breadcrumb_resources.io_manager import Stage
from breadcrumb_resources.keys import IO_MANAGER, LOAD_STAGES, Keys
from breadcrumb_resources.metadata import COUNTS, markdown_table
from breadcrumb_resources.project import ProjectResource
from breadcrumbs import deliveries
from breadcrumbs.digests import digest
from breadcrumbs.manifest import Node

WARN, ERROR = dg.AssetCheckSeverity.WARN, dg.AssetCheckSeverity.ERROR
# name -> the stage it is on, the check, its severity, and what it promises
CHECKS: dict[str, tuple[str, Callable[..., deliveries.Check], dg.AssetCheckSeverity, str]] = {
    "counts_reconcile": ("landing", deliveries.check_counts, ERROR, "Source = good + quarantined + dropped."),
    "objectives_are_met": ("landing", deliveries.check_objectives, WARN, "The contract's freshness and quality."),
    "versions_do_not_overlap": ("scd2", deliveries.check_history, ERROR, "No two versions meet on both timelines."),
}
SETTLED = "deliveries_are_settled"


def load_assets(keys: Keys, source: Node) -> dg.AssetsDefinition:
    key = {stage: keys.stage(source, stage) for stage in LOAD_STAGES}
    engine = keys.project.adapter
    descriptions = {
        "landing": f"Files delivered to `{keys.project.settings.landing}/{source.name}/`, held against the contract.",
        "quarantine": f"Records of {source.name} that broke the contract, each with its file, line and reasons.",
        "scd2": f"Every version of every {source.name} record, by reporting date and by when it was known.",
    }
    specs = [
        dg.AssetSpec(
            key[stage],
            deps=[] if stage == "landing" else [key["landing"]],
            group_name="landing" if stage == "landing" else "history",
            kinds={"file"} if stage == "landing" else {engine},
            description=descriptions[stage],
            skippable=True,
        ).with_io_manager_key(IO_MANAGER)
        for stage in LOAD_STAGES
    ]
    checks = [
        dg.AssetCheckSpec(SETTLED, asset=key["landing"], description="No delivery is held or newly refused."),
        *(
            dg.AssetCheckSpec(name, asset=key[stage], description=promise, blocking=severity == ERROR)
            for name, (stage, _, severity, promise) in CHECKS.items()
        ),
    ]

    @dg.multi_asset(
        name=f"load_{key['landing'].to_python_identifier()}", specs=specs, check_specs=checks, can_subset=True
    )
    def load(context: dg.AssetExecutionContext, breadcrumbs: ProjectResource) -> Iterator[Any]:
        project = breadcrumbs.project()
        contract = deliveries.contracts(project.manifest)[source.name]
        wanted = {check.name for check in context.selected_asset_check_keys}
        with project.warehouse() as warehouse:
            loads = context.selected_asset_keys
            arrived = deliveries.load_pending(project, warehouse, source.name, context.run.run_id) if loads else []
            known = deliveries.deliveries(warehouse, source.name)
            results = {name: CHECKS[name][1](warehouse, contract) for name in CHECKS if name in wanted}
        version = dg.DataVersion(digest([(found.tag, found.status) for found in known]))
        relations = {"landing": None, "quarantine": contract.quarantine, "scd2": contract.scd2}
        for stage in LOAD_STAGES:
            if key[stage] in context.selected_asset_keys:
                yield dg.Output(
                    Stage(relations[stage], arrived or known[-1:]),
                    context.assets_def.get_output_name_for_asset_key(key[stage]),
                    metadata={"deliveries": _table(arrived or known[-1:])},
                    data_version=version,
                )
        for name, result in results.items():
            stage, _, severity, _ = CHECKS[name]
            yield check_result(key[stage], name, result, severity)
        if SETTLED in wanted:
            waiting = [found for found in known if found.status == "held"]
            waiting += [found for found in arrived or known[-1:] if found.status == "refused"]
            yield dg.AssetCheckResult(
                asset_key=key["landing"],
                check_name=SETTLED,
                passed=not waiting,
                severity=WARN,
                metadata={"unsettled": len(waiting), "deliveries": _table(waiting)},
            )

    return load


def check_result(key: dg.AssetKey, name: str, result: Any, severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=name,
        passed=result.passed,
        severity=severity,
        description=result.description,
        metadata=dict(result.numbers),
    )


def _table(found: list[deliveries.Delivery]) -> dg.MetadataValue:
    names = ("tag", "status", *COUNTS, "reason")
    return markdown_table(
        names, [[getattr(one, name) if getattr(one, name) is not None else "" for name in names] for one in found]
    )
