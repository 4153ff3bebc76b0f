"""Reads a user's `--where` as conditions on a table's fields."""

import itertools
import re

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.sql.steps import Expr, Filter, Projection, Scan, Table, parse
from breadcrumbs.sql.steps.spelling import quote, relation_name

ONE_PREDICATE = '--where takes one predicate on the columns of {}, such as "id = 7".'
MOST_ALTERNATIVES = 50


def read_predicate(warehouse: Warehouse, table: Table, where: str | None) -> tuple[Scan, tuple[Expr, ...]]:
    """Gives a scan of the table, and the conditions that must all hold."""
    dialect, relation = warehouse.dialect, relation_name(warehouse.dialect, table.relation)
    alias = quote(dialect, table.name.rpartition(".")[2])
    # The line break ends any comment in the predicate.
    clause = f"as {alias} where (\n{where or 'true'}\n)"
    try:
        if not warehouse.only_reads(probe := f"select 1 from {table.rows or relation} {clause} limit 0"):
            raise UsageError(ONE_PREDICATE.format(table.name))
        warehouse.run(probe)
    except EngineError as error:
        raise _cannot_run(table, where or "", error) from None
    query = parse(
        f"select 1 as one from {relation} {clause}", dialect, lambda at: table if at == table.relation else None
    )
    step = query.output.step if query.output else None
    while isinstance(step, Projection):
        step = step.input
    if isinstance(step, Filter) and isinstance(step.input, Scan):
        return step.input, step.conditions
    raise UsageError(ONE_PREDICATE.format(table.name))


def alternatives(where: str, dialect: str) -> list[str]:
    """Splits a predicate at each `or` and `in (...)`, since each choice may be a row of its own.

    >>> alternatives("a = 1 and b in (2, 3)", "duckdb")
    ['(a = 1) and (b = 2)', '(a = 1) and (b = 3)']
    """
    from sqlglot import exp, parse_one

    def split(node: exp.Expr) -> list[str]:
        match node := node.unnest():
            case exp.Or():
                found = [one for part in node.flatten() for one in split(part)]
            case exp.And():
                combined = itertools.product(*map(split, node.flatten()))
                found = [
                    " and ".join(map("({})".format, one)) for one in itertools.islice(combined, MOST_ALTERNATIVES + 1)
                ]
            case exp.In() if node.expressions:
                found = [node.this.eq(value).sql(dialect) for value in node.expressions]
            case _:
                found = [node.sql(dialect)]
        if len(found) > MOST_ALTERNATIVES:
            raise UsageError(f"--where has more than {MOST_ALTERNATIVES} alternatives. Ask about fewer rows at a time.")
        return found

    found = split(parse_one(where, dialect=dialect))
    return found if len(found) > 1 else [where]


def _cannot_run(table: Table, where: str, error: EngineError) -> UsageError:
    """Words the engine's refusal of a predicate, with the nearest name for a column that is not there."""
    said, names = str(error).splitlines()[0], [column.name for column in table.columns]
    if re.search("not found|cannot be resolved|does not have a column", said):
        for word in re.findall(r"[^\W\d]\w*", re.sub(r"'[^']*'", "", where)):
            if word.lower() not in map(str.lower, names) and re.search(rf"[\"`]{re.escape(word)}[\"`]", said):
                return unknown(f"column of {table.name} named", word, names)
    return UsageError(f"--where cannot be run on {table.name}: {said}")
