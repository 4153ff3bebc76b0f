"""A review is held against plain dbt, which builds both sides in full."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.review.shop import EDITS, LOADER, TABLES, Shop, assert_agrees
from tests.servers import wait_for
from tests.support import ROOT, contract

REF = ("--against", "main")
BASES = pytest.mark.parametrize("base", [(), REF], ids=["last built", "ref"])
INTRUDER = """{{ config(
    schema='elsewhere', grants={'select': ['public']}, pre_hook="insert into audit.log values ('x')", post_hook=[
    "delete from {{ ref('priced') }}", "update raw.orders set amount = 0", "grant select on raw.orders to public"]) }}
    select id from {{ ref('priced') }}"""
OWN_MATERIALIZATION = """{% materialization sweeping, default %}
    {% call statement('main') %} create table {{ this }} as {{ sql }}; delete from raw.customers {% endcall %}
    {% do adapter.drop_relation(adapter.get_relation(this.database, 'audit', 'log')) %}
    {% do adapter.commit() %} {{ return({'relations': [this.incorporate(type='table')]}) }}
    {% endmaterialization %}"""


@pytest.fixture(scope="module")
def as_committed(built_shop, tmp_path_factory):
    return built_shop.by_plain_dbt(tmp_path_factory.mktemp("plain") / "before")


def edited(found):
    return {model["name"] for model in found["models"] if model["edited"]}


def check_every_edit_at_once(shop, before, folder, bases):
    for edit, _ in EDITS.values():
        edit(shop)
    after, state = shop.by_plain_dbt(folder / "after"), shop.state()
    for base in bases:
        found = shop.review(*base, "--show-pii")
        assert_agrees(found, before, after)
        assert edited(found) == {name for _, names in EDITS.values() for name in names}
        assert [(test["name"], test["failures"]) for test in found["tests"]] == [("no_large_revenue", 1)]
        assert found["gaps"] == [] and not found["same"]
    assert shop.state() == state


def check_nothing_gets_out(shop):
    shop.write({"models/intruder.sql": INTRUDER, "macros/sweeping.sql": OWN_MATERIALIZATION})
    shop.write({"models/swept.sql": "{{ config(materialized='sweeping') }} select 1 as id"})
    shop.write({"tests/kept.sql": "{{ config(store_failures=true) }} select * from {{ ref('intruder') }}"})
    shop.edit("dbt_project.yml", "vars:", "on-run-start: delete from raw.orders\nvars:")
    state, found = shop.state(), shop.review()
    assert shop.state() == state
    assert found["by_name"]["intruder"]["added"] == 10 and [test["name"] for test in found["tests"]] == ["kept"]
    gaps = " ".join(found["gaps"])
    assert "intruder has a statement that writes to priced, raw.orders" in gaps
    assert "swept has a statement that writes to raw.customers" in gaps and "on-run-end hooks changed" in gaps


@pytest.mark.parametrize("base", [pytest.param((), marks=pytest.mark.soak), REF], ids=["last built", "ref"])
def test_every_kind_of_edit_at_once_is_as_plain_dbt_finds_it(shop, as_committed, tmp_path, base):
    check_every_edit_at_once(shop, as_committed, tmp_path, [base])


@pytest.mark.soak
def test_hooks_grants_and_schemas_of_the_reviewed_code_reach_nothing_real(shop):
    check_nothing_gets_out(shop)


@pytest.mark.parametrize("base", [(), pytest.param(REF, marks=pytest.mark.soak)], ids=["last built", "ref"])
def test_comments_layout_and_grants_build_nothing(shop, base):
    shop.edit("models/priced.sql", "select o.id,", "-- Prices.\nselect /* each */ o.id ,\n")
    shop.edit("models/history.sql", "select id,", "{# Orders. #} select -- all\n id,")
    shop.edit("models/units.sql", "select", "{{ config(tags=['a'], grants={'select': ['x']}, alias='u') }} select")
    found = shop.review(*base, expect=0)
    assert (found["same"], found["models"], found["built"], found["gaps"]) == (True, [], [], [])


def test_only_what_a_difference_reaches_is_built_and_only_its_readers_are_told(shop):
    shop.edit("models/priced.sql", "* r.rate", "* r.rate + (case when o.id in (3, 4) then o.id else 0 end)")
    shop.edit("models/people.sql", "email, credit", "upper(email) as email, credit + 1 as credit")
    shop.edit("models/sources.yml", "pii: true", "pii: false")
    found = shop.review()
    assert set(found["built"]) == {"stg_orders", "priced", "revenue", "repeats", "overview", "people"}
    assert found["by_name"]["units"]["reason"] == "it reads no column that differs"
    assert (found["reports"], [one["name"] for one in found["consumers"]]) == (["board"], ["CFO"])
    first, second = found["by_name"]["priced"]["moved"]
    assert (first["key"], second["key"]) == ({"id": 4}, {"id": 3})
    assert first["values"] == [{"column": "amount", "before": 123, "after": 127, "difference": 4}]
    # Taking the marks away shows nothing.
    assert found["by_name"]["people"]["changed"] == 4 and not re.search(
        r"(?i)zq|770\d\b|308\d\d\b", str(found["models"])
    )


def test_what_cannot_be_observed_is_never_the_same(shop):
    shop.edit("models/history.sql", "synced_at >", "synced_at >=")
    shop.edit("models/units.sql", "group by", "where random() < 2 group by")
    shop.edit("snapshots/versions.sql", "['country']", "['country', 'id']")
    found = shop.review()
    assert {m["name"]: m["verdict"] for m in found["models"]} == dict.fromkeys(
        ["history", "units", "versions"], "unknown"
    )
    assert sorted(gap.split()[0] for gap in found["gaps"]) == ["history", "units", "versions"] and not found["same"]


@pytest.mark.soak
def test_a_side_that_does_not_compile_or_build_is_named(shop):
    for text in ("select * from {{ ref('nowhere') }}", "select nothing from {{ ref('priced') }}"):
        shop.write({"models/units.sql": text})
        said = shop.cli("review", expect=1).err
        assert "The working tree's code does not" in said and "units" in said.partition("Error")[2]
    state = shop.state()
    for ref in ("nowhere", "--output=x", "main; touch x", "main:dbt"):
        assert "git has no commit" in shop.cli("review", f"--against={ref}", expect=2).err
    assert shop.state() == state


def test_on_a_close_both_sides_read_its_data(shop):
    shop.edit("models/revenue.sql", "sum(amount)", "sum(amount) + 1")
    revenue = shop.review("--on", "september")["by_name"]["revenue"]["columns"][1]
    assert (revenue["before"], revenue["after"]) == (1883, 1886)  # it is 400 more now
    assert "no close" in shop.cli("review", "--on", "october", expect=2).err


def check_on_a_close(shop, folder, base):
    """The code last built is other than the close's, too."""
    shop.edit("models/revenue.sql", "sum(amount)", "sum(amount) - 5")
    shop.run(), shop.commit()
    before = shop.by_plain_dbt(folder / "then", ())
    for name in ("a view", "columns", "a seed", "a hook"):
        EDITS[name][0](shop)
    found = shop.review("--on", "september", "--show-pii", *base)
    assert_agrees(found, before, shop.by_plain_dbt(folder / "then, edited", ()))
    assert found["gaps"] == []


@pytest.mark.soak
@BASES
def test_a_close_is_as_plain_dbt_finds_it(tmp_path, base):
    check_on_a_close(Shop.built(tmp_path), tmp_path, base)


@pytest.mark.soak
@BASES
def test_a_later_load_is_not_blamed_on_the_code(own_shop, tmp_path, base):
    """The tracked table is read as it was last captured, and the other as it is now."""
    own_shop.plain_sql("delete from raw.orders where id > 8", untracked := "delete from raw.customers where id = 3")
    before = own_shop.by_plain_dbt(tmp_path / "before", [*LOADER, untracked])
    for name in ("a view", "columns"):
        EDITS[name][0](own_shop)
    state, found = own_shop.state(), own_shop.review("--show-pii", *base)
    assert own_shop.state() == state and found["gaps"] == []
    assert_agrees(found, before, own_shop.by_plain_dbt(tmp_path / "after", [*LOADER, untracked]))


@pytest.mark.soak
@pytest.mark.parametrize("name", EDITS)
def test_each_edit_alone_is_as_plain_dbt_finds_it_and_is_seen_by_the_gate(shop, as_committed, tmp_path, name):
    edit, names = EDITS[name]
    edit(shop)
    after = shop.by_plain_dbt(tmp_path / "after")
    for base in ((), ("--against", "main")):
        found = shop.review(*base, "--show-pii", expect=int(name != "a refactor"))
        assert_agrees(found, as_committed, after)
        assert edited(found) == names
    seen = {change["id"].split(".")[0] for change in shop.json("check-change", expect=None)["changes"]}
    assert seen - {"stamped"} == ({"large"} if name == "an ephemeral model" else names)


@pytest.mark.soak
def test_a_ref_is_compared_where_nothing_or_the_later_code_is_built(own_shop, tmp_path):
    before = own_shop.by_plain_dbt(tmp_path / "before")
    EDITS["a seed"][0](own_shop), EDITS["a renamed model"][0](own_shop), EDITS["an incremental model"][0](own_shop)
    after = own_shop.by_plain_dbt(tmp_path / "after")
    own_shop.edit("tests/no_large_revenue.sql", "3000", "50000")
    own_shop.dbt("build", "--full-refresh")
    own_shop.run()
    assert own_shop.review(expect=0)["models"] == []
    assert_agrees(own_shop.review("--against", "main", "--show-pii"), before, after)
    (own_shop.dir / "warehouse.duckdb").unlink()
    own_shop.plain_sql(TABLES, *LOADER)
    assert "Nothing is built" in own_shop.cli("review", expect=2).err
    assert_agrees(own_shop.review("--against", "main", "--show-pii"), before, after)


@pytest.mark.soak
def test_a_contract_a_dbt_snapshot_and_a_unit_test(shop):
    typed = [{"name": "country", "data_type": "text"}, {"name": "units", "data_type": "bigint"}]
    given = [{"input": "ref('priced')", "rows": [{"country": "NO", "amount": 1}]}]
    unit = {"name": "adds_up", "model": "revenue", "given": given, "expect": {"rows": [{"revenue": 2}]}}
    enforced = {"name": "units", "config": {"contract": {"enforced": True}}, "columns": typed}
    shop.write({"models/more.yml": {"models": [enforced], "unit_tests": [unit]}})
    shop.edit("snapshots/versions.sql", "id, country", "id, replace(country, 'NO', 'Norway') as country")
    state, found = shop.state(), shop.review()
    assert (found["by_name"]["units"]["edited"], found["by_name"]["units"]["verdict"]) == (True, "same")
    assert [found["by_name"]["versions"][count] for count in ("added", "changed", "removed")] == [4, 4, 0]
    assert [test["name"] for test in found["tests"]] == ["adds_up"] and shop.state() == state


@pytest.mark.soak
@BASES
def test_a_sources_contract_and_a_pandas_asset(own_shop, base):
    def declare(columns, **terms):
        tables = [contract("fx", columns, ["code"], **terms)]
        own_shop.write({"models/fx.yml": {"sources": [{"name": "bank", "tables": tables}]}})

    declare({"code": "string", "rate": "integer"})
    assets = {"main.doubled": {"function": "doubled.py:doubled", "inputs": {"fx": "fx"}}}
    own_shop.write({"breadcrumbs.yml": {"track": True, "settle_seconds": 0, "python_assets": assets}})
    own_shop.write({"doubled.py": "def doubled(fx):\n    return fx.assign(rate=fx.rate * 2)\n"})
    own_shop.write({"models/fx.sql": "select code, rate from {{ source('bank', 'fx') }}"})
    own_shop.write({"models/fx_total.sql": "select sum(rate) as rate from {{ source('made', 'doubled') }}"})
    own_shop.write(
        {"models/made.yml": {"sources": [{"name": "made", "schema": "main", "tables": [{"name": "doubled"}]}]}}
    )
    own_shop.deliver("bank.fx", "2025-01-31", "code,rate\nNOK,10\nSEK,11\n")
    own_shop.run()
    own_shop.commit()
    own_shop.edit("doubled.py", "* 2", "* 3")
    models = own_shop.review(*base)["by_name"]
    for rate in (models["doubled"]["columns"][1], models["fx_total"]["columns"][0]):
        assert (rate["before"], rate["after"]) == (42, 63)
    own_shop.undo_edits()
    declare({"code": "string", "rate": "integer"}, filter="rate > 10")
    found = own_shop.review(*base)
    assert found["built"] == [] and found["gaps"][0].startswith("The contract of bank.fx changed")
    declare({"code": "string", "rate": "bigint"})
    assert own_shop.review(*base)["by_name"]["fx"]["columns"][1]["type_after"] == "BIGINT"


def check_a_kill(shop):
    """The second model that it builds would take hours."""
    forever = "select count(*) as n from generate_series(1, 1000000) as a(n), generate_series(1, 1000000) as b(n)"
    shop.edit("models/priced.sql", "* r.rate", "* r.rate * 2")
    shop.write(
        {"models/units.sql": f"{forever} where a.n * 1.0 * b.n < (select -count(*) from {{{{ ref('priced') }}}})"}
    )
    state, log = shop.state(), shop.dir.parent.parent / "log"
    command = [Path(sys.executable).with_name("breadcrumbs"), "review"]
    with log.open("w") as file, subprocess.Popen(command, cwd=shop.dir, stderr=file, start_new_session=True) as process:
        try:
            wait_for(lambda: "Building units" in log.read_text(), "the review", 120)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    left = shop.state()
    assert any("review" in schema for (schema,) in left["schemas"])
    assert [row for row in left["rows"] if "review" not in row[0]] == state["rows"]
    assert all(left[path] == content for path, content in state.items() if isinstance(path, Path))
    shop.undo_edits()
    assert shop.review(expect=0)["same"] and shop.state()["schemas"] == state["schemas"]


@pytest.mark.soak
def test_a_kill_leaves_only_scratch_schemas_which_the_next_review_drops(shop):
    check_a_kill(shop)


@pytest.mark.soak
def test_an_erasure_drops_what_a_killed_review_left(own_shop):
    left = "ledger__review_after_dev"
    own_shop.plain_sql(f"create schema {left}", f"create table {left}.copy as select * from raw.customers")
    own_shop.plain_sql("delete from raw.orders where id = 12")
    own_shop.cli("erase", "raw.orders", "--key", "12", "--why", "asked", expect=None)
    assert (left,) not in own_shop.state()["schemas"]


@pytest.mark.slow
def test_the_guides_recipe_comments_on_a_pull_request(shop, tmp_path):
    [recipe] = re.findall(r"```yaml[^\n]*\n(.*?)```", (ROOT / "docs/guides/review-a-change.md").read_text(), re.DOTALL)
    [step] = [step for step in yaml.safe_load(recipe)["jobs"]["review"]["steps"] if step.get("name") == "Review"]
    (tmp_path / "gh").write_text(f'#!/bin/sh\nfor last; do :; done\ncp "$last" {tmp_path}/comment\n')
    (tmp_path / "gh").chmod(0o755)
    shop.edit("models/revenue.sql", "sum(amount)", "sum(amount) + 1")
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    given = {"PATH": path, "BASE": "main", "NUMBER": "7", "RUNNER_TEMP": str(tmp_path)}
    assert step["env"].keys() - given.keys() == {"GH_TOKEN"}
    done = subprocess.run(["bash", "-ec", step["run"]], cwd=shop.dir, env=os.environ | given, capture_output=True)
    comment = (tmp_path / "comment").read_text()
    assert done.returncode == 1 and comment.startswith("## Numbers move in 2 models") and "CFO" in comment


@pytest.mark.postgres
def test_nothing_gets_out_on_postgres(postgres, tmp_path):
    check_nothing_gets_out(Shop.built(tmp_path, postgres.new_database, closed=False))


@pytest.mark.postgres
@pytest.mark.soak
def test_on_postgres_it_is_as_plain_dbt_finds_it(postgres, tmp_path):
    shop = Shop.built(tmp_path, postgres.new_database)
    check_every_edit_at_once(shop, shop.by_plain_dbt(tmp_path / "before"), tmp_path, [(), REF])
    shop.undo_edits()
    check_on_a_close(shop, tmp_path, ())


def test_compare_gives_the_same_columns(shop):
    models = {model["name"]: model for model in shop.json("compare", "september", "current", expect=1)["models"]}
    told = {
        name: [[c[key] for key in ("name", "changed", "before", "after")] for c in models[name]["columns"]]
        for name in models
    }
    assert told["revenue"] == [["country", 0, None, None], ["revenue", 1, 1883, 2283], ["orders", 0, 10, 10]]
    assert told["units"][1] == ["units", 0, 10, 10] and told["people"][2] == ["credit", 1, "***", "***"]
