"""Defines the landing, quarantine and dual SCD2 assets of one contract, and their checks."""

import datetime as dt
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import dagster as dg

from breadcrumb_assets.finished import Finished
from breadcrumb_assets.shown_checks import kept_in_view
from breadcrumb_resources import findings
from breadcrumb_resources.findings import Inspector
from breadcrumb_resources.io_manager import Stage
from breadcrumb_resources.keys import LOAD_STAGES, Keys
from breadcrumb_resources.metadata import COUNTS, of_stage
from breadcrumb_resources.project import told_plainly
from breadcrumb_resources.tags import ALERT, JOB_TAG, LOAD, is_by_hand
from breadcrumbs import deliveries
from breadcrumbs.declared.manifest import Node
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.lineage.render import escaped
from breadcrumbs.state.history.contract import find_contract
from breadcrumbs.state.ledger.journal import Delivery
from breadcrumbs.util.digests import digest

WARN, ERROR = dg.AssetCheckSeverity.WARN, dg.AssetCheckSeverity.ERROR
SETTLED = "deliveries_are_settled"
# name -> the stage it is on, its severity, and what it promises
CHECKS = {
    findings.COUNTS: ("landing", ERROR, "Source = good + quarantined + dropped."),
    findings.OBJECTIVES: ("landing", WARN, "The contract's freshness and quality."),
    findings.NO_OVERLAP: ("scd2", ERROR, "No two versions meet on both timelines."),
}


class Dataset:
    """One contract's deliveries as the ledger has them, in Dagster's terms."""

    def __init__(self, keys: Keys, source: Node, inspector: Inspector) -> None:
        self.key = {stage: keys.stage(source, stage) for stage in LOAD_STAGES}
        self.decide_job = keys.named("decide")
        self.source, self._inspector = source, inspector
        self.known = list(inspector.journal.tags(source.name).values())
        contract = find_contract(inspector.project.manifest, source.name)
        refused = deliveries.open_refusals(self.known, {source.name: contract})
        self.unsettled = [found for found in self.known if found.status == "held" or found in refused]

    @property
    def trouble(self) -> str:
        """Says which deliveries wait for a person, if any do."""
        told = [f"{found.tag} is {found.status}: {found.reason}." for found in self.unsettled]
        return " ".join([*told, f"Settle it with the job {self.decide_job}."]) if told else ""

    def version(self, stage: str) -> str:
        """Gives a stage's data version. A delivery that was never loaded leaves history's as it was."""
        counted = (found for found in self.known if stage == "quarantine" or found.status in ("loaded", "withdrawn"))
        return digest([(found.tag, found.status) for found in counted])

    def latest(self) -> list[Delivery]:
        """Lists the deliveries that the dataset's last entry in the ledger is about."""
        position = max((found.position for found in self.known), default=0)
        return [found for found in self.known if found.position == position]

    def stage(self, stage: str, about: Sequence[Delivery]) -> Stage:
        shown = [found for found in about if stage != "scd2" or found.status == "loaded"]
        return Stage(of_stage(None if stage == "landing" else self._inspector.table(self.source, stage), shown))

    def metadata(self, about: Sequence[Delivery]) -> dict[str, Any]:
        return {"deliveries": self._told([*self.unsettled, *(found for found in about if found not in self.unsettled)])}

    def _told(self, about: Sequence[Delivery]) -> dg.MetadataValue:
        """Gives a paragraph for each. A table would run off the edge of the asset's page."""
        paragraphs = []
        for one in about:
            counts = ", ".join(f"{count:,} {name}" for name in COUNTS if (count := getattr(one, name)) is not None)
            said = [f"**{escaped(one.tag)} is {one.status}**" + (f": {escaped(one.reason)}." if one.reason else ".")]
            said += [f"Settle it with the job `{self.decide_job}`."] if one in self.unsettled else []
            said += [escaped(f"Decided by {one.who}" + (f": {one.why}." if one.why else "."))] if one.who else []
            paragraphs.append(" ".join([*said, *([f"Records: {counts}."] if counts else ())]))
        return dg.MetadataValue.md("\n\n".join(paragraphs))

    def results(self, names: Collection[str]) -> Iterator[dg.AssetCheckResult]:
        for name, (stage, severity, _) in CHECKS.items():
            if name in names and (check := self._inspector.check(self.source, name)):
                yield check_result(self.key[stage], name, check, severity)
        if SETTLED in names:
            yield dg.AssetCheckResult(
                asset_key=self.key["landing"],
                check_name=SETTLED,
                passed=not self.unsettled,
                description=self.trouble or None,
                metadata={"unsettled": len(self.unsettled), "deliveries": self._told(self.unsettled)},
            )


def load_assets(keys: Keys, source: Node, done: Finished | None) -> dg.AssetsDefinition:
    key = {stage: keys.stage(source, stage) for stage in LOAD_STAGES}
    checks = [
        dg.AssetCheckSpec(SETTLED, asset=key["landing"], description="No delivery is held, or refused and unanswered."),
        *(
            dg.AssetCheckSpec(name, asset=key[stage], description=promise, blocking=severity == ERROR)
            for name, (stage, severity, promise) in CHECKS.items()
        ),
    ]

    @dg.multi_asset(
        name=f"load_{key['landing'].to_python_identifier()}",
        specs=[_spec(keys, source, stage, done) for stage in LOAD_STAGES],
        check_specs=checks,
        required_resource_keys={keys.name},
        can_subset=True,
    )
    def load(context: dg.AssetExecutionContext) -> Iterator[Any]:
        job = context.run.tags.get(JOB_TAG)
        stages = [stage for stage in LOAD_STAGES if key[stage] in context.selected_asset_keys and job != ALERT]
        with told_plainly():
            project = getattr(context.resources, keys.name).project().for_loading()
            if project.parse_error:
                context.log.warning(f"Files are loaded, but nothing can be built. {project.parse_error}")
            if done and source.name in done.outcome.errors:
                raise BreadcrumbsError(done.outcome.errors[source.name])
            with nullcontext(done.findings) if done else project.warehouse() as found:
                arrived = [one for one in done.outcome.deliveries if one.dataset == source.name] if done else []
                if stages and isinstance(found, Warehouse):
                    arrived = deliveries.load_pending(project, found, source.name, context.run.run_id)
                dataset = Dataset(keys, source, Inspector(project, found))
                # In another job, a missing output would skip the steps after it.
                if job == LOAD and arrived and all(one.status != "loaded" for one in arrived):
                    stages = [stage for stage in stages if stage != "scd2"]
                is_alert = job == ALERT or (dataset.unsettled and "landing" in stages and _only_loads(context, keys))
                stages = [stage for stage in stages if not (is_alert and stage == "landing")]
                outputs = [_output(context, dataset, stage, arrived or dataset.latest()) for stage in stages]
                results = list(dataset.results({check.name for check in context.selected_asset_check_keys}))
        yield from outputs
        yield from kept_in_view(context, results)
        failed = [str(result.description) for result in results if not result.passed]
        if is_alert and (failed := failed or ([] if job == ALERT else [dataset.trouble])):
            raise dg.Failure(f"{source.name} needs attention. {' '.join(failed)}", allow_retries=False)

    return load


def _only_loads(context: dg.AssetExecutionContext, keys: Keys) -> bool:
    """Whether a person began the run, and it has no later step that a failure would hold back."""
    run, loads = context.run, set(keys.to_load([node.name for node in keys.datasets]))
    if not is_by_hand(run):
        return False
    return run.tags.get(JOB_TAG) == LOAD or bool(run.asset_selection and run.asset_selection <= loads)


def _spec(keys: Keys, source: Node, stage: str, done: Finished | None) -> dg.AssetSpec:
    descriptions = {
        "landing": f"Files delivered to `{keys.project.settings.landing}/{source.name}/`, held against the contract.",
        "quarantine": f"Records of {source.name} that broke the contract, each with its file, line and reasons.",
        "scd2": f"Every version of every {source.name} record, by reporting date and by when it was known.",
    }
    return dg.AssetSpec(
        keys.stage(source, stage),
        deps=[] if stage == "landing" else [keys.stage(source, "landing")],
        group_name="landing" if stage == "landing" else "history",
        kinds={"file"} if stage == "landing" else {keys.project.adapter},
        description=descriptions[stage],
        owners=keys.dbt_spec(source).owners,
        freshness_policy=_freshness(keys, source) if stage == "scd2" and not done else None,
        skippable=True,
    ).with_io_manager_key(keys.named("io_manager"))


def _freshness(keys: Keys, source: Node) -> dg.FreshnessPolicy | None:
    """Gives Dagster's policy for `fresh_days`. A delivery is that old until the end of the day."""
    goals = find_contract(keys.manifest, source.name).terms.objectives
    if goals is None or goals.fresh_days is None:
        return None
    return dg.FreshnessPolicy.time_window(dt.timedelta(days=goals.fresh_days + 1))


def _output(context: dg.AssetExecutionContext, dataset: Dataset, stage: str, about: list[Delivery]) -> dg.Output:
    return dg.Output(
        dataset.stage(stage, about),
        context.output_for_asset_key(dataset.key[stage]),
        metadata=dataset.metadata(about),
        data_version=dg.DataVersion(dataset.version(stage)),
    )


def check_result(key: dg.AssetKey, name: str, result: Any, severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=name,
        passed=result.passed,
        severity=severity,
        description=result.description or None,
        metadata=dict(result.numbers),
    )
