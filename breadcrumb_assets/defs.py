"""Wires one project's assets, jobs, sensors and resources together."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg

from breadcrumb_assets import jobs
from breadcrumb_assets.finished import Finished
from breadcrumb_assets.loads import load_assets
from breadcrumb_assets.models import model_assets
from breadcrumb_assets.pandas_assets import pandas_asset
from breadcrumb_resources.io_manager import TracedIOManager
from breadcrumb_resources.keys import NAME, Keys
from breadcrumb_resources.project import ProjectResource
from breadcrumb_resources.tags import ALERT, BUILD, LOAD
from breadcrumbs.project import Project

if TYPE_CHECKING:
    from dagster_dbt import DagsterDbtTranslator

log = logging.getLogger("breadcrumbs")


def build_defs(
    project: str | Path | Project = ".",
    target: str | None = None,
    *,
    name: str = NAME,
    key_prefix: str | Sequence[str] = (),
    dagster_dbt_translator: "DagsterDbtTranslator | None" = None,
    select: str | None = None,
    exclude: str | None = None,
    resources: Mapping[str, Any] | None = None,
    default_sensor_status: dg.DefaultSensorStatus = dg.DefaultSensorStatus.RUNNING,
    default_schedule_status: dg.DefaultScheduleStatus = dg.DefaultScheduleStatus.RUNNING,
) -> dg.Definitions:
    """Defines all that Dagster needs for a dbt project that `breadcrumbs init` has prepared.

    - `name` replaces `breadcrumbs` in the names of jobs, sensors, the schedule and resources. A second project or
      target in one code location needs its own, and a `key_prefix` if its asset keys would be the same.
    - `key_prefix` goes before every asset key, except a source's own where it has no contract.
    - `dagster_dbt_translator` gives keys, groups, owners, tags, dependencies and automation conditions, as in
      dagster-dbt. By default they follow `meta.dagster`. Partitions are refused.
    - `select` and `exclude` are dbt's. A model brings the sources that it reads, and all its tests. A pandas asset goes
      with its first input. Other models are never built, and hold back those after them.
    - `resources` replace ours by key: `breadcrumbs`, a `breadcrumb_resources.project.ProjectResource`, and
      `breadcrumbs_io_manager`.

    `breadcrumb_assets.component.BreadcrumbsComponent` is the same as a component in a `defs.yaml`. It takes all of
    these but `resources`, with dagster-dbt's `translation` and `translation_settings` in place of a translator.
    `breadcrumbs run` knows none of them: it records its runs under the default keys, and the status sensor shows the
    result under yours.
    """
    # A run from the command line does without these.
    from breadcrumb_assets.consumers import consumer_specs
    from breadcrumb_assets.schedule import daily_cut
    from breadcrumb_assets.status import status_sensor
    from breadcrumb_sensors.arrival import arrival_sensor
    from breadcrumb_sensors.impact import impact_sensor
    from breadcrumb_sensors.ticks import Watch

    project = (project if isinstance(project, Project) else Project(project, target)).require_initialised()
    project = project.for_loading()
    if project.parse_error:
        log.warning("The assets are those of the project as it last parsed. %s", project.parse_error)
    keys = Keys(project, name, key_prefix, dagster_dbt_translator, (select, exclude))
    core = definitions_of(keys, resources)
    load_job, build_job = core.jobs or ()
    alert_job = jobs.asset_job(keys, ALERT, [keys.stage(node, "landing") for node in keys.datasets])
    watch = Watch(keys, (core.resources or {})[name], default_sensor_status)
    others = dg.Definitions(
        assets=consumer_specs(keys),
        jobs=[alert_job, jobs.decide_job(keys), jobs.close_job(keys)],
        sensors=[arrival_sensor(watch, load_job), impact_sensor(watch, build_job), status_sensor(watch, alert_job)],
        schedules=[daily_cut(watch, build_job, default_schedule_status)],
    )
    return dg.Definitions.merge(core, others)


def definitions_of(
    keys: Keys, resources: Mapping[str, Any] | None = None, done: Finished | None = None
) -> dg.Definitions:
    """Defines what it takes to load and to build. Given a release that is `done`, the ops only report that."""
    loads = [load_assets(keys, source, done) for source in keys.datasets]
    frames = (pandas_asset(keys, node, done) for node in keys.nodes if node.kind == "python")
    builds = [*model_assets(keys, done), *frames]
    io_manager = dg.IOManagerDefinition(
        lambda context: TracedIOManager(keys, getattr(context.resources, keys.name).project()),
        required_resource_keys={keys.name},
    )
    return dg.Definitions(
        assets=[*loads, *builds],
        jobs=[jobs.asset_job(keys, LOAD, loads), jobs.asset_job(keys, BUILD, builds)],
        resources={
            keys.name: ProjectResource(project_dir=str(keys.project.dir), target=keys.project.target),
            keys.named("io_manager"): io_manager,
            **(resources or {}),
        },
    )
