"""A model's SQL as logical steps: `parse` makes them, and `to_sql` writes them back.

Each kind of step has a file here. `binding/` turns sqlglot's tree into steps; nothing else reads that tree.
"""

from breadcrumbs.sql.steps.aggregate import Aggregate
from breadcrumbs.sql.steps.expression import (
    Call,
    Choice,
    ElementsOf,
    Expr,
    Field,
    ListOf,
    Member,
    Over,
    SortKey,
    Struct,
    Subquery,
    sql,
)
from breadcrumbs.sql.steps.join import Join
from breadcrumbs.sql.steps.kinds import parsed
from breadcrumbs.sql.steps.parsing import parse
from breadcrumbs.sql.steps.plain import plain_sql
from breadcrumbs.sql.steps.query import Query
from breadcrumbs.sql.steps.render import to_sql
from breadcrumbs.sql.steps.rowwise import Filter, Projection, Unnest
from breadcrumbs.sql.steps.scan import Cte, Reference, Scan, Table, TableFunction, Values
from breadcrumbs.sql.steps.set_operation import SetOperation
from breadcrumbs.sql.steps.sort import Sort
from breadcrumbs.sql.steps.step import Output, Step
from breadcrumbs.sql.steps.walk import walk
from breadcrumbs.sql.steps.window import Window

__all__ = [
    "Aggregate",
    "Call",
    "Choice",
    "Cte",
    "ElementsOf",
    "Expr",
    "Field",
    "Filter",
    "Join",
    "ListOf",
    "Member",
    "Output",
    "Over",
    "Projection",
    "Query",
    "Reference",
    "Scan",
    "SetOperation",
    "Sort",
    "SortKey",
    "Step",
    "Struct",
    "Subquery",
    "Table",
    "TableFunction",
    "Unnest",
    "Values",
    "Window",
    "parse",
    "parsed",
    "plain_sql",
    "sql",
    "to_sql",
    "walk",
]
