"""Where a side is not what plain dbt would build, a review says so."""

import pytest

from tests.support import Folder

pytestmark = pytest.mark.soak


def built(directory, **models):
    files = {"breadcrumbs.yml": {}} | {f"models/{name}.sql": sql for name, sql in models.items()}
    folder = Folder.new(directory, files, models={"+materialized": "table"})
    folder.run()
    return folder


def test_an_edit_that_is_built_but_not_yet_in_its_readers_is_not_the_same(tmp_path):
    folder = built(tmp_path, price="select 1 as amount", total="select sum(amount) as s from {{ ref('price') }}")
    folder.edit("models/price.sql", "1", "2")
    folder.dbt("run", "--select", "price")
    [gap] = folder.json("review", expect=1)["gaps"]
    assert "left out total" in gap
    folder.run()
    assert folder.json("review")["same"]


def test_a_header_a_scratch_name_and_a_large_sum_are_not_taken_for_the_codes_numbers(tmp_path):
    folder = built(
        tmp_path,
        headed="{{ config(sql_header='set variable q = 5;') }} select getvariable('q') as q, 1 as n",
        labelled="{{ config(post_hook='select 1') }} select '{{ this }}' as origin, 1 as n",
        terms="select 2.6e12 as x",
        large="select sum(x) as s from {{ ref('terms') }}",
    )
    folder.edit("models/headed.sql", "1 as n", "2 as n")
    folder.edit("models/labelled.sql", "1 as n", "0 + 1 as n")
    folder.edit("models/large.sql", "sum(x)", "sum(x + 0.5)")
    found = folder.json("review", expect=1)
    models, gaps = {model["name"]: model for model in found["models"]}, " ".join(found["gaps"])
    assert [(column["before"], column["after"]) for column in models["headed"]["columns"]] == [(5, 5), (1, 2)]
    assert "labelled has its own schema's name" in gaps
    assert models["large"]["verdict"] == "unknown" and "large: s moved by half a cent" in gaps


def test_what_a_variable_held_at_the_last_build_is_masked_too(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "zqold9f8e7d6c")
    keyed = "select '{{ env_var('SHOP_TOKEN') }}' as t"
    folder = built(
        tmp_path, keyed=keyed, near="select t from {{ ref('keyed') }}", far="select t from {{ ref('near') }}"
    )
    monkeypatch.setenv("SHOP_TOKEN", "zqnew1a2b3c4d")
    said = folder.cli("review", "--markdown", expect=1).out
    assert "Numbers move in 3 models" in said and "zq" not in said


@pytest.mark.parametrize("config", ["", "{{ config(post_hook='select 1') }}"], ids=["built by us", "built by dbt"])
def test_an_error_quotes_no_value_whose_mark_the_change_takes_away(shop, config):
    shop.edit("models/sources.yml", "pii: true", "pii: false")
    shop.edit("models/people.sql", "select id, email,", f"{config} select id, cast(email as int) as email,")
    said = shop.cli("review", expect=1)
    assert "people: An error, whose words are withheld" in said.err and "zq" not in said.out + said.err


def test_a_header_that_is_removed_is_not_left_out_of_the_earlier_side(tmp_path):
    header = "{{ config(sql_header='set variable q = 5;') }} "
    query = "select coalesce(getvariable('q'), 0) * n as n from {{ source('raw', 'counts') }}"
    sources = {"sources": [{"name": "raw", "tables": [{"name": "counts"}]}]}
    files = {"breadcrumbs.yml": {}, "models/raw.yml": sources, "models/headed.sql": header + query}
    folder = Folder.new(tmp_path, files, models={"+materialized": "table"})
    folder.execute("create schema raw", "create table raw.counts as select 1 as n")
    folder.run()
    folder.execute("update raw.counts set n = 2")
    folder.edit("models/headed.sql", header, "")
    assert "could not be built as it was" in " ".join(folder.json("review", expect=1)["gaps"])
