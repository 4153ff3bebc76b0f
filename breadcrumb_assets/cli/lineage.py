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
@click.option(
    "--format",
    "form",
    type=click.Choice(["tree", "markdown", "mermaid", "json"]),
    default="tree",
    help="How to print it.",
)
@strict_option("the answer is not complete")
@pii_option
@csv_option("all that is reached")
def blast(project: Project, form: str, strict: bool, as_csv: bool, **asked: Any) -> Output:
    """List all that NAME reaches, and whom to tell.

    NAME is a column, a table, a metric or a report, or any ending that only one of them has.

    \f
    | Type | Id | Comes from |
    |---|---|---|
    | `source_column` | `SALES_ITEM.NET_PRICE` | A source column's `meta.source_field` |
    | `raw_column`, `model_column` | `int_orders.usd_rate` | A source or seed; a model's SQL |
    | `dataset`, `model`, `job` | `int_orders`, `job:int_orders` | A whole table, and the step that builds it |
    | `measure`, `metric`, `mart` | `metric:gross_profit` | dbt's semantic layer and saved queries |
    | `report` | `report:board_pack` | A dbt exposure |
    | `consumer` | `consumer:Tax manager` | `consumers` in `meta.breadcrumbs`. Only registered ones are known |

    Edges are `direct` (identity, transformation, aggregation) or `indirect` (join, filter, group by, sort, window,
    conditional). A column that decides which rows there are reaches every column of the result, as does one in a
    contract's `filter` or one that a dbt snapshot watches. Where SQL cannot be followed the whole table stands in, and
    `widened` names the place. Owners come from `meta.owner` and from exposures.

    An exposure's `meta.breadcrumbs` takes `columns` (by default, all of what it depends on), `marts` and `consumers`.
    """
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
    """List the stored versions of the lineage graph.

    \f
    A run stores the graph in `ledger.graphs` once every model is built from the code as it stands. The same graph is
    not stored twice.
    """
    found = project.graph(store=store, effective=effective)
    said = ["Stored." if found.stored else "This graph is stored already."] if store else []
    return Output(found, "\n".join([table(found.versions), *said]))
