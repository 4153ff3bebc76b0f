"""Skips, patches and explanations meet what only PostgreSQL has."""

from dataclasses import replace

import pytest

from breadcrumbs.runs.nodes import patch
from tests.history.support import make_project
from tests.questions.studio import Studio

pytestmark = pytest.mark.postgres

DOUBLING = """create function doubled() returns trigger language plpgsql as 'begin new.n = 2 * new.n; return new; end';
    create trigger doubling before insert on now.m for each row execute function doubled()"""
HIDING = """alter table now.m enable row level security; alter table now.m force row level security;
    create policy few on now.m using (id = 2) with check (true)"""


@pytest.fixture
def shop(postgres, tmp_path):
    project = make_project(tmp_path, postgres.new_database())
    with project.warehouse() as warehouse:
        shop = Studio(project, warehouse)
        shop.store_capsules("inline")
        shop.source("s", {"id": "integer", "n": "integer"}, ["id"])
        shop.model("m", "select id, n from {s}", key="id")
        shop.load("s", 1, "id,n\n1,1\n2,2")
        yield shop


@pytest.mark.parametrize(
    "added, why",
    [
        (
            "alter table now.m add unique (id); alter table mine add foreign key (id) references now.m (id) "
            "on delete cascade",
            "foreign key",
        ),
        (DOUBLING, "trigger"),
        (HIDING, "row-level security"),
        ("create publication feed for table now.m", "replica identity"),
    ],
    ids=lambda text: text[:20],
)
def test_a_table_is_rebuilt_where_a_patch_would_do_something_else(shop, added, why):
    shop.run()
    shop.warehouse.run(f"create table mine as select 1 as id; {added}")
    shop.load("s", 2, "id,n\n1,5\n2,2")
    record = shop.run()["m"]
    assert shop.warehouse.first_column("table mine") == [1]
    shop.warehouse.run("alter table now.m no force row level security")
    assert shop.warehouse.first_column("select n from now.m order by id") == [5, 2]
    assert record.action == "rebuilt" and why in record.reason


@pytest.mark.parametrize(
    "sql",
    [
        "table {m} union all (TABLE -- again\n {s})",
        "select id, (to_jsonb(t) -> 'n')::int * 2 as n from (table {m}) as t where (id, n) in (table {s})",
    ],
    ids=["followed", "opaque"],
)
def test_a_query_that_is_only_a_tables_name(shop, sql):
    shop.model("twice", sql)
    assert [column.name for column in shop.run()["twice"].columns] == ["id", "n"]
    assert shop.warehouse.value("select sum(n) from now.twice") == 6


@pytest.mark.parametrize(
    "sql, lines",
    [
        ("select j from {docs} where id = 1 union all select null where false", [2]),
        ("select json_agg(j order by id) as j from {docs}", [2, 3]),
        ("select json_agg(e) as j from {docs}, json_array_elements(json_build_array(j)) as e", [2, 3]),
        ("select json_agg(j) as j from (select j from {docs} union all select j from {docs}) as u", [2, 3]),
        ("select json_agg((select j -> 'n' from {m} where m.id = d.id)) as j from {docs} as d", [2, 3]),
    ],
)
def test_an_explanation_passes_through_a_type_without_equality(shop, sql, lines):
    shop.model("docs", "select id, json_build_object('n', n) as j from {s}", key="id")
    shop.model("last", sql)
    shop.run()
    found = shop.explain("last", "j")
    assert (sorted(cell["line"] for cell in found["source_cells"]["page"]), found["gaps"]) == (lines, [])


@pytest.mark.parametrize("key", ["NULL", 'a,"b" c', "back\\slash'", " padded ", "", "é"])
def test_a_key_is_patched_whatever_it_means_in_an_array(shop, key):
    text = key.replace("'", "''")
    shop.model("keyed", f"select case when id = 1 then '{text}' else 'other' end as k, n from {{s}}", key="k")
    shop.run()
    shop.load("s", 2, "id,n\n1,5\n2,2")
    record = shop.run()["keyed"]
    assert (record.action, record.rows_changed) == ("patched", 1), record.reason
    assert shop.warehouse.run("select k, n from now.keyed order by n") == [{"k": "other", "n": 2}, {"k": key, "n": 5}]


def test_a_large_table_with_much_to_change_is_not_compared_and_its_readers_follow(shop, monkeypatch):
    monkeypatch.setattr(patch, "ALWAYS_CHEAP", 1)
    shop.warehouse.can = replace(shop.warehouse.can, most_compared=1)
    shop.model("total", "select sum(n) as n from {m}")
    shop.run()
    shop.load("s", 2, "id,n\n1,5\n2,7")
    record = shop.run()["m"]
    assert (record.action, record.rows_changed) == ("rebuilt", None)
    assert shop.warehouse.value("select n from now.total") == 12
