"""Defines the commands that judge a change of code, or compare two builds."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path

import click

from breadcrumb_assets.cli.common import Date, Output, command, pii_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.audit import compare as comparing
from breadcrumbs.lineage import gate
from breadcrumbs.project import Project


@command()
@click.option(
    "--against",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="MANIFEST",
    help="A manifest.json from `dbt compile`. Default: the stored graph.",
)
@click.option("--as-of", type=Date(), help="Compare with the stored graph that held on this date.")
@pii_option
def check_change(project: Project, against: Path | None, as_of: dt.date | None, show_pii: bool) -> Output:
    """Report how the project's lineage has changed, in Markdown. Exits 1 if a break reaches a consumer unapproved."""
    verdict = project.check_change(against=against, as_of=as_of, show_pii=show_pii)
    return Output(verdict, gate.report(verdict), verdict.passed)


@command()
@click.argument("a")
@click.argument("b")
@pii_option
@csv_option("the verdict on each model")
def compare(project: Project, a: str, b: str, show_pii: bool, as_csv: bool) -> Output:
    """Compare A and B, each a schema, a close, a dbt target, a run id or `current`. Exits 1 unless the rows agree."""
    found = project.compare(a, b, show_pii=show_pii)
    if as_csv:
        rows = ({**vars(model), "differences": "\n".join(_details(model))} for model in found.models)
        columns = ("name", "verdict", "same_snapshots", "same_steps", "same_rows", "differences")
        write_records(columns, rows, found.warnings)
        return Output(None, None, found.same)
    return Output(found, comparison_text(found), found.same)


def comparison_text(found: comparing.Comparison) -> str:
    rows = [
        {"model": model.name, "verdict": model.verdict, "what differs": list(_details(model))} for model in found.models
    ]
    ending = "The rows are the same." if found.same else "The rows differ, or could not all be compared."
    if left_out := [model.name for model in found.models if model.verdict == "unknown"]:
        ending += f" Not shown to be the same: {', '.join(left_out)}."
    if rounded := [model.name for model in found.models if model.verdict == comparing.LAST_DIGITS]:
        ending += f" The last digits of floating-point numbers are left out of that, in {', '.join(rounded)}."
    return "\n\n".join([f"A is {found.a}, B is {found.b}.\n{table(rows)}", ending, *found.warnings])


def _details(model: comparing.ModelComparison) -> Iterator[str]:
    for what, sides in (("snapshot", model.snapshots), ("step", model.steps), ("column", model.columns)):
        yield from (f"{what} only in {side[-1].upper()}: {item}" for side, items in sides.items() for item in items)
    if rows := model.rows:
        counts = f"{rows.changed:,} changed, {rows.only_in_a:,} only in A, {rows.only_in_b:,} only in B"
        yield f"rows: {'' if rows.counted_all else 'at least '}{counts}"
        yield from ([f"in the columns {', '.join(rows.columns)}"] if rows.columns else [])
        yield from (f"such as {', '.join(f'{name} = {value}' for name, value in key.items())}" for key in rows.keys[:3])
    yield from [model.note] if model.note else []
