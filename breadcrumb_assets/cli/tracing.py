"""`coverage` and `preview`."""

import click

from breadcrumb_assets.cli.common import Result, command, pii_option, strict_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.project import Project
from breadcrumbs.runs.coverage import coverage_of, traced_sql


@command()
@strict_option("a model is opaque, volatile, traced by hand or not built")
@csv_option("the models")
def coverage(project: Project, strict: bool, as_csv: bool) -> Result:
    """List each model as exact or opaque, and how it stores its capsules, with the reasons."""
    _ = project.manifest  # parsed before the warehouse is held
    with project.warehouse(read_only=True) as warehouse:
        models = coverage_of(project, warehouse)
    sound = all(model["status"] in ("exact", "untraced") and not model["volatile"] for model in models)
    if as_csv:
        write_records(("name", "status", "reason", "volatile", "storage", "storage_reason"), models)
        return Result(None, None, sound or not strict)
    exact = sum(model["status"] == "exact" for model in models)
    shown = [
        {**model, "capsules": ": ".join(filter(None, (model["storage"], model["storage_reason"])))} for model in models
    ]
    listed = table(shown, ("name", "status", "reason", "capsules"))
    text = f"{listed}\n\n{exact} of {len(models)} models are traced exactly."
    return Result({"models": models}, text, sound or not strict)


@command()
@click.argument("model")
@pii_option
def preview(project: Project, model: str, show_pii: bool) -> Result:
    """Print the SQL that MODEL would be built with. Nothing is written."""
    plain, traced = traced_sql(project, model, show_pii=show_pii)
    return Result({"model": model, "sql": plain, "traced_sql": traced}, traced)
