"""A model's SQL as logical steps: `parse` makes them, and `to_sql` writes them back.

Each kind of step has a file here. `binding/` turns sqlglot's tree into steps; nothing else reads that tree.
"""

from breadcrumbs.steps.aggregate import Aggregate
from breadcrumbs.steps.expression import (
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
from breadcrumbs.steps.join import Join
from breadcrumbs.steps.kinds import parsed
from breadcrumbs.steps.plain import plain_sql
from breadcrumbs.steps.query import Query, parse
from breadcrumbs.steps.render import to_sql
from breadcrumbs.steps.rowwise import Filter, Project, Unnest
from breadcrumbs.steps.scan import Cte, Reference, Scan, Table, TableFunction, Values
from breadcrumbs.steps.set_operation import SetOperation
from breadcrumbs.steps.sort import Sort
from breadcrumbs.steps.step import Output, Step
from breadcrumbs.steps.walk import walk
from breadcrumbs.steps.window import Window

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
    "Project",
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
