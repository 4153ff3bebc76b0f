"""`reconcile`, `erase` and `pin`: looking after what is stored."""

import datetime as dt

import click

from breadcrumb_assets import erasing
from breadcrumb_assets.cli.common import Date, Result, command, table
from breadcrumb_assets.cli.decide import signed
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs import history
from breadcrumbs.catalog.locations import Locations
from breadcrumbs.deliveries import find_contract
from breadcrumbs.deliveries import reconcile as accounts
from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project


@command()
@csv_option("the counts of each delivery")
def reconcile(project: Project, as_csv: bool) -> Result:
    """Account for every record, from landing to each model. Exits 1 on any gap."""
    with project.warehouse(read_only=True) as warehouse:
        account = accounts.reconcile(project, warehouse, Locations.read(project, warehouse).of)
    counts = ["tag", "status", *accounts.COUNTS, "erased"]
    if as_csv:
        write_records(counts, account.deliveries, account.gaps)
        return Result(None, None, ok=not account.gaps)
    sections = [
        table(account.deliveries, counts),
        table(account.datasets, ["dataset", "cut", "snapshot", "good", "carried", "rows"]),
        table(account.models, ["model", "rows_in", "rows_out"]),
        table([{"gap": gap} for gap in account.gaps]) if account.gaps else "No gaps.",
    ]
    return Result(account, "\n\n".join(sections), ok=not account.gaps)


@command()
@click.argument("dataset")
@click.option("--key", multiple=True, required=True, metavar="VALUE", help="Once for each part of the key, in order.")
@click.option("--even-if-absent", "absent", is_flag=True, help="Block a key that history does not have.")
@signed
def erase(project: Project, dataset: str, key: tuple[str, ...], absent: bool, who: str, why: str) -> Result:
    """Remove one subject's values everywhere, for good, and record that it was done."""
    done = erasing.erase(project, dataset, key, who, why, absent=absent)
    parts = [
        f"Erased {done['versions']:,} versions and {done['quarantined']:,} quarantined records, rewrote "
        f"{len(done['files']):,} kept files, and rebuilt what was derived. The key is blocked. "
        f"Recorded as {done['id']}.",
        table([{"not reached": copy} for copy in [*done["unreached"], "backups and exports, which only you know of"]]),
        *(f"{name} holds some of the same values, and needs an erasure of its own." for name in done["also_in"]),
    ]
    return Result(done, "\n\n".join(parts))


@command()
@click.argument("dataset")
@click.option("--cut", "add", type=Date(), multiple=True, help="A date to hold pointers for.")
@click.option("--remove", type=Date(), multiple=True, help="A date to stop holding.")
def pin(project: Project, dataset: str, add: tuple[dt.date, ...], remove: tuple[dt.date, ...]) -> Result:
    """Choose the cuts that a dataset's PIT holds beside the current one, and fill it again."""
    contract = find_contract(project.manifest, dataset)
    with project.warehouse() as warehouse:
        if Locations.read(project, warehouse).own_schema:
            raise UsageError(f"The PIT belongs to this database's main target, which {project.target} is not.")
        cuts = history.keep_cuts(warehouse, contract, add, remove)
    others = f" and {', '.join(map(str, cuts))}" if cuts else ""
    return Result({"dataset": dataset, "cuts": cuts}, f"{contract.pit.label} holds the current cut{others}.")
