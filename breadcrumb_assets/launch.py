"""Shows a finished release in Dagster, by executing the project's jobs in this process. Their ops only report."""

import re
import sqlite3
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any, TextIO, cast

import dagster as dg

from breadcrumb_assets.defs import definitions_of
from breadcrumb_assets.instance import dagster_home
from breadcrumb_assets.loads import SETTLED
from breadcrumb_resources.internals import host_tag, resolve_job
from breadcrumb_resources.keys import KeptKeys
from breadcrumb_resources.tags import BUILD, CUT_TAG, FULL_TAG, LOAD, PLANNED_TAG, TRIGGER_TAG
from breadcrumbs.errors import DISK_ADVICE, BreadcrumbsError, refusal_of_disk
from breadcrumbs.project import Project
from breadcrumbs.runs.events import Outcome
from breadcrumbs.runs.request import Request

SQLITE_REFUSALS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
SQLITE_WORDS = re.compile("database or disk is full|disk I/O error")


def show_release(project: Project, request: Request, outcome: Outcome, *, has_built: bool) -> list[str]:
    """Returns what the checks found, and what else went wrong that the outcome does not say."""
    planned, errors = {PLANNED_TAG: "true"}, []
    with _instance(project) as instance:
        launcher = Launcher(keys := KeptKeys(project), instance, outcome)
        if outcome.load_id:
            datasets = {*(delivery.dataset for delivery in outcome.deliveries), *outcome.errors}
            assets = keys.to_load(datasets)
            errors += launcher.launch(LOAD, outcome.load_id, planned, assets) if assets else []
        if has_built:
            tags = {CUT_TAG: str(request.cut), FULL_TAG: str(not request.scoped).lower(), **planned}
            tags |= {TRIGGER_TAG: ", ".join(outcome.new_tags)} if outcome.new_tags else {}
            errors += launcher.launch(BUILD, request.run_id, tags, keys.to_build(outcome.selection))
    return [error for error in errors if error not in (outcome.error or "")]


class Launcher:
    """Executes the project's jobs in this process."""

    def __init__(self, keys: KeptKeys, instance: dg.DagsterInstance, outcome: Outcome) -> None:
        self.instance = instance
        self.definitions = definitions_of(keys, done=outcome)

    def launch(self, job: str, run_id: str, tags: dict[str, str], assets: Sequence[dg.AssetKey]) -> list[str]:
        """Executes a job, and returns what went wrong."""
        result = resolve_job(self.definitions, job).execute_in_process(
            instance=self.instance,
            run_id=run_id,
            tags={**tags, **host_tag()},
            asset_selection=assets,
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            raise_on_error=False,
        )
        said: list[Any] = [event.event_specific_data for event in result.all_events]
        failures = [data.error for data, event in zip(said, result.all_events, strict=True) if event.is_step_failure]
        unsound = [
            f"The check {found.check_name} failed on {found.asset_key.to_user_string()}. {found.description or ''}"
            for found in said
            if isinstance(found, dg.AssetCheckEvaluation) and not found.passed and found.check_name != SETTLED
            if found.severity == dg.AssetCheckSeverity.ERROR and "seconds" not in found.metadata
        ]  # dbt's tests are told in its own error, and a delivery by its status
        told = [*map(str.strip, unsound), *(_told(error) for error in failures if error)]
        return told or ([] if result.dagster_run.is_success else [f"The run {run_id} failed."])


class _Quieter:
    """A stream without the SQL statement that Dagster prints for an event it cannot store, just before it raises."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if text.startswith("Exception while writing logger call") else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _instance(project: Project) -> Iterator[dg.DagsterInstance]:
    home = dagster_home(project)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stderr(cast(TextIO, _Quieter(sys.stderr))),
            dg.DagsterInstance.local_temp(str(home)) as instance,
        ):
            yield instance
    except Exception as error:
        if refusal := _refusal_of_sqlite(error):
            raise BreadcrumbsError(f"Dagster cannot keep its runs in {home}: {refusal}. {DISK_ADVICE}") from None
        raise


def _refusal_of_sqlite(error: BaseException | None) -> sqlite3.Error | None:
    """Finds, among the causes of an error, SQLite's word that a file of the instance cannot be written."""
    while error and not (isinstance(error, sqlite3.Error) and error.sqlite_errorcode & 0xFF in SQLITE_REFUSALS):
        error = error.__cause__ or error.__context__
    return error if isinstance(error, sqlite3.Error) else None


def _told(error: Any) -> str:
    """Words a step's error. Our own are told as they are, and any other is a bug, and keeps its traceback."""
    while error.cause and error.cls_name.startswith("Dagster"):
        error = error.cause
    expected = {kind.__name__ for kind in (dg.Failure, BreadcrumbsError, *BreadcrumbsError.__subclasses__())}
    if error.cls_name in expected or error.cls_name.startswith("Dagster"):
        return error.message.partition(": ")[2].strip()
    if refusal := SQLITE_WORDS.search(error.message):  # the disk had room again for the step's failure
        return f"Dagster cannot keep its runs: {refusal[0]}. {DISK_ADVICE}"
    return refusal_of_disk(error.message) or f"{''.join(error.stack[-2:])}{error.message}".rstrip()
