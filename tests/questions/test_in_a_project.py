"""`why-changed` and `--csv` on a dbt project with a close, a seed and two targets. The tests follow on."""

import csv
import io

import pytest

from tests.support import Folder, contract

pytestmark = pytest.mark.slow

SALES = contract("sales", {"id": "integer", "code": "string", "amount": "integer", "day": "date"}, ["id"])
OUTPUTS = {name: {"type": "duckdb", "path": f"{name}.duckdb"} for name in ("dev", "other")}
FILES = {
    "profiles.yml": {"shop": {"target": "dev", "outputs": OUTPUTS}},
    "breadcrumbs.yml": "settle_seconds: 0",
    "models/sources.yml": {
        "sources": [{"name": "shop", "tables": [SALES]}, {"name": "raw", "tables": [{"name": "fees"}]}]
    },
    "seeds/rates.csv": "code,rate\nNO,2\nSE,3\n",
    "seeds/seeds.yml": {"seeds": [{"name": "rates", "columns": [{"name": "code", "data_tests": ["unique"]}]}]},
    "models/totals.sql": """{{ config(materialized='table') }} select code, sum(amount * rate) as total
        from {{ source('shop', 'sales') }} join {{ ref('rates') }} using (code) group by 1""",
    "models/due.sql": """{{ config(materialized='table') }} select sum(amount) as total
        from {{ source('shop', 'sales') }} where day <= date '{{ var("breadcrumbs_cut") }}'""",
    "models/charged.sql": "select sum(fee) as total from {{ source('raw', 'fees') }}",
}
HEAD = "id,code,amount,day\n"
NORWAY = ("why-changed", "totals", "total", "--where", "code = 'NO'")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("shop"), FILES)
    other = Folder(folder.dir, "other")
    for target in (folder, other):
        target.execute("create schema raw", "create table raw.fees as select 1 as id, 4 as fee")
    folder.deliver("shop.sales", "2025-09-30", HEAD + "1,NO,10,2025-09-01\n2,SE,7,2025-09-01\n3,NO,5,2025-10-05\n")
    folder.first = folder.json("run", "--cut", "2025-09-30")["run_id"]
    other.run()
    folder.cli("close", "september", "--cut", "2025-09-30", "--as-now", "raw.fees")
    folder.deliver("shop.sales", "2025-10-31", HEAD + "1,NO,11,2025-09-01\n2,SE,7,2025-09-01\n3,NO,5,2025-10-05\n")
    folder.edit("seeds/rates.csv", "NO,2", "NO,4")
    folder.execute("update raw.fees set fee = 6")
    folder.second = folder.json("run", "--cut", "2025-10-31")["run_id"]
    return folder


def reasons(answer):
    return " | ".join(gap["reason"] for gap in answer["gaps"])


@pytest.mark.parametrize("since", ["september", "other"])
def test_a_close_and_another_target_give_the_same_causes(shop, since):
    answer = shop.json(*NORWAY, "--since", since, "--strict")
    assert (answer["before"], answer["after"], answer["code_changed"]) == (30, 64, False)
    assert [(c["dataset"], c["key"], c["before"], c["after"], c["line"]) for c in answer["causes"]["page"]] == [
        ("seed.rates", {"code": "NO"}, 2, 4, None),
        ("shop.sales", {"id": 1}, 10, 11, 2),
    ]
    assert [line["amount"] for line in answer["bridge"]] == [30, 2, 2]


def test_the_text_starts_with_the_answer_and_the_csv_has_every_cause(shop):
    printed = shop.cli(*NORWAY, "--since", "september", "--limit", 1).out
    assert printed.startswith("totals.total was 30 in september and is 64 now. 2 changes") and "1 to 1 of 2" in printed
    rows = list(csv.DictReader(io.StringIO(shop.cli(*NORWAY, "--since", "september", "--limit", 1, "--csv").out)))
    assert [(row["key"], row["after"]) for row in rows] == [('{"code": "NO"}', "4"), ('{"id": 1}', "11")]
    assert "Did you mean september" in shop.cli(*NORWAY, "--since", "septembre", expect=2).err


def test_a_cut_that_moved_is_no_change_of_code(shop):
    answer = shop.json("why-changed", "due", "total", "--since", "september", "--strict")
    assert (answer["code_changed"], answer["dated_models"]) == (False, ["due"])
    assert [(line["models"], line["amount"]) for line in answer["bridge"]] == [(["due"], 5), ([], 1)]


def test_a_seed_or_an_observed_source_needs_a_copy(shop):
    answer = shop.json("why-changed", "charged", "total", "--since", "september", "--strict")
    assert [(c["change"], c["key"]["fee"]) for c in answer["causes"]["page"]] == [("removed", 4), ("added", 6)]
    lost = shop.cli("why-changed", "charged", "total", "--since", shop.first, "--strict", "--csv", expect=1)
    assert "keeps no history" in lost.err
    assert shop.json(*NORWAY, "--since", shop.first, "--strict")["before"] == 30  # the close has that seed

    between = ("why-changed", "charged", "total", "--since", "september", "--until", shop.second)
    assert shop.json(*between)["complete"]
    shop.execute("update raw.fees set fee = 7")
    assert "no longer as it was" in reasons(shop.json(*between))


def test_csv_keeps_text_from_being_a_formula_and_null_from_being_empty_text(shop):
    out = shop.cli("sql", """select '=1+1' as "@a", -2 as b, null as c, '' as d, 'x,"y' as e""", "--csv").out
    assert out.splitlines() == ['"\'@a","b","c","d","e"', '"\'=1+1",-2,,"","x,""y"']
    assert shop.cli("sql", "select 1 as a where false", "--csv").out.strip() == '"a"'
    shop.cli("sql", "select 1", "--csv", "--json", expect=2)
    cells = csv.DictReader(io.StringIO(shop.cli("explain", *NORWAY[1:], "--limit", 1, "--csv").out))
    assert sorted((cell["value"], cell["line"]) for cell in cells) == [("11", "2"), ("4", "2"), ("5", "4")]


def test_the_reports_come_as_csv_too(shop):
    def listed(*command, by, value, expect=0):
        rows = csv.DictReader(io.StringIO(shop.cli(*command, "--csv", expect=expect).out))
        return {row[by]: row[value] for row in rows}

    assert list(listed("reconcile", by="tag", value="good").values()) == ["3", "3"]
    assert listed("coverage", by="name", value="status")["totals"] == "exact"
    assert listed("impact", "shop.sales@2025-10-31#1", by="name", value="rows_changed")["totals"] == "1"
    assert listed("compare", "september", "current", by="name", value="same_rows", expect=1)["totals"] == "false"
    assert listed("blast", "shop.sales.amount", by="id", value="depth")["totals.total"] == "1"


def test_a_close_that_was_edited_or_lost_a_subject_is_a_gap(shop):
    shop.cli("erase", "shop.sales", "--key", "3", "--change-closes", "--why", "asked", expect=None)
    assert "has been erased" in reasons(shop.json(*NORWAY, "--since", "september", expect=None))
    shop.execute("update close_september.rates set rate = 9 where code = 'SE'")
    edited = shop.json(*NORWAY, "--since", "september", expect=1)
    assert any(gap["model"] == "rates" and gap["differs"] for gap in edited["gaps"])
