"""The example on both engines: equal rows, tags and hashes. It needs a server that has not had the example before."""

import pytest

from breadcrumb_assets import example
from tests.support import Folder

pytestmark = pytest.mark.spark


def contents(folder):
    with folder.project.warehouse(read_only=True) as warehouse:
        tables = {n.name: warehouse.query(f"select * from {n.relation}") for n in folder.project.manifest.built}
    return {name: sorted(map(comparable, rows), key=repr) for name, rows in tables.items()}


def comparable(row):
    trace = row.pop("trace", None) or {}
    values = [float(value) if type(value).__name__ == "Decimal" else value for value in row.values()]
    return (*values, trace.get("src_set"), trace.get("prov_hash"))


def test_the_example_gives_the_same_rows_and_capsules_on_spark(spark_port, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_THRIFT_HOST", "127.0.0.1")
    monkeypatch.setenv("SPARK_THRIFT_PORT", str(spark_port))
    example.write_example(tmp_path / "example", 1_000)
    duck, spark = (Folder(tmp_path / "example", target) for target in ("duckdb", "spark"))
    counts = [
        sorted((d["tag"], d["source"], d["good"], d["quarantined"]) for d in folder.json("run", "--full")["deliveries"])
        for folder in (duck, spark)
    ]
    assert counts[0] == counts[1] != []
    expected, found = contents(duck), contents(spark)
    assert expected["revenue_by_country"][0][-2]
    for model, rows in expected.items():
        assert found[model] == rows, model
