"""Rebuilds what new snapshots can change."""

import datetime as dt
from typing import Any

import dagster as dg

from breadcrumb_resources.tags import BUILD, LOAD, PLANNED_TAG, TRIGGER_TAG
from breadcrumb_sensors.glance import Glance
from breadcrumb_sensors.runs import is_under_way, last_one_failed
from breadcrumb_sensors.ticks import PATIENCE, Answer, Tick, Watch
from breadcrumbs import deliveries
from breadcrumbs.engines import Warehouse
from breadcrumbs.runs.request import cut_due
from breadcrumbs.runs.staleness import Standing, standing
from breadcrumbs.state.ledger.journal import Journal
from breadcrumbs.state.ledger.runs import last_run
from breadcrumbs.util import clock
from breadcrumbs.util.digests import digest

LONGEST_WAIT = dt.timedelta(minutes=5)  # for a pause in a stream of files
BUILDING, LOADING = "A build is under way.", "More files are about to be loaded."
VERIFIED = "Every model is verified for the snapshots in force."
UNDONE = "The last build left work undone, or a tracked table has changed again. It will be tried again."


def impact_sensor(watch: Watch, build_job: Any) -> dg.SensorDefinition:
    return watch.sensor("impact", build_job, _impact)


def _impact(tick: Tick) -> Answer:
    """Once all that has arrived is loaded, builds what it or a changed tracked table can change, and any left stale."""
    context, keys, project = tick.context, tick.keys, tick.project
    if is_under_way(context, keys, BUILD):
        return dg.SkipReason(BUILDING)
    loading = is_under_way(context, keys, LOAD)
    with project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
        position, last = _delivered(warehouse), last_run(warehouse, project.target)
        pinned = last.position if last else 0
        arriving = tick.pending(warehouse) and not last_one_failed(context, keys, LOAD)
        if (loading or arriving) and _delivered(warehouse, clock.now() - LONGEST_WAIT) <= pinned:
            return dg.SkipReason(LOADING) if loading or position > pinned else tick.rest(LOADING, files=tick.files)
        answer = (
            _while_broken(tick, warehouse, pinned) if project.parse_error else _due(tick, warehouse, position, pinned)
        )
    # A person may have launched one while this tick was reading.
    if isinstance(answer, dg.RunRequest) and is_under_way(context, keys, BUILD):
        return dg.SkipReason(BUILDING)
    return answer


def _delivered(warehouse: Warehouse, by: dt.datetime | None = None) -> int:
    """The position of the last entry on a delivery. Captures do not count, since a run makes them after its pin."""
    journal = Journal.read(warehouse)
    return max((entry.position for entry in journal.of(None, journal.position_at(by) if by else None)), default=0)


def _due(tick: Tick, warehouse: Warehouse, position: int, pinned: int) -> Answer:
    keys, project = tick.keys, tick.project
    scan = tick.upstream != tick.kept.get("upstream", 0)  # a team's asset has written to an observed source
    glance = Glance(project, warehouse, cut_due(warehouse, project.target))
    found = standing(project, warehouse, scan=scan and not glance.is_due)
    stale = _ours(tick, found.stale)
    if not (stale or glance.is_due or position > pinned):
        tick.keep(work=None, upstream=tick.upstream)
        told = doubts(tick, found)
        return tick.rest(" ".join(["Nothing is to be built.", *told]) if told else VERIFIED)
    # A table that never stands still is the same work each time, and so is captured at growing pauses.
    if not tick.may_try(digest(position, stale, glance.moved, project.survey.fingerprint, tick.upstream)):
        return tick.rest(UNDONE, until_next_try=True)
    reached, tags = glance.selection(stale)
    # An interrupted run may leave nothing to build, and models still to verify: the step of any of them does that.
    others = [node.id for node in (*keys.datasets, *keys.tracked)] or stale or keys.ids
    if selection := keys.to_build(reached) or keys.to_build(others if stale or glance.is_due else []):
        return rebuild_request(selection, tags)
    tick.keep(work=None, upstream=tick.upstream)
    return tick.rest(" ".join(["What was loaded changes no snapshot in force.", *doubts(tick, found)]))


def doubts(tick: Tick, found: Standing) -> list[str]:
    """Says what keeps the models from being verified, and that no sensor will mend."""
    built, keys = tick.project.manifest.built, tick.keys
    ours, mendable = {node.name for node in keys.nodes}, _ours(tick, found.stale)
    waiting = (node.name for node in built if node.name in found.stale and node.id not in mendable)
    failing = (str(test["model"]) for test in found.failing_tests)
    named = {
        "Edited since it was built: {}. Materialize it, or use `breadcrumbs run`.": ours.intersection(found.edited),
        "No asset until the code location is reloaded: {}.": {node.name for node in built if node.id not in keys.by_id},
        "Stale, behind a model that is not among these assets: {}.": ours.intersection(waiting),
        "A dbt test fails on: {}.": ours.intersection(failing),
        "Drifted from its full refresh: {}. See `breadcrumbs drift`.": ours.intersection(found.drifted),
        "Not checked against its full refresh: {}. See `breadcrumbs drift`.": ours.intersection(found.unchecked),
    }
    return [said.format(", ".join(sorted(names))) for said, names in named.items() if names]


def _ours(tick: Tick, stale: dict[str, str]) -> list[str]:
    """The ids of the stale models that these definitions can bring up to date."""
    manifest = tick.project.manifest
    found = {node.id for node in manifest.built if node.name in stale}
    waiting = {node.id for node in manifest.downstream(found - tick.keys.ids)}
    return sorted(found - waiting)


def _while_broken(tick: Tick, warehouse: Warehouse, pinned: int) -> Answer:
    """Starts a run that fails, and so tells people why, if something waits while dbt cannot parse the project."""
    error = str(tick.project.parse_error)
    new = [found for found in deliveries.deliveries(warehouse) if found.position > pinned]
    moved = {found.dataset for found in new if found.status in ("loaded", "withdrawn")}
    if not (selection := tick.keys.to_build([node.id for node in tick.keys.datasets if node.name in moved])):
        return tick.rest(error)
    if not tick.may_try(digest([found.position for found in new], error)):
        return tick.rest(error, until_next_try=True)
    return rebuild_request(selection, [])


def rebuild_request(selection: list[dg.AssetKey], tags: list[str]) -> dg.RunRequest:
    trigger = {TRIGGER_TAG: ", ".join(tags)} if tags else {}
    return dg.RunRequest(asset_selection=selection or None, tags={PLANNED_TAG: "true", **trigger})
