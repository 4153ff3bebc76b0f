"""A row of an incremental model is explained with the SQL and the snapshots of the run that wrote it."""

import random

import pytest

from breadcrumbs.explain import Cell, open_explanation
from breadcrumbs.rows import CELL_COLUMNS
from breadcrumbs.util.secrets import MASK
from tests.questions.conftest import studio  # noqa: F401

VALUED = "select id, day, amount * rate as value from {sales} join {priced} using (code) LATER"
NEWER = "where day > (select max(day) from now.facts)"


@pytest.fixture
def shop(studio):  # noqa: F811
    shop = studio
    shop.source("sales", {"id": "integer", "code": "string", "day": "integer", "amount": "integer"}, ["id"])
    shop.source("rates", {"code": "string", "rate": "integer"}, ["code"])
    shop.model("priced", "select code, rate from {rates}")
    shop.load("sales", 1, "id,code,day,amount\n1,NO,1,10\n2,NO,1,7\n3,SE,1,4\n")
    shop.load("rates", 1, "code,rate\nNO,2\nSE,3\n")
    return shop


def second_day(shop):
    """The rate changes, 1 is corrected too late, 2 is sent again, and 4 is new."""
    shop.load("sales", 2, "id,code,day,amount\n1,NO,1,99\n2,NO,2,8\n3,SE,1,4\n4,SE,2,1\n")
    shop.load("rates", 2, "code,rate\nNO,5\nSE,3\n")
    return shop.run()


def cells(answer):
    return sorted((cell["column"], cell["value"], cell["snapshot"][-3:]) for cell in answer["source_cells"]["page"])


def test_a_merged_table_leads_to_what_each_run_read(shop):
    shop.incremental("facts", VALUED, NEWER, key="id")
    shop.model("total", "select sum(value) as total, count(*) as n from {facts}")
    first = shop.run()["facts"]
    second_day(shop)
    old = shop.explain("facts", "value", "id = 1")
    assert (old["value"], old["gaps"], old["build"]["run_id"]) == (20, [], first.run_id)
    assert cells(old) == [("amount", 10, "1#1"), ("rate", 2, "1#1")]
    assert old["build"]["verified_for"] == ["src.rates@2025-01-01#1", "src.sales@2025-01-01#1"]
    assert (old["context"]["count"], old["context"]["complete"]) == (2, True)

    total = shop.explain("total", "total")
    assert (total["value"], total["gaps"]) == (20 + 40 + 12 + 3, [])
    values = [("amount", n) for n in (1, 4, 8, 10)] + [("rate", n) for n in (2, 3, 5)]  # SE's rate counts once
    assert [cell[:2] for cell in cells(total)] == values
    assert shop.explain("total", "n")["source_rows"]["count"] == 7


@pytest.mark.parametrize("setting", [{"merge_update_columns": ["day"]}, {"merge_exclude_columns": ['"VALUE"']}])
def test_a_column_that_a_merge_keeps_is_a_gap_even_where_the_later_sql_gives_its_value(shop, setting, monkeypatch):
    shop.incremental("facts", VALUED, key="id")
    declare = shop.model

    def with_setting(name, *arguments):
        declare(name, *arguments)
        shop.data["nodes"][name]["config"].update(setting)

    monkeypatch.setattr(shop, "model", with_setting)
    shop.run()
    assert shop.explain("facts", "value", "id = 1")["complete"]
    shop.load("sales", 2, "id,code,day,amount\n1,NO,2,5\n")
    shop.load("rates", 2, "code,rate\nNO,4\n")
    shop.run()
    kept = shop.explain("facts", "value", "id = 1")
    assert (kept["value"], kept["complete"], cells(kept)) == (20, False, [])
    assert cells(shop.explain("facts", "day", "id = 1")) == [("day", 2, "2#1")]


def test_equal_rows_that_were_appended_each_lead_to_their_own_line(shop):
    shop.incremental("facts", "select code from {sales} LATER", "where id > (select count(*) from now.facts)")
    shop.model("total", "select count(code) as n from {facts} where code = 'SE'")
    shop.run()
    second_day(shop)
    found = shop.explain("total", "n")
    assert (found["gaps"], sorted(cell["key"]["id"] for cell in found["source_cells"]["page"])) == ([], [3, 4])


def test_whole_groups_are_followed_without_the_watermark(shop):
    later = "where day >= (select max(day) from now.facts)"
    shop.incremental("facts", "select day, sum(amount) as value from {sales} LATER group by day", later, key="day")
    shop.run()
    second_day(shop)
    found = shop.explain("facts", "value", "day = 1")
    assert (found["gaps"], [cell[1] for cell in cells(found)]) == ([], [4, 99])


def test_a_group_that_the_watermark_cut_is_a_gap_once_the_earlier_rows_are_gone(shop):
    sql = "select code, max(day) as day, sum(amount) as value from {sales} LATER group by code"
    shop.incremental("facts", sql, NEWER, key="code")
    shop.run()
    second_day(shop)
    found = shop.explain("facts", "value", "code = 'SE'")
    assert (found["value"], found["source_cells"]["count"]) == (1, 0)
    assert "read its own table" in found["gaps"][0]["reason"]


def test_a_value_taken_from_the_table_itself_is_a_gap(shop):
    sql = "select id, amount LATER as value from {sales}"
    shop.incremental("facts", sql, "+ (select max(value) from now.facts)")
    shop.run()
    second_day(shop)
    assert shop.explain("facts", "value", "id = 3 and value = 4")["complete"]
    found = shop.explain("facts", "value", "id = 4")
    assert "earlier runs" in found["gaps"][0]["reason"] and not found["context"]["complete"]


def test_only_the_row_that_was_edited_or_names_no_run_is_a_gap(shop):
    shop.incremental("facts", VALUED, NEWER, key="id")
    shop.run()
    second_day(shop)
    shop.warehouse.run("update now.facts set value = 21 where id = 1; update now.facts set trace = null where id = 4")
    assert "does not give this row" in shop.explain("facts", "value", "id = 1")["gaps"][0]["reason"]
    assert "name no run" in shop.explain("facts", "value", "id = 4")["gaps"][0]["reason"]
    assert shop.explain("facts", "value", "id = 3")["complete"]


def test_an_input_whose_rows_were_replaced_is_named(shop):
    shop.incremental("latest", "select * from {sales}", key="id")
    shop.incremental("facts", "select id, day, amount as value from {latest} LATER", NEWER, key="id")
    shop.run()
    second_day(shop)
    assert "replaced rows of latest" in shop.explain("facts", "value", "id = 1")["gaps"][0]["reason"]
    assert shop.explain("facts", "value", "id = 4")["gaps"] == []


def test_the_stream_has_each_cell_of_the_pages_also_after_a_column_was_added(shop):
    shop.incremental("facts", VALUED, NEWER, key="id")
    shop.model("total", "select sum(value) as total from {facts}")
    shop.run()
    shop.source("rates", {"code": "string", "rate": "integer", "fee": "integer"}, ["code"])
    shop.model("priced", "select code, rate + fee as rate from {rates}")
    shop.load("rates", 2, "code,rate,fee\nNO,2,1\nSE,3,1\n")
    shop.load("sales", 2, "id,code,day,amount\n" + "".join(f"{n},NO,2,{n}\n" for n in range(4, 64)))
    shop.run()
    found = shop.explain("total", "total")
    assert (found["gaps"], found["source_cells"]["count"]) == ([], 63 + 2 + 2)
    paged = [{name: cell[name] for name in CELL_COLUMNS} for cell in found["source_cells"]["page"]]
    assert sorted(map(repr, paged)) == sorted(repr({n: cell[n] for n in CELL_COLUMNS}) for cell in found["streamed"])


def test_a_column_that_was_marked_pii_after_the_run_is_masked(shop):
    shop.incremental("facts", VALUED, NEWER, key="id")
    shop.run()
    shop.data["sources"]["sales"]["columns"]["amount"]["meta"] = {"pii": True}
    shop.model("other", "select 1 as one")
    second_day(shop)
    with open_explanation(shop.project, shop.warehouse, Cell("facts", "value", "id = 1"), mask_pii=True) as opened:
        answer, streamed = opened.answer(), list(opened.all_cells())
    assert answer["value"] == MASK
    for listed in (answer["source_cells"]["page"], streamed):
        assert {cell["column"]: cell["value"] for cell in listed} == {"amount": MASK, "rate": 2}
    assert "10 * 2" not in repr(answer["graph"])


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_each_row_leads_to_the_values_that_a_simulation_of_the_runs_gave_it(shop, seed):
    pick, sales, written = random.Random(seed), {}, {}
    shop.incremental("facts", VALUED, NEWER, key="id")
    for day in range(2, 6):
        rates = {code: pick.randrange(1, 4) for code in ("NO", "SE")}
        for key in pick.sample(range(5), 3):  # some corrections are dated too early for the watermark
            sales[key] = (pick.choice(list(rates)), day - pick.choice((0, 0, 2)), pick.randrange(10, 99))
        mark = max((dated for dated, _, _ in written.values()), default=-1)
        written |= {key: (dated, n, rates[code]) for key, (code, dated, n) in sales.items() if dated > mark}
        lines = "".join(f"{k},{c},{d},{n}\n" for k, (c, d, n) in sales.items())
        shop.load("sales", day, "id,code,day,amount\n" + lines)
        shop.load("rates", day, "code,rate\n" + "".join(f"{code},{rate}\n" for code, rate in rates.items()))
        shop.run()
    for key, (_, amount, rate) in written.items():
        found = shop.explain("facts", "value", f"id = {key}")
        assert (found["gaps"], [cell[:2] for cell in cells(found)]) == ([], [("amount", amount), ("rate", rate)])
