"""Tells both sensors which of our runs are under way, which were killed, and when to try again."""

import json
import time

import dagster as dg
from filelock import Timeout

from breadcrumb_resources.project import LIVENESS_TAG
from breadcrumbs.project import Project

CUT_TAG, FULL_TAG, TRIGGER_TAG = "breadcrumbs/cut", "breadcrumbs/full", "breadcrumbs/triggered_by"
PLANNED_TAG = "breadcrumbs/planned"  # its selection is a plan's, so it must leave no model stale
PATIENCE = 20  # seconds to wait for the warehouse; a tick has 60
FIRST_PAUSE, LONGEST_PAUSE = 10, 900  # seconds between tries at the same work
Status = dg.DagsterRunStatus
# seconds of silence after which a run that holds no lock is dead
SILENCE = {Status.STARTED: 20, Status.CANCELING: 60, Status.STARTING: 120, Status.NOT_STARTED: 120, Status.QUEUED: None}


def is_under_way(context: dg.SensorEvaluationContext, project: Project, job: str) -> bool:
    runs = context.instance.get_runs(dg.RunsFilter(tags={LIVENESS_TAG: job}, statuses=list(SILENCE)))
    dead = [run for run in runs if _is_dead(context.instance, project, run)]
    for run in dead:
        context.instance.report_run_failed(run, "Its process is gone. What it left undone is taken up again.")
    return len(runs) > len(dead)


def last_one_failed(context: dg.SensorEvaluationContext, job: str) -> bool:
    return any(run.is_failure for run in context.instance.get_runs(dg.RunsFilter(tags={LIVENESS_TAG: job}), limit=1))


def may_try(context: dg.SensorEvaluationContext, work: str) -> bool:
    """The ledger, not the cursor, says what is done. The cursor only spaces out tries at work that keeps failing."""
    last = json.loads(context.cursor or "{}")
    tries = last["tries"] if last.get("work") == work else 0
    if tries and time.time() < last["at"] + min(FIRST_PAUSE * 2 ** (tries - 1), LONGEST_PAUSE):
        return False
    context.update_cursor(json.dumps({"work": work, "tries": min(tries + 1, 20), "at": time.time()}))
    return True


def _is_dead(instance: dg.DagsterInstance, project: Project, run: dg.DagsterRun) -> bool:
    """Dagster's own monitor cannot tell this of runs on its own machine. Other launchers are left to it."""
    limit = SILENCE[run.status]
    if limit is None or not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        return False
    events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    record = instance.get_run_record_by_id(run.run_id)
    heard = events[0].timestamp if events else record.create_timestamp.timestamp() if record else time.time()
    if time.time() - heard < limit:
        return False
    try:
        with project.lock(f"run-{run.run_id}").acquire(timeout=0):
            return True
    except Timeout:
        return False
