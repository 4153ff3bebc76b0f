"""Which columns and constants are personal, on models built without dbt."""

import pytest

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.explain import Cell, open_explanation
from breadcrumbs.masking.constants import constants_of, masked_sql
from tests.questions.conftest import studio  # noqa: F401

KEPT = "city <> 'Oslo'"


@pytest.fixture
def people(studio):  # noqa: F811
    studio.source("people", {"id": "integer", "name": "string", "city": "string", "pay": "integer"}, ["id"])
    studio.load("people", 1, "id,name,city,pay\n1,Rare,Bergen,4711\n2,Other,Bergen,1\n")
    return studio


def mark(studio, table, *columns):  # noqa: F811
    entry = {**studio.data["nodes"], **studio.data["sources"]}[table]
    for column in columns:
        entry.setdefault("columns", {}).setdefault(column, {})["meta"] = {"pii": True}
    studio.project.manifest = Manifest(studio.data)


def test_a_constant_that_meets_a_column_marked_later_is_hidden_in_the_sql_the_steps_and_the_graph(people):
    tests = ("name = 'Rare'", "pay = 4711", "name in (select 'Rare')", "lower(name) like $$rare%$$ /* Rare */")
    queries = [f"select id from {{people}} where {test} and {KEPT}" for test in tests]
    queries += [
        f"with vip as (select 'Rare' as who) select id from {{people}} join vip on who = name where {KEPT}",
        f"select id from {{people}} join (values ('Rare')) as vip(who) on who = name where {KEPT}",
        f"select id from (select id, name as n from {{people}} where {KEPT}) where n = 'Rare' -- for Rare",
        f"select id from (select id, name from {{people}} where {KEPT} union all select 1, 'Rare')",
    ]
    for number, query in enumerate(queries):
        people.model(f"m{number}", query if "union" not in query else f"{query} where name is not null limit 1")
    records = people.run()
    mark(people, "people", "name", "pay")
    builds = people.workspace.builds()
    for name, record in records.items():
        constants, sql = constants_of(builds, [record]), masked_sql(builds, record)
        steps = [constants.in_step(op) for op in people.warehouse.value(f"select trace.ops from {record.relation}")]
        with open_explanation(people.project, people.warehouse, Cell(name, "id"), mask_pii=True) as explanation:
            shown = repr([sql, steps, explanation.answer()["graph"]["nodes"][0]["context"]]).lower()
        assert "rare" not in shown and "4711" not in shown, name
        assert KEPT in sql and any(KEPT in step for step in steps), name


def test_a_mark_on_a_models_column_covers_what_gives_it_its_value_and_nothing_else(people):
    people.model("named", "select id, upper(name) as label, case when pay > 9 then 'high' end as band from {people}")
    people.model("final", "select id, label as who, band, 'Rare' as owner from {named}")
    people.model("beside", "select id, name || '!' as shout, city from {people}")
    mark(people, "final", "who", "band", "owner")
    people.run()
    for column in people.data["nodes"]["final"]["columns"].values():
        column.clear()  # only the build knows the marks now
    people.project.manifest = Manifest(people.data)
    builds = people.workspace.builds()
    assert {record.name: sorted(builds.pii(record)) for record in builds} == {
        "src.people": ["name", "pay"],
        "named": ["band", "label"],
        "final": ["band", "owner", "who"],
        "beside": ["shout"],
    }
    with open_explanation(people.project, people.warehouse, Cell("final", "owner", "id = 1"), mask_pii=True) as opened:
        assert "Rare" not in repr(opened.answer())
