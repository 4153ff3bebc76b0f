"""`why-changed`: the source rows and the code that changed one cell."""

from decimal import Decimal
from typing import Any

import click

from breadcrumb_assets.cli.answers import (
    answer_options,
    counted,
    gap_lines,
    is_ok,
    page_note,
    page_options,
    short_key,
    shown,
)
from breadcrumb_assets.cli.common import Output, command, table
from breadcrumb_assets.cli.spreadsheet import csv_option, for_csv, write_records
from breadcrumbs.api.answers import WhyChanged
from breadcrumbs.project import Project
from breadcrumbs.questions.bridge import RatioPart
from breadcrumbs.questions.cause_amounts import MOST_CAUSES
from breadcrumbs.questions.causes import Cause, CauseItem
from breadcrumbs.questions.sides import CURRENT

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
def why_changed(project: Project, *, strict: bool, as_csv: bool, **asked: Any) -> Output:
    """Say why one cell moved: which source rows, which code, and by how much.

    \f
    A *cause* is a changed source cell, or a source row that came or went, that reaches the cell. Applied alone to the
    earlier data, the causes must give the later value. They are not the fewest that would: changes that cancel out are
    listed. The row may be on one side only. Without a key, an edit shows as one row removed and one added.

    Rows that came or went together and that a join pairs, such as a journal's header and its lines, are one *item*.
    Items are applied in turn: what went, what changed, then what came. So their amounts add up, and a new line counts
    at the new rate. Over 1,000 causes get no amounts.

    `changed_models` are those whose compiled SQL behind this column differs. One that differs only in the cut that it
    reads is in `dated_models`. `withdrawn` lists deliveries that only the earlier side had.

    The `bridge` of a sum or a count adds up exactly to `after - before`, with a missing row or a NULL as zero:

    | Line | Amount |
    |---|---|
    | With `models` | What the later SQL does to the earlier data |
    | One dataset | What its changes do alone |
    | Several datasets | What is left, which they did together, as when a price and a rate both move |
    | `drifted` | What an incremental model did beyond its full refresh. There is a gap |
    | `rounding` | The last digits of a floating-point sum, below one part in 10¹² |
    | None of these | Not explained. There is a gap |

    An average, or a ratio of two sums or counts, has a `numerator` and a `denominator`, each with such a bridge. The
    numerator moves first. A masked cell has no bridge.

    These are gaps too:

    - An untracked source or a seed has changed, and the earlier side has no copy of it. A close has one.
    - The rows of a Python or opaque model changed, or those of a model that keeps history on purpose.
    - A model is stale or volatile, or its Jinja or hooks read other tables.
    - A subject has been erased since, or a close's copy of an input no longer matches its seal.
    - A past run must be computed again, and an order leaves rows tied, or a column was dropped or retyped.
    - The changed rows could not be narrowed. All changes to the columns that the cell reads are then listed.
    """
    with for_csv(project, as_csv) as held:
        found = held.why_changed(**asked)
        ok = is_ok(found.gaps, stale=found.stale, strict=strict)
        if as_csv:
            write_records(found.causes.columns, found.causes.source(0, None), gap_lines(found.gaps))
            return Output(None, None, ok)
    count, offset, page, listed = found.causes.count or 0, found.causes.offset, found.causes.page, found.items.page
    parts = ["\n".join([f"{_what(found)} {_why(found, count)}".strip(), *gap_lines(found.gaps)])]
    if found.bridge:
        parts.append(_bridge_table(found, found.column, found))
    for name, part in (("numerator", found.numerator), ("denominator", found.denominator)):
        parts += [_bridge_table(found, name, part)] if part and part.bridge else []
    if (items_count := found.items.count) and items_count < count:
        parts += [table(list(map(_item_row, listed))), page_note(items_count, offset, len(listed))]
    elif found.is_amount and count > MOST_CAUSES:
        parts.append(f"Over {MOST_CAUSES:,} causes get no amounts of their own. Ask about a narrower total.")
    if page:
        parts.append(table([_row(cause, found.withdrawn) for cause in page]))
    return Output(found, "\n\n".join(filter(None, [*parts, page_note(count, offset, len(page))])), ok)


def _what(found: WhyChanged) -> str:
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


def _why(found: WhyChanged, count: int) -> str:
    said = [f"{counted(count, 'change')} in source data reach{'es' if count == 1 else ''} it."] if count else []
    said += [f"{tag} was withdrawn in between." for tag in found.withdrawn]
    if found.changed_models:
        said.append(f"The code of {', '.join(found.changed_models)} changed.")
    elif count and found.complete:
        said.append("The code is the same.")
    if found.dated_models:
        said.append(f"The cut moved, and is read by {', '.join(found.dated_models)}.")
    return " ".join(said)


def _bridge_table(found: WhyChanged, title: str, figure: WhyChanged | RatioPart) -> str:
    steps = ((f"  {line.label(found.changed_models, found.dated_models)}", line.amount) for line in figure.bridge)
    lines = [(found.since, figure.before), *steps, (found.until, figure.after)]
    return table([{"": name, title: amount or Decimal(0)} for name, amount in lines])


def _item_row(item: CauseItem) -> dict[str, object]:
    named = {"item": item.number, "dataset": item.dataset, "key": short_key(item.key)}
    return named | {"changes": item.causes, "amount": item.amount}


def _row(cause: Cause, withdrawn: list[str]) -> dict[str, object]:
    before, after = ("" if v is None and not cause.column else shown(v) for v in (cause.before, cause.after))
    what = f"{cause.column} changed" if cause.column else cause.change
    named: dict[str, object] = {"dataset": cause.dataset, "key": short_key(cause.key), "change": what}
    named |= {"before": before, "after": after}
    named |= {"item": cause.item, "amount": cause.amount} if cause.item else {}
    if cause.change == "removed" and cause.before_snapshot in withdrawn:
        return named | {"snapshot": f"{cause.before_snapshot} (withdrawn)", "file": None, "line": None}
    return named | {"snapshot": cause.snapshot, "file": cause.file, "line": cause.line}
