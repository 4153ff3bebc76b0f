"""`why-missing` and `follow`: where a row was lost, and where one went."""

import dataclasses

import click

from breadcrumb_assets.cli.answers import (
    answer_options,
    counted,
    gap_lines,
    is_ok,
    page_note,
    page_options,
    printable,
    shown,
)
from breadcrumb_assets.cli.common import Result, command, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_csv, write_records
from breadcrumbs import explain
from breadcrumbs.lineage.blast import CAVEAT
from breadcrumbs.lineage.current import current_graph
from breadcrumbs.project import Project
from breadcrumbs.questions import follow as following
from breadcrumbs.questions import why_missing as asking
from breadcrumbs.questions.reasons import Reason
from breadcrumbs.questions.sides import schema_side

schema_option = click.option("--schema", metavar="NAME", help="A close or a replay. Default: the current tables.")


@command()
@click.argument("model")
@click.option("--where", required=True, metavar="PRED", help="What the row would have, such as its key.")
@schema_option
@answer_options
@csv_option("the reasons")
def why_missing(
    project: Project, model: str, *, where: str, schema: str | None, show_pii: bool, strict: bool, as_csv: bool
) -> Result:
    """Say where a row that a model lacks was lost: in a delivery, at a filter or in a join."""
    with explain.asking(project, mask_pii=not show_pii) as workspace:
        found = asking.why_missing(schema_side(workspace, schema), model, where)
    ok, headline = is_ok(found.gaps, stale=False, strict=strict), _headline(found)
    if as_csv:
        write_records([f.name for f in dataclasses.fields(Reason)], found.reasons, [headline, *gap_lines(found.gaps)])
        return Result(None, None, ok)
    parts = ["\n".join([headline, *gap_lines(found.gaps)])]
    parts += [table([_row(reason, len(found.reasons) > 1) for reason in found.reasons])] if found.reasons else []
    return Result(vars(found) | {"found": found.found, "complete": found.complete}, "\n\n".join(parts), ok)


def _headline(found: asking.Missing) -> str:
    if found.found:
        return f"It is not missing: {found.model} has {counted(found.rows, 'such row')}."
    return printable(f"{found.model} has no such row. {found.reasons[0].detail if found.reasons else ''}".strip())


def _row(reason: Reason, with_detail: bool) -> dict[str, object]:
    row: dict[str, object] = {
        "reason": reason.kind.replace("_", " ") + (f" ({reason.rows:,} rows)" if reason.rows > 1 else ""),
        "in": reason.model or reason.dataset,
        "key": reason.key and shown(reason.key),
        "file": reason.file,
        "line": reason.line,
    }
    return row | ({"detail": reason.detail} if with_detail else {})


@command()
@click.argument("dataset")
@click.option("--where", required=True, metavar="PRED", help="Chooses the source rows.")
@schema_option
@page_options("Rows of each model", 5)
@answer_options
@csv_option("the rows")
def follow(
    project: Project,
    dataset: str,
    *,
    where: str,
    schema: str | None,
    offset: int,
    limit: int,
    show_pii: bool,
    strict: bool,
    as_csv: bool,
) -> Result:
    """List the rows of every model that rest on some source rows, and the reports and people who use them."""
    graph = current_graph(project)
    with explain.asking(project, mask_pii=not show_pii) as workspace:
        trail = following.follow(schema_side(workspace, schema), dataset, where)
        use = following.use_of(trail, graph)
        ok = is_ok(trail.gaps, stale=trail.stale, strict=strict)
        if as_csv:
            write_csv(
                ("model", "row"), ((one.record.name, row) for one in trail.models for row in one), gap_lines(trail.gaps)
            )
            return Result(None, None, ok)
        pages = [one.page(offset, limit) for one in trail.models]
    models = [
        {"name": one.record.name, "rows": {"count": one.count, "offset": offset, "page": page}, "columns": one.columns}
        for one, page in zip(trail.models, pages, strict=True)
    ]
    data = {
        "dataset": trail.chosen.record.name,
        "chosen": trail.chosen.count,
        "complete": not trail.gaps,
        "models": models,
        **vars(use),
        "gaps": trail.gaps,
        "stale": trail.stale,
    }
    parts = ["\n".join([printable(_reach(trail, use.reports)), *gap_lines(trail.gaps)])]
    for one, page in zip(trail.models, pages, strict=True):
        name, count = printable(one.record.name), one.count
        lines = (
            [f"{name}: its rows cannot be told"] if count is None else [f"{name}: {counted(count, 'row')}", table(page)]
        )
        parts.append("\n".join([*lines, page_note(count or 0, offset, len(page))]).strip())
    told = [{"name": one.name, "email": one.email, "as": one.role, "of": one.why} for one in use.consumers]
    if use.other_reports:
        parts.append(printable(f"Only other columns of those rows are shown in {', '.join(use.other_reports)}."))
    return Result(data, "\n\n".join([*parts, f"Tell:\n{table(told)}\n{CAVEAT}"]), ok)


def _reach(trail: following.Trail, reports: list[str]) -> str:
    chosen, known = trail.chosen, [one.count for one in trail.models if one.count is not None]
    went = f"{'at least ' * bool(trail.gaps)}{counted(sum(known), 'row')} of {counted(len(known), 'model')}"
    shown_in = f", and on to {', '.join(reports)}" if reports else ""
    return f"{counted(chosen.count or 0, 'row')} of {chosen.record.name} went into {went}{shown_in}."
