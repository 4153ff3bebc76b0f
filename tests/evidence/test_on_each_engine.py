"""Checksums, samples and evidence are the same on every engine, and another engine's close is computed again."""

import hashlib
import io
import uuid
from collections import Counter
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest

from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.evidence.listing import list_closes
from breadcrumbs.evidence.verify import open_evidence, verify_evidence
from breadcrumbs.explain import open_workspace
from breadcrumbs.questions.sample import Sample
from breadcrumbs.questions.sides import schema_side
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog import sealed_checksums
from breadcrumbs.state.catalog.sealed_checksums import table_checksum
from tests.evidence.support import members, seal, written
from tests.history.support import make_project
from tests.runs.workshop import Workshop
from tests.warehouse.spark import spark_port, spark_target  # noqa: F401

SALES = {"id": "integer", "shop_id": "integer", "sold": "date", "amount": "decimal(12,2)"}
ROWS = "".join(f"{n},{n % 3},2025-01-{n % 9 + 1:02},{n * n * (-1) ** n / 4:.2f}\n" for n in range(40))
FLOATS = ("0", "-0.0", "1", "0.1", "0.00012345678901234567", "1e-7", "12345678.9", "1e15", "1.5e17", "1e300", "NaN")
VALUES = " union all ".join(
    f"select cast('{number}' as double) as x, cast({n} as bigint) as n, cast({n / 16} as decimal(4, 4)) as part, "
    f"cast({n * 50} as decimal(20, 9)) as fine, {n % 2 == 0} as flag, 'ü{n}:' as word, cast(null as varchar) as nix, "
    f"date '2025-01-{n + 1:02}' as dated, timestamp '2025-03-30 02:30:0{n % 2}.5' as seen"
    for n, number in enumerate((*FLOATS, "-Infinity"))
)
SERVERS = [pytest.param("postgres", marks=pytest.mark.postgres), pytest.param("spark", marks=pytest.mark.spark)]


def closed(project, warehouse, prefix=""):
    shop = Workshop(project, warehouse, prefix)
    shop.source("sales", SALES, ["id"])
    shop.load("sales", 1, "id,shop_id,sold,amount\n" + ROWS)
    shop.model("totals", "select shop_id, sum(amount) as total, count(*) as n from {sales} group by shop_id")
    shop.model("means", "select shop_id, total / n as mean from {totals}")
    shop.model("alike", "select shop_id from {sales}")
    own = "pg_column_size" if warehouse.dialect == "postgres" else "hash"
    shop.model("hashed", f"select {own}(id) as size from {{sales}}")
    seal(shop, name=f"{prefix}shut")
    shop.side = schema_side(open_workspace(project, warehouse), f"{prefix}shut")
    return shop


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("local"))
    with project.warehouse() as warehouse:
        yield closed(project, warehouse)


@pytest.fixture(scope="module", params=SERVERS)
def remote(request, tmp_path_factory):
    folder, prefix = tmp_path_factory.mktemp("remote"), ""
    if request.param == "postgres":
        project = make_project(folder, request.getfixturevalue("postgres").new_database())
    else:
        prefix, target = f"p{uuid.uuid4().hex[:8]}_", spark_target(request.getfixturevalue("spark_port"))
        project = make_project(folder, target, ledger_schema=f"{prefix}ledger")
    with project.warehouse() as warehouse:
        yield closed(project, warehouse, prefix)


def drawn(side, model="src.sales", size=3, seed=7, weight=None, where=None):
    sample = Sample(side, model, size, seed, weight, where)
    rows = [(one.row, [(s["key"], s["line"]) for s in one.sources], one.complete) for one in sample.rows(None)]
    return sample.population, rows, sample.gaps


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_checksum_is_the_same_on_another_engine(local, remote):
    found = []
    for shop in (local, remote):
        shop.warehouse.replace_table(table := Relation(shop.warehouse.ledger_schema, "kinds"), VALUES)
        found.append(table_checksum(shop.warehouse, table)["checksum"])
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "settings", ["set default_order = 'asc'", "set default_order = 'desc'; set default_collation = 'da'"]
)
def test_a_checksum_is_what_the_manual_says_whatever_the_settings(monkeypatch, settings):
    warehouse, buckets = DuckDBWarehouse(duckdb.connect()), [""] * 4096
    warehouse.execute(f"{settings}; create table t as select n % 5000 as n, null as x from range(9000) as r(n)")
    monkeypatch.setattr(sealed_checksums, "ROWS_AT_ONCE", 1000)
    for row in sorted(sha256(f"{len(str(n % 5000))}:{n % 5000}|") for n in range(9000)):
        buckets[int(row[:3], 16)] += row
    expected = sha256('["n", "x"]' + "".join(sha256(bucket) for bucket in buckets if bucket))
    assert table_checksum(warehouse, Relation("main", "t"))["checksum"] == f"sha256:{expected} of n,x"


def test_a_seed_draws_the_same_rows_on_another_engine(local, remote):
    assert drawn(remote.side, size=2, weight="amount") == drawn(local.side, size=2, weight="amount")
    assert drawn(remote.side, "totals", size=1) == drawn(local.side, "totals", size=1)


def test_another_engines_close_is_computed_again_and_what_cannot_be_is_a_gap(local, remote):
    out = written(remote, name=remote.side.schema)
    verdict = verify_evidence(out)
    results = {table.name: table.result for table in verdict.tables if table.name != "means"}
    assert results == {"src.sales": "given", "totals": "same", "alike": "same", "hashed": "unproven"}
    assert verdict.intact and [gap.partition(" is not proven")[0] for gap in verdict.gaps] == ["hashed"]
    with open_evidence(out) as opened, opened.unpacked.workspace() as workspace:
        assert drawn(schema_side(workspace, remote.side.schema), "totals") == drawn(local.side, "totals")


@pytest.mark.postgres
def test_a_quotient_that_duckdb_rounds_is_no_fault_in_a_sample_and_a_real_can_be_compared(tmp_path, postgres):
    project = make_project(tmp_path, postgres.new_database())
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.source("sales", SALES, ["id"])
        shop.load("sales", 1, "id,shop_id,sold,amount\n" + ROWS)
        shop.model("thirds", "select id, amount / 3 as third, cast(amount as real) as rough from {sales}")
        seal(shop)
        with open_evidence(written(shop)) as opened, opened.unpacked.workspace() as workspace:
            gaps = drawn(schema_side(workspace, "shut"), "thirds")[2]
        assert gaps and all("translated" in gap.reason and not gap.differs for gap in gaps)
        shop.load("sales", 1, "id,shop_id,sold,amount\n" + ROWS.replace("25.00", "26.00"))
        assert list_closes(project, warehouse)[0].changes.tables == ["thirds"]


@pytest.mark.postgres
@pytest.mark.parametrize(("sql", "forged"), [("7 / 2", 4), ("cast(3.6 as numeric)", 4), ("cast(10 as numeric) / 4", 3)])
def test_translation_rounds_no_difference_away(tmp_path, postgres, sql, forged):
    project = make_project(tmp_path, postgres.new_database())
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.model("true_one", f"select {sql} as n")
        shop.model("false_one", f"select {sql} * 0 + {forged} as n")
        seal(shop, {"false_one": {"sql": f"select {sql} as n"}})
        results = {table.name: table.result[:4] for table in verify_evidence(written(shop)).tables}
    assert results == {"true_one": "same", "false_one": "unpr"}


def test_the_parquet_files_have_real_types(local):
    [sales] = (content for name, content in members(written(local)).items() if "data/" in name and "sales" in name)
    types = [str(field.type) for field in pq.read_schema(io.BytesIO(sales))]
    assert types[:4] == ["int32", "int32", "date32[day]", "decimal128(12, 2)"]


def test_a_sample_has_its_population_and_each_rows_file_and_line_in_a_zip_too(local):
    population, rows, gaps = drawn(local.side, where="shop_id = 1", size=50)
    amounts = [Decimal(line.split(",")[3]) for line in ROWS.splitlines()[1::3]]
    assert (population.count, population.total, gaps) == (13, sum(amounts), [])
    assert {row["id"]: sources for row, sources, _ in rows} == {n: [({"id": n}, n + 2)] for n in range(1, 40, 3)}
    assert drawn(local.side, seed=8) != drawn(local.side) == drawn(local.side)
    with open_evidence(written(local)) as opened, opened.unpacked.workspace() as workspace:
        for model in ("src.sales", "means", "alike"):
            assert drawn(schema_side(workspace, "shut"), model) == drawn(local.side, model)


def test_all_source_rows_are_listed_however_many(local, monkeypatch):
    monkeypatch.setattr("breadcrumbs.questions.sample.MOST_ROWS", 2)
    assert len(drawn(local.side, "totals", size=1, where="shop_id = 2")[1][0][1]) == 13


def test_equal_rows_are_each_drawn_once_with_the_sources_of_all(local):
    _, rows, _ = drawn(local.side, "alike", size=20, where="shop_id = 2")
    assert [[key["id"] for key, _ in sources] for _, sources, _ in rows] == [list(range(2, 40, 3))] * 13


def test_a_weighted_draw_is_in_proportion_whatever_the_sign(local):
    among = "id in (0, 10, 21, 30)"  # 0, 25, -110.25 and 225
    samples = (Sample(local.side, "src.sales", 1, seed, "amount", among) for seed in range(80))
    counts = Counter(sample._drawn[0][0]["id"] for sample in samples)
    assert counts[0] == 0 and all(abs(counts[n] - 80 * n * n / 1441) < 10 for n in (10, 21, 30))
    assert drawn(local.side, weight="amount", where=among)[0].weightless == 1


@pytest.mark.parametrize(
    ("asked", "said"),
    [({"size": 0}, "from 1 to"), ({"weight": "sold"}, "of numbers"), ({"weight": "amont"}, "Did you mean amount")],
)
def test_a_sample_that_cannot_be_drawn(local, asked, said):
    with pytest.raises(UsageError, match=said):
        drawn(local.side, **asked)
