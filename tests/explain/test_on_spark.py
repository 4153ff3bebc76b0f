"""Explanations on Spark name the same source cells as on DuckDB."""

import pytest

from breadcrumbs.explain import Cell, row_token_sql
from breadcrumbs.explain.explanation import Explanation
from tests.explain.stage import Stage, cell_set
from tests.sampling import sample
from tests.tracing.bench import cases
from tests.tracing.on_engine import spark_bench
from tests.warehouse.spark import spark_port  # noqa: F401

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def spark(spark_port, tmp_path_factory):  # noqa: F811
    with spark_bench(spark_port, tmp_path_factory.mktemp("project")) as bench:
        yield bench


@pytest.mark.parametrize(
    ("name", "column", "where"),
    sample(
        [
            ("joins.left", "country_name", "id = 1"),
            ("groups.case_inside", "paid", "customer_id = 1"),
            ("groups.whole_table", "most", None),
            ("groups.over_a_union", "v", "k = 1"),
            ("groups.rollup", "n", "status = 'open' and customer_id is null"),
            ("windows.sliding", "smooth", "id = 12"),
            ("windows.neighbours", "before", "id = 12"),
            ("subqueries.scalar_correlated", "country_name", "id = 2"),
            ("set_operations.intersect", "v", "k = 1"),
        ],
        3,
    ),
)
def test_the_same_cells(spark, name, column, where):
    sql, stage = cases()[name], Stage()
    expected = stage.explain(sql, column, where)
    spark.store("m", spark.trace(sql).sql)
    stage.models["m"], table = spark.parse(sql), spark.tables["m"]
    token = row_token_sql(table.columns, (), "spark")
    (row,) = spark.warehouse.run(f"select {token} as token from m where {where or 'true'}")
    with Explanation(
        spark.warehouse, stage.origin, table, Cell("m", column, row=row["token"]), stage.mask
    ) as explanation:
        found = explanation.answer()
    assert (found["complete"], found["source_cells"]["count"]) == (True, expected["source_cells"]["count"])
    assert cell_set(found["source_cells"]["page"]) == cell_set(expected["source_cells"]["page"]) != frozenset()


@pytest.mark.parametrize("where", [None, "paid"])
def test_a_predicate_that_is_one_word(spark, where):
    sql, stage = "select max(id) > 0 as paid, max(id) as last from orders", Stage()
    spark.store("m", spark.trace(sql).sql)
    stage.explain(sql, "last", None)
    stage.models["m"] = spark.parse(sql)
    with Explanation(
        spark.warehouse, stage.origin, spark.tables["m"], Cell("m", "last", where), stage.mask
    ) as explanation:
        assert explanation.answer()["source_cells"]["count"] == 1
