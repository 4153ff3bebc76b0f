"""Two tables are compared column by column."""

from decimal import Decimal

import duckdb
import pytest

from breadcrumbs.audit.columns import Totals
from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.review.differences import Comparer
from breadcrumbs.review.sides import Side
from breadcrumbs.review.wording import summary
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record


class Bare:
    manifest = Manifest({"nodes": {}, "sources": {}})


@pytest.fixture
def warehouse():
    with duckdb.connect() as engine:
        yield DuckDBWarehouse(engine)


def table(warehouse, name, rows, sql=None):
    warehouse.replace_table(relation := Relation("main", name), rows)
    return Record(name, "model", relation, "table", columns=tuple(warehouse.describe(relation)), sql=sql)


def compared(warehouse, before, after, sql=None):
    source = table(warehouse, "s", "select 1 as id, 1e0 as x")
    records = [
        table(warehouse, n, rows, sql).but(name="m", inputs=(source.key,)) for n, rows in (("a", before), ("b", after))
    ]
    node = Node("m", "model", "m", Relation("main", "m"), (), {"config": {"unique_key": "id"}})
    side = Side("", Bare(), None, {"m": node}, {}, set())
    return Comparer(Builds("duckdb", {source.key: source}), (side, side)).compare(warehouse, *records, ())


def test_the_last_digits_of_a_sum_are_no_difference_but_those_of_another_number_are(warehouse):
    before = "from (values (1, 0.3e0), (2, 5e0)) as t(id, x)"
    after = "from (values (1, 0.1e0 + 0.2e0), (2, 6e0)) as t(id, x)"
    summed = compared(warehouse, before, after, "select id, sum(x) as x from main.s group by id").review
    assert (summed.changed, [row.key for row in summed.moved]) == (1, [{"id": 2}]) and "last digits" in summed.notes[0]
    assert compared(warehouse, before, after, "select id, x from main.s").review.changed == 2


@pytest.mark.parametrize(("more", "blurred"), [(0.001, []), (0.04, ["x"])])
def test_last_digits_that_would_show_in_a_report_are_named(warehouse, more, blurred):
    before, after = (f"from (values (1, 2.6e12 + {n}), (2, 2.6e12 - {n})) as t(id, x)" for n in (0, more))
    found = compared(warehouse, before, after, "select id, sum(x) as x from main.s group by id")
    assert (found.review.changed, found.blurred) == (0, blurred)


@pytest.mark.parametrize(("after", "said"), [("2 as n, 1 as id", "another order"), ("1 as id, 2 as N", "n is now N")])
def test_the_order_and_the_case_of_columns_are_a_difference_and_are_told(warehouse, after, said):
    found = compared(warehouse, "select 1 as id, 2 as n", f"select {after}")
    assert (found.review.verdict, found.review.changed, found.change.columns) == ("different", 0, None)
    assert said in summary([found.review])[0]["why"]


def test_a_retyped_column_differs_and_its_equal_values_do_not(warehouse):
    found = compared(warehouse, "select 1 as id, 2 as n, 3 as t, 4 as k", "select 1 as id, 2.00 as n, 'x' as t, 4 as k")
    assert [column.changed for column in found.review.columns] == [0, 0, 1, 0]
    assert (found.review.verdict, found.change.columns) == ("different", {"n", "t"})


def test_a_sum_that_overflows_leaves_the_others(warehouse):
    record = table(warehouse, "t", f"select cast({10**38 - 1} as decimal(38, 0)) as large, 1.5 as small from range(3)")
    assert Totals.of(warehouse, record).sums == {"large": None, "small": Decimal("4.5")}
