"""Executes a project's Dagster jobs in this process, on the instance that keeps its runs."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg

from breadcrumb_assets.defs import definitions_of
from breadcrumb_assets.instance import dagster_home
from breadcrumb_assets.loads import SETTLED
from breadcrumb_resources.keys import KeptKeys
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project


class Launcher:
    def __init__(self, project: Project, instance: dg.DagsterInstance) -> None:
        self.keys = KeptKeys(project)
        self.instance = instance
        self.definitions = definitions_of(self.keys)

    def launch(self, job: str, run_id: str, tags: dict[str, str], assets: Sequence[dg.AssetKey]) -> list[str]:
        """Returns what went wrong."""
        result = self.definitions.resolve_job_def(job).execute_in_process(
            instance=self.instance,
            run_id=run_id,
            tags=tags,
            asset_selection=assets,
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            raise_on_error=False,
        )
        failures = [event.step_failure_data.error for event in result.get_step_failure_events()]
        unsound = [
            f"The check {found.check_name} failed on {found.asset_key.to_user_string()}. {found.description or ''}"
            for found in result.get_asset_check_evaluations()
            if not found.passed and found.severity == dg.AssetCheckSeverity.ERROR and "seconds" not in found.metadata
            if found.check_name != SETTLED
        ]  # dbt's tests are told in its own error, and a delivery by its status
        told = [*map(str.strip, unsound), *(_told(error) for error in failures if error)]
        return told or ([] if result.success else [f"The run {run_id} failed."])


@contextmanager
def launcher(project: Project) -> Iterator[Launcher]:
    with (
        warnings.catch_warnings(action="ignore"),
        dg.DagsterInstance.from_config(str(dagster_home(project))) as instance,
    ):
        yield Launcher(project, instance)


def _told(error: Any) -> str:
    """Our own errors are told as they are. Any other is a bug, perhaps in a pandas asset, and keeps its traceback."""
    while error.cause and error.cls_name.startswith("Dagster"):
        error = error.cause
    expected = {kind.__name__ for kind in (dg.Failure, BreadcrumbsError, *BreadcrumbsError.__subclasses__())}
    if error.cls_name in expected or error.cls_name.startswith("Dagster"):
        return error.message.partition(": ")[2].strip()
    return f"{''.join(error.stack[-2:])}{error.message}".rstrip()
