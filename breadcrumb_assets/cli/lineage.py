"""`blast` and `graph`."""

import dataclasses
import datetime as dt
from typing import Any

import click

from breadcrumb_assets.cli.common import Date, Output, command, pii_option, strict_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.lineage import render
from breadcrumbs.project import Project
from breadcrumbs.util.jsontext import to_json


@command()
@click.argument("name", required=False)
@click.option("--upstream", is_flag=True, help="Walk toward the sources.")
@click.option("--pii", is_flag=True, help="Start from every column that is marked `pii`.")
@click.option("--as-of", type=Date(), help="Walk the stored graph that held on this date.")
@click.option("--format", "form", type=click.Choice(["tree", "markdown", "mermaid", "json"]), default="tree")
@strict_option("the answer is not complete")
@pii_option
@csv_option("all that is reached")
def blast(project: Project, form: str, strict: bool, as_csv: bool, **asked: Any) -> Output:
    """List all that NAME reaches, and whom to notify. NAME is a column, a table, a metric or a report."""
    found = project.blast(**asked)
    ok = found.complete or not strict
    if as_csv:
        columns = ("id", "type", "depth", "path", "edges", "owner", "pii")
        write_records(columns, map(dataclasses.asdict, found.impacted), render.warnings(found))
        return Output(None, None, ok)
    if form == "mermaid":
        return Output(found, render.mermaid(found, upstream=asked["upstream"]), ok)
    forms = {"tree": render.tree, "markdown": render.markdown, "json": lambda value: to_json(value, indent=2)}
    return Output(found, forms[form](found), ok)


@command()
@click.option("--store", is_flag=True, help="Store the project's graph as it stands. A successful `run` does so too.")
@click.option("--effective", type=Date(), help="The date from which it holds. Default: today.")
def graph(project: Project, store: bool, effective: dt.date | None) -> Output:
    """List the stored versions of the lineage graph."""
    found = project.graph(store=store, effective=effective)
    said = ["Stored." if found.stored else "This graph is stored already."] if store else []
    return Output(found, "\n".join([table(found.versions), *said]))
