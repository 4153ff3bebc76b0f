"""Each filter is run on a few values in DuckDB."""

import duckdb
import pytest

from breadcrumbs.errors import UsageError
from breadcrumbs.explorer.filters import condition
from breadcrumbs.sql.text import Column

VALUES = {
    "INTEGER": ["5", "1000", "1500", "-7"],
    "DECIMAL(38,12)": ["0.000000000001", "12345678901234567890.5"],
    "FLOAT": ["0.1", "2"],
    "VARCHAR": ["Oslo", "a ", "", "<b>", "O'Neill", "null", "50%"],
    "BOOLEAN": ["true", "false"],
    "TIME": ["08:00:00", "14:30:05"],
    "INTERVAL": ["5 days", "10 days"],
    "UUID": ["abcdef00-0000-0000-0000-000000000000"],
    "DATE": ["2025-09-30", "2025-10-01"],
    "TIMESTAMP": ["2025-09-30 14:30:00", "2025-10-01 00:00:00.25"],
}


@pytest.mark.parametrize(
    ("kind", "typed", "places"),
    [
        ("INTEGER", "> 1,000", [2]),
        ("INTEGER", "1,500", [2]),
        ("INTEGER", " != 5 ", [1, 2, 3]),
        ("INTEGER", "<> 5", [1, 2, 3]),
        ("INTEGER", "≥ 1\N{NO-BREAK SPACE}000", [1, 2]),
        ("INTEGER", "=\N{MINUS SIGN}7", [3]),
        ("INTEGER", "==1e3", [1]),
        ("INTEGER", "< 5.4", [0, 3]),
        ("INTEGER", "< 1e60", [0, 1, 2, 3]),
        ("INTEGER", "= NULL", [4]),
        ("INTEGER", "is not null", [0, 1, 2, 3]),
        ("DECIMAL(38,12)", "=0.000000000001", [0]),
        ("DECIMAL(38,12)", "> 12,345,678,901,234,567,890.4", [1]),
        ("FLOAT", "=0.1", [0]),
        ("VARCHAR", "osl ", [0]),
        ("VARCHAR", "= Oslo ", [0]),
        ("VARCHAR", "='a '", [1]),
        ("VARCHAR", "=''", [2]),
        ("VARCHAR", '"<b"', [3]),
        ("VARCHAR", "'n", [4]),
        ("VARCHAR", "null", [5]),
        ("VARCHAR", "%", [6]),
        ("BOOLEAN", "Yes", [0]),
        ("TIME", "> 9:00", [1]),
        ("TIME", "= 14:30", [1]),
        ("INTERVAL", "> 1 week", [1]),
        ("UUID", "= ABCDEF00-0000-0000-0000-000000000000", [0]),
        ("DATE", "2025-09", [0]),
        ("DATE", "<= 2025-09", [0]),
        ("DATE", "> 2025-09-30", [1]),
        ("TIMESTAMP", "= 2025-09-30", [0]),
        ("TIMESTAMP", "> 2025-09-30T14:30", [1]),
        ("TIMESTAMP", "= 2025-10-01 00:00:00.250", [1]),
    ],
)
def test_a_filter_lets_through_what_was_meant(kind, typed, places):
    rows = f"select unnest(?)::{kind} as c, unnest(range({len(VALUES[kind]) + 1})) as place"
    found = duckdb.execute(f"select place from ({rows}) where {condition(Column('c', kind), typed)}", [VALUES[kind]])
    assert [place for (place,) in found.fetchall()] == places


@pytest.mark.parametrize(
    ("kind", "typed"),
    [
        *(("INTEGER", typed) for typed in ("> 1,5", "> 0,500", "five", ">", "> 5 and < 9", "= 1.000,50")),
        *(("DATE", typed) for typed in ("> 30/09/2025", "30.09.2025", "= 2025-02-30", "> 2025-9-1", "Sept")),
        *(("DATE", typed) for typed in ("2025-9-1", "2025.09.30")),
        ("TIME", "> 2pm"),
        ("INTERVAL", "> 5"),
        ("INTEGER[]", "> [9]"),
        ("BOOLEAN", "maybe"),
        ("VARCHAR", "!="),
    ],
)
def test_a_filter_that_cannot_be_read_is_refused_by_its_columns_name(kind, typed):
    with pytest.raises(UsageError, match=r"^amount"):
        condition(Column("amount", kind), typed)
