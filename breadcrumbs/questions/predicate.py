"""Reads a user's `--where` as conditions on a table's fields."""

import re

from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.manifest import unknown
from breadcrumbs.steps import Expr, Filter, Project, Scan, Table, parse
from breadcrumbs.steps.spelling import quote, relation_name
from breadcrumbs.warehouse import Warehouse

ONE_PREDICATE = '--where takes one predicate on the columns of {}, such as "id = 7".'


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
        raise cannot_run(table, where or "", error) from None
    query = parse(
        f"select 1 as one from {relation} {clause}", dialect, lambda at: table if at == table.relation else None
    )
    step = query.output.step if query.output else None
    while isinstance(step, Project):
        step = step.input
    if isinstance(step, Filter) and isinstance(step.input, Scan):
        return step.input, step.conditions
    raise UsageError(ONE_PREDICATE.format(table.name))


def cannot_run(table: Table, where: str, error: EngineError) -> UsageError:
    """Words the engine's refusal of a predicate, with the nearest name for a column that is not there."""
    said, names = str(error).splitlines()[0], [column.name for column in table.columns]
    if re.search("not found|cannot be resolved|does not have a column", said):
        for word in re.findall(r"[^\W\d]\w*", re.sub(r"'[^']*'", "", where)):
            if word.lower() not in map(str.lower, names) and re.search(rf"[\"`]{re.escape(word)}[\"`]", said):
                return unknown(f"column of {table.name} named", word, names)
    return UsageError(f"--where cannot be run on {table.name}: {said}")
