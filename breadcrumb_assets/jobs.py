"""Defines the jobs: load, build, decide on a delivery, and close a period."""

import datetime as dt
from collections.abc import Sequence
from typing import Any, Literal

import dagster as dg

from breadcrumb_assets.erasing import finish_erasures
from breadcrumb_resources.project import LIVENESS_TAG, ProjectResource
from breadcrumbs import deliveries
from breadcrumbs.audit.close import close

LOAD, BUILD = "breadcrumbs_load", "breadcrumbs_build"
DESCRIPTIONS = {
    LOAD: "Loads what waits in the landing folder into history.",
    BUILD: "Pins the cut and builds what has changed. Tags: `breadcrumbs/cut` (a date), `breadcrumbs/full` (true).",
}


def asset_job(name: str, assets: Sequence[dg.AssetsDefinition]) -> Any:
    """In one process: each step would otherwise spend seconds on imports, and then wait for the same file."""
    return dg.define_asset_job(
        name,
        selection=dg.AssetSelection.assets(*assets),
        description=DESCRIPTIONS[name],
        run_tags={LIVENESS_TAG: name},
        executor_def=dg.in_process_executor,
    )


class Decision(dg.Config):
    decision: Literal["accept", "reject", "withdraw"]
    tag: str
    who: str
    why: str


@dg.op
def decide_on_delivery(config: Decision, breadcrumbs: ProjectResource) -> None:
    project = breadcrumbs.project()
    finish_erasures(project)
    decide = {"accept": deliveries.accept, "reject": deliveries.reject, "withdraw": deliveries.withdraw}
    with project.warehouse() as warehouse:
        decide[config.decision](project, warehouse, config.tag, config.who, config.why)


@dg.job(name="breadcrumbs_decide", executor_def=dg.in_process_executor)
def decide_job() -> None:
    """Accepts or rejects a held delivery, or withdraws a loaded one. The impact sensor then rebuilds."""
    decide_on_delivery()


class Close(dg.Config):
    name: str
    cut: str
    who: str


@dg.op
def close_period(context: dg.OpExecutionContext, config: Close, breadcrumbs: ProjectResource) -> None:
    project = breadcrumbs.project()
    finish_erasures(project)
    sealed = close(project, config.name, dt.date.fromisoformat(config.cut), config.who)
    context.log.info(f"Sealed {sealed.name} in the schema {sealed.schema}.")


@dg.job(name="breadcrumbs_close", executor_def=dg.in_process_executor)
def close_job() -> None:
    """Replays a cut and seals it. It refuses while an expected delivery is missing or held."""
    close_period()
