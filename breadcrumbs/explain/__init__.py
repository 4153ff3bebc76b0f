"""Explains one stored cell, down to the source cells that made it.

It works on demand and backwards: the row's values are pushed into the SQL that built it, which gives the rows one
step down, and so on through every model. `build_nodes.py` does that for single rows, and draws the graph.
Sets of rows stay in the engine, where `breadcrumbs.rows` follows them.
"""

from breadcrumbs.explain.cell import Cell, Rebuilt, row_token_sql
from breadcrumbs.explain.entry import asking, explain, open_explanation, open_workspace
from breadcrumbs.explain.explain_cell import generation
from breadcrumbs.rows.recorded.workspace import Workspace

__all__ = [
    "Cell",
    "Rebuilt",
    "Workspace",
    "asking",
    "explain",
    "generation",
    "open_explanation",
    "open_workspace",
    "row_token_sql",
]
