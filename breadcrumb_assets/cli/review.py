"""Defines the commands that judge a change of code, or compare two builds."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from breadcrumb_assets.cli.common import Date, Output, command, pii_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.lineage import gate
from breadcrumbs.lineage.render import notice_line
from breadcrumbs.project import Project
from breadcrumbs.review import wording
from breadcrumbs.review.result import Review

if TYPE_CHECKING:
    from breadcrumbs.audit.compare import Comparison, ModelComparison


@command()
@click.option("--against", metavar="REF", help="A git branch, tag or commit. Default: the code last built.")
@click.option("--on", metavar="CLOSE", help="Run both sides on this close's data. Default: the last build's.")
@click.option(
    "--markdown", "as_markdown", is_flag=True, help="Print a comment for a pull request, cut to fit GitHub's."
)
@pii_option
def review(project: Project, against: str | None, on: str | None, as_markdown: bool, show_pii: bool) -> Output:
    """Show which numbers the working tree's code moves, and who reads them.

    Both versions of the code run on the same data, in two scratch schemas that are dropped afterwards. Only what an
    edit can reach is built. Exits 1 if a row differs, a test newly fails, or something could not be compared: each
    such gap is named, and the verdict is then never `same`.

    \f
    - The data is that of the last build. Nothing is loaded or captured. A source that is not tracked is copied as it is
      now, if a build reads it.
    - An incremental model is compared as its full refresh, and a dbt snapshot as its next build. One that no edit
      reaches is read as it stands.
    - A model's hooks run on its scratch table. Grants, foreign keys, statements that write elsewhere, on-run-start and
      on-run-end are left out.
    - The reviewed code runs with your credentials. Python, and a function that a query calls, can write wherever those
      can.
    - A contract's filter and rules act on later deliveries, and a metric is computed by whoever queries it. A change to
      either is a gap.
    - So is a build that left models behind, and a floating-point sum that moves by half a cent or more. Another order
      or letter case of columns is a difference. A table that only moves is none: `check-change` tells of that.
    - Other builds of the target wait. After a kill, the next review or erasure drops the scratch schemas.
    """
    from breadcrumbs.review.markdown import markdown

    found = project.review(against=against, on=on, show_pii=show_pii)
    return Output(found, markdown(found) if as_markdown else "\n\n".join(_review_text(found)), found.passed)


def _review_text(found: Review) -> Iterator[str]:
    yield f"{wording.verdict(found)}\n{wording.scope(found)}"
    yield from ["\n  ".join(["Not compared:", *found.gaps])] if found.gaps else []
    yield from (f"{title}:\n{table(wording.summary(models))}" for title, models in wording.groups(found))
    for model in found.models:
        if tables := [table(rows) for rows in (wording.columns(model), wording.moved(model, 3)) if rows]:
            yield " ".join([f"{model.name}:", *model.notes]) + "\n" + "\n\n".join(tables)
    yield from [f"Tests that newly fail:\n{table(wording.tests(found))}"] if found.tests else []
    yield from [f"Reports reached: {', '.join(found.reports)}"] if found.reports else []
    if people := [notice_line(one) for one in (*found.consumers, *found.owners)]:
        yield "\n  ".join(["People to tell:", *people])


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
    """Say whom a change of lineage would break. Nothing is built.

    It compares the working project with a stored graph or a manifest, and prints Markdown. It exits 1 if a breaking
    change reaches a consumer without an entry in the setting `approvals`. Whether any number moves is for `review` to
    say.

    \f
    | Kind | Changes |
    |---|---|
    | Breaking | A column, table, metric, report or consumer is removed, or a declared `data_type` changes |
    | Breaking | A model that a report or a consumer reads is moved, or becomes ephemeral |
    | Changed | A column is computed differently, or rows are chosen or sorted differently |
    | Changed | A seed, a contract, a pandas function, or config that can change rows is edited |
    | Additive | Anything new |

    Layout, aliases and CTEs make no difference. A rewrite that gives the same rows another way may count as changed, as
    may Jinja that reads the clock, and an incremental model that was built only once. A variable that only a hook reads
    is missed. It is not complete where a change passes through SQL that cannot be followed, or the stored graph is of
    format 1.
    """
    verdict = project.check_change(against=against, as_of=as_of, show_pii=show_pii)
    return Output(verdict, gate.report(verdict), verdict.passed)


@command()
@click.argument("a")
@click.argument("b")
@pii_option
@csv_option("the verdict on each model")
def compare(project: Project, a: str, b: str, show_pii: bool, as_csv: bool) -> Output:
    """Compare the rows of two builds. Exits 1 unless they agree.

    A and B are each a schema, a close, a dbt target, a run id or `current`.

    \f
    | Verdict | Means |
    |---|---|
    | `same` | The same tags, steps and rows |
    | `other snapshots, same rows`, `other steps, same rows` | Other inputs, or a refactor, made no difference |
    | `different` | With the counts, the first ten keys, and each column's changed values and totals |
    | `unknown` | The rows are no longer stored, or cannot be compared |
    | `only in A`, `only in B` | |

    It compares what is stored, so `warnings` names the models of `current` that are stale or edited. Two runs whose
    rows have been replaced are compared from the ledger, whose counts take in rows that have the same values by other
    steps; where that could be all, the verdict is `unknown`. Two targets are compared by hashes, with numbers to nine
    decimals.
    """
    found = project.compare(a, b, show_pii=show_pii)
    if as_csv:
        rows = ({**vars(model), "differences": "\n".join(_details(model))} for model in found.models)
        columns = ("name", "verdict", "same_snapshots", "same_steps", "same_rows", "differences")
        write_records(columns, rows, found.warnings)
        return Output(None, None, found.same)
    return Output(found, comparison_text(found), found.same)


def comparison_text(found: "Comparison") -> str:
    from breadcrumbs.audit.compare import LAST_DIGITS

    rows = [
        {"model": model.name, "verdict": model.verdict, "what differs": list(_details(model))} for model in found.models
    ]
    ending = "The rows are the same." if found.same else "The rows differ, or could not all be compared."
    if left_out := [model.name for model in found.models if model.verdict == "unknown"]:
        ending += f" Not shown to be the same: {', '.join(left_out)}."
    if rounded := [model.name for model in found.models if model.verdict == LAST_DIGITS]:
        ending += f" The last digits of floating-point numbers are left out of that, in {', '.join(rounded)}."
    return "\n\n".join([f"A is {found.a}, B is {found.b}.\n{table(rows)}", ending, *found.warnings])


def _details(model: "ModelComparison") -> Iterator[str]:
    for what, sides in (("snapshot", model.snapshots), ("step", model.steps), ("column", model.layout)):
        yield from (f"{what} only in {side[-1].upper()}: {item}" for side, items in sides.items() for item in items)
    if rows := model.rows:
        counts = f"{rows.changed:,} changed, {rows.only_in_a:,} only in A, {rows.only_in_b:,} only in B"
        yield f"rows: {'' if rows.counted_all else 'at least '}{counts}"
        yield from ([f"in the columns {', '.join(rows.columns)}"] if rows.columns else [])
        yield from (f"such as {', '.join(f'{name} = {value}' for name, value in key.items())}" for key in rows.keys[:3])
    for column in (column for column in model.columns if column.before != column.after):
        yield f"total of {column.name}: {wording.figure(column.before)} in A, {wording.figure(column.after)} in B"
    yield from [model.note] if model.note else []
