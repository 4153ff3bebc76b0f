"""`why-missing` and `follow`: where a row was lost, and where one went."""

from typing import Any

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
from breadcrumb_assets.cli.common import Output, command, table
from breadcrumb_assets.cli.spreadsheet import csv_option, for_csv, write_csv, write_records
from breadcrumbs.api.answers import Followed, WhyMissing
from breadcrumbs.lineage.blast import CAVEAT
from breadcrumbs.project import Project
from breadcrumbs.questions.reasons import Reason

schema_option = click.option("--schema", metavar="NAME", help="A close or a replay. Default: the current tables.")


@command()
@click.argument("model")
@click.option("--where", required=True, metavar="PRED", help="What the row would have, such as its key.")
@schema_option
@answer_options
@csv_option("the reasons")
def why_missing(project: Project, *, strict: bool, as_csv: bool, **asked: Any) -> Output:
    """Say where a row that a model lacks was lost: in a delivery, at a filter or in a join."""
    found = project.why_missing(**asked)
    ok, headline = is_ok(found.gaps, stale=False, strict=strict), _headline(found)
    if as_csv:
        write_records(found.reasons.columns, found.reasons, [headline, *gap_lines(found.gaps)])
        return Output(None, None, ok)
    parts = ["\n".join([headline, *gap_lines(found.gaps)])]
    parts += [table([_row(reason, len(found.reasons) > 1) for reason in found.reasons])] if found.reasons else []
    return Output(found, "\n\n".join(parts), ok)


def _headline(found: WhyMissing) -> str:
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
def follow(project: Project, *, strict: bool, as_csv: bool, **asked: Any) -> Output:
    """List the rows of every model that rest on some source rows, and the reports and people who use them."""
    with for_csv(project, as_csv) as held:
        found = held.follow(**asked)
        ok = is_ok(found.gaps, stale=found.stale, strict=strict)
        if as_csv:
            rows = ((one.name, row) for one in found.models for row in one.rows.source(0, None))
            write_csv(("model", "row"), rows, gap_lines(found.gaps))
            return Output(None, None, ok)
    parts = ["\n".join([printable(_reach(found)), *gap_lines(found.gaps)])]
    for one in found.models:
        name, count, page = printable(one.name), one.rows.count, one.rows.page
        lines = (
            [f"{name}: its rows cannot be told"] if count is None else [f"{name}: {counted(count, 'row')}", table(page)]
        )
        parts.append("\n".join([*lines, page_note(count or 0, one.rows.offset, len(page))]).strip())
    told = [{"name": one.name, "email": one.email, "as": one.role, "of": one.why} for one in found.consumers]
    if found.other_reports:
        parts.append(printable(f"Only other columns of those rows are shown in {', '.join(found.other_reports)}."))
    return Output(found, "\n\n".join([*parts, f"Tell:\n{table(told)}\n{CAVEAT}"]), ok)


def _reach(found: Followed) -> str:
    known = [one.rows.count for one in found.models if one.rows.count is not None]
    went = f"{'at least ' * bool(found.gaps)}{counted(sum(known), 'row')} of {counted(len(known), 'model')}"
    shown_in = f", and on to {', '.join(found.reports)}" if found.reports else ""
    return f"{counted(found.chosen or 0, 'row')} of {found.dataset} went into {went}{shown_in}."
