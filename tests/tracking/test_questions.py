"""A tracked source answers questions as a delivered one does."""

import pytest

from tests.tracking.books import INCREMENTAL, books, tag_of

pytestmark = pytest.mark.slow

MARCH = ("--where", "month = '03'")


def causes(answer):
    return [
        (c["dataset"], c["key"], c["change"], c["column"], c["before"], c["after"]) for c in answer["causes"]["page"]
    ]


def test_why_changed_names_the_row_also_through_an_incremental_model(tmp_path):
    folder = books(tmp_path, INCREMENTAL)
    folder.cli("close", "before")
    folder.execute(
        "update raw.orders set amount = 15, synced = 2 where id = 1",
        "insert into raw.orders values (3, 1, '03', 'EUR', 7, 2)",
    )
    actions = folder.run()
    assert (actions["total"], actions["revenue"]) == ("patched", "patched")
    for model, column in (("total", "amount"), ("revenue", "usd")):
        answer = folder.json("why-changed", model, column, *MARCH, "--since", "before")
        assert (answer["complete"], answer["code_changed"]) == (True, False), answer
        assert causes(answer)[0] == ("raw.orders", {"id": 1}, "changed", "amount", 10, 15)
        assert causes(answer)[1][1:3] == ({"id": 3}, "added") and len(causes(answer)) == 2
        assert [(line["datasets"], line["amount"]) for line in answer["bridge"]] == [(["raw.orders"], 12)]
        assert {(c["snapshot"], c["file"], c["line"]) for c in answer["causes"]["page"]} == {
            (tag_of(folder), None, None)
        }

    for schema in ((), ("--schema", "before")):
        explained = folder.json("explain", "revenue", "usd", *MARCH, *schema)
        cells = {
            (c["key"]["id"], c["value"], c["file"])
            for c in explained["source_cells"]["page"]
            if c["column"] == "amount"
        }
        assert explained["complete"], explained["gaps"]
        assert cells == ({(1, 10, None), (2, 20, None)} if schema else {(1, 15, None), (2, 20, None), (3, 7, None)})
    followed = folder.json("follow", "raw.orders", "--where", "id = 1")
    assert followed["complete"] and {model["name"] for model in followed["models"]} == {
        "stg",
        "total",
        "lines",
        "revenue",
    }
    assert {m["name"]: m["rows_changed"] for m in folder.json("impact", tag_of(folder))["models"]}["lines"] == 1

    # The incremental model misses a delete. The bridge says so, and still adds up.
    folder.execute("delete from raw.orders where id = 2")
    folder.run()
    answer = folder.json("why-changed", "revenue", "usd", *MARCH, "--since", "before", expect=None)
    assert [(line["drifted"], line["amount"]) for line in answer["bridge"]] == [([], -8), (["lines"], 20)]
    assert not answer["complete"] and answer["gaps"][0]["model"] == "lines"
    removed = folder.json("why-changed", "total", "amount", *MARCH, "--since", "before")["causes"]["page"][1]
    assert (removed["change"], removed["snapshot"]) == ("removed", tag_of(folder))


def test_an_untracked_source_under_an_incremental_model_is_no_change_of_code(tmp_path):
    folder = books(tmp_path, INCREMENTAL, settings={})
    folder.cli("close", "before")
    folder.execute("insert into raw.orders values (3, 1, '03', 'EUR', 7, 2)", "delete from raw.orders where id = 99")
    folder.run()
    answer = folder.json("why-changed", "revenue", "usd", *MARCH, "--since", "before")
    assert not answer["code_changed"] and [cause[1:3] for cause in causes(answer)] == [({"id": 3}, "added")]
    [reason] = folder.json("why-missing", "stg", "--where", "id = 99", expect=None)["reasons"]
    assert reason["kind"] == "unknown" and "cannot be known" in reason["detail"]


def test_rows_without_a_key_or_with_a_repeated_one_are_known_by_their_values(tmp_path):
    folder = books(tmp_path, {"models/raw.yml": {"sources": [{"name": "raw", "tables": [{"name": "orders"}]}]}})
    folder.execute("insert into raw.orders select * from raw.orders where id = 1")
    folder.cli("close", "before")
    folder.execute("delete from raw.orders where rowid = 0")
    assert folder.json("run")["captures"][0]["removed"] == 1 and folder.value("select amount from total") == 30
    for _ in range(2):
        answer = folder.json("why-changed", "total", "amount", *MARCH, "--since", "before")
        assert answer["complete"] and [cause[2] for cause in causes(answer)] == ["removed"]
        assert [line["amount"] for line in answer["bridge"]] == [-10]
        folder.edit(
            "models/raw.yml", "name: orders\n", "name: orders\n    meta: {breadcrumbs: {track: {key: id}}}\n"
        ) if not _ else None
        folder.run()


def test_a_unique_test_on_a_staging_model_gives_its_source_a_key(tmp_path):
    tested = {"models": [{"name": "stg", "columns": [{"name": "order_id", "data_tests": ["unique"]}]}]}
    files = {"models/stg.sql": "select id as order_id, month, amount from {{ source('raw', 'orders') }}"}
    folder = books(
        tmp_path, files, {"models/raw.yml": {"sources": [{"name": "raw", "tables": [{"name": "orders"}]}], **tested}}
    )
    folder.cli("close", "before")
    folder.execute("update raw.orders set amount = 15 where id = 1")
    folder.run()
    answer = folder.json("why-changed", "total", "amount", *MARCH, "--since", "before")
    assert causes(answer) == [("raw.orders", {"id": 1}, "changed", "amount", 10, 15)]


def test_why_missing_says_that_a_row_was_deleted_and_when(tmp_path, on):
    on("2026-03-30")
    folder = books(tmp_path)
    folder.cli("close", "before")
    folder.execute("update raw.orders set amount = 11 where id = 1")
    folder.run()
    on("2026-03-31")
    folder.execute(
        "delete from raw.orders where id = 1",
        "update raw.orders set amount = 21",
        "insert into raw.orders (id) values (5)",
    )
    folder.run()

    def why(where, *more):
        answer = folder.json("why-missing", "stg", "--where", where, *more, expect=None)
        assert answer["complete"], answer
        return [(reason["kind"], reason["snapshot"]) for reason in answer["reasons"]], answer["reasons"][0]["detail"]

    found, said = why("id = 1")
    assert found == [("deleted", "raw.orders@2026-03-31#1")] and "2026-03-31 10:00" in said
    assert why("amount = 10")[0] == found
    assert why("amount = 20")[0] == [("filtered", "raw.orders@2026-03-31#1")]
    assert why("id = 9")[0] == [("never_delivered", None)]
    assert why("id = 5", "--schema", "before")[0] == [("after_cut", "raw.orders@2026-03-31#1")]


@pytest.mark.parametrize("settings", [{"track": True}, {}])
def test_a_column_that_a_loader_adds_hides_no_cause(tmp_path, settings):
    folder = books(tmp_path, settings=settings)
    folder.cli("close", "before")
    folder.execute(
        "alter table raw.orders add note varchar default 'new'", "update raw.orders set amount = 11 where id = 1"
    )
    folder.run()
    answer = folder.json("why-changed", "total", "amount", "--where", "month = '03'", "--since", "before")
    [cause] = answer["causes"]["page"]
    assert answer["complete"] and (cause["key"], cause["before"], cause["after"]) == ({"id": 1}, 10, 11)
