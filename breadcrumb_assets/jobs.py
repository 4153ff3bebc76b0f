"""Defines the jobs: load, build, alert, decide on a delivery, and close a period."""

from collections.abc import Sequence
from typing import Any, Literal

import dagster as dg

from breadcrumb_assets.erasing import finish_erasures
from breadcrumb_assets.loads import Dataset
from breadcrumb_assets.mirror import Mirror
from breadcrumb_resources.findings import Inspector
from breadcrumb_resources.keys import Keys
from breadcrumb_resources.project import told_plainly
from breadcrumb_resources.tags import ALERT, BUILD, JOB_TAG, LOAD, date_of, project_tag
from breadcrumbs import deliveries
from breadcrumbs.errors import UsageError
from breadcrumbs.util import clock

DESCRIPTIONS = {
    LOAD: "Loads what waits in the landing folder into history.",
    BUILD: "Pins the cut, captures and builds. Launched by hand, it computes every row of what is selected. "
    "Tags: `breadcrumbs/cut` (a date), `breadcrumbs/full` (false: only what has changed).",
    ALERT: "Fails while a delivery is held or refused, or a dataset is late or misses an objective. It loads nothing.",
}


def asset_job(keys: Keys, job: str, assets: Sequence[Any]) -> Any:
    """Defines a job in one process. Each step would otherwise spend seconds on imports, and wait for one file."""
    return dg.define_asset_job(
        keys.named(job.partition("_")[2]),
        selection=dg.AssetSelection.assets(*assets),
        description=DESCRIPTIONS[job],
        run_tags={JOB_TAG: job, **project_tag(keys.project)},
        executor_def=dg.in_process_executor,
    )


class Decision(dg.Config):
    """The run config that accepts, rejects or withdraws a delivery."""

    decision: Literal["accept", "reject", "withdraw"]
    tag: str
    who: str
    why: str


def decide_job(keys: Keys) -> dg.JobDefinition:
    @dg.op(name=keys.named("decide_on_delivery"), required_resource_keys={keys.name})
    def decide_on_delivery(context: dg.OpExecutionContext, config: Decision) -> None:
        decide = {"accept": deliveries.accept, "reject": deliveries.reject, "withdraw": deliveries.withdraw}
        with told_plainly():
            _require_filled(who=config.who, why=config.why)
            project = getattr(context.resources, keys.name).project().for_loading()
            finish_erasures(project)
            mirror = Mirror(context.instance, keys)
            with project.warehouse() as warehouse:
                decided = decide[config.decision](project, warehouse, config.tag.strip(), config.who, config.why)
                for source in (node for node in keys.datasets if node.name == decided.dataset):
                    mirror.show_deliveries(Dataset(keys, source, Inspector(project, warehouse)))
        mirror.send()
        context.log.info(f"{decided.tag} is {decided.status}.")

    @dg.job(name=keys.named("decide"), run_tags=project_tag(keys.project), executor_def=dg.in_process_executor)
    def job() -> None:
        """Accepts or rejects a held delivery, or withdraws a loaded one. The impact sensor then rebuilds."""
        decide_on_delivery.alias("decide_on_delivery")()

    return job


class Close(dg.Config):
    """The run config that closes a period."""

    name: str
    who: str
    why: str = ""
    cut: str = ""  # without one, what is reported now is sealed
    known_at: str = ""
    as_now: list[str] = []
    waive: list[str] = []
    restates: str = ""


def close_job(keys: Keys) -> dg.JobDefinition:
    @dg.op(name=keys.named("close_period"), required_resource_keys={keys.name})
    def close_period(context: dg.OpExecutionContext, config: Close) -> None:
        from breadcrumbs.audit.close import CloseOrder, close

        with told_plainly():
            _require_filled(name=config.name, who=config.who)
            cut = date_of(config.cut, "`cut`") if config.cut.strip() else None
            known_at = clock.instant(config.known_at) if config.known_at.strip() else None
            project = getattr(context.resources, keys.name).project()
            finish_erasures(project)
            order = (config.name, config.who, config.why, cut, known_at, config.as_now, config.waive)
            sealed = close(project, CloseOrder(*order, restates=config.restates.strip() or None))
        for remark in sealed.remarks:
            context.log.info(remark)
        for warning in sealed.warnings:
            context.log.warning(warning)
        context.log.info(f"Sealed {sealed.name} in the schema {sealed.schema}.")

    @dg.job(name=keys.named("close"), run_tags=project_tag(keys.project), executor_def=dg.in_process_executor)
    def job() -> None:
        """Seals what is reported now, or an earlier `cut`. It refuses for a failing test, or a delivery that is due."""
        close_period.alias("close_period")()

    return job


def _require_filled(**fields: str) -> None:
    if empty := [f"`{name}`" for name, value in fields.items() if not value.strip()]:
        raise UsageError(f"Fill in {' and '.join(empty)}, for the record. Nothing was done.")
