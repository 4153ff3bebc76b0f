"""`run`, `plan` and `status`."""

import dataclasses
import datetime as dt
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from breadcrumb_assets import running
from breadcrumb_assets.cli.common import Date, Result, command, table
from breadcrumbs import deliveries
from breadcrumbs.deliveries.tables import is_from_table
from breadcrumbs.engines import Warehouse
from breadcrumbs.project import Project
from breadcrumbs.runs.compare.drift import COUNTS, in_words
from breadcrumbs.runs.plan import plan_with_pending
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.staleness import standing
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.state.ledger.closes import entries
from breadcrumbs.state.ledger.erasures import unfinished
from breadcrumbs.state.ledger.journal import Delivery
from breadcrumbs.util import clock

if TYPE_CHECKING:
    from breadcrumbs.questions.changed_since import ChangedSince

DELIVERY = ("tag", "status", "source", "good", "quarantined", "dropped", "reason")
cut_option = click.option("--cut", type=Date(), help="The reporting date. Default: today in UTC.")
full_option = click.option("--full", is_flag=True, help="Compute every row of every model.")


@command()
@cut_option
@full_option
@click.option("--verify", is_flag=True, help="Then hold every model against a full rebuild in a scratch schema.")
@click.option("--wait", is_flag=True, help="End only once Dagster has the run, as a container or a CI job should.")
def run(project: Project, cut: dt.date | None, full: bool, verify: bool, wait: bool) -> Result:
    """Load what is pending, and build what is affected."""
    report = running.run(project, cut, full=full, wait=wait)
    if not verify:
        return Result(run_data(report), run_text(report), report.ok)
    from breadcrumb_assets.cli.hindsight import comparison_text
    from breadcrumbs.audit.verify import verify_run

    verified = verify_run(project, str(report.run_id))
    with project.warehouse(read_only=True) as warehouse:
        known, declared = deliveries.deliveries(warehouse), contracts(project.manifest)
    unsettled = [*(one for one in known if one.status == "held"), *deliveries.open_refusals(known, declared)]
    if behind := [f"{one.tag} is {one.status}: {one.reason}" for one in unsettled if is_from_table(one)]:
        verified = dataclasses.replace(verified, same=False, warnings=[*verified.warnings, *behind])
    data = {**run_data(report), "verified": verified}
    return Result(data, f"{run_text(report)}\n\n{comparison_text(verified)}", report.ok and verified.same)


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
) -> Result:
    """Say what `run` would do, and why. Nothing is written."""
    request = Request(cut=cut or clock.today(), scoped=not full)
    candidates: dict[str, list[tuple[Path, dt.date | None]]] = {}
    for dataset, file in files:
        candidates.setdefault(dataset, []).append((file, date))
    _ = project.manifest  # parsed before the warehouse is held
    with project.warehouse(read_only=True) as warehouse:
        found = plan_with_pending(project, warehouse, request, candidates)
    models = [
        {"name": project.manifest.nodes[key].name, "action": decision.action, "reason": decision.reason}
        for key, decision in found.decisions.items()
    ]
    report = running.Report(None, request.cut, found.deliveries, models)
    caveat = "Nothing was written. A run may do less, where a model's inputs come out the same."
    return Result(run_data(report), f"{run_text(report)}\n{caveat}", report.ok)


def run_data(report: running.Report) -> dict[str, Any]:
    return {**vars(report), "deliveries": _shown(report.deliveries), "captures": _captured(report)}


def _captured(report: running.Report) -> list[dict[str, Any]]:
    counts = ("added", "changed", "removed", "notes")
    return [
        {"tag": one.tag, "rows": one.good, **{name: getattr(one, name) for name in counts}} for one in report.captures
    ]


def _shown(found: list[Delivery]) -> list[dict[str, Any]]:
    return [{name: getattr(one, name) for name in (*DELIVERY, "notes")} for one in found]


def run_text(report: running.Report) -> str:
    parts = []
    if report.deliveries:
        parts.append(table(_shown(report.deliveries), DELIVERY))
        parts += [f"{found.tag}: {note}" for found in report.deliveries for note in found.notes]
    if report.captures:
        parts.append(table([{"capture": one["tag"], **one} for one in _captured(report)], ("capture", "rows", *COUNTS)))
        parts += [f"{found.tag}: {note}" for found in report.captures for note in found.notes]
    rows = [{**model, "rows": _counted(model)} for model in report.models]
    parts.append(table(rows, ("name", "action", *(["rows"] if report.run_id else []), "reason")))
    parts += [f"Error: {error}" for error in report.errors]
    if held := [found.tag for found in report.deliveries if found.status == "held" and report.run_id]:
        parts.append(f"Settle a held delivery with `breadcrumbs accept '{held[0]}' --why ...`, or with `reject`.")
    return "\n\n".join([*parts, f"{f'Run {report.run_id}' if report.run_id else 'Planned'} at the cut {report.cut}."])


def _counted(model: dict[str, Any]) -> str:
    total = model.get("row_count")
    if total is None or model.get("rows_added") == total:
        return "" if total is None else f"{total:,}"
    changes = [f"{model[f'rows_{verb}']:,} {verb}" for verb in ("added", "changed", "removed") if model[f"rows_{verb}"]]
    return f"{total:,} ({', '.join(changes)})" if changes else f"{total:,}"


def _changed_closes(project: Project, warehouse: Warehouse) -> "dict[str, ChangedSince]":
    if not entries(warehouse):
        return {}
    from breadcrumbs.evidence.listing import changed_closes

    return dict(changed_closes(project, warehouse))


@command()
def status(project: Project) -> Result:
    """Show the cut, the snapshots in force, held deliveries, stale and drifted models, and failing tests."""
    _ = project.manifest  # parsed before the warehouse is held
    with project.warehouse(read_only=True) as warehouse:
        found = standing(project, warehouse)
        known = deliveries.deliveries(warehouse)
        erasing = unfinished(warehouse)
        waiting = [f"{arrival.dataset}/{arrival.name}" for arrival in deliveries.pending(project, warehouse)]
        closes = _changed_closes(project, warehouse)
    held = [one for one in known if one.status == "held"]
    refused = deliveries.open_refusals(known, contracts(project.manifest))
    stale = [{"name": name, "reason": reason} for name, reason in found.stale.items()]
    cut = found.request.cut
    data = {
        "cut": cut,
        "snapshots": found.in_force,
        "held": _shown(held),
        "refused": _shown(refused),
        "pending": waiting,
        "unfinished_erasures": len(erasing),
        "stale": stale,
        "edited": found.edited,
        "failing_tests": found.failing_tests,
        "tests": found.tests,
        "drifted": [{"name": name, **counts} for name, counts in found.drifted.items()],
        "unchecked": [{"name": name} for name in found.unchecked],
        "changed_closes": [{"name": name, **vars(changes)} for name, changes in closes.items()],
    }
    parts = [
        f"Cut: {cut}",
        table([{"dataset": name, "snapshot in force": tag} for name, tag in found.in_force.items()]),
    ]
    if held or refused:
        parts.append(table(_shown([*held, *refused]), ("tag", "status", "reason")))
    parts += ["An erasure is under way, or was interrupted. `breadcrumbs run` finishes it."] if erasing else []
    parts += [f"Not loaded yet: {', '.join(waiting)}"] if waiting else []
    parts += [f"Edited since they were built: {', '.join(found.edited)}"] if found.edited else []
    parts += [f"Failing tests:\n{table(found.failing_tests)}"] if found.failing_tests else []
    if warned := [test for test in found.tests if test["status"] == "warn"]:
        parts.append(f"Tests that warn:\n{table(warned, ('name', 'model', 'failures'))}")
    if found.drifted:
        drifted = table([{"name": name, "when last checked": in_words(one)} for name, one in found.drifted.items()])
        parts.append(f"Drifted from their full refresh. `breadcrumbs drift` shows the rows:\n{drifted}")
    if found.unchecked:
        parts.append(f"Unchecked against their full refresh, until `breadcrumbs drift`: {', '.join(found.unchecked)}")
    if closes:
        rows = [{"close": name, "changed since": changes.in_words()} for name, changes in closes.items()]
        parts.append(f"Closes that later changes reach. `breadcrumbs closes` computes large ones too:\n{table(rows)}")
    if stale:
        parts.append(f"Stale, until `breadcrumbs run`:\n{table(stale)}")
    else:
        parts.append(
            "No model is stale." if found.drifted or found.unchecked else "Every model is verified for these snapshots."
        )
    return Result(
        data, "\n\n".join(parts), ok=not (erasing or held or refused or stale or found.failing_tests or found.drifted)
    )
