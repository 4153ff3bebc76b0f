"""Keeps a result in view for each asset check.

Dagster shows only the execution that was planned last, and only if it is of the asset's latest materialization.
"""

import datetime as dt
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from breadcrumb_resources.internals import LastCheck, last_check


def evaluation(result: Any, more: Mapping[str, Any] | None = None) -> dg.AssetCheckEvaluation:
    """A check's result as an event outside any run, which Dagster takes to be of the latest materialization."""
    return dg.AssetCheckEvaluation(
        asset_key=result.asset_key,
        check_name=result.check_name,
        passed=result.passed,
        severity=result.severity,
        description=result.description,
        metadata={**result.metadata, **(more or {})},
    )


def checked_by(run_id: str) -> dict[str, Any]:
    return {"checked_by_run": dg.MetadataValue.dagster_run(run_id)} if run_id else {}


def is_missing(instance: dg.DagsterInstance, last: LastCheck | None, made: dg.EventLogRecord | None) -> bool:
    """Whether a check has no result for the materialization `made`, and no run is about to give one."""
    if last is None:
        return True
    if last.result is None:
        run = instance.get_run_by_id(last.run_id)
        return run is None or run.is_finished
    if made is None or last.run_id == made.event_log_entry.run_id:
        return False
    target = last.result.target_materialization_data
    return target.storage_id != made.storage_id if target else last.at <= made.event_log_entry.timestamp


def missing(instance: dg.DagsterInstance, checks: Iterable[dg.AssetCheckKey]) -> set[dg.AssetCheckKey]:
    """Picks those that show as not evaluated."""
    checks = list(checks)
    made = _last_made(instance, {check.asset_key for check in checks})
    return {check for check in checks if is_missing(instance, last_check(instance, check), made.get(check.asset_key))}


def kept_in_view(context: dg.AssetExecutionContext, events: Iterable[Any]) -> Iterator[Any]:
    """Yields a step's events. A result that a run planned after this one would hide is also given outside the run."""
    instance, run_id, results = context.instance, context.run.run_id, []
    try:
        for event in events:
            yield event
            if isinstance(event, dg.AssetCheckResult):
                results.append(evaluation(event, checked_by(run_id)))
    finally:
        if results and _has_later_run(instance, run_id):
            lasts = ((one, last_check(instance, dg.AssetCheckKey(one.asset_key, one.check_name))) for one in results)
            report(instance, [result for result, last in lasts if last and last.run_id != run_id])


def report(instance: dg.DagsterInstance, events: Sequence[dg.AssetMaterialization | dg.AssetCheckEvaluation]) -> None:
    """Sends events outside any run.

    Dagster dates a check's result to the second, and hides one that is then no later than a run's materialization.
    """
    checked = {event.asset_key for event in events if isinstance(event, dg.AssetCheckEvaluation)}
    checked -= {event.asset_key for event in events if isinstance(event, dg.AssetMaterialization)}
    made = [found.event_log_entry for found in _last_made(instance, checked).values() if found]
    if latest := max((entry.timestamp for entry in made if entry.run_id), default=0):
        time.sleep(min(max(math.floor(latest) + 1 - time.time(), 0), 1))
    for event in events:
        instance.report_runless_asset_event(event)


def _last_made(instance: dg.DagsterInstance, assets: set[dg.AssetKey]) -> dict[dg.AssetKey, dg.EventLogRecord | None]:
    records = instance.get_asset_records(list(assets)) if assets else ()
    return {found.asset_entry.asset_key: found.asset_entry.last_materialization_record for found in records}


def _has_later_run(instance: dg.DagsterInstance, run_id: str) -> bool:
    """Whether another run may have planned its checks after this one did. One made just before counts too."""
    own = instance.get_run_record_by_id(run_id)
    if own is None:
        return False
    since = dg.RunsFilter(updated_after=own.create_timestamp - dt.timedelta(seconds=1))
    return any(found.dagster_run.run_id != run_id for found in instance.get_run_records(since, limit=2))
