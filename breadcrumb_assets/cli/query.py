"""Defines `sql`, the command that runs a read-only query."""

import click

from breadcrumb_assets.cli.common import Result, command, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_csv
from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project


@command()
@click.argument("query")
@csv_option("the rows")
def sql(project: Project, query: str, as_csv: bool) -> Result:
    """Run a read-only query in the warehouse's own dialect."""
    with project.warehouse(read_only=True) as warehouse:
        if not warehouse.only_reads(query):
            raise UsageError("`sql` runs one query that only reads. Change tables through dbt or a delivery.")
        if as_csv:
            stream = warehouse.stream(query)
            write_csv(next(stream), stream)
            return Result(None, None)
        rows = warehouse.run(query)
    return Result(rows, f"{table(rows)}\n{len(rows):,} row{'' if len(rows) == 1 else 's'}")
