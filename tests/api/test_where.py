import duckdb
import pytest

from breadcrumbs.errors import UsageError
from breadcrumbs.mcp.where import plain_where

COLUMNS, DIALECTS = ["id", "Day", "name", "email"], ["duckdb", "postgres", "spark", "databricks"]
ROWS = "(values (1, date '2025-09-01', 'it''s'), (2, date '2025-10-01', 'a\\'), (null, null, '--')) t(id, day, name)"


@pytest.mark.parametrize(
    "where",
    [
        "id = 1 -- or true",
        "ID in (1, 3) or not (\"name\" like 'a%')",
        "day >= date '2025-10-01' and day < '2026-01-01'::date",
        "name = 'it''s'",
        "name = 'a\\' or name = ' or true --'",
        "id is null",
        "id is not distinct from 2",
        "coalesce(id, 0) * 2 between -1 and round(2.4)",
        "cast(id as decimal(9, 2)) <> 1 and upper(name) ilike 'A%'",
    ],
)
def test_a_plain_predicate_chooses_the_rows_that_its_text_does(where):
    written = plain_where(where, COLUMNS, ["email"], "duckdb")
    expected, found = (duckdb.sql(f"from {ROWS} where {one}").fetchall() for one in (where, written))
    assert found == expected and 0 < len(found) < 3


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "where",
    [
        "email = 'a'",
        "upper(EMAIL) like 'A%'",
        "id in (select id from other)",
        "exists (select 1)",
        "id in other",
        "cast(lines as varchar) like '%a%'",
        "lines.email = 'a'",
        "name.upper() = 'A'",
        "trace is null",
        "rowid = 1",
        "#4 = 'a'",
        "columns('e.*') = 'a'",
        "count(*) = 1",
        "name = getenv('HOME')",
        "name = current_setting('search_path')",
        "name = current_user",
        "name = read_text('profiles.yml')",
        "cast('pg_authid' as regclass) is null",
        "id = 1; drop table lines",
        "true) union select email from lines where (true",
        "id = $1",
        "",
        "id = 1 or " * 300 + "true",
    ],
    ids=lambda where: where[:30],
)
def test_anything_else_is_refused(where, dialect):
    with pytest.raises(UsageError):
        plain_where(where, COLUMNS, ["email"], dialect)


@pytest.mark.parametrize("dialect", ["spark", "databricks"])
def test_spark_is_not_asked_to_fill_in_a_variable(dialect):
    with pytest.raises(UsageError):
        plain_where("name = '${env:HOME}'", COLUMNS, [], dialect)
