"""A source with its own SCD2 columns is read as it stood at the end of the cut's day."""

import datetime as dt

import pytest

from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.runs.sources import observe
from tests.support import Folder

FIVETRAN = [
    (1, 100, "2025-01-01 08:00:00.123", "2025-01-31 13:59:59.999"),
    (1, 150, "2025-01-31 14:00:00", "9999-12-31 23:59:59.999"),
    (2, 200, "2025-01-01 08:00:00", "2025-01-31 23:59:59.999"),
    (2, 250, "2025-02-01 00:00:00", "9999-12-31 23:59:59.999"),
    (3, 300, "2025-01-01 00:00:00", "2025-01-31 17:00:00.499"),  # deleted that day
    (4, 400, "2025-01-01 08:00:00", "2025-01-31 23:59:59.499"),
    (4, 450, "2025-01-31 23:59:59.500", None),
    (5, 500, "2025-01-01 08:00:00", "2025-01-30 23:59:59.999"),
    (5, 550, "2025-01-31 00:00:00", "2025-01-31 23:59:59"),
    (6, 600, "2025-01-01 08:00:00", "2025-01-31 00:00:00"),
]
DAYS = [(1, 100, "2025-01-01", "2025-01-30"), (1, 150, "2025-01-31", "2025-01-31"), (1, 175, "2025-02-01", None)]
HALF_OPEN = [
    (1, 100, "2025-01-01 00:00:00", "2025-01-31 23:59:59.999"),
    (1, 150, "2025-01-31 23:59:59.999", "2025-02-01 00:00:00"),
    (1, 175, "2025-02-01 00:00:00", None),
]
OFFSETS = [
    (1, 100, "2025-01-01T00:00:00Z", "2025-02-01T03:00:00+09:00"),
    (1, 150, "2025-02-01T03:00:00+09:00", "2025-01-31T20:00:00-05:00"),
    (1, 175, "2025-01-31T20:00:00-05:00", ""),
]
INSTANTS = ("timestamp", "timestamptz", "varchar")
CASES = [
    *((FIVETRAN, kind, "inclusive", [150, 200, 450, 550]) for kind in INSTANTS),
    *((DAYS, kind, "inclusive", [150]) for kind in ("date", "timestamp", "varchar")),
    *((HALF_OPEN, kind, "exclusive", [150]) for kind in INSTANTS),
    (HALF_OPEN, "date", "exclusive", [150]),
    (OFFSETS, "varchar", "exclusive", [150]),
]
ENGINES = [
    "shop",
    pytest.param("postgres_shop", marks=pytest.mark.postgres),
    pytest.param("delta_shop", marks=[pytest.mark.spark, pytest.mark.soak]),
]


def declare(shop, versions, kind, **history):
    def typed(text):
        zone = "+00:00" if kind == "timestamptz" else ""
        return f"cast({'null' if text is None else repr(text + zone)} as {kind})"

    table = shop.observed("price")
    shop.data["sources"]["price"]["meta"] = {
        "breadcrumbs": {"history": {"valid_from": "since", "valid_to": "until", **history}}
    }
    shop.model("priced", "select id, amount from {price}")
    shop.cut = dt.date(2025, 1, 31)
    values = ", ".join(f"({key}, {amount}, {typed(start)}, {typed(end)})" for key, amount, start, end in versions)
    shop.warehouse.execute(f"create schema if not exists {shop.prefix}src")
    shop.warehouse.execute(f"drop table if exists {table} {'cascade' * (shop.warehouse.dialect == 'postgres')}")
    shop.warehouse.execute(f"create table {table} as select * from (values {values}) as v (id, amount, since, until)")


def amounts(shop):
    shop.run()
    return [row["amount"] for row in shop.warehouse.query(f"select amount from {shop.prefix}now.priced order by 1")]


@pytest.mark.parametrize("engine", ENGINES)
def test_the_rows_are_those_at_the_end_of_the_day_in_utc_whatever_the_type(engine, request):
    shop = request.getfixturevalue(engine)
    if engine == "shop":
        shop.warehouse.run("set TimeZone = 'Asia/Tokyo'")  # as the PostgreSQL server has
    for versions, kind, end, due in CASES:
        declare(shop, versions, kind, end=end, key="id")
        assert (kind, end, amounts(shop)) == (kind, end, due)


def test_versions_that_overlap_at_the_cut_are_an_error_only_under_a_key(shop):
    versions = [(987, 100, "2025-01-01", "2025-01-31"), (987, 150, "2025-01-31", None)]
    declare(shop, versions, "date", end="inclusive")
    assert amounts(shop) == [100, 150]
    declare(shop, versions, "date", end="inclusive", key=["ID"])
    with pytest.raises(
        BreadcrumbsError, match=r"src.price has versions that overlap.*1 value of its key \(id\)"
    ) as said:
        shop.run()
    assert "987" not in str(said.value)
    shop.cut = dt.date(2025, 2, 1)
    assert amounts(shop) == [150]


@pytest.mark.parametrize(
    "name, arguments, config, is_key",
    [
        ("unique_combination_of_columns", {"combination_of_columns": ["id", "since"]}, {}, True),
        ("unique", {"column_name": "id"}, {"where": "until is null"}, True),
        ("unique", {"column_name": "id"}, {"where": "amount > 120"}, False),
        ("unique", {"column_name": "id"}, {"severity": "warn"}, False),
        ("unique", {"column_name": "since"}, {}, False),
    ],
)
def test_a_unique_test_gives_the_key(shop, name, arguments, config, is_key):
    shop.data["nodes"]["test"] = {
        "resource_type": "test",
        "unique_id": "test",
        "depends_on": {"nodes": ["price"]},
        "test_metadata": {"name": name, "kwargs": arguments},
        "config": config,
    }
    declare(shop, [(1, 100, "2025-01-01", "2025-03-01"), (1, 150, "2025-01-20", None)], "date")
    node = shop.project.manifest.nodes["price"]
    columns = shop.warehouse.describe(node.relation)
    asked = (shop.warehouse, node, observe.rows_of(node, columns, shop.cut, None), columns)
    if is_key:
        with pytest.raises(BreadcrumbsError, match="overlap"):
            observe.fingerprint(*asked)
    else:
        assert observe.fingerprint(*asked)[1] == 2


def test_a_misspelt_column_is_named_with_its_source(shop):
    declare(shop, DAYS, "date", valid_to="untill")
    with pytest.raises(UsageError, match=r"history of src.price: There is no column 'untill'. Did you mean until"):
        shop.run()


def test_a_replay_reads_one_version_of_each_key_or_says_that_they_overlap(tmp_path):
    history = {"valid_from": "since", "valid_to": "until", "end": "inclusive"}
    key = {"name": "id", "data_tests": [{"unique": {"config": {"where": "until is null"}}}]}
    table = {"name": "price", "config": {"meta": {"breadcrumbs": {"history": history}}}, "columns": [key]}
    files = {
        "breadcrumbs.yml": {},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [table]}]},
        "models/total.sql": "{{ config(materialized='table') }} select sum(n) as n from {{ source('raw', 'price') }}",
    }
    folder = Folder.new(tmp_path, files)
    folder.execute(
        "create schema raw",
        "create table raw.price (id int, n int, since timestamp, until timestamp)",
        "insert into raw.price values (1, 100, '2025-01-01', '2025-01-31 13:59:59.999'), "
        "(1, 150, '2025-01-31 14:00', null), (2, 200, '2025-01-01', null)",
    )
    folder.cli("replay", "--cut", "2025-01-31", "--schema", "january")
    assert folder.value("select n from january.total") == 350
    folder.execute("update raw.price set until = '2025-02-03' where n = 100")
    for command in (["replay", "--schema", "january"], ["run"]):
        said = folder.cli(*command, "--cut", "2025-01-31", expect=1)
        assert (said.out + said.err).count("raw.price has versions that overlap") == 1
