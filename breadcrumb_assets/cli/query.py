"""Defines `sql`, the command that runs a read-only query."""

import click

from breadcrumb_assets.cli.common import Output, command, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_csv
from breadcrumbs.project import Project


@command()
@click.argument("query")
@csv_option("the rows")
def sql(project: Project, query: str, as_csv: bool) -> Output:
    """Run a read-only query. Its rows are not masked.

    \f
    The query is in the warehouse's own dialect. The JSON is `[{column: value}]`.
    """
    if as_csv:
        with project.holding() as held:
            stream = held.stream(query)
            write_csv(next(stream), stream)
        return Output(None, None)
    rows = project.sql(query)
    return Output(rows, f"{table(rows)}\n{len(rows):,} row{'' if len(rows) == 1 else 's'}")
