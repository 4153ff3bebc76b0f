"""Rebuilds what new snapshots can change."""

import datetime as dt
from typing import Any

import dagster as dg

from breadcrumb_resources.tags import BUILD, LOAD, PLANNED_TAG, TRIGGER_TAG
from breadcrumb_sensors.runs import is_under_way, last_one_failed
from breadcrumb_sensors.ticks import PATIENCE, Answer, Tick, Watch
from breadcrumbs import clock, deliveries, history
from breadcrumbs.digests import digest
from breadcrumbs.ledger.runs import last_run
from breadcrumbs.runs.plan import make_plan
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.staleness import stale_models
from breadcrumbs.warehouse import Warehouse

LONGEST_WAIT = dt.timedelta(minutes=5)  # for a pause in a stream of files
BUILDING, LOADING = "A build is under way.", "More files are about to be loaded."
VERIFIED = "Every model is verified for the snapshots in force."


def impact_sensor(watch: Watch, build_job: Any) -> dg.SensorDefinition:
    return watch.sensor("impact", build_job, _impact)


def _impact(tick: Tick) -> Answer:
    """Once all that has arrived is loaded, builds the assets that it can change, and any left stale."""
    context, keys, project = tick.context, tick.keys, tick.project
    if is_under_way(context, keys, BUILD):
        return dg.SkipReason(BUILDING)
    loading = is_under_way(context, keys, LOAD)
    with project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
        position, last = history.position(warehouse), last_run(warehouse, project.target)
        pinned = last.position if last else 0
        arriving = tick.pending(warehouse) and not last_one_failed(context, keys, LOAD)
        if (loading or arriving) and history.position(warehouse, clock.now() - LONGEST_WAIT) <= pinned:
            return dg.SkipReason(LOADING) if loading or position > pinned else tick.rest(LOADING)
        answer = (
            _while_broken(tick, warehouse, pinned) if project.parse_error else _due(tick, warehouse, position, pinned)
        )
    # A person may have launched one while this tick was planning.
    if isinstance(answer, dg.RunRequest) and is_under_way(context, keys, BUILD):
        return dg.SkipReason(BUILDING)
    return answer


def _due(tick: Tick, warehouse: Warehouse, position: int, pinned: int) -> Answer:
    keys, project = tick.keys, tick.project
    scan = tick.upstream != tick.kept.get("upstream", 0)  # a team's asset has written to an observed source
    stale = _ours(tick, stale_models(project, warehouse, scan=scan))
    if not stale and position == pinned:
        tick.keep(upstream=tick.upstream)
        return tick.rest(VERIFIED)
    if not tick.may_try(digest(position, stale, project.survey.fingerprint, tick.upstream)):
        return tick.rest("The last build left work undone. It will be tried again.", until_next_try=True)
    plan = make_plan(project, warehouse, Request())
    # An interrupted run may leave nothing to build, and models still to verify: the step of any of them does that.
    others = [node.id for node in keys.datasets] or stale
    if selection := keys.to_build(plan.selection) or keys.to_build(others if stale else []):
        return rebuild_request(selection, plan.new_tags)
    tick.keep(work=None, upstream=tick.upstream)
    return tick.rest("What was loaded changes no snapshot in force.")


def _ours(tick: Tick, stale: dict[str, str]) -> list[str]:
    """The ids of the stale models that these definitions can bring up to date."""
    manifest = tick.project.manifest
    found = {node.id for node in manifest.built if node.name in stale}
    waiting = {node.id for node in manifest.downstream(found & tick.keys.by_id.keys() - tick.keys.ids)}
    return sorted(found - waiting)


def _while_broken(tick: Tick, warehouse: Warehouse, pinned: int) -> Answer:
    """Nothing can be planned. If something waits to be built, a run that fails tells people why it is not."""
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
