"""Wires one project's assets, jobs, sensors and resources together."""

from pathlib import Path

import dagster as dg

from breadcrumb_assets import jobs
from breadcrumb_assets.consumers import consumer_specs
from breadcrumb_assets.loads import load_assets
from breadcrumb_assets.models import model_assets
from breadcrumb_assets.pandas_assets import pandas_asset
from breadcrumb_assets.schedule import daily_cut
from breadcrumb_resources.io_manager import TracedIOManager
from breadcrumb_resources.keys import IO_MANAGER, Keys
from breadcrumb_resources.project import ProjectResource
from breadcrumb_sensors.arrival import arrival_sensor
from breadcrumb_sensors.impact import impact_sensor
from breadcrumbs.options import has_contract
from breadcrumbs.project import Project


def build_defs(project: str | Path | Project = ".", target: str | None = None) -> dg.Definitions:
    """Everything Dagster needs for a dbt project that `breadcrumbs init` has prepared.

    Every job, sensor and resource is named `breadcrumbs...`, so `dg.Definitions.merge` can add it to a team's own.
    """
    project = (project if isinstance(project, Project) else Project(project, target)).require_initialised()
    return definitions_of(Keys(project))


def definitions_of(keys: Keys) -> dg.Definitions:
    project = keys.project
    loads = [load_assets(keys, source) for source in project.manifest.sources if has_contract(source)]
    builds = [
        *model_assets(keys),
        *(pandas_asset(keys, node) for node in project.manifest.built if node.kind == "python"),
    ]
    load_job, build_job = jobs.asset_job(jobs.LOAD, loads), jobs.asset_job(jobs.BUILD, builds)
    return dg.Definitions(
        assets=[*loads, *builds, *consumer_specs(keys)],
        jobs=[load_job, build_job, jobs.decide_job, jobs.close_job],
        sensors=[arrival_sensor(keys, load_job), impact_sensor(keys, build_job, load_job)],
        schedules=[daily_cut(keys, build_job)],
        resources={
            "breadcrumbs": ProjectResource(project_dir=str(project.dir), target=project.target),
            IO_MANAGER: dg.IOManagerDefinition(lambda _: TracedIOManager(keys)),
        },
    )
