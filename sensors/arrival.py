"""Loads deliveries as they arrive."""

from typing import Any

import dagster as dg

from breadcrumb_resources.keys import Keys
from breadcrumb_sensors.runs import PATIENCE, is_under_way, may_try
from breadcrumbs import deliveries
from breadcrumbs.digests import digest
from breadcrumbs.errors import BusyError
from breadcrumbs.project import Project


def arrival_sensor(keys: Keys, load_job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name="breadcrumbs_arrival",
        job=load_job,
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def arrival(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Loads each whole file in the landing folder, or delivery in a table, that the ledger does not have."""
        project = Project(keys.project.dir, keys.project.target)
        if is_under_way(context, project, load_job.name):
            return dg.SkipReason("A load is under way.")
        try:
            with project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
                waiting = deliveries.pending(project, warehouse, wait=False)
        except BusyError:
            return dg.SkipReason("Another program has the warehouse open.")
        selection = keys.to_load({found.dataset for found in waiting})
        if not selection:
            return dg.SkipReason("Nothing new has arrived.")
        if not may_try(context, digest([(found.name, found.fingerprint) for found in waiting])):
            return dg.SkipReason("The last load of these files failed. It will be tried again.")
        return dg.RunRequest(asset_selection=selection)

    return arrival
