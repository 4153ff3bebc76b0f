"""`breadcrumbs explain` on a dbt project: files and lines, skipped and stale models, closes. The tests follow on."""

import pytest

from breadcrumbs.errors import Rebuilt
from breadcrumbs.explain import Cell, explain
from tests.support import Folder, contract

SALES = contract("sales", {"id": "integer", "code": "string", "amount": "integer", "note": "string"}, ["id"])
FILES = {
    "breadcrumbs.yml": "settle_seconds: 0",
    "models/sources.yml": {"sources": [{"name": "shop", "tables": [SALES]}]},
    "seeds/rates.csv": "code,rate\nNO,2\nSE,3\n",
    "models/valued.sql": """select id, code, amount * rate as value
        from {{ source('shop', 'sales') }} join {{ ref('rates') }} using (code)""",
    "models/totals.sql": """{{ config(materialized='table') }}
        select code, sum(value) as total from {{ ref('valued') }} group by 1""",
    "models/kept.sql": "{{ config(materialized='incremental', unique_key='code') }} select * from {{ ref('totals') }}",
    "snapshots/noted.sql": """{% snapshot noted %} {{ config(unique_key='code', strategy='check', check_cols='all') }}
        select * from {{ ref('totals') }} {% endsnapshot %}""",
}
FIRST = "id,code,amount,note\n1,NO,10,a\n2,SE,7,b\n3,NO,5,c\n"
NORWAY = ("explain", "totals", "total", "--where", "code = 'NO'")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("shop"), FILES)
    folder.deliver("shop.sales", "2025-09-30", FIRST)
    folder.run()
    return folder


def sales(answer):
    found = [cell for cell in answer["source_cells"]["page"] if cell["dataset"] == "shop.sales"]
    return sorted((cell["key"]["id"], cell["value"], cell["snapshot"], cell["line"]) for cell in found)


def test_a_total_leads_through_a_view_to_lines_of_a_file_and_to_a_seed(shop):
    answer = shop.json(*NORWAY)
    assert (answer["value"], answer["complete"], answer["source_cells"]["count"]) == (30, True, 3)
    assert sales(answer) == [(1, 10, "shop.sales@2025-09-30#1", 2), (3, 5, "shop.sales@2025-09-30#1", 4)]
    rate, amount = answer["source_cells"]["page"][:2]
    assert (rate["dataset"], rate["key"], rate["file"]) == ("seed.rates", {"code": "NO", "rate": 2}, "seeds/rates.csv")
    assert "2025-09-30" in amount["file"] and rate["line"] == 2
    assert '"seeds/rates.csv",2' in shop.cli(*NORWAY, "--csv").out
    printed = shop.cli(*NORWAY, "--limit", 2).out
    assert all(text in printed for text in ("10 + 20 = 30", "10 * 2 = 20", "3 source cells; 1 to 2 shown"))


def test_a_wrong_choice_exits_with_2(shop):
    assert "matches 2 rows" in shop.cli("explain", "totals", "total", expect=2).err
    assert "no replay or close schema" in shop.cli(*NORWAY, "--schema", "nowhere", expect=2).err


def test_an_incremental_model_and_a_dbt_snapshot_are_followed_but_not_the_columns_that_dbt_sets(shop):
    for model in ("kept", "noted"):
        answer = shop.json("explain", model, "total", "--where", "code = 'NO'", "--strict")
        assert (answer["value"], sales(answer)) == (30, sales(shop.json(*NORWAY)))
    stamped = shop.json("explain", "noted", "dbt_valid_from", "--where", "code = 'NO'", "--strict", expect=1)
    assert "materialization sets" in stamped["gaps"][0]["reason"]


@pytest.mark.slow
def test_an_explanation_belongs_to_one_build(shop):
    before = shop.json(*NORWAY)
    chosen = Cell("totals", "total", "code = 'NO'", generation=before["build"]["generation"])
    shop.cli("close", "september", "--cut", "2025-09-30")
    shop.deliver("shop.sales", "2025-10-01", FIRST.replace("5,c", "5,changed"))
    assert shop.json(*NORWAY) == before  # delivered, not loaded

    assert shop.run()["totals"] == "skipped"
    assert sales(explain(shop.project, chosen))[1] == (3, 5, "shop.sales@2025-10-01#1", 4)

    shop.deliver("shop.sales", "2025-10-02", FIRST.replace("1,NO,10", "1,NO,11"))
    shop.edit("models/totals.sql", "sum(value)", "sum(cast(code as int))")
    shop.run(expect=1)
    stale = shop.json(*NORWAY, expect=1)
    assert (stale["value"], stale["complete"], stale["source_cells"]["count"]) == (30, False, 0)
    assert (stale["build"]["sql"], stale["build"]["run_id"]) == (before["build"]["sql"], before["build"]["run_id"])

    shop.edit("models/totals.sql", "sum(cast(code as int))", "sum(value) + 100")
    shop.run()
    assert shop.json(*NORWAY)["value"] == 132
    ended = shop.json("explain", "noted", "total", "--where", "code = 'NO' and dbt_valid_to is not null", "--strict")
    assert (ended["value"], sales(ended)) == (30, sales(before))
    current = shop.json("explain", "noted", "total", "--where", "code = 'NO' and dbt_valid_to is null", "--strict")
    assert (current["value"], sales(current)[0][1]) == (132, 11)
    with pytest.raises(Rebuilt):
        explain(shop.project, chosen)
    (schema,) = {row[0] for row in shop.rows("select schema from ledger.closes")}
    filed = shop.json(*NORWAY, "--schema", schema)
    assert shop.json(*NORWAY, "--schema", "september") == filed
    assert (filed["value"], filed["complete"], sales(filed)) == (30, True, sales(before))


def test_a_seed_that_was_changed_by_hand_is_a_gap(shop):
    chosen = ("explain", "valued", "value", "--where", "id = 2")
    shop.execute("update rates set rate = 4 where code = 'SE'")
    assert [(gap["model"], gap["differs"]) for gap in shop.json(*chosen, expect=1)["gaps"]] == [("rates", True)]
    shop.execute("update rates set rate = 3 where code = 'SE'")
    assert shop.json(*chosen)["complete"]
