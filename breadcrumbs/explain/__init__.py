"""One stored cell, down to the source cells that made it.

It is worked out on demand, backwards: the row's values are pushed into the SQL that built it, which gives the rows
one step down, and so on through every model. `nodes.py` does that for single rows and draws the graph; `follow.py`
does it for sets of rows, which stay in the engine. Both cross each kind of step in the way that `crossing.py` says.
"""

from breadcrumbs.explain.cell import Cell, Rebuilt, row_token_sql
from breadcrumbs.explain.ledger import explain, generation, open_explanation

__all__ = ["Cell", "Rebuilt", "explain", "generation", "open_explanation", "row_token_sql"]
