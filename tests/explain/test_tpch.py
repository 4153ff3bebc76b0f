"""For all 22 TPC-H queries, the query gives the same cell when it is run on the explained rows and their context."""

import duckdb
import pytest

from benchmarks import tpch
from benchmarks.explain import StoredQuery
from breadcrumbs.util.jsontext import plain


@pytest.fixture(scope="module")
def data():
    return tpch.load(0.02)


@pytest.mark.parametrize(
    "number", [n if n in (3, 13, 17) else pytest.param(n, marks=pytest.mark.slow) for n in tpch.QUERIES]
)
def test_the_explained_rows_give_the_same_cell(data, number):
    sql = tpch.QUERIES[number].replace("> 300", "> 250")
    stored = StoredQuery(data, number, sql)
    with stored.open() as explanation:
        answer = explanation.answer()
        kept = explanation.row_queries("context")
        made_it = explanation.row_queries("value")
        assert answer["complete"], answer["gaps"]
        with duckdb.connect() as small:
            for name in tpch.KEYS:
                rows = data.db.sql(f"select * from {name} where sk in ({kept.get(name, 'select -1')})").to_arrow_table()
                small.register(name, rows)
            again = small.execute(sql).fetchall()
        for name, query in made_it.items():
            assert data.db.execute(f"select count(*) from (({query}) except ({kept[name]}))").fetchall() == [(0,)]
        sizes = [data.db.execute(f"select count(*) from ({query})").fetchall()[0][0] for query in kept.values()]

    row = data.db.execute("select * exclude (trace) from result").fetchall()[0]
    assert plain(row[stored.query.columns.index(stored.cell.column)]) == plain(answer["value"])
    assert any(found == pytest.approx(row) for found in again)
    if number == 3:
        assert sum(sizes) <= 9  # one customer, one order and its lines
