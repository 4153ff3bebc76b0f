"""What an explanation costs: its first page with the exact count, in a process that has explained before.

`python -m benchmarks.explain` runs TPC-H at scale 1. `python -m benchmarks.explain DIR` takes the deepest path of an
example project that `breadcrumbs demo DIR --size 10000000` has built.

On TPC-H the cell is a measure in the first row, and the check of the stored tables behind it is left out. Finding the
cell's rows costs about as much as the query, unless a key narrows it.
"""

import statistics
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmarks import tpch
from benchmarks.measure import best_of, report
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.explain import Cell, open_explanation, row_token_sql
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.masking import Mask
from breadcrumbs.project import Project
from breadcrumbs.rows import Origin, Source
from breadcrumbs.sql.steps import Table
from breadcrumbs.sql.tracing import Provenance, trace
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import BUILDS

# The measure of each query, where that is not its last column.
MEASURES = {1: "sum_disc_price", 2: "s_acctbal", 3: "revenue", 10: "revenue", 12: "high_line_count", 20: "s_name"}
DEEPEST_PATH = ("int_customer", "int_orders", "int_order_lines", "revenue_by_country", "country_overview")


class StoredQuery:
    """A TPC-H query's result as a model, and one cell of its first row."""

    def __init__(self, data: tpch.Tpch, number: int, sql: str) -> None:
        self.data, self.query = data, data.parse(sql)
        data.db.execute(f"create or replace table result as {trace(self.query, data.inputs, tpch.BUILD).sql}")
        data.register("result", Provenance((), None))
        self.table = data.tables["result"]
        (row,), *_ = data.db.execute(f"select {row_token_sql(self.table.columns, (), 'duckdb')} from result").fetchall()
        self.cell = Cell("result", MEASURES.get(number, self.query.columns[-1]), row=row)
        self.origin = cache(self._origin)

    def _origin(self, table: Table) -> Origin:
        if table is self.table:
            return Origin(table, query=self.query)
        return Origin(table, Source(table.name, None, tpch.KEYS[table.name], "sk"))

    def open(self) -> Explanation:
        return Explanation(
            DuckDBWarehouse(self.data.db), self.origin, self.table, self.cell, Mask(lambda: Builds("duckdb"))
        )

    def answer(self) -> dict[str, Any]:
        with self.open() as explanation:
            return explanation.answer()


def whole(answer: dict[str, Any]) -> dict[str, Any]:
    if not answer["complete"]:
        sys.exit(f"An incomplete explanation is not timed: {answer['gaps']}")
    return answer


def on_tpch() -> None:
    data, ratios = tpch.scale_one(), {}
    for number, sql in tpch.QUERIES.items():
        stored = StoredQuery(data, number, sql)
        answer = whole(stored.answer())
        ours, plain = best_of(5, stored.answer, partial(lambda text: data.db.execute(text).fetchall(), sql))
        ratios[number] = ours / plain
        found = f"{answer['source_cells']['count']:,} cells, {answer['source_rows']['count']:,} rows"
        report(
            f"Q{number} ({found})",
            ours,
            plain,
            at_most=0.25 if number == 3 else 3,
        )
    data.db.execute("drop table result")
    print(
        f"median {statistics.median(ratios.values()):.2f}x (target 1x), worst {max(ratios.values()):.2f}x (target 3x)"
    )


def on_example(folder: Path) -> None:
    project = Project(folder)
    with project.warehouse(read_only=True) as warehouse:
        rebuilt = f"{BUILDS.relation(warehouse)} where action = 'rebuilt'"
        built = f"select model, arg_min(seconds, seq) as seconds from {rebuilt} group by model"
        building = sum(row["seconds"] for row in warehouse.query(built) if row["model"] in DEEPEST_PATH)
        for code in ("CZ", "NO", "US"):  # 0.5%, 4% and 20% of the order lines
            cell = Cell("country_overview", "revenue_usd", f"code = '{code}'")

            def answer(cell: Cell = cell) -> dict[str, Any]:
                with open_explanation(project, warehouse, cell) as explanation:
                    return explanation.answer()

            found = whole(answer())
            name = f"{code} ({found['source_cells']['count']:,} cells)"
            report(f"{name} over the path's first build", best_of(2, answer)[0], building, at_most=0.1)


if __name__ == "__main__":
    on_example(Path(sys.argv[1])) if sys.argv[1:] else on_tpch()
