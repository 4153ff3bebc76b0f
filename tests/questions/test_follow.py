"""Where a source row went, and where that cannot be told."""

import pytest

from breadcrumbs.errors import UsageError
from tests.questions.test_why_missing import HEADER, orders

ROWS = "1,a,10\n2,a,20\n3,b,30\n4,b,5"


def rows(trail):
    return {one.record.name: one.count and [tuple(row.values()) for row in one] for one in trail.models}


def test_a_row_reaches_its_own_rows_and_totals_and_no_others(studio):
    trail = orders(studio, ROWS).follow("orders", "id = 2")
    assert (rows(trail), trail.gaps) == ({"report": [(2, "Oslo", 20)], "cities": [("Oslo", 30)]}, [])
    assert [one.columns for one in trail.models] == [["id", "amount"], ["total"]]
    assert rows(studio.follow("shops", "code = 'a'"))["report"] == [(1, "Oslo", 10), (2, "Oslo", 20)]
    filtered = studio.follow("orders", "id = 4")
    assert (filtered.models, filtered.passed_by, filtered.gaps) == ([], ["report", "cities"], [])
    with pytest.raises(UsageError, match="matches no row"):
        studio.follow("orders", "id = 9")


def test_a_replay_has_the_rows_of_its_time(studio):
    orders(studio, ROWS).run("then")
    studio.load("orders", 2, HEADER + "2,b,21")
    studio.run()
    assert [rows(studio.follow("src.orders", "id = 2", side))["cities"] for side in ("then", None)] == [
        [("Oslo", 30)],
        [("Bergen", 21)],
    ]


def test_equal_rows_are_counted_as_often_as_they_are_reached(studio):
    orders(studio, ROWS).model("bare", "select shop from {orders}")
    studio.model("pairs", "select a.shop from {bare} as a join {bare} as b using (shop)")
    studio.run()
    found = rows(studio.follow("orders", "id = 1"))
    assert (found["bare"], found["pairs"]) == ([("a",)], [("a",)] * 3)


def test_a_limit_lists_the_rows_own_and_its_readers_rest_on_the_ranking(studio):
    orders(studio, ROWS).model("top", "select id, amount from {orders} order by amount desc limit 2")
    studio.model("top_total", "select sum(amount) as total from {top}")
    studio.run()
    ranked, lost = (rows(studio.follow("orders", f"id = {key}")) for key in (3, 4))
    assert (ranked["top"], ranked["top_total"], lost) == ([(3, 30)], [(50,)], {"top_total": [(50,)]})


def test_what_cannot_be_told_is_listed_without_rows(studio):
    counting = "with recursive n(i) as (select id from {report} union all select i - 1 from n where i > 0) from n"
    orders(studio, ROWS).model("opaque", counting)
    studio.model("after", "select max(i) as i from {opaque}")
    studio.run()
    trail = studio.follow("orders", "id = 1")
    assert (rows(trail)["opaque"], rows(trail)["after"], [gap.model for gap in trail.gaps]) == (None, None, ["opaque"])
    assert studio.follow("orders", "id = 4").gaps == []


def test_an_incremental_model_is_followed_while_it_holds_what_a_refresh_would(studio):
    orders(studio, ROWS).incremental(
        "facts", "select * from {orders} LATER", "where id > (select max(id) from now.facts)"
    )
    studio.run()
    studio.load("orders", 2, HEADER + ROWS + "\n5,a,1")
    studio.run()
    assert rows(studio.follow("orders", "id = 1"))["facts"] == [(1, "a", 10)]
    studio.load("orders", 3, HEADER + "1,a,11")
    studio.run()
    assert rows(studio.follow("orders", "id = 1"))["facts"] is None


def test_a_table_that_was_edited_or_is_behind_is_a_gap(studio):
    orders(studio, ROWS).warehouse.execute("update now.report set city = 'Moss' where id = 1")
    assert any(gap.differs for gap in studio.follow("orders", "id = 3").gaps)
    studio.load("orders", 2, HEADER + "3,a,30")
    studio.run(only=["report"])
    trail = studio.follow("orders", "id = 3")
    assert trail.stale and rows(trail)["cities"] is None


def test_personal_values_are_masked(studio):
    studio.source("people", {"id": "integer", "name": "string"}, ["id"])
    studio.data["sources"]["people"]["columns"]["name"]["meta"] = {"pii": True}
    studio.load("people", 1, "id,name\n1,Zebulon")
    studio.model("loud", "select id, upper(name) as shout from {people}")
    studio.run()
    assert rows(studio.follow("people", "id = 1", mask_pii=True)) == {"loud": [(1, "***")]}
