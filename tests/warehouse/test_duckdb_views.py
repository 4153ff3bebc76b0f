"""DuckDB's views are printed once each, and the list still shows every change by any connection."""

import duckdb

from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse


def test_the_list_of_views_follows_every_change():
    with duckdb.connect() as ours, ours.cursor() as other, ours.cursor() as slow:
        warehouse = DuckDBWarehouse(ours)
        for connection, statement in (
            (ours, "select 1"),
            (ours, "create view a as select 1"),
            (other, "create or replace view a as select 2"),
            (other, "create view b as select 3"),
            (other, "alter view a rename to c; alter view b rename to a; alter view c rename to b"),
            (slow, "begin; create view early as select 4"),
            (other, "create view late as select 5"),
            (slow, "commit"),
            (ours, "begin; create or replace view late as select 6"),
            (ours, "rollback"),
            (other, "drop view a; create view a as select 7"),
            (other, "drop view a"),
        ):
            connection.execute(statement)
            every = ours.execute("select view_name, sql from duckdb_views() where not internal").fetchall()
            assert {view.name: sql for view, sql in warehouse.dependents.views().items()} == dict(every), statement


def test_a_view_is_printed_once(monkeypatch):
    with duckdb.connect() as connection:
        warehouse, rows = DuckDBWarehouse(connection), []
        connection.execute("create view a as select 1")
        warehouse.dependents.views()
        connection.execute("create view b as select 2")
        run = warehouse.run
        monkeypatch.setattr(warehouse, "run", lambda sql: (rows.extend(found := run(sql)), found)[1])
        warehouse.dependents.views()
        assert [row["view_name"] for row in rows if row["sql"]] == ["b"]
