"""Explanations on PostgreSQL name the same source cells as on DuckDB, also for a role that can store nothing."""

import pytest

from breadcrumbs.explain import Cell, row_token_sql
from breadcrumbs.explain.explanation import Explanation
from tests.explain.stage import Stage, cell_set
from tests.tracing.bench import bag
from tests.tracing.test_on_postgres import CASES, bench  # noqa: F401

pytestmark = pytest.mark.postgres


def outline(answer):
    cells = answer["source_cells"]
    return answer["complete"], cells["count"], sorted(cell_set(cells["page"]), key=repr) if cells["count"] < 9 else None


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"joins.using"}))  # no table can have its repeated names
def test_the_last_column_of_each_fixture(bench, name, monkeypatch):  # noqa: F811
    sql, stage, found, expected = CASES[name].rstrip(";"), Stage(), [], []
    stage.model("m", sql)
    for row in stage.row_choices("m"):
        with stage.open("m", stage.tables["m"].columns[-1].name, **row) as explanation:
            expected.append(outline(explanation.answer()))
    monkeypatch.setattr(bench.warehouse, "_may_store", len(name) % 2 == 0)
    bench.store("m", bench.trace(sql).sql)
    stage.models["m"], table = bench.parse(sql), bench.tables["m"]
    tokens = bench.warehouse.first_column(f"select {row_token_sql(table.columns, (), 'postgres')} from m")
    for place, token in enumerate(tokens):
        cell = Cell("m", table.columns[-1].name, row=token, copy=tokens[:place].count(token))
        with Explanation(bench.warehouse, stage.origin, table, cell, stage.mask) as explanation:
            found.append(outline(explanation.answer()))
    assert bag(found) == bag(expected)
