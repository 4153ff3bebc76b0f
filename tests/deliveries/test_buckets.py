"""Landing, kept files and staging on a real S3 server, from folders that share nothing."""

import itertools
import shutil

import pyarrow as pa
import pytest

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import LENIENT, Sandbox
from breadcrumbs.deliveries.files import remote
from breadcrumbs.deliveries.reconcile import _altered_copies
from breadcrumbs.deliveries.removal.erasure import erase
from breadcrumbs.engines.spark.engine import SparkWarehouse
from breadcrumbs.errors import BreadcrumbsError
from tests.history.support import make_project, open_box
from tests.s3 import bucket, s3  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
def container(bucket, tmp_path):  # noqa: F811
    """Each call gives a new folder on the same warehouse and bucket, and throws the last one away."""
    places, numbers = {name: f"{bucket.url}/{name}" for name in ("landing", "kept")}, itertools.count()
    with open_box(tmp_path / "warehouse") as shared:

        def start(**terms):
            shutil.rmtree(tmp_path / "runs", ignore_errors=True)
            project = make_project(tmp_path / "runs" / str(next(numbers)), **places)
            shared.warehouse.secrets = project.secrets  # as its own connection would have
            return Sandbox(project, shared.warehouse).declare(**{**LENIENT, **terms})

        yield start


@pytest.fixture
def downloads(monkeypatch):
    names, download = [], remote.Bucket.download
    monkeypatch.setattr(remote.Bucket, "download", lambda *given: (names.append(given[1]), download(*given))[1])
    return names


def tags(box):
    return [done.tag.partition("@")[2] for done in box.load_pending()]


def test_a_new_container_downloads_only_what_is_new(container, bucket, downloads, tmp_path):  # noqa: F811
    (parts := tmp_path / "parts").mkdir()
    (parts / "a.csv").write_text("k,v\na,1")
    container().deliver(1, parts, rows=1)
    assert container().deliver(1, "k,v\na,2") == f"{bucket.url}/landing/src.item/2025-01-01__0002__items.csv"
    assert tags(container()) == ["2025-01-01#1", "2025-01-01#2"]
    downloads.clear()
    bucket.put("landing/src.item/é 2025-01-02.csv", "k,v\na,3")
    assert tags(container()) == ["2025-01-02#1"] and tags(box := container()) == []
    assert (downloads, box.rows()) == (["src.item/é 2025-01-02.csv"], [("a", "3")])


def test_a_delivery_is_seen_past_the_first_page_of_a_listing(container, bucket):  # noqa: F811
    bucket.system.pipe({f"{bucket.name}/landing/src.item/_{n}": b"x" for n in range(1010)})
    bucket.put("landing/src.item/z_2025-01-01.csv", "k,v\na,1")
    assert tags(container()) == ["2025-01-01#1"]


def test_a_half_finished_upload_waits(container, bucket):  # noqa: F811
    place = {"Bucket": bucket.name, "Key": "landing/src.item/2025-01-01.csv"}
    place["UploadId"] = bucket.system.call_s3("create_multipart_upload", **place)["UploadId"]
    part = bucket.system.call_s3("upload_part", **place, PartNumber=1, Body=b"k,v\na,1\n")
    bucket.put("landing/src.item/2025-01-02/a.csv", "k,v\na,2")
    assert tags(container(marker="_SUCCESS")) == []
    whole = {"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
    bucket.system.call_s3("complete_multipart_upload", **place, MultipartUpload=whole)
    bucket.put("landing/src.item/2025-01-02/_SUCCESS", "")
    assert tags(container(marker="_SUCCESS")) == ["2025-01-01#1", "2025-01-02#1"]


def test_an_overwritten_object_is_a_correction_even_while_it_is_downloaded(container, bucket, monkeypatch):  # noqa: F811
    name, download = "landing/src.item/2025-01-01.csv", remote.Bucket.download
    bucket.put(name, "k,v\na,1")
    assert tags(container()) == ["2025-01-01#1"]
    bucket.put(name, "k,v\na,2")
    with monkeypatch.context() as patched:
        patched.setattr(remote.Bucket, "download", lambda *given: (download(*given), bucket.put(name, "k,v\na,3"))[0])
        assert tags(container()) == []
    assert tags(box := container()) == ["2025-01-01#2"] and box.rows() == [("a", "3")]


def test_the_same_bytes_under_another_name_are_downloaded_once(container, bucket, downloads):  # noqa: F811
    for name in ("2025-01-01.csv", "again_2025-01-01.csv"):
        bucket.put(f"landing/src.item/{name}", "k,v\na,1")
    assert [tags(container()), tags(container()), len(downloads)] == [["2025-01-01#1"], [], 2]


def test_a_refused_login_or_a_missing_bucket_is_no_empty_folder(container, bucket, tmp_path):  # noqa: F811
    box = container()
    elsewhere = make_project(tmp_path / "typo", landing="s3://no-such-bucket/landing")
    with pytest.raises(BreadcrumbsError, match="no-such-bucket"):
        Sandbox(elsewhere, box.warehouse).declare().load_pending()
    with bucket.logged_in_with("a-wrong-secret"), pytest.raises(BreadcrumbsError, match="cannot be used") as refusal:
        box.load_pending()
    assert "a-wrong-secret" not in str(refusal.value)


def test_kept_files_serve_every_later_container(container, bucket):  # noqa: F811
    first, second = container().load(1, "k,v\na,1\nzebulon,1"), container().load(2, "k,v\nzebulon,1\na,1")
    container().decide("withdraw", first.tag)
    box = container()
    assert box.tuples("select k, line from src.item__scd2 where known_to is null order by k") == [
        ("a", 3),
        ("zebulon", 2),
    ]
    unreached = erase(box.project, box.warehouse, box.dataset, ["zebulon"], "steward", "request").unreached
    assert f"the delivered files in {bucket.url}/landing" in unreached
    kept = bucket.system.cat(bucket.system.find(f"{bucket.name}/kept"))
    assert kept.pop(f"{bucket.name}/kept/erasure.key")
    assert len(kept) == 2 and not any(b"zebulon" in content for content in kept.values())
    box = container()
    assert tags(box) == [] and box.decide("reload", second.tag).good == 1
    bucket.system.pipe(min(kept), b"k,v\n")
    assert "was altered" in _altered_copies(box.project, deliveries.deliveries(box.warehouse)[0])[0]
    container(keep_files_days=0).load_pending()
    assert remote.Bucket(bucket.url).files("kept").keys() == {"erasure.key"}


def test_staging_is_written_and_cleared(bucket, tmp_path):  # noqa: F811
    spark = SparkWarehouse.__new__(SparkWarehouse)  # the local server has no jars for S3, so none is asked
    spark.project, spark.ledger_schema = make_project(tmp_path, staging=f"s3a://{bucket.name}/staging"), "ledger"
    with spark.stage("writer_a.parquet", pa.table({"a": ["x"]}).to_reader()) as path:
        assert path == f"s3a://{bucket.name}/staging/ledger/writer_a.parquet" and bucket.system.size(path) > 0
        spark.clear_staging("writer_")
        assert remote.Bucket(bucket.url).files("") == {}
