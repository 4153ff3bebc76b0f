import duckdb
import pytest

from breadcrumbs.catalog.checksums import table_checksum, table_fault
from breadcrumbs.sqltext import Relation
from breadcrumbs.warehouse.duckdb_engine import DuckDBWarehouse

TABLE = Relation("main", "t")
SEALED = "('4', '56'), ('a', null), ('a', null)"


@pytest.fixture
def fault_after():
    with duckdb.connect() as connection:
        warehouse = DuckDBWarehouse(connection)
        warehouse.execute(f"create table main.t as select * from (values {SEALED}) v(a, b)")
        entry = table_checksum(warehouse, TABLE)

        def fault(statement):
            warehouse.execute(statement)
            return table_fault(warehouse, TABLE, entry)

        yield fault


def test_the_order_of_rows_does_not_count(fault_after):
    assert fault_after("create or replace table main.t as select * from main.t order by a desc") is None


@pytest.mark.parametrize(
    "statement",
    [
        "update main.t set a = '45', b = '6' where a = '4'",
        "update main.t set b = '' where b is null",
        "update main.t set b = '-' where b is null",
        "update main.t set a = 'b' where b is null",
        "alter table main.t rename column b to c",
    ],
)
def test_a_change_that_keeps_the_count_is_found(fault_after, statement):
    assert fault_after(statement) == "was changed: 3 rows now, 3 when sealed"


def test_another_type_that_prints_the_same_is_found(fault_after):
    assert "another type" in fault_after("alter table main.t alter b type integer")


def test_a_dropped_table_is_gone(fault_after):
    assert fault_after("drop table main.t") == "is gone"
