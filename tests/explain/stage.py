"""Explanations over the fixture tables, without dbt or a ledger."""

import json
from collections import Counter

from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.explain.cell import Cell, row_token_sql
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.masking import Mask
from breadcrumbs.rows import Origin, Source
from breadcrumbs.state.catalog.builds import Builds
from tests.tracing.bench import Bench, tag


class Stage(Bench):
    mask = Mask(lambda: Builds("duckdb"), is_on=False)

    def __init__(self, setup=None, keyless=()):
        super().__init__(setup)
        self.models, self.keyless, self.warehouse = {}, keyless, DuckDBWarehouse(self.db)

    def model(self, name, sql):
        self.models[name] = self.parse(sql)
        self.build(name, sql)

    def origin(self, table):
        if table.name in self.models:
            query = self.models[table.name]
            return Origin(table, query=query) if query.output else Origin(table, gap=query.opaque)
        if table.name in self.keyless:
            return Origin(table, Source(table.name, tag(table.name)))
        return Origin(table, Source(table.name, tag(table.name), (table.columns[0].name,), "sk"))

    def open(self, model, column, where=None, mask_pii=False, **row):
        cell = Cell(model, column, where, **row)
        return Explanation(
            self.warehouse, self.origin, self.tables[model], cell, Mask(lambda: Builds("duckdb"), is_on=mask_pii)
        )

    def explain(self, sql, column, where=None, **options):
        self.model("m", sql)
        with self.open("m", column, where, **options) as explanation:
            return explanation.answer()

    def row_choices(self, model):
        """How the explorer would name each row."""
        token, seen = row_token_sql(self.tables[model].columns, {"email"}, "duckdb"), Counter()
        for (row,) in self.db.execute(f"select {token} from {model}").fetchall():
            assert "email" not in json.loads(row)
            yield {"row": row, "copy": seen[row]}
            seen[row] += 1


def cell_set(page):
    return frozenset((cell["dataset"], cell["sk"], cell["column"]) for cell in page)


def whole_graph(explanation):
    """Every node, by turning every page. Also the source cells that value edges lead to."""
    nodes, edges, waiting = {}, [], [("", 0)]
    while waiting:
        path, offset = waiting.pop()
        graph = explanation.expand(path, offset, budget=1000)
        edges += graph["edges"]
        for node in graph["nodes"]:
            inputs, is_new = node["inputs"], node["id"] not in nodes
            nodes.setdefault(node["id"], node)
            if (
                inputs
                and (is_new or node["id"] == graph["root"])
                and inputs["offset"] + inputs["shown"] < inputs["count"]
            ):
                waiting.append((node["path"], inputs["offset"] + inputs["shown"]))
    reached, waiting = set(), [next(iter(nodes))]
    while waiting:
        reached.add(current := waiting.pop())
        waiting += [
            e["from"] for e in edges if e["to"] == current and e["role"] == "value" and e["from"] not in reached
        ]
    return nodes, cell_set(source for key in reached if (source := nodes[key]["source"]) and source["column"])
