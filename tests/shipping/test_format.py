"""A warehouse of each released format opens whole and can be worked on, and the commands keep their JSON keys."""

import json
import tarfile

import pytest

from breadcrumbs.state.ledger.table import FORMAT_VERSION
from tests.shipping.format_recipe import FORMATS, SHOPS, contents
from tests.shipping.test_surface import PROMISED
from tests.support import Folder


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def old(request, tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("old"))
    folder.format = request.param
    with tarfile.open(FORMATS / f"{request.param}.tar.xz") as archive:
        archive.extractall(folder.dir, filter="data")
    return folder


def keys(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in keys(item, prefix)}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in (prefix + name, *keys(item, f"{prefix}{name}."))}
    return set()


def answer(folder, *arguments, expect=0):
    found = folder.json(*arguments, expect=expect)
    assert set(PROMISED["json"][arguments[0]].split()) - keys(found) == set()
    return found


def test_every_stored_row_is_there(old):
    assert contents(old) == json.loads((old.dir / "stored.json").read_text())


def test_it_answers_as_it_did(old):
    status = answer(old, "status", expect=1)
    assert (status["stale"], [held["tag"] for held in status["held"]]) == ([], ["crm.shops@2025-03-31#1"])
    assert old.json("close", "january", "--verify")["intact"]
    assert old.json("reconcile")["gaps"] == []
    explained = answer(old, "explain", "by_city", "ids", "--where", "city = 'Oslo'", "--schema", "close_january")
    assert (explained["value"], explained["complete"], explained["source_cells"]["count"]) == (4, True, 2)
    assert answer(old, "blast", "crm.shops.city", "--as-of", "2999-01-01")["notify"][0]["name"] == "Route planner"
    assert answer(old, "impact", "crm.shops@2025-02-28#1")["models"][0]["rows_changed"] == 2
    assert not answer(old, "compare", "january", "current", expect=1)["same"]
    assert answer(old, "check-change")["passed"] and answer(old, "coverage")["models"]


def test_it_takes_more_deliveries_and_still_blocks_an_erased_key(old):
    answer(old, "reject", "crm.shops@2025-03-31#1")
    old.deliver("crm.shops", "2025-04-30", SHOPS + "5,Elmley,Bergen\n")
    reasons = {model["reason"] for model in answer(old, "plan")["models"]}
    assert any("an earlier release built it" in reason for reason in reasons) == (old.format == 1)
    assert answer(old, "run")["deliveries"][0]["dropped"] == 1
    assert old.rows("select city, ids from located order by 1") == [("Bergen", 5), ("Oslo", 4)]
    assert old.rows("select id from crm.shops__pit order by 1") == old.rows("select id from crm.shops order by 1")
    assert old.rows("from information_schema.tables where table_name = 'shops__pointers'") == []
    assert set(old.run().values()) == {"skipped"} and old.json("close", "january", "--verify")["intact"]


@pytest.mark.slow
def test_it_tracks_a_table_and_takes_a_new_close_beside_the_old_one(tmp_path):
    old = Folder(tmp_path)
    with tarfile.open(FORMATS / "2.tar.xz") as archive:
        archive.extractall(old.dir, filter="data")
    old.cli("reject", "crm.shops@2025-03-31#1")
    table = {"name": "fees", "config": {"meta": {"breadcrumbs": {"track": True}}}}
    old.write({"models/fees.yml": {"sources": [{"name": "bank", "tables": [table]}]}})
    old.write({"models/paid.sql": "select sum(fee) as fee from {{ source('bank', 'fees') }}"})
    old.execute("create schema bank", "create table bank.fees as select 7 as fee")
    old.cli("close", "today")
    assert old.value("select fee from close_today.paid") == 7 and "bank.fees" in old.json("status")["snapshots"]
    assert all(old.json("close", name, "--verify")["intact"] for name in ("january", "today"))


def test_a_newer_format_is_refused(old):
    old.execute(f"update ledger.builds set format_version = {FORMAT_VERSION + 1}")
    assert "Upgrade" in old.cli("status", expect=1).err
