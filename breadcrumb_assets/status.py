"""Keeps what Dagster shows in step with the ledger, and fails a run when a dataset needs a person."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from breadcrumb_assets.captures import Captures
from breadcrumb_assets.checks import fill_gaps
from breadcrumb_assets.loads import Dataset
from breadcrumb_assets.mirror import Mirror
from breadcrumb_resources.findings import OBJECTIVES, Inspector
from breadcrumb_resources.io_manager import Describer
from breadcrumb_resources.tags import ALERT, BUILD, LOAD
from breadcrumb_sensors.impact import doubts
from breadcrumb_sensors.runs import is_under_way
from breadcrumb_sensors.ticks import PATIENCE, Answer, Tick, Watch
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.runs.staleness import Standing, standing
from breadcrumbs.util.digests import digest

WAITING = "A run is under way."
MOST_ROWS = 2_000_000  # that the checks of one tick may read
MOST_AT_ONCE = 100  # nodes that one tick shows


def status_sensor(watch: Watch, alert_job: Any) -> dg.SensorDefinition:
    return watch.sensor("status", alert_job, _status)


def _status(tick: Tick) -> Answer:
    """Shows what was loaded, captured, decided or built elsewhere, and alerts of held, refused and late deliveries."""
    if _is_busy(tick):
        return dg.SkipReason(WAITING)
    instance, keys, project = tick.context.instance, tick.keys, tick.project
    mirror, troubles = Mirror(instance, keys), {}
    mirror.note_broken_runs()
    # A large project is shown over several ticks. The round ends in rest only if nothing has changed since it began.
    start, began = tick.kept.get("round") or (0, tick.signs)
    nodes, shown, told = keys.nodes[start : start + MOST_AT_ONCE], [], []
    with project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
        arriving = {found.dataset for found in tick.pending(warehouse)}
        inspector = Inspector(project, warehouse)
        for source in (node for node in keys.datasets if node.name in tick.contracts):
            dataset = Dataset(keys, source, inspector)
            if trouble := _trouble(dataset, source.name in arriving):
                troubles[source] = trouble
            mirror.show_deliveries(dataset, untroubled=not trouble and source.name not in arriving)
        if project.parse_error:
            told = [project.parse_error]
        else:
            found = standing(project, warehouse, scan=tick.upstream != tick.kept.get("upstream", 0))
            shown, told = _show_builds(tick, mirror, inspector, found, nodes), doubts(tick, found)
    if _is_busy(tick):
        return dg.SkipReason(WAITING)
    mirror.send()
    fill_gaps(instance, project, keys, [node for node in shown if _has_unrecorded_checks(node)], MOST_ROWS)
    is_last = start + MOST_AT_ONCE >= len(keys.nodes)
    tick.keep(round=None if is_last else (start + MOST_AT_ONCE, began), signs=None)
    if is_last and began == tick.signs:
        tick.keep(upstream=tick.upstream)
    if new := _to_alert(tick, troubles):
        return dg.RunRequest(asset_selection=new)
    if not is_last or began != tick.signs:
        return dg.SkipReason("More assets are to be held against the ledger.")
    waiting = [f"Still in need of attention: {', '.join(node.name for node in troubles)}."] if troubles else []
    return tick.rest(" ".join([*waiting, *told]) or "Nothing needs attention.", files=tick.files if arriving else None)


def _to_alert(tick: Tick, troubles: Mapping[Node, str]) -> list[dg.AssetKey]:
    """Picks the landing assets whose trouble is new, or that a materialization has turned green since their alert."""
    states = {}
    for source, trouble in troubles.items():
        landing = tick.keys.stage(source, "landing")
        last = tick.context.instance.get_latest_materialization_event(landing)
        states[landing] = digest(trouble, last and last.timestamp)
    alerted = tick.kept.get("alerted", ())
    tick.keep(alerted=list(states.values()))
    return [landing for landing, state in states.items() if state not in alerted]


def _has_unrecorded_checks(node: Node) -> bool:
    """Whether it has a check whose result the ledger lacks: a PIT's, or a roll-up's."""
    return has_contract(node) or "rollup" in node.options


def _is_busy(tick: Tick) -> bool:
    return any(is_under_way(tick.context, tick.keys, job) for job in (LOAD, BUILD, ALERT))


def _trouble(dataset: Dataset, arriving: bool) -> str | None:
    """Names what is amiss. The name changes with each delivery or decision."""
    missed = not arriving and any(not result.passed for result in dataset.results([OBJECTIVES]))
    if not (missed or dataset.unsettled):
        return None
    return digest(dataset.source.name, missed, dataset.version("quarantine"))


def _show_builds(tick: Tick, mirror: Mirror, inspector: Inspector, found: Standing, nodes: list[Node]) -> list[Node]:
    """Returns those of the nodes that it shows. It leaves out whatever is behind, which must go on showing as such."""
    keys, project, scan = tick.keys, tick.project, tick.upstream != tick.kept.get("upstream", 0)
    shown, describer, behind = [], Describer(keys, inspector), {*found.stale, *found.edited}
    for node in (node for node in keys.tracked if node.id in project.manifest.nodes):
        if (record := inspector.record(node)) and record.history:
            captures = Captures(keys, node, record, inspector)
            mirror.show_captures(captures, is_current=found.in_force.get(node.name) == captures.last.tag, scanned=scan)
    for node in (node for node in nodes if node.id in project.manifest.nodes and node.name not in behind):
        record = inspector.record(node)
        if record is None or not record.finished:
            continue
        if has_contract(node):
            if next(iter(record.verified_for), None) != found.in_force.get(node.name):
                continue
            mirror.show_record(node, keys.stage(node, "pit"), record, describer, scanned=scan)
        mirror.show_record(node, keys.by_id[node.id], record, describer, scanned=scan)
        shown.append(node)
    return shown
