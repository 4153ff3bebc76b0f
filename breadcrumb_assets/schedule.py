"""Moves the cut daily, so that a release dated in the future takes effect on its day."""

from typing import Any

import dagster as dg

from breadcrumb_sensors.glance import Glance
from breadcrumb_sensors.impact import rebuild_request
from breadcrumb_sensors.ticks import PATIENCE, Watch
from breadcrumbs.errors import BusyError
from breadcrumbs.util import clock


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
                # A build takes up any of dbt's nodes that it finds undone, but no pandas asset.
                pandas = [node.id for node in keys.nodes if node.kind == "python"]
                reached, tags = Glance(project, warehouse, clock.today()).selection(pandas)
        except BusyError:
            return rebuild_request([], [])  # every asset: the build itself skips what is unchanged
        selection = keys.to_build(reached)
        has_step = not set(keys.to_build(pandas)).issuperset(selection)  # the one that moves the cut
        return rebuild_request(selection if has_step else [*sources, *selection], tags)

    return move_cut
