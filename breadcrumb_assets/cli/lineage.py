"""`blast`, `check-change` and `graph`."""

import dataclasses
import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from breadcrumb_assets.cli.common import Date, Result, command, pii_option, strict_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.lineage import blast as walks
from breadcrumbs.lineage import gate, render
from breadcrumbs.lineage.current import current_graph, manifest_graph
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.lineage.stored_graphs import store_graph, stored_graph, versions
from breadcrumbs.masking import Mask
from breadcrumbs.project import Project
from breadcrumbs.util import clock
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
def blast(
    project: Project,
    name: str | None,
    upstream: bool,
    pii: bool,
    as_of: dt.date | None,
    form: str,
    strict: bool,
    show_pii: bool,
    as_csv: bool,
) -> Result:
    """List all that NAME reaches, and whom to notify. NAME is a column, a table, a metric or a report."""
    if not (name or pii):
        raise UsageError("Give a NAME, such as refdata.country.name or int_customer, or --pii.")
    walked = _stored(project, as_of) if as_of else current_graph(project)
    with _masking(project, show_pii) as masked:
        found = masked(walks.blast(walked, [name], upstream=upstream) if name else walks.pii_blast(walked))
    ok = found.complete or not strict
    if as_csv:
        columns = ("id", "type", "depth", "path", "edges", "owner", "pii")
        write_records(columns, map(dataclasses.asdict, found.impacted), render.warnings(found))
        return Result(None, None, ok)
    if form == "mermaid":
        return Result(found, render.mermaid(found, upstream=upstream), ok)
    forms = {"tree": render.tree, "markdown": render.markdown, "json": lambda value: to_json(value, indent=2)}
    return Result(found, forms[form](found), ok)


@command()
@click.option(
    "--against",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="MANIFEST",
    help="A manifest.json from `dbt compile`. Default: the stored graph.",
)
@click.option("--as-of", type=Date(), help="Compare with the stored graph that held on this date.")
@pii_option
def check_change(project: Project, against: Path | None, as_of: dt.date | None, show_pii: bool) -> Result:
    """Report how the project's lineage has changed, in Markdown. Exits 1 if a break reaches a consumer unapproved."""
    before = manifest_graph(project, against) if against else _stored(project, as_of or clock.today())
    verdict = gate.check_change(before, current_graph(project), project.settings.approvals)
    with _masking(project, show_pii) as masked:
        verdict = masked(verdict)
    return Result(verdict, gate.report(verdict), verdict.passed)


@command()
@click.option("--store", is_flag=True, help="Store the project's graph as it stands. A successful `run` does so too.")
@click.option("--effective", type=Date(), help="The date from which it holds. Default: today.")
def graph(project: Project, store: bool, effective: dt.date | None) -> Result:
    """List the stored versions of the lineage graph."""
    working = current_graph(project) if store else None
    with project.graph_store(read_only=not store) as warehouse:
        added = working is not None and store_graph(warehouse, project.target, working, effective or clock.today())
        listed = versions(warehouse, project.target)
    said = ["Stored." if added else "This graph is stored already."] if store else []
    return Result({"stored": added, "versions": listed}, "\n".join([table(listed), *said]))


@contextmanager
def _masking(project: Project, show_pii: bool) -> Iterator[Callable[[Any], Any]]:
    """Gives what hides the columns that are named after personal values. Only a warehouse has any such."""
    if not project.is_supported:
        yield lambda found: found
        return
    with project.warehouse(read_only=True) as warehouse:
        masked = Mask.of(warehouse, project.manifest, is_on=not show_pii).without_names
        try:
            yield masked
        except UsageError as error:  # it offers the nearest names
            raise UsageError(masked(str(error))) from None


def _stored(project: Project, date: dt.date) -> Graph:
    with project.graph_store(read_only=True) as warehouse:
        found = stored_graph(warehouse, project.target, date)
    if found is None:
        raise BreadcrumbsError(f"No lineage graph is stored for {date}. `breadcrumbs graph --store` stores one.")
    return found
