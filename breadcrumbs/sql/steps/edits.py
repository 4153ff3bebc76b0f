"""Edits a query's own text."""

from collections.abc import Iterable

Edit = tuple[int, int, str]  # from, to, and what stands there instead


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Applies edits that do not overlap."""
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text
