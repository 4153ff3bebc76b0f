"""Spells names, text and the few functions that steps are rewritten with, as expressions in a dialect."""

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps.tree import Constant, Expr, Part, joined, sql
from breadcrumbs.sql.text import Relation


def spell(dialect: str, name: str, *parts: Part) -> Expr:
    return sql(dialect_named(dialect).spellings[name], *parts)


def quote(dialect: str, name: str) -> str:
    return dialect_named(dialect).quote(name)


def relation_name(dialect: str, relation: Relation) -> str:
    return dialect_named(dialect).relation_name(relation)


def text(dialect: str, value: str) -> Constant:
    return Constant(dialect_named(dialect).literal(value))


def struct(dialect: str, members: dict[str, Part]) -> Expr:
    if declared := dialect_named(dialect).struct_types.get(tuple(members)):
        return sql("cast(row({}) as {})", joined(", ", members.values()), declared)
    between, around = dialect_named(dialect).struct_spelling
    return sql(around, joined(", ", (Expr((text(dialect, name), between, part)) for name, part in members.items())))
