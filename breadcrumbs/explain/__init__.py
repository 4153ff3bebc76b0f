"""Explains one stored cell, down to the source cells that made it.

It works on demand and backwards: the row's values are pushed into the SQL that built it, which gives the rows one
step down, and so on through every model. `breadcrumbs.rows` finds those rows, and this folder makes a graph of them.
"""

from breadcrumbs.errors import Rebuilt
from breadcrumbs.explain.cell import Cell, row_token_sql
from breadcrumbs.explain.entry import asking, explain, open_explanation, open_workspace

__all__ = ["Cell", "Rebuilt", "asking", "explain", "open_explanation", "open_workspace", "row_token_sql"]
