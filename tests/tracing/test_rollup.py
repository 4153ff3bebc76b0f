"""Roll-up keys, and the check on their counts."""

import pytest

from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.rollups import check_rollup
from tests.tracing.bench import Bench

TOTALS = """with totals as (select status, sum(amount) as total from orders o
    left join customer c on c.id = o.customer_id group by status) select * from totals where status is not null"""


def test_a_total_keeps_its_keys_their_count_and_their_runs():
    bench = Bench()
    earlier = "struct_update(trace, build := struct_update(trace.build, run_id := 'run-0'))"
    bench.db.execute(f"update customer set trace = {earlier} where id = 1")
    rows = {
        row["status"]: row for row in bench.rows(TOTALS, rollup={"key": "orders.id", "max_keys": 2, "keys_as": "ids"})
    }
    assert list(rows["paid"]) == [
        "status",
        "total",
        "ids",
        "source_keys_cut",
        "source_count",
        "source_run_ids",
        "trace",
    ]
    assert list(rows["paid"].values())[2:-1] == [[10, 11], True, 3, ["run-0", "run-1"]]
    assert list(rows["open"].values())[2:-1] == [[12, 15], False, 2, ["run-1"]]


def test_a_key_of_several_columns_over_a_union(bench):
    sql = "select tag, count(*) as n from (select * from web union all select * from shop) where tag = 'b' group by 1"
    (row,) = bench.rows(sql, rollup={"key": ["k", "v"]})
    assert (row["source_keys"], row["source_count"], row["source_run_ids"]) == ([{"k": 2, "v": None}], 3, ["run-1"])


@pytest.mark.parametrize(
    ("sql", "meta", "message"),
    [
        (TOTALS, {"key": "id"}, "several tables"),
        (TOTALS, {"key": "nope"}, "not a column"),
        (TOTALS, {"keys": "qty"}, "needs a `key`"),
        (TOTALS, {"key": "qty", "max_keys": 0}, "1 or more"),
        (TOTALS, {"key": "qty", "count_as": "total"}, "already has"),
        ("select * from orders", {"key": "id"}, "ends in a grouping"),
    ],
)
def test_a_wrong_setting_is_named(bench, sql, meta, message):
    with pytest.raises(UsageError, match=message):
        bench.trace(sql, rollup=meta)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("delete from orders where id = 11", "1 more than the rows"),
        ("delete from stored where status = 'open'", "2 fewer than the rows"),
        ("update stored set source_keys = [1, 2] where status = 'open'", "not those of the input"),
    ],
)
def test_the_check_holds_counts_against_the_input(change, problem):
    bench, meta = Bench(), {"key": "orders.id"}
    bench.build("stored", TOTALS, rollup=meta)
    arguments = (DuckDBWarehouse(bench.db), Relation("main", "stored"), bench.parse(TOTALS), meta)
    assert check_rollup(*arguments) == []
    bench.db.execute(change)
    assert problem in check_rollup(*arguments)[0]
