"""Moves the cut daily, so that a release dated in the future takes effect on its day."""

from typing import Any

import dagster as dg

from breadcrumb_sensors.impact import Glance, rebuild_request
from breadcrumb_sensors.ticks import PATIENCE, Watch
from breadcrumbs.errors import BusyError


def daily_cut(watch: Watch, build_job: Any, default_status: dg.DefaultScheduleStatus) -> dg.ScheduleDefinition:
    keys = watch.keys

    @dg.schedule(
        name=keys.named("daily_cut"),
        cron_schedule=keys.project.settings.schedule,
        execution_timezone="UTC",
        job=build_job,
        default_status=default_status,
    )
    def move_cut() -> dg.RunRequest:
        """Moves the cut to today, observes or captures the other sources, and builds what either changes."""
        project, sources = watch.project(), keys.to_build([node.id for node in (*keys.datasets, *keys.tracked)])
        if project.parse_error:
            return rebuild_request(sources, [])  # which fails, and says why
        try:
            with project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
                plan = Glance(project, warehouse).plan()
        except BusyError:
            return rebuild_request([], [])  # every asset: the build itself skips what is unchanged
        return rebuild_request(keys.to_build(plan.selection) or sources, plan.new_tags)

    return move_cut
