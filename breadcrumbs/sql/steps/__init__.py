"""A model's SQL as logical steps: `parse` makes them, and `to_sql` writes them back.

`kinds.py` has each kind of step. `binding/` turns sqlglot's tree into steps; nothing else reads that tree.
"""

from breadcrumbs.sql.steps.expression import Call, Choice, ElementsOf, ListOf, Member, Over, SortKey, Struct
from breadcrumbs.sql.steps.kinds import (
    Aggregate,
    Cte,
    Filter,
    Join,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    TableFunction,
    Unnest,
    Values,
    Window,
    parsed,
)
from breadcrumbs.sql.steps.parsing import parse
from breadcrumbs.sql.steps.plain import plain_sql
from breadcrumbs.sql.steps.query import Query, Table
from breadcrumbs.sql.steps.render import to_sql
from breadcrumbs.sql.steps.tree import Expr, Field, Output, Step, Subquery, sql
from breadcrumbs.sql.steps.walk import walk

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
