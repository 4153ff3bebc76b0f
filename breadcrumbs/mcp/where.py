"""Admits a `where` from an assistant only if it reads nothing but unmasked columns of its model."""

from collections.abc import Collection

import sqlglot
from sqlglot import exp

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.errors import UsageError

MOST_CHARACTERS = 2_000
# Whatever is not listed is refused: subqueries, files, settings, whole rows, and every other function.
ALLOWED = {
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.And, exp.Or, exp.Not),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between, exp.In),
    *(exp.Like, exp.ILike, exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Cast, exp.DataType, exp.DataTypeParam),
    *(exp.Lower, exp.Upper, exp.Coalesce, exp.Abs, exp.Round),
}
TYPES = {*exp.DataType.TEXT_TYPES, *exp.DataType.NUMERIC_TYPES, *exp.DataType.TEMPORAL_TYPES, exp.DataType.Type.BOOLEAN}
ADVICE = (
    "`where` takes one predicate on the model's unmasked columns, such as \"month = '2025-09'\", made of constants, "
    "comparisons, and, or, not, in, between, like, is null, arithmetic, casts, lower, upper, coalesce, abs and round."
)


def plain_where(where: str, columns: Collection[str], masked: Collection[str], dialect: str) -> str:
    """Writes the predicate afresh from its tree, so that the engine never sees the text that was sent.

    >>> plain_where("Month = 9 -- why", ["month"], [], "duckdb")
    '"month" = 9'
    """
    if len(where) > MOST_CHARACTERS:
        raise UsageError(f"`where` has more than {MOST_CHARACTERS:,} characters. Ask about fewer rows at a time.")
    try:
        trees = sqlglot.parse(where, dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise UsageError(ADVICE) from None
    if len(trees) != 1 or (tree := trees[0]) is None or not all(map(_is_allowed, tree.walk())):
        raise UsageError(ADVICE)
    names = {name.lower(): name for name in columns}
    for column in list(tree.find_all(exp.Column)):
        if column.name.lower() in masked:
            raise UsageError(
                f"{column.name} is personal data, so `where` cannot read it. Choose rows by other columns."
            )
        if column.name.lower() not in names:
            raise unknown("column named", column.name, [name for name in columns if name.lower() not in masked])
        column.set("this", exp.to_identifier(names[column.name.lower()], quoted=True))
    return tree.sql(dialect, comments=False)


def _is_allowed(node: exp.Expr) -> bool:
    match node:
        case exp.Column() if len(node.parts) != 1:
            return False
        case exp.Identifier() if not isinstance(node.parent, exp.Column):
            return False
        case exp.DataType() if node.this not in TYPES:  # PostgreSQL's regclass would read its catalog
            return False
        case exp.Literal() if "${" in node.name:  # Spark puts a setting or a variable there, even in quotes
            return False
        case exp.In() if not node.expressions:  # `x in y` may name a table
            return False
    return type(node) in ALLOWED
