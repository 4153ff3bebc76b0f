"""Going from one value to another that the engine calls equal is a change, wherever rows are compared."""

import pytest

from breadcrumbs.audit.rows import in_one_engine
from breadcrumbs.conformance.sandbox import LENIENT, Sandbox
from breadcrumbs.sql.text import Column
from tests.deliveries.test_files import parquet

PAIRS = {
    "interval": ("interval 1 month", "interval 30 days"),
    "zero": ("'0.0'::double", "'-0.0'::double"),
    "float": ("'0.0'::float", "'-0.0'::float"),
    "collated": ("'Oslo' collate nocase", "'oslo' collate nocase"),
    "listed": ("[interval 1 day]", "[interval 24 hours]"),
    "nested": ("{'a': ['0.0'::double]}", "{'a': ['-0.0'::double]}"),
    "mapped": ("map {1: interval 1 month}", "map {1: interval 30 days}"),
}


def test_a_patch_stores_the_new_value_and_its_readers_follow(shop):
    shop.source("flag", {"id": "integer", "new": "boolean"}, ["id"])
    shop.load("flag", 1, "id,new\n1,false\n2,false\n")
    for name, pair in PAIRS.items():
        old, new = (value.replace("{", "{{").replace("}", "}}") for value in pair)
        value = f"case when new then {new} else {old} end"
        shop.model(name, f"select id, {value} as v from {{flag}}", key="id")
        shop.model(f"{name}_text", f"select id, md5(v::varchar) as t from {{{name}}}", key="id")
        if name in ("interval", "zero", "collated"):
            shop.model(f"{name}_keyed", f"select {value} as v, id from {{flag}}", key="v")
            grouped = f"select id, v from {{{name}}} group by all"
            shop.model(f"{name}_grouped", f"select md5(v::varchar) as t, id from ({grouped})", key="t")
    shop.run()
    shop.load("flag", 2, "id,new\n1,true\n2,false\n")
    actions = shop.actions()
    assert set(actions.values()) == {"patched"}
    shop.run(schema="full_run")
    for name in actions:
        texts = f'select cast(columns(* exclude (trace)) as varchar) from {{}}."{name}"'
        assert shop.bag(texts.format("now")) == shop.bag(texts.format("full_run")), name


@pytest.mark.parametrize("name", PAIRS)
def test_compare_reports_the_column(shop, name):
    a, b = (f"select 1 as id, {value} as v" for value in PAIRS[name])
    columns = [Column("id", "INTEGER"), Column("v", shop.warehouse.value(f"select typeof(v) from ({a})"))]
    found = in_one_engine(shop.warehouse, a, b, columns, ["id"])
    assert (found.changed, found.columns) == (1, ["v"])
    assert not in_one_engine(shop.warehouse, b, b, columns, ["id"])


def test_a_zero_that_changes_its_sign_opens_a_version_in_any_order(shop):
    box = Sandbox(shop.project, shop.warehouse).declare({"k": "string", "v": "double"}, **LENIENT)
    box.load(1, "k,v\na,0.0")
    assert box.load(3, parquet(k=["a"], v=[-0.0]), "a.parquet").changed == 1
    box.load(2, "k,v\na,-0.0")
    assert repr(box.timeline()) == repr([("a", 0.0, 1, 2), ("a", -0.0, 2, None)])
    assert box.load(4, "k,v\na,0.0\na,-0.0").quarantined == 2
