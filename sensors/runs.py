"""Tells the sensors which runs are loading or building a project, and fails those whose process is gone."""

import time

import dagster as dg

from breadcrumb_resources.internals import fail_run, runs_here
from breadcrumb_resources.keys import Keys
from breadcrumb_resources.project import LAST_ENDED
from breadcrumb_resources.tags import BUILD, JOB_TAG, project_tag
from breadcrumbs.project import Project
from breadcrumbs.util.files import is_locked

Status = dg.DagsterRunStatus
# seconds in one status after which a run that holds no lock is dead
SILENCE = {Status.STARTED: 20, Status.CANCELING: 60, Status.STARTING: 120, Status.NOT_STARTED: 120, Status.QUEUED: None}
OTHERS_SILENCE = 600  # seconds without a sign of life after which another job's run holds no sensor up


def is_under_way(context: dg.SensorEvaluationContext, keys: Keys, job: str) -> bool:
    """Whether a run is doing the work of a JOB_TAG. A person's Materialize counts, and so does a team's own job."""
    instance, tags = context.instance, {JOB_TAG: job, **project_tag(keys.project)}
    runs = instance.get_run_records(dg.RunsFilter(tags=tags, statuses=list(SILENCE)))
    dead = [record.dagster_run for record in runs if _is_dead(keys.project, record)]
    for run in dead:
        fail_run(instance, run, "Its process is gone. What it left undone is taken up again.")
    if job == BUILD and (is_locked(keys.project.lock("build")) or is_locked(keys.project.lock("run"))):
        return True
    if any(record.dagster_run not in dead and not _never_began(record) for record in runs):
        return True
    if not instance.get_run_records(dg.RunsFilter(statuses=list(SILENCE)), limit=1):
        return False
    assets = keys.to_build(keys.ids) if job == BUILD else keys.to_load([node.name for node in keys.datasets])
    return _is_due(instance, assets, {record.dagster_run.run_id for record in runs})


def last_one_failed(context: dg.SensorEvaluationContext, keys: Keys, job: str) -> bool:
    ours = dg.RunsFilter(tags={JOB_TAG: job, **project_tag(keys.project)})
    return any(record.dagster_run.is_failure for record in context.instance.get_run_records(ours, limit=1))


def last_runs(instance: dg.DagsterInstance, assets: list[dg.AssetKey]) -> list[tuple[str, str]]:
    """Gives the id and status of each run that was the last to take up one of the assets, whatever its job."""
    records = instance.get_asset_records(assets) if assets else ()
    ids = sorted({found.asset_entry.last_run_id for found in records if found.asset_entry.last_run_id})
    runs = instance.get_run_records(dg.RunsFilter(run_ids=ids)) if ids else ()
    return sorted((record.dagster_run.run_id, record.dagster_run.status.value) for record in runs)


def _is_due(instance: dg.DagsterInstance, assets: list[dg.AssetKey], ours: set[str]) -> bool:
    """Whether a live run, other than `ours`, is still to materialize one of the assets."""
    entries = [found.asset_entry for found in instance.get_asset_records(assets)] if assets else []
    made = [entry.last_materialization for entry in entries if entry.last_materialization]
    ids = {
        entry.last_run_id
        for entry in entries
        if entry.last_run_id and entry.last_run_id != getattr(entry.last_materialization, "run_id", None)
    } - ours
    for record in instance.get_run_records(dg.RunsFilter(run_ids=list(ids), statuses=list(SILENCE))) if ids else ():
        signs = [event.timestamp for event in made if event.run_id == record.dagster_run.run_id]
        silence = time.time() - max([record.update_timestamp.timestamp(), *signs])
        if record.dagster_run.status == Status.QUEUED or silence < OTHERS_SILENCE:
            return True
    return False


def _is_dead(project: Project, record: dg.RunRecord) -> bool:
    """Whether the process of a run on this machine is gone. Dagster's own monitor can tell that only elsewhere."""
    run, ended = record.dagster_run, project.work_dir / LAST_ENDED
    limit = SILENCE[run.status]
    if limit is None or not runs_here(run) or is_locked(project.lock(f"run-{run.run_id}")):
        return False
    # A run lets its lock go a moment before Dagster records its end.
    return (
        time.time() - max(record.update_timestamp.timestamp(), ended.stat().st_mtime if ended.exists() else 0) >= limit
    )


def _never_began(record: dg.RunRecord) -> bool:
    """Whether a run has waited too long to be launched. Should it begin after all, it takes its turn."""
    status = record.dagster_run.status
    waited = time.time() - record.update_timestamp.timestamp()
    return status in (Status.NOT_STARTED, Status.STARTING) and waited >= (SILENCE[status] or 0)
