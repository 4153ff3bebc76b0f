"""Defines `deliver` and `contract`, the commands that get a file in."""

import datetime as dt
import logging
import re
from pathlib import Path

import click
import yaml

from breadcrumb_assets.cli.common import Date, Output, command
from breadcrumbs import deliveries
from breadcrumbs.declared.settings import validated
from breadcrumbs.deliveries.files.control import Control
from breadcrumbs.deliveries.files.landing import date_in
from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project
from breadcrumbs.state.history.terms import Terms

log = logging.getLogger("breadcrumbs")


@command()
@click.argument("dataset")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--date", type=Date(), help="The reporting date. Default: the one in the file's name.")
@click.option("--rows", type=int, help="The sender's count of records, to be checked.")
@click.option("--total", "totals", multiple=True, metavar="COLUMN=SUM", help="A sender's control total, to be checked.")
@click.option("--replaces", metavar="TAG", help="The file of changes that this one takes the place of.")
def deliver(
    project: Project, dataset: str, file: Path, date: dt.date | None, totals: tuple[str, ...], **said: object
) -> Output:
    """Put a file, or a folder of parts, in the landing folder."""
    date = date or date_in(file.name)
    if date is None:
        raise UsageError(f"{file.name} has no reporting date in its name. Give --date YYYY-MM-DD.")
    control = validated(Control, {**said, "totals": dict(total.partition("=")[::2] for total in totals)}, "deliver")
    path = deliveries.deliver(project.for_loading(), dataset, file, date, control)
    return Output({"dataset": dataset, "date": date, "path": path}, f"Delivered {path}. `breadcrumbs run` loads it.")


@command(open_project=lambda *place: None)
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--dataset", metavar="SOURCE.TABLE", help="Default: raw, and the file's name.")
@click.option("--delimiter", help="Between fields, if it cannot be told from the file.")
@click.option("--encoding", help="Of a text file, such as cp1252.")
@click.option("--sheet", help="Of a workbook with several.")
def contract(project: None, file: Path, dataset: str | None, **reading: str | None) -> Output:
    """Draft a contract from a sample file.

    It prints a dbt sources file. Check its key and its types before you use it.
    """
    from breadcrumbs.deliveries.draft import draft

    table = re.sub(r"[\W\d_]+", "_", file.name.partition(".")[0]).strip("_").lower() or "data"
    if dataset and not re.fullmatch(r"\w+\.\w+", dataset):
        raise UsageError("--dataset is a source and a table, as in refdata.country.")
    options = {name: value for name, value in reading.items() if value}
    validated(Terms, {"key": "?", **options}, "contract")
    drafted, advice = draft(file, dataset or f"raw.{table}", options)
    log.info("\n".join(advice))
    return Output(
        drafted, yaml.safe_dump(drafted, sort_keys=False, default_flow_style=None, allow_unicode=True).rstrip()
    )
