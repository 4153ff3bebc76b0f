"""Rebuilds what new snapshots can change."""

import datetime as dt
from typing import Any

import dagster as dg

from breadcrumb_resources.keys import Keys
from breadcrumb_sensors.runs import PATIENCE, PLANNED_TAG, TRIGGER_TAG, is_under_way, last_one_failed, may_try
from breadcrumbs import clock, deliveries, history
from breadcrumbs.digests import digest
from breadcrumbs.errors import BusyError
from breadcrumbs.ledger.runs import last_run
from breadcrumbs.project import Project
from breadcrumbs.runs.plan import make_plan
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.staleness import stale_models

LONGEST_WAIT = dt.timedelta(minutes=5)  # for a pause in a stream of files


def impact_sensor(keys: Keys, build_job: Any, load_job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name="breadcrumbs_impact",
        job=build_job,
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def impact(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Once all that has arrived is loaded, builds the assets that it can change, and any left stale."""
        project = Project(keys.project.dir, keys.project.target)
        if is_under_way(context, project, build_job.name):
            return dg.SkipReason("A build is under way.")
        loading = is_under_way(context, project, load_job.name)
        try:
            with project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
                position, pinned = history.position(warehouse), last_run(warehouse, project.target)
                arriving = deliveries.pending(project, warehouse, wait=False) and not last_one_failed(
                    context, load_job.name
                )
                overdue = history.position(warehouse, clock.now() - LONGEST_WAIT) > (pinned.position if pinned else 0)
                if (loading or arriving) and not overdue:
                    return dg.SkipReason("More files are about to be loaded.")
                stale = stale_models(project, warehouse, scan=False)
                if not stale and position == (pinned.position if pinned else 0):
                    return dg.SkipReason("Every model is verified for the snapshots in force.")
                if not may_try(context, digest(position, sorted(stale), project.survey.fingerprint)):
                    return dg.SkipReason("This was looked at a moment ago, and will be again.")
                plan = make_plan(project, warehouse, Request())
        except BusyError:
            return dg.SkipReason("Another program has the warehouse open.")
        # An interrupted run may leave nothing to build, and models still to verify: any PIT's step does that.
        sources = [node.id for node in project.manifest.sources] if stale else []
        selection = keys.to_build(plan.selection) or keys.to_build(sources)
        if not selection:
            return dg.SkipReason("What was loaded changes no snapshot in force.")
        return rebuild_request(selection, plan.new_tags)

    return impact


def rebuild_request(selection: list[dg.AssetKey], tags: list[str]) -> dg.RunRequest:
    trigger = {TRIGGER_TAG: ", ".join(tags)} if tags else {}
    return dg.RunRequest(asset_selection=selection or None, tags={PLANNED_TAG: "true", **trigger})
