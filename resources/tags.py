"""Names the tags of our runs, and reads from them what a build is asked to do."""

import datetime as dt
from functools import partial

import dagster as dg

from breadcrumb_resources.keys import Keys
from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project
from breadcrumbs.runs.request import Request, cut_due, cut_in_force
from breadcrumbs.state.ledger.runs import find_run
from breadcrumbs.util import clock
from breadcrumbs.util.digests import digest

CUT_TAG, FULL_TAG, TRIGGER_TAG = "breadcrumbs/cut", "breadcrumbs/full", "breadcrumbs/triggered_by"
PLANNED_TAG = "breadcrumbs/planned"  # its selection is a plan's, so it must leave no model stale
RUN_TAG = "breadcrumbs/run_id"  # on a run of the command line: its id in the ledger
PROJECT_TAG = "breadcrumbs/project"  # several projects and targets may share an instance
JOB_TAG = "breadcrumbs/job"  # on the jobs that run in one process, whatever name a team gives them
LOAD, BUILD, ALERT = "breadcrumbs_load", "breadcrumbs_build", "breadcrumbs_alert"
SCHEDULE_TAG = "dagster/schedule_name"
NOT_BY_HAND = (PLANNED_TAG, SCHEDULE_TAG, "dagster/sensor_name", "dagster/auto_materialize")
YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def project_tag(project: Project) -> dict[str, str]:
    return {PROJECT_TAG: digest(str(project.dir), project.target)}


def is_by_hand(run: dg.DagsterRun) -> bool:
    return not any(tag in run.tags for tag in NOT_BY_HAND)


def request_of(context: dg.AssetExecutionContext, keys: Keys, project: Project) -> Request:
    """Reads what a run is to do. A person's computes every row: a skip would vouch for rows that nobody saw."""
    run = context.run
    full = run.tags.get(FULL_TAG, str(is_by_hand(run))).strip().lower()
    if full not in (*YES, *NO):
        raise UsageError(f"The tag {FULL_TAG} must be true or false, not '{run.tags[FULL_TAG]}'.")
    request = partial(Request, run.run_id, scoped=full in NO)
    if CUT_TAG in run.tags:
        return request(date_of(run.tags[CUT_TAG], f"The tag {CUT_TAG}"))
    selected, every = run.asset_selection or context.selected_asset_keys, set(keys.to_build(keys.ids))
    is_whole_job = run.tags.get(JOB_TAG) == BUILD and (not run.asset_selection or selected >= every)
    sources = keys.to_build([node.id for node in keys.datasets])
    with project.warehouse(read_only=True) as warehouse:
        if begun := find_run(warehouse, run.run_id):  # by an earlier step
            return request(begun.cut)
        if SCHEDULE_TAG in run.tags or (is_whole_job and PLANNED_TAG not in run.tags):
            return request(clock.today())
        if PLANNED_TAG in run.tags or not selected.isdisjoint(sources):
            return request(cut_due(warehouse, project.target))
        return request(cut_in_force(warehouse, project.target), keeps_snapshots=True)


def date_of(text: str, what: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(f"{what} must be a date such as 2025-09-30, not '{text}'.") from None
