"""Holds what we need of Dagster that its public interface does not offer. Read it again when Dagster is upgraded.

Elsewhere we also rest on the event tags `dagster/data_version`, `dagster/code_version` and `dagster/input_*`, and on
the fields of asset records, to show a skipped asset as in sync; and on `DagsterDbtTranslator.get_asset_spec`.
"""

import socket
from dataclasses import dataclass

import dagster as dg

from breadcrumbs.util.digests import digest

HOST_TAG = "breadcrumbs/host"  # on a run of the command line
DEFAULT_LAUNCHER_TAG = ".dagster/grpc_info"  # the default launcher gives it to a run that it hands to the code server


@dataclass(frozen=True)
class LastCheck:
    """The execution of an asset check that Dagster's pages go by: the one that was planned last."""

    run_id: str  # empty outside any run
    result: dg.AssetCheckEvaluation | None  # None if its run has not given one
    at: float


def last_check(instance: dg.DagsterInstance, check: dg.AssetCheckKey) -> LastCheck | None:
    found = instance.get_latest_asset_check_evaluation_record(check)
    if found is None:
        return None
    result = found.evaluation if isinstance(found.evaluation, dg.AssetCheckEvaluation) else None
    return LastCheck(found.run_id, result, found.create_timestamp)


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, why: str) -> None:
    instance.report_run_failed(run, why)


def host_tag() -> dict[str, str]:
    return {HOST_TAG: digest(socket.gethostname())}


def runs_here(run: dg.DagsterRun) -> bool:
    """Whether a run's process is on this machine. The launcher is not asked: a code server may lack its package."""
    if HOST_TAG in run.tags:
        return host_tag().items() <= run.tags.items()
    return DEFAULT_LAUNCHER_TAG in run.tags or run.remote_job_origin is None


def resolve_job(definitions: dg.Definitions, name: str) -> dg.JobDefinition:
    """Finds a job. The public `get_job_def` warns that it will stop resolving asset jobs, and points to this."""
    return definitions.resolve_job_def(name)
