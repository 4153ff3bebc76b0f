"""Shows a finished release in Dagster, by executing the project's jobs in this process. Their ops only report."""

import logging
import re
import sqlite3
import sys
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, TextIO, cast

import dagster as dg

from breadcrumb_assets.defs import definitions_of
from breadcrumb_assets.finished import Finished, from_text, has_built
from breadcrumb_assets.instance import own_home
from breadcrumb_resources.internals import fail_run, host_tag, resolve_job
from breadcrumb_resources.keys import KeptKeys
from breadcrumb_resources.project import ProjectResource
from breadcrumb_resources.tags import BUILD, CUT_TAG, FULL_TAG, LOAD, PLANNED_TAG, RUN_TAG, TRIGGER_TAG
from breadcrumbs.errors import DISK_ADVICE, BreadcrumbsError, refusal_of_disk
from breadcrumbs.project import Project

log = logging.getLogger("breadcrumbs")

SQLITE_REFUSALS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
INTERRUPTIONS = ("DagsterExecutionInterruptedError", "KeyboardInterrupt", "SystemExit")
SQLITE_WORDS = re.compile("database or disk is full|disk I/O error")


def show_release(today: Project, text: str) -> list[str]:
    """Shows a release from the backlog as the two runs that the sensors would have started.

    Returns the bugs that made a step fail. If it raises, it may be called again.
    """
    try:
        project, done = from_text(today, text)
    except ValueError:
        log.warning("Warning: Another version left a run for Dagster to show. The status sensor shows what it did.")
        return []
    outcome, request, planned = done.outcome, done.request, {PLANNED_TAG: "true"}
    with _instance(Path(done.home or own_home(project))) as instance:
        launcher = Launcher(keys := KeptKeys(project, done.code_versions), instance, done)
        datasets = {*(delivery.dataset for delivery in outcome.deliveries), *outcome.errors}
        if outcome.load_id and (assets := keys.to_load(datasets)):
            launcher.launch(LOAD, outcome.load_id, planned, assets)
        if has_built(project, outcome):
            tags = {CUT_TAG: str(request.cut), FULL_TAG: str(not request.scoped).lower(), **planned}
            tags |= {TRIGGER_TAG: ", ".join(outcome.new_tags)} if outcome.new_tags else {}
            launcher.launch(BUILD, request.run_id, tags, keys.to_build(outcome.selection))
    return launcher.bugs


class Launcher:
    """Executes the project's jobs in this process."""

    def __init__(self, keys: KeptKeys, instance: dg.DagsterInstance, done: Finished) -> None:
        class AsItWas(ProjectResource):
            """The project as the release found it, whatever has been edited since."""

            def project(self) -> Project:
                return keys.project

        self.instance = instance
        self.bugs: list[str] = []
        resource = AsItWas(project_dir=str(keys.project.dir), target=keys.project.target)
        self.definitions = definitions_of(keys, {keys.name: resource}, done)

    def launch(self, job: str, run_id: str, tags: dict[str, str], assets: Sequence[dg.AssetKey]) -> None:
        """Executes a job. Raises if it was interrupted, or the disk refused it."""
        tags = {**tags, **host_tag(), RUN_TAG: run_id}
        while earlier := self.instance.get_run_by_id(run_id):  # from a try that was killed
            if earlier.is_success:
                return
            if not earlier.is_finished:
                fail_run(self.instance, earlier, f"It was only half shown. The next run with its {RUN_TAG} is whole.")
            run_id = str(uuid.uuid5(uuid.UUID(run_id), "again"))  # Dagster cannot plan a check twice under one id
        result = resolve_job(self.definitions, job).execute_in_process(
            instance=self.instance,
            run_id=run_id,
            tags=tags,
            asset_selection=assets,
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            raise_on_error=False,
        )
        failures: list[Any] = [event.event_specific_data for event in result.all_events if event.is_step_failure]
        self.bugs += filter(None, (_bug(failure.error) for failure in failures if failure.error))


class _Quieter:
    """A stream without the SQL statement that Dagster prints for an event it cannot store, just before it raises."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if text.startswith("Exception while writing logger call") else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _instance(home: Path) -> Iterator[dg.DagsterInstance]:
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


def _bug(error: Any) -> str | None:
    """Gives a step's traceback, unless its error is the release's own or a check's. Raises if a retry may mend it."""
    while error.cause and error.cls_name.startswith("Dagster"):
        error = error.cause
    if error.cls_name in INTERRUPTIONS:
        raise BreadcrumbsError(
            "Dagster was interrupted while it was told of the run. The next `breadcrumbs run` tells it again."
        )
    expected = {kind.__name__ for kind in (dg.Failure, BreadcrumbsError, *BreadcrumbsError.__subclasses__())}
    if error.cls_name in (*expected, "DagsterAssetCheckFailedError"):
        return None
    if refusal := SQLITE_WORDS.search(error.message):  # the disk had room again for the step's failure
        raise BreadcrumbsError(f"Dagster cannot keep its runs: {refusal[0]}. {DISK_ADVICE}")
    if told := refusal_of_disk(error.message):
        raise BreadcrumbsError(told)
    return f"{''.join(error.stack[-2:])}{error.message}".rstrip()
