import duckdb
import pytest

from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.catalog.checksums import as_texts, from_text
from breadcrumbs.state.catalog.sealed_checksums import table_checksum, table_fault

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
    what = "columns" if "rename" in statement else "values"
    assert fault_after(statement) == f"was changed: it still has 3 rows, but their {what} differ"


def test_another_type_that_prints_the_same_is_found(fault_after):
    assert "another type" in fault_after("alter table main.t alter b type integer")


def test_a_dropped_table_is_gone(fault_after):
    assert fault_after("drop table main.t") == "is gone"


def test_infinite_instants_are_told_apart_and_come_back_from_their_texts():
    column, checksums = Column("until", "TIMESTAMP WITH TIME ZONE"), set()
    with duckdb.connect() as connection:
        warehouse = DuckDBWarehouse(connection)
        again = f"select {from_text(column)} from (select {as_texts(warehouse, [column])[0]} as until from main.t)"
        for value in ("null", "'infinity'", "'-infinity'", "'2025-01-01 10:00:00+02'"):
            warehouse.execute(f"create or replace table main.t as select cast({value} as timestamptz) as until")
            checksums.add(table_checksum(warehouse, TABLE)["checksum"])
            assert warehouse.value(f"select until is not distinct from ({again}) from main.t")
    assert len(checksums) == 4
