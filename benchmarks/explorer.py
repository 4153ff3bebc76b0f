"""What a sorted, filtered page of a table costs in the explorer, against the bare query for the same fifty rows.

Ours is the whole request, with opening the warehouse. The bare query's time leaves that out, and it takes no count.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from starlette.testclient import TestClient

from benchmarks.measure import cost_of, report, seconds
from benchmarks.scoped import BIN
from breadcrumb_assets.example import write_example
from breadcrumbs.explorer.server import make_app
from breadcrumbs.explorer.tables import PAGE
from breadcrumbs.project import Project

ORDER_LINES, REPEATS = 10_000_000, 7
TIMES, MORE = 3, 0.1  # the target: so many times the bare query, and so many seconds more
TABLE = "integration.int_order_lines"
CASES = (
    ("a number, sorted by an amount", {"quantity": "> 5"}, "quantity > 5", "line_amount_usd"),
    ("a text, sorted by an amount", {"sku": "kw-1"}, "contains(lower(sku), 'kw-1')", "line_amount_usd"),
    ("a country, sorted by a date", {"country_name": "=Norway"}, "country_name = 'Norway'", "order_date"),
    ("a number, sorted by one of few values", {"quantity": "> 5"}, "quantity > 5", "region"),
    ("one order", {"order_id": "=7"}, "order_id = 7", "line_no"),
)


def page(client: TestClient, filters: dict[str, str], sort: str) -> None:
    asked = {"table": TABLE, "filters": json.dumps(filters), "sort": sort, "descending": "1"}
    if not client.get("/api/rows", params=asked).raise_for_status().json()["rows"]:
        sys.exit(f"An empty page is not timed: {filters}")


def bare(project: Project, where: str, sort: str) -> float:
    """On a new connection, as ours is, so that neither finds the table in the engine's cache."""
    with project.warehouse(read_only=True) as warehouse:
        return seconds(partial(warehouse.run, f"select * from {TABLE} where {where} order by {sort} desc limit {PAGE}"))


def compare(project: Project) -> None:
    with TestClient(make_app(project), base_url="http://127.0.0.1") as client:
        for name, filters, where, sort in CASES:
            rounds = [
                (seconds(partial(page, client, filters, sort)), bare(project, where, sort)) for _ in range(REPEATS)
            ]
            ours, baseline = map(min, zip(*rounds, strict=True))
            report(f"{name} ({rounds[0][0]:.2f} s the first time)", ours, baseline, at_most=TIMES + MORE / baseline)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_example(folder := Path(temporary, "example"), int(sys.argv[1]) if sys.argv[1:] else ORDER_LINES)
        cost_of([BIN / "breadcrumbs", "run"], folder)
        compare(Project(folder))
