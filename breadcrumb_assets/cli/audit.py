"""Defines `reconcile`, `erase` and `pin`, the commands that look after what is stored."""

import datetime as dt
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from breadcrumb_assets import erasing
from breadcrumb_assets.catch_up import catch_up
from breadcrumb_assets.cli.answers import counted
from breadcrumb_assets.cli.common import Date, Output, command, table
from breadcrumb_assets.cli.decide import signed
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.deliveries import reconcile as accounts
from breadcrumbs.engines import sole_builder
from breadcrumbs.erasure.preview import Move
from breadcrumbs.erasure.steps import ErasureOrder
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.project import Project
from breadcrumbs.state import history
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.history.contract import find_contract


@command()
@csv_option("the counts of each delivery")
def reconcile(project: Project, as_csv: bool) -> Output:
    """Account for every record, from landing to each model. Exits 1 on any gap."""
    account = project.reconcile()
    counts = ["tag", "status", *accounts.COUNTS, "erased"]
    if as_csv:
        write_records(counts, account.deliveries, account.gaps)
        return Output(None, None, ok=not account.gaps)
    sections = [
        table(account.deliveries, counts),
        table(account.datasets, ["dataset", "cut", "snapshot", "good", "carried", "rows"]),
        table(account.models, ["model", "rows_in", "rows_out"]),
        table([{"gap": gap} for gap in account.gaps]) if account.gaps else "No gaps.",
    ]
    return Output(account, "\n\n".join(sections), ok=not account.gaps)


@command()
@click.argument("dataset")
@click.option("--key", multiple=True, required=True, metavar="VALUE", help="Once for each part of the key, in order.")
@click.option("--even-if-absent", "absent", is_flag=True, help="Block a key that history does not have.")
@click.option("--redact", is_flag=True, help="Blank the subject's `pii` columns, and keep the rows and their amounts.")
@click.option("--change-closes", is_flag=True, help="Go on although sealed figures move.")
@click.option("--dry-run", is_flag=True, help="Say what it would do, and do nothing.")
@signed
def erase(project: Project, dry_run: bool, **options: Any) -> Output:
    """Remove one subject's values everywhere, for good, and record that it was done."""
    order = ErasureOrder(**options)
    if not dry_run:
        with suppress(BreadcrumbsError):  # what stays in the backlog is searched there
            catch_up(project)  # so that a copy in a run is named where it will stay
    preview, done = erasing.erase(project, order, dry_run=dry_run)
    held = f"{counted(preview.versions, 'version')} and {counted(preview.quarantined, 'quarantined record')}"
    what = f"{', '.join(preview.redacted)} in {held}" if order.redact else held
    moved = [table([row for move in preview.closes for row in _moved(move)])] if preview.closes else []
    if done is None:
        is_refused = bool(preview.closes) and not order.change_closes
        said = [
            f"Nothing was erased. It would take {what}, and move {'these' if moved else 'no'} sealed figures.",
            *moved,
        ]
        redact = "" if order.redact else "--redact to blank the subject's `pii` columns and keep the amounts, or "
        said += [f"Give {redact}--change-closes to let the figures move."] if is_refused else []
        data = {**vars(preview), "dry_run": dry_run, "refused": is_refused}
        return Output({name: data[name] for name in data if name != "attempt"}, "\n\n".join(said), dry_run)
    parts = [
        f"Erased {what}, rewrote {len(done['files']):,} kept files, and rebuilt what was derived. "
        f"{'Later records of the key lose those columns' if order.redact else 'The key is blocked'}. "
        f"Recorded as {done['id']}.",
        *(f"These sealed figures have moved:\n{figures}" for figures in moved),
        table([{"not reached": copy} for copy in [*done["unreached"], "backups and exports, which only you know of"]]),
        *(f"{name} holds some of the same values, and needs an erasure of its own." for name in done["also_in"]),
    ]
    return Output(done, "\n\n".join(parts))


def _moved(move: Move) -> Iterator[dict[str, object]]:
    counts = (f"{getattr(move, verb):,} {verb}" for verb in ("added", "changed", "removed") if getattr(move, verb))
    row = {"close": move.close, "table": move.table, "rows": move.note or ", ".join(counts)}
    totals = [(one.column, f"{one.before or 0:,}", f"{one.after or 0:,}") for one in move.figures]
    for total in totals or [("", "", "")]:
        yield {**row, **dict(zip(("total of", "sealed", "after"), total, strict=True))}


@command()
@click.argument("dataset")
@click.option("--cut", "add", type=Date(), multiple=True, help="A date to hold pointers for.")
@click.option("--remove", type=Date(), multiple=True, help="A date to stop holding.")
def pin(project: Project, dataset: str, add: tuple[dt.date, ...], remove: tuple[dt.date, ...]) -> Output:
    """Choose the cuts that a dataset's PIT holds beside the current one, and make it again."""
    contract = find_contract(project.manifest, dataset)
    with sole_builder(project), project.warehouse() as warehouse:
        if Locations.read(project, warehouse).own_schema:
            raise UsageError(f"The PIT belongs to this database's main target, which {project.target} is not.")
        cuts = history.keep_cuts(warehouse, contract, add, remove)
    others = f" and {', '.join(map(str, cuts))}" if cuts else ""
    return Output({"dataset": dataset, "cuts": cuts}, f"{contract.pit.label} holds the current cut{others}.")
