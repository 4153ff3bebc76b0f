"""Observed Delta sources and patches, with the real planner on a real server."""

from collections import Counter

import pytest

from breadcrumbs.errors import EngineError
from breadcrumbs.runs.sources import observe
from breadcrumbs.sql.text import Relation

pytestmark = pytest.mark.spark
FEED = "tblproperties (delta.enableChangeDataFeed = true)"


@pytest.fixture
def shop(delta_shop, monkeypatch):
    monkeypatch.delattr(observe, "fingerprint")  # no source is scanned
    delta_shop.table = delta_shop.observed("item")
    delta_shop.warehouse.create_schema(Relation(f"{delta_shop.prefix}src", ""))
    return delta_shop


def create(shop, properties=""):
    rows = "select * from values (1, 10), (2, 20), (3, 30) as t (k, v)"
    shop.warehouse.run(f"create table {shop.table} using delta {properties} as {rows}")


def held(shop, model):
    return sorted(tuple(row.values()) for row in shop.warehouse.query(f"select k, v from {shop.prefix}now.{model}"))


def test_a_build_reads_its_version_through_a_view_and_the_change_feed_drives_a_patch(shop, monkeypatch):
    create(shop, FEED)
    shop.model("staged", "select k, v from {item}", "view")
    shop.model("doubled", "select k, v * 2 as v from {staged}", key="k")

    def after_a_rival(builder, work):
        if work.node.name == "doubled":
            shop.warehouse.run(f"update {shop.table} set v = 11 where k = 1")
        builder.materialize(work)

    with monkeypatch.context() as patched:
        patched.setattr(shop, "materialize", after_a_rival)
        first = shop.run()["doubled"]
    table_id = shop.warehouse.run(f"describe detail {shop.table}")[0]["id"]
    assert first.verified_for == (f"src.item@{table_id}:v0",)
    assert held(shop, "doubled") == [(1, 20), (2, 40), (3, 60)]

    shop.warehouse.run(f"delete from {shop.table} where k = 3")
    second = shop.run()["doubled"]
    assert (second.action, second.rows_changed, second.rows_removed) == ("patched", 1, 1), second.reason
    tags = shop.bag(f"select k, v, (trace).src_set[1] from {shop.prefix}now.doubled")
    assert tags == Counter([repr((1, 22, f"src.item@{table_id}:v2")), repr((2, 40, first.verified_for[0]))])

    shop.warehouse.run(f"alter table {shop.table} set tblproperties ('team' = 'finance')")
    assert shop.plan() == {"staged": "skipped", "doubled": "skipped"}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fault", [Killed(), pytest.param(EngineError("The answer was lost."), marks=pytest.mark.soak)])
def test_a_patch_that_commits_and_is_not_recorded_is_noticed_and_mended(shop, monkeypatch, fault):
    create(shop, FEED)
    shop.model("copied", "select k, v from {item}", key="k")
    shop.model("child", "select k, v from {copied}", key="k")
    shop.run()
    shop.warehouse.run(f"update {shop.table} set v = 0 where k = 1")
    merge = shop.warehouse.patching.replace_rows

    def merge_and_fail(*arguments):
        merge(*arguments)
        raise fault

    with monkeypatch.context() as patched:
        patched.setattr(shop.warehouse.patching, "replace_rows", merge_and_fail)
        if isinstance(fault, Killed):
            with pytest.raises(Killed):
                shop.run()
        else:
            assert "given up" in shop.run()["copied"].reason
    if isinstance(fault, Killed):
        assert held(shop, "copied")[0] == (1, 0)
        assert shop.run()["copied"].reason == "its last build was interrupted"
    assert held(shop, "copied") == held(shop, "child") == [(1, 0), (2, 20), (3, 30)]


@pytest.mark.soak
def test_without_a_feed_or_across_a_new_column_or_table_the_model_is_rebuilt(shop):
    create(shop)
    shop.model("copied", "select * from {item}", key="k")
    tags = {shop.run()["copied"].verified_for}
    changes = (
        [f"update {shop.table} set v = 0 where k = 1"],
        [f"alter table {shop.table} set {FEED}", f"alter table {shop.table} add column w int"],
        [f"drop table {shop.table}", f"create table {shop.table} using delta as select 1 as k, 5 as v, 6 as w"],
    )
    for statements in changes:
        for statement in statements:
            shop.warehouse.run(statement)
        record = shop.run()["copied"]
        assert record.action == "rebuilt" and record.verified_for not in tags
        tags.add(record.verified_for)
        assert shop.bag(f"select * exclude (trace) from {shop.prefix}now.copied") == shop.bag(f"from {shop.table}")


def test_a_model_that_chooses_a_version_itself_names_no_tag_for_it(shop):
    create(shop)
    shop.warehouse.run(f"delete from {shop.table} where k > 1")
    shop.model("earlier", "select * from {item} version as of 0")
    record = shop.run()["earlier"]
    assert "an earlier version of src.item" in record.volatile and record.verified_for == ()
    assert shop.bag(f"select count(*), max(array_length((trace).src_set)) from {shop.prefix}now.earlier") == {
        "(3, 0)": 1
    }
