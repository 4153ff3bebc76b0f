"""Personal values stay out of errors and column names, in every question."""

import pytest

from breadcrumbs.catalog.builds import Builds
from breadcrumbs.errors import UsageError
from breadcrumbs.explain import Cell, open_explanation

QUESTIONS = {
    "explain": lambda s, model, where, **o: open_explanation(s.project, s.warehouse, Cell(model, "id", where), **o),
    "why-changed": lambda s, model, where, **o: s.why(model, "id", where, **o),
    "why-missing": lambda s, model, where, **o: s.missing(model, where, **o),
    "follow": lambda s, model, where, **o: s.follow("src.people", where, **o),
}


def people(studio, sql):
    studio.source("people", {"id": "integer", "name": "string"}, ["id"])
    studio.data["sources"]["people"]["columns"]["name"]["meta"] = {"pii": True}
    studio.load("people", 1, "id,name\n1,Zebulon")
    studio.model("m", sql)
    studio.run()
    studio.run("then")
    return studio


@pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)
def test_an_error_quotes_a_stored_value_only_without_the_mask(studio, ask):
    people(studio, "select id, name from {people}")
    with pytest.raises(UsageError, match="Zebulon"):
        ask(studio, "m", "name = 1")
    with pytest.raises(UsageError, match=r"fails on a stored value, as when text is compared with a number\.$"):
        ask(studio, "m", "name = 1", mask_pii=True)
    with pytest.raises(UsageError, match="nmae"):
        ask(studio, "m", "nmae = 1", mask_pii=True)


@pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)
def test_columns_named_after_personal_values_cannot_be_masked(studio, ask):
    people(studio, "pivot {people} on name using count(*) group by id")
    with pytest.raises(UsageError, match="pivot in m"):
        ask(studio, "m", "id = 1", mask_pii=True)


@pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)
def test_sql_that_jinja_wrote_from_personal_values_cannot_be_masked(studio, ask):
    people(studio, "select id, 'Zebulon' as first from {people}")
    builds = Builds.read(studio.warehouse)
    builds.add(builds.records["now.m"].but(jinja_reads=("src.people",)))
    builds.save(studio.warehouse)
    with pytest.raises(UsageError, match="the Jinja of m read"):
        ask(studio, "m", "id = 1", mask_pii=True)


def test_a_value_that_a_personal_one_chose_is_followed_and_masked(studio):
    people(studio, "select 1 as one, case when name > 'M' then 'late' else 'early' end as half from {people}")
    [model] = studio.follow("src.people", "id = 1", mask_pii=True).models
    [row] = model.page(0, 5)
    assert (model.columns, row["one"]) == (["half"], 1) and row["half"] != "late"
