"""`why-changed`: the source rows and the code that changed one cell."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal

import click

from breadcrumb_assets.cli.answers import answer_options, counted, gap_lines, is_ok, page_note, page_options, shown
from breadcrumb_assets.cli.common import Result, command, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs import explain
from breadcrumbs.project import Project
from breadcrumbs.questions import why_changed as asking
from breadcrumbs.questions.bridge import BridgeLine
from breadcrumbs.questions.causes import Cause
from breadcrumbs.questions.sides import CURRENT, Side, find_side

SIDE = "a close, a replay's schema, a dbt target, a run id or `current`"


@command()
@click.argument("model")
@click.argument("column")
@click.option("--where", metavar="PRED", help="A predicate that matches one row. Not needed if there is only one.")
@click.option("--since", required=True, metavar="SIDE", help=f"The earlier side: {SIDE}.")
@click.option("--until", default=CURRENT, show_default=True, metavar="SIDE", help="The later side.")
@page_options("Causes", 10)
@answer_options
@csv_option("the causes")
def why_changed(
    project: Project,
    model: str,
    column: str,
    *,
    where: str | None,
    since: str,
    until: str,
    offset: int,
    limit: int,
    show_pii: bool,
    strict: bool,
    as_csv: bool,
) -> Result:
    """Say why one cell differs from an earlier side: which source rows, which code, and by how much."""
    with _sides(project, since, until, show_pii=show_pii) as (earlier, later):
        found = asking.why_changed(earlier, later, model, column, where)
        ok = is_ok(found.gaps, stale=found.stale, strict=strict)
        if as_csv:
            write_records([f.name for f in dataclasses.fields(Cause)], found.causes, gap_lines(found.gaps))
            return Result(None, None, ok)
        count, page = found.causes.count, found.causes.page(offset, limit)
    causes = {"count": count, "offset": offset, "page": page}
    data = vars(found) | {"causes": causes, "complete": found.complete, "code_changed": found.code_changed}
    parts = ["\n".join([f"{_what(found)} {_why(found, count)}".strip(), *gap_lines(found.gaps)])]
    if found.bridge:
        lines = [(found.since, found.before), *((_label(line, found), line.amount) for line in found.bridge)]
        rows = [{"": name, found.column: amount or Decimal(0)} for name, amount in [*lines, (found.until, found.after)]]
        parts.append(table(rows))
    if page:
        parts.append(table([_row(cause, found.withdrawn) for cause in page]))
    return Result(data, "\n\n".join(filter(None, [*parts, page_note(count, offset, len(page))])), ok)


@contextmanager
def _sides(project: Project, *names: str, show_pii: bool) -> Iterator[list[Side]]:
    targets = [name if name in project.profile.targets else project.target for name in names]
    projects = {name: project if name == project.target else Project(project.dir, name) for name in targets}
    for opened in projects.values():
        _ = opened.manifest  # parsed before any warehouse is held
    with ExitStack() as stack:
        workspaces = {
            name: stack.enter_context(explain.asking(opened, mask_pii=not show_pii))
            for name, opened in projects.items()
        }
        yield [
            find_side(workspaces[target], CURRENT if name == target else name, name)
            for name, target in zip(names, targets, strict=True)
        ]


def _what(found: asking.CellChange) -> str:
    cell, before, after = f"{found.model}.{found.column}", shown(found.before), shown(found.after)
    later = "now" if found.until == CURRENT else f"in {found.until}"
    if found.row == "unknown":
        return f"{cell} cannot be compared: the rows of a side cannot be recovered."
    if found.row == "appeared":
        return f"{cell} is {after} {later}. Its row was not in {found.since}."
    if found.row == "went":
        return f"{cell} was {before} in {found.since}. Its row is gone {later}."
    if not found.changed:
        return f"{cell} is {after} {later}, as it was in {found.since}."
    return f"{cell} was {before} in {found.since} and is {after} {later}."


def _why(found: asking.CellChange, count: int) -> str:
    said = [f"{counted(count, 'change')} in source data reach{'es' if count == 1 else ''} it."] if count else []
    said += [f"{tag} was withdrawn in between." for tag in found.withdrawn]
    if found.changed_models:
        said.append(f"The code of {', '.join(found.changed_models)} changed.")
    elif count and found.complete:
        said.append("The code is the same.")
    if found.dated_models:
        said.append(f"The cut moved, and is read by {', '.join(found.dated_models)}.")
    return " ".join(said)


def _label(line: BridgeLine, found: asking.CellChange) -> str:
    if line.datasets:
        return f"  {' and '.join(line.datasets)}{', together' if line.datasets[1:] else ''}"
    if line.models:
        parts = {"the code of": found.changed_models, "the cut in": found.dated_models}
        return "  " + " and ".join(f"{what} {', '.join(models)}" for what, models in parts.items() if models)
    if line.drifted:
        return f"  the drift of {', '.join(line.drifted)}"
    return "  rounding" if line.rounding else "  not explained"


def _row(cause: Cause, withdrawn: list[str]) -> dict[str, object]:
    before, after = ("" if v is None and not cause.column else shown(v) for v in (cause.before, cause.after))
    what = f"{cause.column} changed" if cause.column else cause.change
    named = {"dataset": cause.dataset, "key": shown(cause.key), "change": what, "before": before, "after": after}
    if cause.change == "removed" and cause.before_snapshot in withdrawn:
        return named | {"snapshot": f"{cause.before_snapshot} (withdrawn)", "file": None, "line": None}
    return named | {"snapshot": cause.snapshot, "file": cause.file, "line": cause.line}
