import datetime as dt

import pytest

from breadcrumbs.conformance.sandbox import day
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.runs.nodes import patch
from breadcrumbs.state.catalog import measure
from tests.support import ROOT

COUNTRIES = "code,name,active,keywords\nNO,Norway,1,fjords\nSE,Sweden,1,\nDK,Denmark,0,\n"
RELEASES = ROOT.parent / "shared" / "data" / "ourairports-countries"


@pytest.fixture
def shop(shop):
    shop.source("country", {"code": "string", "name": "string", "active": "integer", "keywords": "string"}, ["code"])
    shop.source("sale", {"id": "integer", "code": "string", "amount": "integer"}, ["id"])
    shop.load("country", 10, COUNTRIES)
    shop.load("sale", 10, "id,code,amount\n1,NO,10\n2,NO,20\n3,SE,5\n4,FI,7\n")
    return shop


def named(shop):
    shop.model("named", "select s.id, s.amount, c.name from {sale} s left join {country} c using (code)", key="id")
    shop.model("totals", "select name, sum(amount) as amount from {named} group by name")
    shop.model("amounts", "select id, amount from {named}", key="id")
    return shop.run()


def test_a_rename_patches_the_rows_and_groups_that_it_touches(shop):
    first = named(shop)["named"].run_id
    tag = shop.load("country", 11, COUNTRIES.replace("Sweden", "Sverige")).tag
    assert shop.plan() == {"named": "patched", "amounts": "skipped", "totals": "patched"}
    records = shop.run()
    assert {name: record.action for name, record in records.items()} == {
        "named": "patched",
        "amounts": "skipped",
        "totals": "patched",
    }
    assert shop.warehouse.query(f"select id from now.named where trace.build.run_id <> '{first}'") == [{"id": 3}]
    assert shop.warehouse.query(f"select name from now.totals where array_contains(trace.src_set, '{tag}')") == [
        {"name": "Sverige"}
    ]
    assert (records["totals"].rows_added, records["totals"].rows_removed) == (1, 1)
    assert tag in records["amounts"].verified_for


@pytest.mark.parametrize(
    ("number", "text"), [(5, "Norge"), (2000, "Norge"), (11, "Norway")], ids=["late", "future", "same"]
)
def test_a_delivery_that_leaves_the_current_rows_alone_rebuilds_nothing(shop, number, text):
    named(shop)
    shop.load("country", number, COUNTRIES.replace("Norway", text))
    assert set(shop.actions().values()) == {"skipped"}


def test_a_future_release_takes_effect_when_the_cut_reaches_it(shop):
    named(shop)
    shop.load("country", 2000, COUNTRIES.replace("Norway", "Norge"))
    shop.cut = day(2000)
    assert shop.actions()["named"] == "patched"


def test_a_model_that_names_a_surrogate_key_follows_a_late_delivery(shop):
    shop.model("keys", "select code, country_sk from {country}", key="code")
    shop.load("country", 30, COUNTRIES)
    shop.run()
    shop.load("country", 20, COUNTRIES.replace("Norway", "Norge"))
    assert shop.actions() == {"keys": "patched"}
    assert shop.bag("select code, country_sk from now.keys") == shop.bag("select code, country_sk from src.country")


@pytest.mark.parametrize(("old", "new"), [("Sweden,1", "Sweden,0"), ("Denmark,0", "Denmark,1")])
def test_a_column_that_only_filters_affects_the_model_either_way(shop, old, new):
    shop.model("active", "select name from {country} c where c.active = 1")
    shop.run()
    shop.load("country", 11, COUNTRIES.replace(old, new))
    record = shop.run()["active"]
    assert (record.action, abs(record.row_count - 2)) == ("rebuilt", 1)
    assert "no known key" in record.reason


def test_a_model_that_came_out_the_same_does_not_dirty_its_children(shop):
    shop.model("initials", "select substr(name, 1, 1) as initial from {country}")
    shop.model("counted", "select count(*) as n, max(initial) as last from {initials}")
    shop.run()
    shop.load("country", 11, COUNTRIES.replace("Norway", "Norge"))
    assert shop.actions() == {"initials": "rebuilt", "counted": "skipped"}
    shop.model("initials", "select substr(name, 1, 1) as initial from {country} -- a comment")
    assert shop.actions() == {"initials": "rebuilt", "counted": "skipped"}


def test_the_same_data_by_other_steps_does_dirty_them(shop):
    shop.model("codes", "select code from {country}")
    shop.model("copied", "select * from {codes}")
    shop.run()
    shop.model("codes", "select code from {country} where code is not null")
    assert shop.actions() == {"codes": "rebuilt", "copied": "rebuilt"}
    assert all(
        "filter:" in " ".join(row["ops"]) for row in shop.warehouse.query("select trace.ops as ops from now.copied")
    )


def test_a_change_of_letter_case_is_a_change_under_any_collation(shop):
    shop.model("loose", "select code, name collate nocase as name from {country}")
    shop.model("copied", "select * from {loose}")
    shop.run()
    shop.load("country", 11, COUNTRIES.replace("Norway", "NORWAY"))
    shop.run()
    assert "('NORWAY',)" in shop.bag("select name from now.copied")


@pytest.mark.parametrize(
    "sql",
    [
        "select code, now() as at from {country}",
        "select code, trace.prov_hash as h from {country}",
        "select * from main.unknown_to_dbt",
    ],
)
def test_a_model_whose_result_does_not_follow_from_its_inputs_rows_is_always_rebuilt(shop, sql):
    shop.warehouse.execute("create table main.unknown_to_dbt as select 'NO' as code")
    shop.model("restless", sql, key="code")
    shop.run()
    assert shop.actions() == {"restless": "rebuilt"}


def test_a_table_over_a_volatile_view_is_always_rebuilt(shop):
    shop.model("restless", "select code, random() as chance from {country}", "view")
    shop.model("kept", "select * from {restless}", key="code")
    shop.run()
    assert shop.actions() == {"restless": "skipped", "kept": "rebuilt"}


def test_a_rebuild_is_chosen_where_it_is_cheaper(shop, monkeypatch):
    monkeypatch.setattr(patch, "ALWAYS_CHEAP", 1)
    named(shop)
    shop.load("country", 11, COUNTRIES.replace("Norway", "Norge"))
    record = shop.run()["named"]
    assert (record.action, record.rows_changed) == ("rebuilt", 2)


@pytest.mark.parametrize("added", ["", "IS,Iceland,1,geysers\n"])
def test_rows_that_changed_only_in_unread_columns_are_not_computed_again(shop, added):
    named(shop)
    release = "code,name,active,keywords\nNO,Norway,1,oil\nSE,Sverige,1,lakes\nDK,Denmark,0,bikes\n"
    shop.load("country", 11, release + added)
    assert shop.run()["named"].reason.endswith("keys computed again: 1")
    assert shop.warehouse.value("select name from now.named where id = 3") == "Sverige"


def test_a_dropped_table_is_built_again(shop):
    named(shop)
    shop.warehouse.execute("drop table now.totals")
    assert shop.actions() == {"named": "skipped", "amounts": "skipped", "totals": "rebuilt"}


def test_a_skipped_view_names_the_snapshots_now_in_force(shop):
    shop.model("names", "select name from {country}", "view")
    shop.run()
    tag = shop.load("country", 11, COUNTRIES.replace("fjords", "oil")).tag
    assert shop.actions() == {"names": "skipped"}
    assert shop.warehouse.query("select distinct trace.src_set as tags from now.names") == [{"tags": [tag]}]


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ("null", "trace_is_present"),
        ("struct_update(trace, build := struct_update(trace.build, run_id := ''))", "run_id_is_set"),
        ("struct_update(trace, src_set := [], prov_hash := sha256(''))", "src_set_is_not_empty"),
        ("struct_update(trace, prov_hash := 'abc')", "prov_hash_matches"),
    ],
)
def test_each_capsule_check_catches_its_fault_and_the_next_run_mends_it(shop, damage, check):
    record = named(shop)["named"]
    shop.warehouse.execute(f"update now.named set trace = {damage} where id = 1")
    faults = measure.faulty_rows(measure.measured(shop.warehouse, record))
    assert {name: rows for name, rows in faults.items() if rows} == {check: 1}
    with pytest.raises(BreadcrumbsError, match=check):
        shop.run()
    assert shop.actions()["named"] == "rebuilt"


@pytest.mark.skipif(not RELEASES.is_dir(), reason="the real releases are not beside this checkout")
def test_real_releases_that_change_only_keywords_skip_the_models_that_ignore_them(shop):
    columns = dict.fromkeys(("id", "code", "name", "continent", "wikipedia_link", "keywords"), "string")
    shop.source("airports", columns, ["code"])
    shop.model("names", "select code, name, continent from {airports}", key="code")
    shop.model("searchable", "select code, keywords from {airports}", key="code")
    actions = {}
    for path in sorted(RELEASES.glob("202[12]*.csv")):
        shop.load("airports", dt.date.fromisoformat(path.stem), path.read_bytes())
        actions[path.stem] = shop.actions()
    assert actions["2021-11-21"] == actions["2022-09-20"] == {"names": "skipped", "searchable": "patched"}
