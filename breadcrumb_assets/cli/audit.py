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
    """Account for every record, from its file to each model.

    \f
    It counts everything again, and exits 1 on any gap: a file not loaded, an unsettled refusal, counts that disagree
    with stored rows, a kept copy that is altered or gone, or a model that is behind its inputs or has other rows than
    its build left.
    """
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
    """Remove one person's values everywhere, for good.

    It clears the key from history, quarantine, kept files, closes and all that was derived, blocks it from later loads,
    and lists the copies that it could not reach. It is refused if a sealed figure would move.

    \f
    The JSON is `{id, closes: [{close, table, added, changed, removed, figures: [{column, before, after}]}], unreached,
    also_in, …}`, or `{closes, refused, dry_run}` if nothing was done.

    It works on one dataset's key. `also_in` names other datasets that hold some of the same values. It never writes to
    a source's own table, so delete the subject there first. Lines in files are left blank, so the others keep their
    numbers, and counts still reconcile. On DuckDB the database is then copied afresh, which needs as much free space
    again.

    `--redact` is refused where the key is itself personal. The subject's lines in files go whole, so such a file cannot
    be reloaded. The rebuild goes past a test that a blanked column fails, and later runs stop at it.

    `ledger.erasures` keeps who, why and a hash of the key, keyed by `BREADCRUMBS_KEY` or by `erasure.key` among the
    kept files. A machine without that key loads nothing of the dataset. If it is lost for good, set the rows' `digest`
    to NULL, and erase those subjects again.

    | Copy | What happens |
    |---|---|
    | A close or a replay | Each table is computed again without the subject, if its SQL gives its stored rows |
    | A table there that does not | Only the subject's own rows go, or it is left and listed |
    | A tracked model whose key is the subject's | The rows are deleted, also from its captures |
    | One with a key of its own | What came from the dataset alone becomes NULL. Mixed values are listed |
    | One that lacks the key | Cells that hold the subject's values, numbers apart, become NULL. It is listed |
    | Stored test failures, dbt's `target/` and log | Emptied, deleted and masked |
    | Untracked incremental models, hooks' copies, the ledger's SQL, Dagster's files | Listed in `unreached` |

    A table of a close may lose the one row that has the subject's key, if no amount in it comes from another dataset,
    and rows made from the subject's alone. Anything more needs `--change-closes`, as does a table that a hook wrote to.
    The close gets an `erased` entry with new checksums, and stays approved, with a gap for each changed table until it
    is signed again. A table that had already broken its seal keeps that fault.

    Every table is then searched for values that no other key has: text of three characters or more, numbers of five or
    more, and dates in `pii` columns. That does not find a value that was hashed or cut up outside lineage, or a
    compressed one.

    If it is killed, the next command that writes finishes it. Plain dbt does not. Until then `status` says so,
    `ledger.erasure_steps` holds the subject's values, and a close may fail `--verify`.
    """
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
    """Keep an earlier date in a dataset's point-in-time table.

    \f
    Builds keep those dates up to date. The JSON is `{dataset, cuts}`.
    """
    contract = find_contract(project.manifest, dataset)
    with sole_builder(project), project.warehouse() as warehouse:
        if Locations.read(project, warehouse).own_schema:
            raise UsageError(
                f"The PIT belongs to this database's main target, which {project.target} is not."
                " Give that one in --target."
            )
        cuts = history.keep_cuts(warehouse, contract, add, remove)
    others = f" and {', '.join(map(str, cuts))}" if cuts else ""
    return Output({"dataset": dataset, "cuts": cuts}, f"{contract.pit.label} holds the current cut{others}.")
