"""`coverage` and `preview`."""

import click

from breadcrumb_assets.cli.common import Output, command, pii_option, strict_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.project import Project


@command()
@strict_option("a model is opaque, volatile, traced by hand or not built")
@csv_option("the models")
def coverage(project: Project, strict: bool, as_csv: bool) -> Output:
    """Say which models are traced exactly, and why the others are not."""
    found = project.coverage()
    models = found.models
    sound = all(model["status"] in ("exact", "untraced") and not model["volatile"] for model in models)
    if as_csv:
        write_records(("name", "status", "reason", "volatile", "storage", "storage_reason"), models)
        return Output(None, None, sound or not strict)
    exact = sum(model["status"] == "exact" for model in models)
    shown = [
        {**model, "capsules": ": ".join(filter(None, (model["storage"], model["storage_reason"])))} for model in models
    ]
    listed = table(shown, ("name", "status", "reason", "capsules"))
    text = f"{listed}\n\n{exact} of {len(models)} models are traced exactly."
    return Output(found, text, sound or not strict)


@command()
@click.argument("model")
@pii_option
def preview(project: Project, model: str, show_pii: bool) -> Output:
    """Print the SQL that MODEL would be built with."""
    found = project.preview(model, show_pii=show_pii)
    return Output(found, found.traced_sql)
