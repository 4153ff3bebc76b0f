"""Puts a review's findings into words, for a terminal and for a pull request alike."""

from collections.abc import Iterator, Sequence, Sized
from decimal import Decimal

from breadcrumbs.audit.columns import ColumnDifference
from breadcrumbs.review.result import ADDED, DIFFERENT, REMOVED, ModelReview, Review, minus

Table = list[dict[str, str]]


def figure(value: object, *, signed: bool = False) -> str:
    """Writes a value as a reader of accounts expects it, with every digit that it has.

    >>> figure(Decimal("1234.500")), figure(-3, signed=True), figure(0.1 + 0.2), figure(None)
    ('1,234.50', '-3', '0.30', '')
    """
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return "" if value is None else str(value)
    sign = "+" if signed and value else ""
    if isinstance(value, int):
        return f"{value:{sign},}"
    number = Decimal(f"{value:.15g}") if isinstance(value, float) else value
    whole, _, fraction = f"{number:{sign},f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}" if fraction else whole


def verdict(found: Review) -> str:
    differing = [model for model in found.models if model.verdict in (DIFFERENT, ADDED, REMOVED)]
    if differing:
        moves = any(model.added or model.changed or model.removed for model in differing)
        said = [f"{'Numbers move' if moves else 'Columns change'} in {_counted(len(differing), 'model')}."]
    else:
        said = ["No number moves." if found.same else "Not shown to be the same, though no difference was found."]
    counts: dict[str, Sized] = {
        "Reports reached": found.reports,
        "Tests that newly fail": found.tests,
        "Gaps": found.gaps,
    }
    return " ".join([*said, *(f"{what}: {len(items):,}." for what, items in counts.items() if items)])


def scope(found: Review) -> str:
    earlier = f"{found.against} ({(found.commit or '')[:8]})" if found.against else "the code last built"
    data = f"the close {found.on}" if found.on else "the last build"
    built = f"Built: {_counted(len(found.built), 'model')}." if found.built else "Nothing had to be built."
    return f"The working tree against {earlier}, both on the data of {data} ({found.cut}). {built}"


def groups(found: Review) -> Iterator[tuple[str, list[ModelReview]]]:
    for title, is_edited in (("Edited", True), ("Downstream, not edited", False)):
        if models := [model for model in found.models if model.edited == is_edited]:
            yield title, models


def summary(models: Sequence[ModelReview]) -> Table:
    return [
        {"model": model.name, "verdict": model.verdict}
        | {name: figure(getattr(model, name)) for name in ("added", "changed", "removed")}
        | {"why": _why(model)}
        for model in models
    ]


def columns(model: ModelReview) -> Table:
    """Lists the columns that differ, with their totals."""
    return [
        {
            "column": column.name + _what_became_of(column, model),
            "values changed": figure(column.changed),
            "total before": figure(column.before),
            "total after": figure(column.after),
            "difference": figure(minus(column.after, column.before), signed=True),
            "%": _share(column),
        }
        for column in model.columns
        if column.differs and (model.verdict == DIFFERENT or (column.before, column.after) != (None, None))
    ]


def moved(model: ModelReview, most: int) -> Table:
    """Lists the rows that moved most: a line for each value that changed, and one for a row that came or went."""
    lines = []
    for row in model.moved[:most]:
        key = ", ".join(f"{name} = {_plain(value)}" for name, value in row.key.items())
        if row.change == "changed":
            cells = [(v.column, _cell(v.before), _cell(v.after), figure(v.difference, signed=True)) for v in row.values]
        else:
            held = ", ".join(f"{v.column} = {_plain(v.after if row.change == ADDED else v.before)}" for v in row.values)
            what = f"row {row.change}" + (f" {row.times:,} times" if row.times > 1 else "")
            cells = [(what, "", held, "") if row.change == ADDED else (what, held, "", "")]
        lines += [
            dict(zip(("row", "column", "before", "after", "difference"), (key, *one), strict=True)) for one in cells
        ]
    return lines


def tests(found: Review) -> Table:
    return [
        {"test": test.name, "on": ", ".join(test.models), "status": test.status, "rows": figure(test.failures)}
        for test in found.tests
    ]


def _why(model: ModelReview) -> str:
    """Adds the notes of a model that has no figures to put them by."""
    is_bare = model.notes and not (columns(model) or model.moved)
    return " ".join([f"{model.reason}.", *model.notes]) if is_bare else model.reason


def _what_became_of(column: ColumnDifference, model: ModelReview) -> str:
    if model.verdict != DIFFERENT or column.type_before == column.type_after:
        return ""
    if column.type_before and column.type_after:
        return f" ({column.type_before.lower()} to {column.type_after.lower()})"
    return " (added)" if column.type_after else " (dropped)"


def _share(column: ColumnDifference) -> str:
    gone, before = minus(column.after, column.before), minus(column.before, 0)
    return f"{100 * float(gone) / abs(float(before)):+,.2f}" if gone and before else ""


def _cell(value: object) -> str:
    return "NULL" if value is None else figure(value)


def _plain(value: object) -> str:
    return "NULL" if value is None else str(value)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
