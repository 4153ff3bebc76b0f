"""Names the tags of our runs, and reads from them what a build is asked to do."""

import datetime as dt

import dagster as dg

from breadcrumbs import clock
from breadcrumbs.digests import digest
from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project
from breadcrumbs.runs.request import Request

CUT_TAG, FULL_TAG, TRIGGER_TAG = "breadcrumbs/cut", "breadcrumbs/full", "breadcrumbs/triggered_by"
PLANNED_TAG = "breadcrumbs/planned"  # its selection is a plan's, so it must leave no model stale
PROJECT_TAG = "breadcrumbs/project"  # several projects and targets may share an instance
JOB_TAG = "breadcrumbs/job"  # on the jobs that run in one process, whatever name a team gives them
LOAD, BUILD, ALERT = "breadcrumbs_load", "breadcrumbs_build", "breadcrumbs_alert"
NOT_BY_HAND = (PLANNED_TAG, "dagster/sensor_name", "dagster/schedule_name", "dagster/auto_materialize")
YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def project_tag(project: Project) -> dict[str, str]:
    return {PROJECT_TAG: digest(str(project.dir), project.target)}


def request_of(run: dg.DagsterRun) -> Request:
    """What a person materializes is computed again: a skip would vouch for rows that nobody looked at."""
    by_hand = not any(tag in run.tags for tag in NOT_BY_HAND)
    full = run.tags.get(FULL_TAG, str(by_hand)).strip().lower()
    if full not in (*YES, *NO):
        raise UsageError(f"The tag {FULL_TAG} must be true or false, not '{run.tags[FULL_TAG]}'.")
    cut = date_of(run.tags[CUT_TAG], f"The tag {CUT_TAG}") if CUT_TAG in run.tags else clock.today()
    return Request(run.run_id, cut, scoped=full in NO)


def date_of(text: str, what: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(f"{what} must be a date such as 2025-09-30, not '{text}'.") from None
