"""`why-missing`: where a row was lost on its way to a model."""

import dataclasses

import click

from breadcrumb_assets.cli.answers import answer_options, counted, gap_lines, is_ok, printable, shown
from breadcrumb_assets.cli.common import Result, command, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.explain import open_workspace
from breadcrumbs.project import Project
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
    project: Project, model: str, *, where: str, schema: str | None, mask_pii: bool, strict: bool, as_csv: bool
) -> Result:
    """Say where a row that a model lacks was lost: in a delivery, at a filter or in a join."""
    _ = project.manifest  # parsed before the warehouse is held
    with project.warehouse(read_only=True) as warehouse:
        side = schema_side(open_workspace(project, warehouse), schema)
        found = asking.why_missing(side, model, where, mask_pii=mask_pii)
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
