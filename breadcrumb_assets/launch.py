"""Executes a project's Dagster jobs in this process, on the instance that keeps its runs."""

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
from breadcrumbs.errors import DISK_ADVICE, BreadcrumbsError, refusal_of_disk
from breadcrumbs.project import Project

SQLITE_REFUSALS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
SQLITE_WORDS = re.compile("database or disk is full|disk I/O error")


class Launcher:
    """Executes the project's jobs in this process."""

    def __init__(self, project: Project, instance: dg.DagsterInstance) -> None:
        self.keys = KeptKeys(project)
        self.instance = instance
        self.definitions = definitions_of(self.keys)

    def launch(self, job: str, run_id: str, tags: dict[str, str], assets: Sequence[dg.AssetKey]) -> list[str]:
        """Returns what went wrong."""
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
def launcher(project: Project) -> Iterator[Launcher]:
    home = dagster_home(project)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stderr(cast(TextIO, _Quieter(sys.stderr))),
            dg.DagsterInstance.local_temp(str(home)) as instance,
        ):
            yield Launcher(project, instance)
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
    """Our own errors are told as they are. Any other is a bug, perhaps in a pandas asset, and keeps its traceback."""
    while error.cause and error.cls_name.startswith("Dagster"):
        error = error.cause
    expected = {kind.__name__ for kind in (dg.Failure, BreadcrumbsError, *BreadcrumbsError.__subclasses__())}
    if error.cls_name in expected or error.cls_name.startswith("Dagster"):
        return error.message.partition(": ")[2].strip()
    if refusal := SQLITE_WORDS.search(error.message):  # the disk had room again for the step's failure
        return f"Dagster cannot keep its runs: {refusal[0]}. {DISK_ADVICE}"
    return refusal_of_disk(error.message) or f"{''.join(error.stack[-2:])}{error.message}".rstrip()
