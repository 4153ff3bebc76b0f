"""Rewrites a contract's rules and filter in terms of the stored columns."""

from typing import TYPE_CHECKING

from breadcrumbs.errors import UsageError
from breadcrumbs.sql.dialects import PORTABLE
from breadcrumbs.state.history.contract import Contract

if TYPE_CHECKING:
    from sqlglot import exp


def _parsed(contract: Contract, name: str, sql: str) -> "exp.Expr":
    import sqlglot
    from sqlglot import exp

    place = f"The contract of {contract.dataset}, {name}"
    try:
        trees = sqlglot.parse(sql, PORTABLE)
    except sqlglot.errors.SqlglotError as error:
        raise UsageError(f"{place}, is not valid SQL: {str(error).splitlines()[0]}") from None
    tree = trees[0] if len(trees) == 1 else None
    if not isinstance(tree, exp.Condition | exp.Paren) or tree.find(exp.Query, exp.AggFunc, exp.Window):
        raise UsageError(f"{place}, must be one condition on a single record, such as `amount >= 0`.")
    return tree


def columns_in(contract: Contract, name: str, sql: str) -> set[str]:
    """Gives the declared columns that a rule or the filter reads."""
    from sqlglot import exp

    return {contract.column(column.name).name for column in _parsed(contract, name, sql).find_all(exp.Column)}


def condition(contract: Contract, name: str, sql: str, *, is_rule: bool = True) -> str:
    from sqlglot import exp

    tree = exp.paren(_parsed(contract, name, sql))
    for column in list(tree.find_all(exp.Column)):
        column.replace(exp.column(contract.column(column.name).slot))
    # One record must not stop the load. A cast that fails gives NULL, and a rule that is NULL for that reason is false.
    casts = [cast for cast in tree.find_all(exp.Cast) if not isinstance(cast, exp.TryCast)][::-1]
    tried = [cast.replace(exp.TryCast(**cast.args)) for cast in casts]
    sound = [f"(({cast.this.sql(PORTABLE)}) is null or {cast.sql(PORTABLE)} is not null)" for cast in tried]
    text = tree.sql(PORTABLE, comments=False)
    return f"coalesce({text}, {' and '.join(sound)})" if sound and is_rule else text
