"""Tracing never changes rows, names, types or order. DuckDB, on tables without hidden columns, is the judge."""

from dataclasses import replace

import pytest

from breadcrumbs.sql.steps import plain_sql, to_sql
from tests.tracing.bench import bag, cases, stored

CASES = cases()


@pytest.mark.parametrize("name", CASES)
def test_every_form_of_a_query_gives_its_rows(bench, name):
    sql = CASES[name]
    query = bench.parse(sql)
    assert query.opaque is None
    columns, rows = stored(bench.bare, sql)
    assert list(query.columns) == [name for name, _ in columns]
    same = (
        (lambda found: found == rows) if name.startswith("windows.ordered") else (lambda found: bag(found) == bag(rows))
    )

    for form in (plain_sql(query), to_sql(query.output, "duckdb")):
        found_columns, found = stored(bench.db, form)
        assert found_columns == columns
        assert same(found)

    unsure = {table: replace(provenance, certain=False) for table, provenance in bench.inputs.items()}
    for options in ({}, {"meaning": "fed"}, {"inputs": unsure}):
        found_columns, found = stored(bench.db, bench.trace(sql, **options).sql)
        assert found_columns[:-1] == columns
        assert found_columns[-1] == bench.db.execute("describe select trace from web").fetchall()[0][:2]
        assert same([row[:-1] for row in found])
