"""Keeps what Dagster shows in step with the ledger, and fails a run when a dataset needs a person."""

from typing import Any

import dagster as dg

from breadcrumb_assets.captures import Captures
from breadcrumb_assets.loads import OBJECTIVES, Dataset
from breadcrumb_assets.mirror import Mirror
from breadcrumb_resources.io_manager import Describer
from breadcrumb_resources.tags import ALERT, BUILD, LOAD
from breadcrumb_sensors.runs import is_under_way
from breadcrumb_sensors.ticks import PATIENCE, Answer, Tick, Watch
from breadcrumbs.catalog.locations import Locations
from breadcrumbs.digests import digest
from breadcrumbs.options import has_contract
from breadcrumbs.runs.staleness import standing
from breadcrumbs.warehouse import Warehouse

WAITING = "A run is under way."


def status_sensor(watch: Watch, alert_job: Any) -> dg.SensorDefinition:
    return watch.sensor("status", alert_job, _status)


def _status(tick: Tick) -> Answer:
    """Shows what was loaded, captured, decided or built elsewhere, and alerts of held, refused and late deliveries."""
    if _is_busy(tick):
        return dg.SkipReason(WAITING)
    mirror, troubles = Mirror(tick.context.instance, tick.keys), {}
    mirror.note_broken_runs()
    with tick.project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
        arriving = {found.dataset for found in tick.pending(warehouse)}
        for source in (node for node in tick.keys.datasets if node.name in tick.contracts):
            dataset = Dataset(tick.keys, source, tick.contracts[source.name], warehouse)
            if trouble := _trouble(dataset, source.name in arriving):
                troubles[source.name] = trouble
            mirror.show_deliveries(dataset, untroubled=not trouble and source.name not in arriving)
        if not tick.project.parse_error:
            _show_builds(tick, mirror, warehouse)
    if _is_busy(tick):
        return dg.SkipReason(WAITING)
    mirror.send()
    new = [node for node in tick.keys.datasets if troubles.get(node.name) not in (None, *tick.kept.get("alerted", ()))]
    tick.keep(alerted=list(troubles.values()), upstream=tick.upstream)
    if new:
        return dg.RunRequest(asset_selection=[tick.keys.stage(node, "landing") for node in new])
    return tick.rest(f"Still in need of attention: {', '.join(troubles)}." if troubles else "Nothing needs attention.")


def _is_busy(tick: Tick) -> bool:
    return any(is_under_way(tick.context, tick.keys, job) for job in (LOAD, BUILD, ALERT))


def _trouble(dataset: Dataset, arriving: bool) -> str | None:
    """Names what is amiss. The name changes with each delivery or decision, since those clear the failure shown."""
    missed = not arriving and any(not result.passed for result in dataset.results([OBJECTIVES]))
    if not (missed or dataset.unsettled):
        return None
    return digest(dataset.contract.dataset, missed, dataset.version("quarantine"))


def _show_builds(tick: Tick, mirror: Mirror, warehouse: Warehouse) -> None:
    """Leaves out whatever is behind, which must go on showing as such."""
    keys, project, scan = tick.keys, tick.project, tick.upstream != tick.kept.get("upstream", 0)
    found, locations = standing(project, warehouse, scan=scan), Locations.read(project, warehouse)
    describer, behind = Describer.read(project, keys, warehouse), {*found.stale, *found.edited}
    for node in (node for node in keys.tracked if node.id in project.manifest.nodes):
        if (record := describer.builds.get(locations.of(node))) and record.history:
            captures = Captures(keys, node, record, warehouse)
            mirror.show_captures(captures, is_current=found.in_force.get(node.name) == captures.last.tag, scanned=scan)
    for node in (node for node in keys.nodes if node.id in project.manifest.nodes and node.name not in behind):
        record = describer.builds.get(locations.of(node))
        if record is None or not record.finished:
            continue
        if has_contract(node):
            if next(iter(record.verified_for), None) != found.in_force.get(node.name):
                continue
            mirror.show_record(node, keys.stage(node, "pit"), record, describer, scanned=scan)
        mirror.show_record(node, keys.by_id[node.id], record, describer, scanned=scan)
