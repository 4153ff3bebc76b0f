"""Tells the sensors which runs are loading or building a project, and fails those whose process is gone."""

import time

import dagster as dg
from filelock import Timeout

from breadcrumb_resources.keys import Keys
from breadcrumb_resources.tags import BUILD, JOB_TAG, project_tag
from breadcrumbs.project import Project

Status = dg.DagsterRunStatus
# seconds of silence after which a run that holds no lock is dead
SILENCE = {Status.STARTED: 20, Status.CANCELING: 60, Status.STARTING: 120, Status.NOT_STARTED: 120, Status.QUEUED: None}
OTHERS_SILENCE = 600  # after which another job's run holds no sensor up


def is_under_way(context: dg.SensorEvaluationContext, keys: Keys, job: str) -> bool:
    """`job` is a JOB_TAG. A person's Materialize counts, and so does a team's own job over our assets."""
    instance, tags = context.instance, {JOB_TAG: job, **project_tag(keys.project)}
    runs = instance.get_runs(dg.RunsFilter(tags=tags, statuses=list(SILENCE)))
    dead = [run for run in runs if _is_dead(instance, keys.project, run)]
    for run in dead:
        instance.report_run_failed(run, "Its process is gone. What it left undone is taken up again.")
    if len(runs) > len(dead) or (job == BUILD and _is_locked(keys.project, "build")):
        return True
    if not instance.get_runs(dg.RunsFilter(statuses=list(SILENCE)), limit=1):
        return False
    assets = keys.to_build(keys.ids) if job == BUILD else keys.to_load([node.name for node in keys.datasets])
    return any(
        run.status == Status.QUEUED or _silence(instance, run) < OTHERS_SILENCE for run in _due(instance, assets)
    )


def last_one_failed(context: dg.SensorEvaluationContext, keys: Keys, job: str) -> bool:
    ours = dg.RunsFilter(tags={JOB_TAG: job, **project_tag(keys.project)})
    return any(run.is_failure for run in context.instance.get_runs(ours, limit=1))


def _due(instance: dg.DagsterInstance, assets: list[dg.AssetKey]) -> list[dg.DagsterRun]:
    """The unfinished runs that are still to materialize one of the assets."""
    entries = (found.asset_entry for found in instance.get_asset_records(assets)) if assets else ()
    ids = {
        entry.last_run_id
        for entry in entries
        if entry.last_run_id and entry.last_run_id != getattr(entry.last_materialization, "run_id", None)
    }
    return list(instance.get_runs(dg.RunsFilter(run_ids=list(ids), statuses=list(SILENCE)))) if ids else []


def _is_dead(instance: dg.DagsterInstance, project: Project, run: dg.DagsterRun) -> bool:
    """Dagster's own monitor cannot tell this of runs on its own machine. Other launchers are left to it."""
    limit = SILENCE[run.status]
    if limit is None or not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        return False
    return _silence(instance, run) >= limit and not _is_locked(project, f"run-{run.run_id}")


def _silence(instance: dg.DagsterInstance, run: dg.DagsterRun) -> float:
    events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    record = instance.get_run_record_by_id(run.run_id)
    return time.time() - (events[0].timestamp if events else record.create_timestamp.timestamp() if record else 0)


def _is_locked(project: Project, name: str) -> bool:
    try:
        with project.lock(name).acquire(timeout=0):
            return False
    except Timeout:
        return True
