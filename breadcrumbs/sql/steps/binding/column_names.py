"""Keeps the names that an engine makes up for unaliased expressions, when the text of those is edited."""

from collections.abc import Iterator, Sequence

from sqlglot.tokens import TokenType as T

from breadcrumbs.sql.steps.binding.select_list import CLOSERS, ITEM_ENDS, OPENERS
from breadcrumbs.sql.steps.binding.verbatim import StatementText
from breadcrumbs.sql.steps.edits import Edit, edited

LIST_ENDS = {*ITEM_ENDS, T.HAVING, T.QUALIFY, T.WINDOW, T.OFFSET, T.FETCH, T.USING}


def kept_names(sql: str, dialect: str, edits: Sequence[Edit]) -> Iterator[Edit]:
    """Gives an alias to each select item that the edits would rename."""
    source = StatementText(sql, dialect)
    for first, last in _items(source):
        start, end = source.tokens[first].start, source.tokens[last].end + 1
        inside = [(a - start, b - start, text) for a, b, text in edits if start <= a and b <= end]
        is_column = all(source.kind(at) == T.DOT for at in range(first + 1, last + 1, 2))
        if inside and not is_column and not _is_several(source, first, last):
            name = source.rules.column_name(sql[start:end])
            if name and name != source.rules.column_name(edited(sql[start:end], inside)):
                yield end, end, f" as {source.rules.quote(name)}"


def _is_several(source: StatementText, first: int, last: int) -> bool:
    """Whether the item is a `*` or a `columns()`, which take their names from columns."""
    depth = 0
    for at in range(first, last + 1):
        if source.kind(at) == T.STAR and not depth and (at == first or source.kind(at - 1) == T.DOT):
            return True
        if source.kind(at) == T.SELECT:
            return False
        if source.tokens[at].text.lower() == "columns" and source.kind(at + 1) == T.L_PAREN:
            return True
        depth += (source.kind(at) in OPENERS) - (source.kind(at) in CLOSERS)
    return False


def _items(source: StatementText) -> Iterator[tuple[int, int]]:
    """The first and last token of each select item, at any depth."""
    starts: list[int | None] = [None]  # for each open bracket, where its current item began
    for at in range(len(source.tokens) + 1):
        kind, start = source.kind(at), starts[-1]
        ends = kind in LIST_ENDS and source.kind(at - 1) not in (T.DISTINCT, T.DOT)
        if start is not None and (ends or kind is None or kind in CLOSERS):
            yield from [(start, at - 1)] if start < at else []
            starts[-1] = at + 1 if kind == T.COMMA else None
        if kind == T.SELECT or (kind in (T.DISTINCT, T.ALL) and start == at):
            starts[-1] = at + 1
        elif kind in OPENERS:
            starts.append(None)
        elif kind in CLOSERS and starts[1:]:
            starts.pop()
            if starts[-1] is not None and (source.kind(starts[-1] - 1), source.kind(starts[-1])) == (T.DISTINCT, T.ON):
                starts[-1] = at + 1
