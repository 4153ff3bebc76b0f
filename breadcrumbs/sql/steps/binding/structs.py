"""Finds which members a struct has, as far as that can be told without asking the engine."""

from sqlglot import exp
from sqlglot.errors import SqlglotError

from breadcrumbs.sql.steps.expression import ListOf, Struct
from breadcrumbs.sql.steps.tree import Expr, Field, StructLayout


def layout_of(value: Expr | Field, dialect: str) -> StructLayout | None:
    """Gives the layout of a struct, or of lists of one. None for any other value, or where it is not known."""
    if isinstance(value, Field):
        return value.layout or _of_type(value.type, dialect)
    if value.field:
        return layout_of(value.field, dialect)
    if isinstance(value, Struct):
        return StructLayout(value.names) if value.names else None
    if isinstance(value, ListOf):
        first, *others = (layout_of(element, dialect) for element in value.elements)
        return first.nested(1) if first and all(other == first for other in others) else None
    return None


def _of_type(text: str, dialect: str) -> StructLayout | None:
    if "struct" not in text.lower():
        return None
    try:
        kind, depth = exp.DataType.build(text, dialect), 0
    except SqlglotError:
        return None
    while kind.is_type("array") and kind.expressions:
        kind, depth = kind.expressions[0], depth + 1
    named = kind.is_type("struct") and all(isinstance(member, exp.ColumnDef) for member in kind.expressions)
    return StructLayout(tuple(member.name for member in kind.expressions), depth) if named else None
