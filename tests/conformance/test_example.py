"""The example on Delta, with its files in a bucket. It needs a server that has not had the example before."""

import shutil

import pytest

from breadcrumb_assets import example
from tests.s3 import new_bucket, s3  # noqa: F401
from tests.shipping.manual import ON_ANY_ENGINE, run_page
from tests.support import Folder

pytestmark = [pytest.mark.spark, pytest.mark.soak]


@pytest.fixture(scope="module")
def folder(spark_port, s3, tmp_path_factory):  # noqa: F811
    directory, bucket = tmp_path_factory.mktemp("example") / "demo", new_bucket()
    example.write_example(directory, 1_000)
    bucket.system.put(str(directory / "landing"), f"{bucket.name}/landing", recursive=True, batch_size=1)
    with (directory / "breadcrumbs.yml").open("a") as settings:
        settings.write(f"landing: {bucket.url}/landing\nkept: {bucket.url}/kept\nsettle_seconds: 0\n")
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("SPARK_THRIFT_HOST", "127.0.0.1")
        patched.setenv("SPARK_THRIFT_PORT", str(spark_port))
        patched.setenv("SPARK_FILE_FORMAT", "delta")
        patched.setenv("BREADCRUMBS_KEY", "the same in every container")
        example.play_loader(Folder(directory, "spark").project)
        yield directory


@pytest.fixture(scope="module")
def first_runs(folder):
    return {target: Folder(folder, target).json("run") for target in ("duckdb", "spark")}


def contents(folder):
    with folder.project.warehouse(read_only=True) as warehouse:
        tables = {n.name: warehouse.query(f"select * from {n.relation}") for n in folder.project.manifest.built}
    return {name: sorted(map(comparable, rows), key=repr) for name, rows in tables.items()}


def comparable(row):
    trace = row.pop("trace", None) or {}
    values = [float(value) if type(value).__name__ == "Decimal" else value for value in row.values()]
    return (*values, trace.get("src_set"), trace.get("prov_hash"))


def test_it_gives_the_rows_and_capsules_that_duckdb_gives(folder, first_runs):
    counts = [
        sorted((d["tag"], d["source"], d["good"], d["quarantined"]) for d in report["deliveries"])
        for report in first_runs.values()
    ]
    assert counts[0] == counts[1] != []
    expected, found = (contents(Folder(folder, target)) for target in first_runs)
    assert expected["revenue_by_country"][0][-2]
    for model, rows in expected.items():
        assert found[model] == rows, model


def test_a_new_container_finds_nothing_to_load_or_build(folder, first_runs, tmp_path):
    left_behind = shutil.ignore_patterns(".breadcrumbs", "landing", "target", "*.duckdb")
    report = Folder(shutil.copytree(folder, tmp_path / "new", ignore=left_behind), "spark").json("run")
    assert report["deliveries"] == []
    assert {model["action"] for model in report["models"]} == {"skipped"}


def test_the_guides(folder, first_runs, monkeypatch):
    monkeypatch.setenv("DBT_TARGET", "spark")
    for page in ON_ANY_ENGINE:
        run_page(page, folder, same_output=False)
