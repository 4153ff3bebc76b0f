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
    """Say where a row was lost: in a delivery, at a filter or in a join.

    A total that is too low is not a missing row: ask about the row that it should have added.

    \f
    | `kind` | The row |
    |---|---|
    | `never_delivered` | Is in no delivery, capture or seed |
    | `unknown` | Is not in a source that keeps no history, so nobody can tell whether it ever was |
    | `quarantined` | Broke a rule, or could not be split. The reason has the file, the line and the rule |
    | `dropped` | Was left out by the contract's `filter`, superseded by a later change, or taken for a trailer |
    | `held` | Is in a delivery that is held, or was rejected |
    | `deleted` | Was there, and a later delivery, capture or withdrawal took it |
    | `after_cut` | Is in a delivery dated after the cut, or one that a close did not know yet |
    | `erased` | Has a key that was erased |
    | `filtered` | Fails `predicate` with its `values`. That may be a limit, or your own predicate in a near match |
    | `unmatched` | Finds no partner in a join, an `exists` or an `in`. `key` was sought in `dataset` |
    | `stale` | Is one step down, and no run has brought it further. It may need `drift --repair` |

    Each alternative of an `or` or an `in (...)` is answered on its own, up to 50. The rows that got furthest come
    first. Where a step lost many, `rows` counts them and three are named. To search dropped or quarantined records, up
    to ten deliveries are read again from their kept copies.

    It is not complete where the way leads through Python, opaque or volatile SQL; where the predicate says nothing of
    input rows, as `total = 7` alone does; where the model is stale; or where the row could be in a refused or unloaded
    file, in a quarantined record with no readable key, among erased subjects, or deleted from a source without history.
    """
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
    """Show where some source rows went, and who reads the result.

    \f
    It lists each model's rows whose explanation cites a chosen row, as a value or as context. That takes in every row
    of a window's partition, every row that passed an anti join on the dataset, and all that is made from a limit's
    result. It follows the rows as they are at the cut.

    `columns` are those made from the dataset's, or chosen by them. A report is listed if it shows one of those,
    whichever rows it shows. Reports and people are today's, also in a close.

    A model's `count` is null, with a gap, from a Python, opaque or stale model on. So it is where Jinja or hooks read a
    reached table, and for a model that keeps history and differs from its full refresh.
    """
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
