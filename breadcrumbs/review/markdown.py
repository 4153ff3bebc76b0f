"""Writes a review as a comment on a pull request."""

from collections.abc import Iterator, Sequence

from breadcrumbs.lineage.blast import CAVEAT
from breadcrumbs.lineage.render import escaped, markdown_table, notice_line
from breadcrumbs.review import wording
from breadcrumbs.review.result import ModelReview, Review

MOST_BYTES = 60_000  # GitHub takes 65,536 characters
MOST_IN_A_LIST = 6_000  # bytes, so that the seven lists leave room for the figures
LONGEST_CELL = 200
MOST_MOVED = 5
IN_FULL = "`breadcrumbs review --json` has all of it."


def markdown(found: Review) -> str:
    """Gives the verdict first and the people last. What does not fit is left out from the middle, and counted."""
    first = [f"## {escaped(wording.verdict(found))}", escaped(wording.scope(found))]
    first += _listed("### Not compared", found.gaps)
    for title, models in wording.groups(found):
        first += [f"### {title}", _table(wording.summary(models))]
    last = ["### Tests that newly fail", _table(wording.tests(found))] if found.tests else []
    last += _listed("### Reports reached", found.reports)
    last += _listed("### People to tell", [notice_line(one) for one in (*found.consumers, *found.owners)])
    last += [CAVEAT] if not found.same else []
    room, details = MOST_BYTES - _size("\n\n".join([*first, *last])) - 200, []
    sections = [text for model in found.models if (text := "\n\n".join(_details(model)))]
    for text in sections:
        if _size(text) + 2 <= room:
            details.append(text)
            room -= _size(text) + 2
    if left_out := len(sections) - len(details):
        details.append(f"The figures of {left_out:,} more models do not fit here. {IN_FULL}")
    return "\n\n".join([*first, *details, *last])


def _details(model: ModelReview) -> Iterator[str]:
    columns, moved = wording.columns(model), wording.moved(model, MOST_MOVED)
    if columns or moved:
        yield f"### {escaped(model.name)}"
        yield from map(escaped, model.notes)
        yield from [_table(columns)] if columns else []
        yield from ["The rows that moved most:", _table(moved)] if moved else []


def _table(rows: wording.Table) -> str:
    return _fitted(markdown_table(list(rows[0]), ([*map(_short, row.values())] for row in rows)).split("\n"))


def _listed(title: str, items: Sequence[str]) -> list[str]:
    return [title, _fitted([f"- {escaped(_short(item, 5 * LONGEST_CELL))}" for item in items])] if items else []


def _fitted(lines: Sequence[str]) -> str:
    room, kept = MOST_IN_A_LIST, list[str]()
    for line in lines:
        if (room := room - _size(line) - 1) < 0:
            return "\n".join([*kept, "", f"And {len(lines) - len(kept):,} more. {IN_FULL}"])
        kept.append(line)
    return "\n".join(kept)


def _short(text: str, most: int = LONGEST_CELL) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
