"""No answer may depend on how a server is set up. The tests' own is in Asia/Tokyo."""

import datetime as dt

import pytest

from breadcrumbs.engines.duckdb.locked_down import locked_down
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.evidence.parquet import columns_in, scan_of, write_parquet
from breadcrumbs.runs.sources import observe
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.sealed_checksums import rows_checksum, table_checksum
from tests.history.support import make_project
from tests.questions.studio import Studio

pytestmark = pytest.mark.postgres

TABLE = Relation("public", "t")
OTHER_SETTINGS = ("timezone = 'America/Lima'", "intervalstyle = iso_8601", "bytea_output = escape")


@pytest.fixture
def project(postgres, tmp_path):
    return make_project(tmp_path, postgres.new_database())


@pytest.fixture
def shop(project):
    with project.warehouse() as warehouse:
        yield Studio(project, warehouse)


def sealed_text_checksum(warehouse, folder):
    columns = warehouse.describe(TABLE)
    write_parquet(warehouse, warehouse.name(TABLE), columns, path := folder / "sealed.parquet")
    with locked_down(folder, [path], None, {}, 60) as elsewhere:
        _, checksum = rows_checksum(elsewhere, scan_of(path), columns_in(elsewhere, path))
    return f"{checksum} of {','.join(column.name for column in columns)}"


def test_a_patch_and_an_explanation_take_the_time_zone_that_dbt_gets(shop):
    shop.source("sale", {"id": "integer", "sold": "timestamp", "n": "integer"}, ["id"])
    shop.model("daily", "select (sold at time zone 'UTC')::date as d, sum(n) as n from {sale} group by 1", key="d")
    shop.load("sale", 1, "id,sold,n\n1,2025-01-01 20:00:00,1\n2,2025-01-02 03:00:00,2")
    with shop.warehouse.settings.as_dbt(shop.project):
        shop.run()
    shop.load("sale", 2, "id,sold,n\n1,2025-01-01 20:00:00,5\n2,2025-01-02 03:00:00,2")
    assert shop.actions() == {"daily": "patched"}
    assert shop.warehouse.run("select d, n from now.daily") == [{"d": dt.date(2025, 1, 2), "n": 7}]
    assert shop.explain("daily", "n")["source_cells"]["count"] == 2


def test_a_sources_own_knowledge_times_are_read_in_utc(shop):
    table = shop.observed("price")
    columns = {"valid_from": "since", "valid_to": "until", "known_from": "noted", "known_to": "dropped"}
    shop.data["sources"]["price"]["meta"] = {"breadcrumbs": {"history": columns}}
    shop.model("priced", "select * from {price}")
    shop.warehouse.run(
        f"create schema src; create table {table} (n int, since date, until date, noted timestamptz, "
        f"dropped timestamptz(0)); insert into {table} values (2, '2025-01-01', null, '2025-01-02 10:00Z', null), "
        "(1, '2025-01-01', null, '2025-01-01Z', '2025-01-02 10:00Z')"
    )
    node = shop.project.manifest.nodes["price"]
    rows = observe.rows_of(node, shop.warehouse.describe(node.relation), shop.cut, dt.datetime(2025, 1, 2, 11))
    assert [row["n"] for row in shop.warehouse.query(rows)] == [2]


def test_a_seal_holds_whatever_the_servers_settings(project, tmp_path):
    values = "tstzrange('2025-01-01Z', null), interval '1 day', 'é'::bytea as b, point(0.1::float8 + 0.2, 0)"
    with project.warehouse() as warehouse:
        warehouse.run(f"create table t as select {values}")
        sealed = table_checksum(warehouse, TABLE)
        for setting in (*OTHER_SETTINGS, "extra_float_digits = 0"):
            warehouse.run(f"alter database {project.connection['dbname']} set {setting}")
    with project.warehouse() as warehouse, warehouse.settings.as_dbt(project):
        assert table_checksum(warehouse, TABLE) == sealed
        assert sealed_text_checksum(warehouse, tmp_path) == sealed["checksum"]
        assert warehouse.first_column("show timezone") == ["America/Lima"]


def test_a_change_that_the_server_would_not_print_is_noticed(shop):
    table = shop.observed("rate")
    shop.model("rated", "select x from {rate}")
    shop.warehouse.run(f"create schema src; create table {table} as select 0.3::float8 as x")
    shop.warehouse.run("set extra_float_digits = 0")
    shop.run()
    shop.warehouse.run(f"update {table} set x = 0.1::float8 + 0.2")
    assert shop.actions() == {"rated": "rebuilt"}


def test_dates_that_python_lacks_are_read_and_sealed(shop):
    warehouse = shop.warehouse
    values = "'infinity'::timestamptz as a, '-infinity'::date as b, '0044-03-15 BC'::timestamp as c, '24:00'::time as d"
    warehouse.run(f"create table t as select {values}")
    assert list(warehouse.run("table t")[0].values()) == ["infinity", "-infinity", "0044-03-15 00:00:00 BC", "24:00:00"]
    sealed = table_checksum(warehouse, TABLE)
    warehouse.run("update t set a = '-infinity'")
    assert table_checksum(warehouse, TABLE) != sealed


@pytest.mark.parametrize("ordinary", [0, 1])
def test_a_data_frame_never_gets_such_a_date_as_text(shop, ordinary):
    shop.warehouse.run(
        f"create table t as select 'infinity'::date as d union all (select current_date limit {ordinary})"
    )
    with pytest.raises(EngineError, match="infinity"):
        shop.warehouse.read_frame("select * from t")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_in_utf8_is_refused(postgres, project, tmp_path, encoding):
    name = f"{project.connection['dbname']}_other"
    postgres.as_admin(
        f"create database {name} owner team encoding {encoding} locale_provider libc locale 'C' template template0"
    )
    with (
        pytest.raises(UsageError, match=encoding),
        make_project(tmp_path, project.connection | {"dbname": name}).warehouse(),
    ):
        pass
