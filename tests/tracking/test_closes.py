"""A close holds what was reported, or today's code on the data as it stood. Anything else is refused."""

import json
import zipfile

import pytest

from breadcrumbs.evidence.verify import verify_evidence
from breadcrumbs.util.jsontext import plain
from tests.shifted_clock import set_to
from tests.tracking.books import INCREMENTAL, SNAPSHOT, books

pytestmark = pytest.mark.slow

APRIL = "insert into raw.orders values (3, 1, '03', 'EUR', 495, 2)"


def evidence(folder, name, *more):
    folder.cli("evidence", name, "--out", folder.dir / "close.zip", *more)
    with zipfile.ZipFile(folder.dir / "close.zip") as archive:
        return json.loads(archive.read("close.json")), archive.read("index.html").decode()


def test_a_past_close_holds_what_was_reported_and_its_evidence_names_what_changed_since(tmp_path, on):
    on("2026-03-31")
    folder = books(tmp_path, INCREMENTAL, SNAPSHOT)
    folder.run()
    on("2026-04-02")
    folder.execute(APRIL, "update raw.customers set tier = 'gold'")
    folder.edit("models/total.sql", "sum(amount)", "sum(amount) + 0")
    folder.run()
    sealed = folder.json("close", "march", "--cut", "2026-03-31")
    assert (sealed["warnings"], sealed["edited"]) == ([], ["total"])
    assert [folder.value(f"select {what} from close_march.{table}") for what, table in TOTALS] == [30, 30, 2]
    assert [folder.value(f"select {what} from {table}") for what, table in TOTALS] == [525, 525, 3]
    assert {test["status"] for test in sealed["tests"]} == {"pass"} and len(sealed["tests"]) == 2

    folder.execute("delete from raw.orders where id = 1")
    contents, page = evidence(folder, "march", "--with-data")
    assert "raw.orders@2026-03-31#1" in [one["tag"] for one in contents["deliveries"] if one["in_force"]]
    later = {one["tag"]: one["event"] for one in contents["later"]}
    assert later["raw.orders@2026-04-02#1"] == "captured: 1 rows added, 0 changed, 0 removed"
    assert "has changed since" in later["raw.orders"] and "Nothing has been loaded" not in page
    checked = plain(verify_evidence(folder.dir / "close.zip"))
    results = {table["name"]: table for table in checked["tables"]}
    assert checked["intact"] and results["lines"]["result"] == "same"
    assert "dbt snapshot" in results["tiers"]["detail"] and "Error" not in str(checked["gaps"])

    for schema in ("one", "two"):
        folder.cli("replay", "--cut", "2026-03-31", "--schema", schema, "--strict", expect=1)  # total was edited
    assert folder.json("compare", "one", "two")["same"]
    assert "its first capture is later" in folder.cli("close", "february", "--cut", "2026-02-28", expect=1).err


TOTALS = (("amount", "total"), ("usd", "revenue"), ("count(*)", "tiers"))


def test_without_a_past_a_close_is_refused_with_the_ways_out(tmp_path, on):
    on("2026-03-31")
    folder = books(tmp_path, INCREMENTAL, SNAPSHOT, settings={})
    folder.run()
    on("2026-04-02")
    folder.cli("replay", "--cut", "2026-03-31", "--schema", "unchanged", "--strict")  # the ledger's proof
    folder.execute(APRIL, "update raw.customers set tier = 'gold'")
    folder.run()
    assert folder.value("select sum(amount) from unchanged.stg") == 30
    said = folder.cli("close", "march", "--cut", "2026-03-31", expect=1).err
    assert all(words in said for words in ("raw.orders: it was not tracked", "raw.customers", "--as-now", "track"))
    assert (
        "raw.rates" not in said
        and folder.rows("select * from information_schema.tables where table_schema = 'close_march'") == []
    )

    sealed = folder.json("close", "march", "--cut", "2026-03-31", "--as-now", "raw.orders", "--as-now", "raw.customers")
    assert (
        sealed["as_now"] == ["raw.customers", "raw.orders"]
        and folder.value("select amount from close_march.total") == 525
    )
    contents, page = evidence(folder, "march")
    assert "raw.orders was read as it is now" in page and contents["later"] == []
    folder.execute("delete from raw.orders")
    assert [one["tag"] for one in evidence(folder, "march")[0]["later"]] == ["raw.orders"]
    assert (
        "none of those"
        in folder.cli("replay", "--cut", "2026-03-31", "--schema", "x", "--as-now", "total", expect=2).err
    )


def test_a_model_whose_state_was_not_kept_is_built_only_if_it_equals_its_full_refresh(tmp_path, on):
    on("2026-03-31")
    folder = books(tmp_path, INCREMENTAL, SNAPSHOT, settings={"track": "source:raw"})
    folder.run()
    on("2026-04-02")
    folder.execute(APRIL)
    folder.run()
    folder.cli("replay", "--cut", "2026-03-31", "--schema", "march", "--strict")
    assert folder.value("select usd from march.revenue") == 30

    folder.execute("update raw.rates set rate = 2", "update raw.customers set tier = 'gold'")
    folder.run()
    said = folder.cli("replay", "--cut", "2026-03-31", "--schema", "march", expect=1).err
    assert "lines: it was not tracked" in said and "differs from its full refresh" in said and "tiers: " in said
    assert folder.value("select usd from march.revenue") == 30  # a refusal leaves the earlier replay alone
    folder.cli("replay", "--cut", "2026-03-31", "--schema", "march", "--as-now", "lines", "--as-now", "tiers")
    assert folder.value("select usd from march.revenue") == 525


def test_a_close_without_a_cut_seals_the_models_as_they_stand_with_their_drift(tmp_path):
    folder = books(tmp_path, INCREMENTAL, SNAPSHOT, settings={"capsule_storage": "shared"})
    folder.run()
    late = "insert into raw.orders values (3, 1, '03', 'EUR', 5, 2), (4, 1, '03', 'EUR', 490, 0)"
    folder.execute(late, "update raw.customers set tier = 'bronze'")
    sealed = folder.json("close", "now")  # which brings the project up to date
    assert [folder.value(f"select {what} from close_now.{table}") for what, table in TOTALS] == [525, 35, 4]
    assert sealed["drift"] == [{"name": "lines", "same": False, "added": 1, "changed": 0, "removed": 0}]
    assert (sealed["basis"], sealed["warnings"]) == ("reported", []) and folder.json("compare", "now", "current")[
        "same"
    ]
    assert "lines has drifted" in evidence(folder, "now")[1]
    folder.execute("""update ledger.closes set details = replace(details, '"added": 1', '"added": 0')""")
    assert not folder.json("close", "now", "--verify", expect=1)["intact"]


def test_a_failing_test_refuses_a_close_unless_it_is_waived(tmp_path, on):
    on("2026-03-31")
    tests = [{"name": "amount", "data_tests": [{"not_null": {"config": {"store_failures": True}}}]}]
    folder = books(tmp_path, {"models/stg.yml": {"models": [{"name": "stg", "columns": tests}]}})
    folder.execute("insert into raw.orders values (3, 1, '03', 'EUR', null, 2)")
    assert "--waive not_null_stg_amount" in folder.cli("close", "march", expect=1).err
    assert "no dbt test named" in folder.cli("close", "march", "--waive", "nonsense", expect=2).err
    sealed = folder.json("close", "march", "--waive", "not_null_stg_amount")
    [waived] = [test for test in sealed["tests"] if test["waived"]]
    assert (waived["status"], waived["failures"]) == ("fail", 1) and folder.value(
        "select amount from close_march.total"
    ) == 30
    assert "<b>waived</b>" in evidence(folder, "march")[1]

    on("2026-04-02")
    folder.execute("update raw.orders set amount = 1 where id = 3")
    folder.run()
    assert "not_null_stg_amount" in folder.cli("close", "again", "--cut", "2026-03-31", expect=1).err
    assert folder.rows("select * from main_dbt_test__audit.not_null_stg_amount") == []


def test_known_at_chooses_among_the_captures_of_one_day(tmp_path, on, monkeypatch):
    on("2026-03-31")
    folder = books(tmp_path, INCREMENTAL)
    folder.run()
    set_to(monkeypatch, "2026-03-31T16:00")
    folder.execute(APRIL)
    folder.run()
    sealed = folder.json("close", "noon", "--cut", "2026-03-31", "--known-at", "2026-03-31T12:00")
    assert sealed["known_at"] == "2026-03-31T12:00:00" and folder.value("select usd from close_noon.revenue") == 30
    assert "need --cut" in folder.cli("close", "other", "--known-at", "2026-03-31T12:00", expect=2).err


@pytest.mark.parametrize("hook", ["on-run-end", "post-hook"])
def test_a_close_holds_what_a_hook_wrote_to_a_tracked_model(tmp_path, on, hook):
    on("2026-03-31")
    zero = "update main.lines set usd = 0 where id = 1"
    hooks = {hook: [zero]} if hook == "on-run-end" else {"models": {"shop": {"revenue": {"+post-hook": zero}}}}
    folder = books(tmp_path, INCREMENTAL, project=hooks)
    folder.cli("close", "now")
    on("2026-04-02")
    folder.cli("close", "past", "--cut", "2026-03-31")
    assert [folder.value(f"select sum(usd) from {s}.lines") for s in ("main", "close_now", "close_past")] == [20] * 3


def test_a_past_close_knows_of_a_partial_dbt_run_and_of_code_that_a_backdated_run_brought(tmp_path, on):
    on("2026-03-31")
    folder = books(tmp_path)
    folder.run()
    folder.execute("update raw.orders set amount = 11 where id = 1")
    folder.dbt("run", "--select", "total")  # through the view `stg`
    on("2026-04-02")
    folder.execute(APRIL)
    folder.edit("models/total.sql", "sum(amount)", "sum(amount) * 2")
    folder.cli("run", "--cut", "2026-03-31")
    assert folder.json("close", "march", "--cut", "2026-03-31")["edited"] == ["total"]
    assert folder.value("select amount from close_march.total") == 62


def test_a_model_that_has_gained_a_column_which_is_read_is_built_at_the_cut(tmp_path, on):
    on("2026-03-31")
    folder = books(tmp_path, INCREMENTAL)
    folder.run()
    on("2026-04-02")
    folder.execute(APRIL)
    folder.edit("models/lines.sql", "o.id,", "o.id, o.currency,")
    folder.edit("models/revenue.sql", "sum(usd) as usd", "sum(usd) as usd, max(currency) as last")
    folder.dbt("run", "--full-refresh")
    assert folder.json("close", "march", "--cut", "2026-03-31")["edited"] == ["lines", "revenue"]
    assert folder.rows("select usd, last from close_march.revenue") == [(30, "USD")]
