"""Moves the cut daily, so that a release dated in the future takes effect on its day."""

from typing import Any

import dagster as dg

from breadcrumb_resources.keys import Keys
from breadcrumb_sensors.impact import rebuild_request
from breadcrumb_sensors.runs import PATIENCE
from breadcrumbs.errors import BusyError
from breadcrumbs.project import Project
from breadcrumbs.runs.plan import make_plan
from breadcrumbs.runs.request import Request


def daily_cut(keys: Keys, build_job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name="breadcrumbs_daily_cut",
        cron_schedule=keys.project.settings.schedule,
        execution_timezone="UTC",
        job=build_job,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def move_cut() -> dg.RunRequest:
        """Moves the cut to today, looks at the observed sources, and builds what either changes."""
        project = Project(keys.project.dir, keys.project.target)
        try:
            with project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
                plan = make_plan(project, warehouse, Request())
        except BusyError:
            return dg.RunRequest()  # every asset: the build itself skips what is unchanged
        sources = [node.id for node in project.manifest.sources]
        return rebuild_request(keys.to_build(plan.selection) or keys.to_build(sources), plan.new_tags)

    return move_cut
