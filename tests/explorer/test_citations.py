"""What an explanation cites and how it names it, on models built without dbt."""

from breadcrumbs.explain import Cell, open_explanation
from tests.questions.conftest import studio  # noqa: F401


def explained(studio, cell):  # noqa: F811
    with open_explanation(studio.project, studio.warehouse, cell) as explanation:
        return explanation.answer()


def test_a_skipped_table_cites_the_values_that_its_own_build_read(studio):  # noqa: F811
    studio.source("sales", {"id": "integer", "amount": "integer"}, ["id"])
    studio.model("total", "select sum(amount) as total from {sales}")
    studio.model("doubled", "select total * 2 as doubled from {total}")
    first = studio.load("sales", 1, "id,amount\n1,5\n2,5\n3,1\n").tag
    studio.run()
    second = studio.load("sales", 2, "id,amount\n1,4\n2,6\n3,1\n").tag
    assert studio.actions()["doubled"] == "skipped"
    then, now = (explained(studio, Cell("doubled", "doubled", as_built=as_built)) for as_built in (True, False))
    cited = [[(cell["value"], cell["snapshot"]) for cell in one["source_cells"]["page"]] for one in (then, now)]
    assert sorted(cited[0]) == [(1, first), (5, first), (5, first)] and (6, second) in cited[1]
    assert then["complete"] and then["build"]["verified_for"] == [first]


def test_columns_of_one_name_are_told_apart_by_their_tables_where_they_differ(studio):  # noqa: F811
    for name, day in (("sales", 5), ("rates", 3)):
        studio.source(name, {"id": "integer", "day": "integer"}, ["id"])
        studio.load(name, 1, f"id,day\n1,{day}\n")
    studio.model("joined", "select s.id from {sales} as s join {rates} as r on r.id = s.id and r.day < s.day")
    studio.run()
    [context] = explained(studio, Cell("joined", "id"))["graph"]["nodes"][0]["context"]
    assert context["values"] == {"id": 1, "rates.day": 3, "sales.day": 5}
