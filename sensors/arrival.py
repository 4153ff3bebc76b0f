"""Loads deliveries as they arrive."""

from typing import Any

import dagster as dg

from breadcrumb_resources.tags import LOAD
from breadcrumb_sensors.runs import is_under_way
from breadcrumb_sensors.ticks import PATIENCE, Answer, Tick, Watch
from breadcrumbs.util.digests import digest


def arrival_sensor(watch: Watch, load_job: Any) -> dg.SensorDefinition:
    return watch.sensor("arrival", load_job, _arrival)


def _arrival(tick: Tick) -> Answer:
    """Loads each whole file in the landing folder, or delivery in a table, that the ledger does not have."""
    if is_under_way(tick.context, tick.keys, LOAD):
        return dg.SkipReason("A load is under way.")
    for stray in tick.strays:
        tick.context.log.warning(stray)
    files = tick.files  # before the ledger is asked, so that a file that lands meanwhile wakes the next tick
    with tick.project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
        waiting = tick.pending(warehouse)
    if not waiting:
        return tick.rest(
            f"Warning: {' '.join(tick.strays)}" if tick.strays else "Nothing new has arrived.", files=files
        )
    if not tick.may_try(
        digest([(found.name, found.fingerprint) for found in waiting], tick.project.survey.fingerprint)
    ):
        return tick.rest(
            "The last load of these files failed. It will be tried again.", until_next_try=True, files=files
        )
    return dg.RunRequest(asset_selection=tick.keys.to_load({found.dataset for found in waiting}))
