"""A contract's rules and filter: the user's conditions, put in terms of our slots."""

from breadcrumbs.errors import UsageError
from breadcrumbs.history.contract import Contract


def condition(contract: Contract, name: str, sql: str) -> str:
    import sqlglot
    from sqlglot import exp

    place = f"The contract of {contract.dataset}, {name}"
    try:
        trees = sqlglot.parse(sql, "duckdb")
    except sqlglot.errors.SqlglotError as error:
        raise UsageError(f"{place}, is not valid SQL: {str(error).splitlines()[0]}") from None
    tree = trees[0] if len(trees) == 1 else None
    if not isinstance(tree, exp.Condition | exp.Paren) or tree.find(exp.Query, exp.AggFunc, exp.Window):
        raise UsageError(f"{place}, must be one condition on a single record, such as `amount >= 0`.")
    tree = exp.paren(tree)
    for column in list(tree.find_all(exp.Column)):
        column.replace(exp.column(contract.column(column.name).slot))
    return tree.sql("duckdb", comments=False)
