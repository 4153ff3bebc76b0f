"""Writes results as HTML tables, which a notebook shows in place of their text."""

import dataclasses
from collections.abc import Mapping, Sequence
from decimal import Decimal
from html import escape
from typing import Any

MOST_ROWS, MOST_CHARACTERS = 25, 300
# The classes keep a notebook from taking the text between two dollar signs for a formula.
BOX = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'
LEFT = ' style="text-align:left"'


def fields(title: str, values: Mapping[str, Any]) -> str:
    """Shows a result: its gaps first, then its single values, then each of its tables."""
    gaps = "".join(f"<p><b>INCOMPLETE:</b> {escape(text(gap))}</p>" for gap in values.get("gaps") or ())
    tables = {name: value for name, value in values.items() if hasattr(value, "_repr_html_") and name != "gaps"}
    single = "".join(
        f"<tr><th{LEFT}>{escape(name)}</th><td{LEFT}>{_cell(value)}</td></tr>"
        for name, value in values.items()
        if name not in (*tables, "gaps") and value not in (None, "", [], {})
    )
    listed = "".join(f"<h5>{escape(name)}</h5>{value._repr_html_()}" for name, value in tables.items())
    return BOX.format(f"<h4>{escape(title)}</h4>{gaps}<table>{single}</table>{listed}")


def table(names: Sequence[str], rows: Sequence[Mapping[str, Any]], count: int | None) -> str:
    """Shows some rows, and says of how many."""
    names = names or list(dict.fromkeys(name for row in rows for name in row))
    head = "".join(f"<th{LEFT}>{escape(name)}</th>" for name in names)
    body = "".join(f"<tr>{''.join(_data(row.get(name)) for name in names)}</tr>" for row in rows)
    grid = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if rows else ""
    if count is None:
        return BOX.format("<p>Not known.</p>")
    more = f"<p>{len(rows):,} of {count:,} shown. <code>to_pandas()</code> has them all.</p>" * (len(rows) < count)
    return BOX.format(f"{grid}{more}" or "<p>None.</p>")


def text(value: Any) -> str:
    if dataclasses.is_dataclass(value):
        named = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
        value = {name: item for name, item in named if item is not False and item not in (None, [], ())}
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {text(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return "; ".join(map(text, value))
    return "" if value is None else format(value, "f") if isinstance(value, Decimal) else str(value)


def _data(value: Any) -> str:
    if hasattr(value, "_repr_html_"):
        return f"<td>{value._repr_html_()}</td>"
    return f"<td{'' if type(value) in (int, float, Decimal) else LEFT}>{_cell(value)}</td>"


def _cell(value: Any) -> str:
    said = text(value)
    if len(said) <= MOST_CHARACTERS:
        return escape(said)
    return f"<details><summary>{escape(said[:60])}…</summary>{escape(said)}</details>"
