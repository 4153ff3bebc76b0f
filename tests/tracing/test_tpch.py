"""All 22 TPC-H queries."""

import re

import pytest

from benchmarks import tpch
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.sql.tracing import trace
from tests.tracing.bench import stored

# Worked out from the queries' text: tables that are read only to find that no row is there.
NEVER_FEEDS = {16: {"supplier"}, 22: {"orders"}}


@pytest.fixture(scope="module")
def data():
    loaded = tpch.load(0.02)
    loaded.db.execute("set threads = 1")
    return loaded


@pytest.mark.parametrize("number", tpch.QUERIES)
def test_traced_and_plain_agree(data, number):
    sql = tpch.QUERIES[number].replace("> 300", "> 250")
    columns, rows = stored(data.db, sql)
    named = {table for table in tpch.KEYS if re.search(rf"(from|join|,) {table}\b", sql)}
    assert rows
    for meaning in ("consulted", "fed"):
        traced = trace(data.parse(sql), data.inputs, tpch.BUILD, meaning=meaning)
        found_columns, found = stored(data.db, traced.sql)
        assert (traced.opaque, found_columns[:-1], [row[:-1] for row in found]) == (None, columns, rows)
        for *values, capsule in found:
            idle = {"orders"} if number == 13 and values[0] == 0 else NEVER_FEEDS.get(number, set())
            expected = named - idle if meaning == "fed" else named
            assert {dataset_of(tag).removeprefix("tpch.") for tag in capsule["src_set"]} == expected
