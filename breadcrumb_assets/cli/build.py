"""`run`, `plan` and `status`."""

import dataclasses
import datetime as dt
from pathlib import Path
from typing import Any

import click

from breadcrumb_assets import running
from breadcrumb_assets.cli.common import Date, Output, command, table
from breadcrumbs import deliveries
from breadcrumbs.api.reports import DELIVERY, RunReport
from breadcrumbs.declared.clean_targets import warn_if_cleaned
from breadcrumbs.deliveries.tables import is_from_table
from breadcrumbs.project import Project
from breadcrumbs.runs.compare.drift import COUNTS, in_words
from breadcrumbs.state.history.contract import contracts

cut_option = click.option("--cut", type=Date(), help="The reporting date. Default: today in UTC.")
full_option = click.option("--full", is_flag=True, help="Compute every row of every model.")


@command()
@cut_option
@full_option
@click.option("--verify", is_flag=True, help="Then hold every model against a full rebuild in a scratch schema.")
@click.option("--wait", is_flag=True, help="End only once Dagster has the run, as a container or a CI job should.")
def run(project: Project, cut: dt.date | None, full: bool, verify: bool, wait: bool) -> Output:
    """Load what is pending, and build what it reaches.

    Each model is skipped, patched or rebuilt, and then holds what a full rebuild would give.

    \f
    The JSON is that of [`plan`](#plan), with a `run_id`. A second `run` on one machine waits for the first. A
    changed seed is loaded into a new table, and `on-run-start` and `on-run-end` run only when something is built or
    tested.

    `--verify` exits 1 on a difference, which leaves the model stale, and on any model that it could not verify. It
    takes a dbt snapshot as it stands. A difference in the last digits of a floating-point sum is reported, and is no
    failure.

    A process that `run` leaves behind shows the run in Dagster some seconds later. If that is killed, the next `run` or
    sensor tick starts another, and a half-shown run is shown again under another id, with the ledger's in the tag
    `breadcrumbs/run_id`. It waits unasked as a container's first process, where `kept` is a bucket, and the first time.
    A run with nothing to do starts no Dagster run.
    """
    report = running.run(project, cut, full=full, wait=wait)
    warn_if_cleaned(project)
    if not verify:
        return Output(report, run_text(report), report.ok)
    from breadcrumb_assets.cli.review import comparison_text
    from breadcrumbs.audit.verify import verify_run

    verified = verify_run(project, str(report.run_id))
    with project.warehouse(read_only=True) as warehouse:
        known, declared = deliveries.deliveries(warehouse), contracts(project.manifest)
    unsettled = [*(one for one in known if one.status == "held"), *deliveries.open_refusals(known, declared)]
    if behind := [f"{one.tag} is {one.status}: {one.reason}" for one in unsettled if is_from_table(one)]:
        verified = dataclasses.replace(verified, same=False, warnings=[*verified.warnings, *behind])
    data = {**report.to_dict(), "verified": verified}
    return Output(data, f"{run_text(report)}\n\n{comparison_text(verified)}", report.ok and verified.same)


@command()
@cut_option
@full_option
@click.option(
    "--file",
    "files",
    type=(str, click.Path(exists=True, path_type=Path)),
    multiple=True,
    metavar="DATASET FILE",
    help="As if this were delivered too.",
)
@click.option("--date", type=Date(), help="That file's reporting date. Default: the one in its name, or else the cut.")
def plan(
    project: Project, cut: dt.date | None, full: bool, files: list[tuple[str, Path]], date: dt.date | None
) -> Output:
    """Say what `run` would do, and why. Nothing is written.

    \f
    It cannot know what a model will come out as, so a run may do less, or turn a patch into a rebuild. After any edit,
    a model whose Jinja asks the warehouse is listed as `rebuilt`, and the run skips it if its SQL comes out the same.
    """
    report = project.plan(cut=cut, full=full, files=files, date=date)
    caveat = "Nothing was written. A run may do less, where a model's inputs come out the same."
    return Output(report, f"{run_text(report)}\n{caveat}", report.ok)


def run_text(report: RunReport) -> str:
    parts = []
    if report.deliveries:
        parts.append(table(report.deliveries, DELIVERY[:-1]))
        parts += [f"{found['tag']}: {note}" for found in report.deliveries for note in found["notes"]]
    if report.captures:
        parts.append(table([{"capture": one["tag"], **one} for one in report.captures], ("capture", "rows", *COUNTS)))
        parts += [f"{found['tag']}: {note}" for found in report.captures for note in found["notes"]]
    rows = [{**model, "rows": _counted(model)} for model in report.models]
    parts.append(table(rows, ("name", "action", *(["rows"] if report.run_id else []), "reason")))
    parts += [f"Error: {error}" for error in report.errors]
    if held := [found["tag"] for found in report.deliveries if found["status"] == "held" and report.run_id]:
        parts.append(f"Settle a held delivery with `breadcrumbs accept '{held[0]}' --why ...`, or with `reject`.")
    return "\n\n".join([*parts, f"{f'Run {report.run_id}' if report.run_id else 'Planned'} at the cut {report.cut}."])


def _counted(model: dict[str, Any]) -> str:
    total = model.get("row_count")
    if total is None or model.get("rows_added") == total:
        return "" if total is None else f"{total:,}"
    changes = [f"{model[f'rows_{verb}']:,} {verb}" for verb in ("added", "changed", "removed") if model[f"rows_{verb}"]]
    return f"{total:,} ({', '.join(changes)})" if changes else f"{total:,}"


@command()
def status(project: Project) -> Output:
    """Say whether anything needs attention. Exits 1 if so.

    It shows the cut, the tags in force, held deliveries, stale and drifted models, failing tests, and the closes that
    later changes reach.

    \f
    Each test has the verdict and the count that dbt would give. One that fails holds back what is built from its model.
    Changed closes leave out those that are restated, and one of over a million rows is computed only by `closes`.
    """
    found = project.status()
    parts = [
        f"Cut: {found.cut}",
        table([{"dataset": name, "version in force": tag} for name, tag in found.snapshots.items()]),
    ]
    if found.held or found.refused:
        parts.append(table([*found.held, *found.refused], ("tag", "status", "reason")))
    if found.unfinished_erasures:
        parts.append("An erasure is under way, or was interrupted. `breadcrumbs run` finishes it.")
    parts += [f"Not loaded yet: {', '.join(found.pending)}"] if found.pending else []
    parts += [f"Edited since they were built: {', '.join(found.edited)}"] if found.edited else []
    parts += [f"Failing tests:\n{table(found.failing_tests)}"] if found.failing_tests else []
    if warned := [test for test in found.tests if test["status"] == "warn"]:
        parts.append(f"Tests that warn:\n{table(warned, ('name', 'model', 'failures'))}")
    if found.drifted:
        drifted = table([{"name": one["name"], "when last checked": in_words(one)} for one in found.drifted])
        parts.append(f"Drifted from their full refresh. `breadcrumbs drift` shows the rows:\n{drifted}")
    if unchecked := ", ".join(one["name"] for one in found.unchecked):
        parts.append(f"Unchecked against their full refresh, until `breadcrumbs drift`: {unchecked}")
    if found.changed_closes:
        listed = table([_changed_close(**one) for one in found.changed_closes])
        parts.append(f"Closes that later changes reach. `breadcrumbs closes` computes large ones too:\n{listed}")
    if found.stale:
        parts.append(f"Stale, until `breadcrumbs run`:\n{table(found.stale)}")
    else:
        parts.append(
            "No model is stale." if found.drifted or unchecked else "Every model is verified for these versions."
        )
    return Output(found, "\n\n".join(parts), found.ok)


def _changed_close(name: str, **changes: list[str]) -> dict[str, str]:
    from breadcrumbs.questions.changed_since import ChangedSince

    return {"close": name, "changed since": ChangedSince(**changes).in_words()}
