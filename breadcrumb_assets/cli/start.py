"""`demo`, `init` and `remove`."""

import shlex
from pathlib import Path

import click

from breadcrumb_assets import example, running
from breadcrumb_assets.cli.build import run_text
from breadcrumb_assets.cli.common import Output, command, dbt_project, table
from breadcrumbs import adoption
from breadcrumbs.declared.settings import FILE_NAME
from breadcrumbs.project import Project

SAMPLE = "select business_key, name, country_name, trace from integration.int_customer where business_key = 'crm-1'"


@command(open_project=lambda directory, target: (directory, target))
@click.argument("directory", required=False, type=click.Path(path_type=Path))
@click.option("--size", type=click.IntRange(1_000, 100_000_000), default=example.DEFAULT_SIZE, help="Order lines.")
def demo(given: tuple[Path | None, str | None], directory: Path | None, size: int) -> Output:
    """Write the example project, and run it.

    It goes into DIRECTORY, by default breadcrumbs-demo.

    \f
    The example is a kitchenware wholesaler. Customers, orders and reference data arrive as files, and credit notes are
    a table that a loader updates in place. That table's first capture has the made-up date 2025-09-01, so that
    September can be closed. Its targets are `duckdb`, `postgres` (from the usual `PG…` variables), `spark` and
    `databricks`. On Spark, set `SPARK_FILE_FORMAT=delta` for its incremental model and its dbt snapshot.
    """
    directory = directory or (given[0] if given[0] and given[0] != Path() else example.DEFAULT_DIR)
    if not example.is_example(directory):
        example.write_example(directory, size, given[1])
    project = Project(directory, given[1])
    example.play_loader(project)  # the folder may have been written for another target
    report = running.run(project)
    if not report.ok:
        return Output(report, run_text(report), ok=False)
    with project.warehouse(read_only=True) as warehouse:
        rows = warehouse.query(SAMPLE)
    at = f"--project {shlex.quote(str(directory))}" + (f" --target {given[1]}" if given[1] else "")
    spare = f"refdata.country {shlex.quote(str(directory / example.SPARE))}"
    steps = {
        "See what a release that renames one country would touch": f"plan --file {spare}",
        "Deliver it": f"deliver {spare} --date 2025-11-01",
        "Rebuild only what it touches": "run",
        "Explain a number": "explain revenue_by_country revenue_usd --where \"country_name = 'Norway'\"",
        "See whom a change to a column would hit": "blast refdata.country.name",
        "Click any cell to see its source cells": "explore",
        "Open Dagster, with its sensors on": "ui",
    }
    lines = [f"  # {what}\n  breadcrumbs {how} {at}" for what, how in steps.items()]
    return Output(
        report,
        "\n".join([run_text(report), "", "One row, with its capsule:", table(rows), "", "Try next:", *lines]),
    )


@command(open_project=dbt_project)
@click.option("--macros", is_flag=True, help="Also copy in the macros for tracing by hand, and the generic tests.")
def init(project: Project, macros: bool) -> Output:
    """Prepare an existing dbt project. No model is changed.

    It adds breadcrumbs.yml, landing/ and .breadcrumbs/.

    \f
    The JSON is `{created}`.
    """
    created = adoption.initialise(project, example.TEMPLATE if macros else None)
    names = [str(path.relative_to(project.dir)) for path in created]
    done = "\n".join(f"Added {name}" for name in names) or "The project was prepared already."
    tracked = (
        f"`track: true` in {FILE_NAME} has it keep the history of sources, incremental models and dbt snapshots, "
        "which takes a copy of each. Give a dbt selector there to track only some.\n"
    )
    then = "Next: `breadcrumbs run` builds as dbt would, on DuckDB, PostgreSQL, Spark and Databricks."
    return Output({"created": names}, f"{done}\n{tracked * (FILE_NAME in names)}{then}")


@command()
def remove(project: Project) -> Output:
    """Take the product out of a project. History and the ledger stay.

    \f
    It drops the capsule from incremental models and dbt snapshots, makes each shared table a plain one, and renames
    `breadcrumbs.yml`. Each source view stays at its last cut, and a source with `history` is read whole again. On
    Delta, dropping a column switches on column mapping, which old clients may not read. The JSON is `{done}`.
    """
    done = adoption.remove(project)
    return Output({"done": done}, "\n".join([*done, "Next: `dbt build` makes the models again without capsules."]))
