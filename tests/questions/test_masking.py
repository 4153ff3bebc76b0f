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
    people(studio, "select id, name from {people} where name >= 'Zebulon'")
    builds = Builds.read(studio.warehouse)
    builds.add(builds.records["now.m"].but(jinja_reads=("src.people",)))
    builds.save(studio.warehouse)
    with pytest.raises(UsageError, match="the Jinja of m may"):
        ask(studio, "m", "id = 1", mask_pii=True)


def test_a_value_that_a_personal_one_chose_is_followed_and_masked(studio):
    people(studio, "select 1 as one, case when name > 'M' then 'late' else 'early' end as half from {people}")
    [model] = studio.follow("src.people", "id = 1", mask_pii=True).models
    [row] = model.page(0, 5)
    assert (model.columns, row["one"]) == (["half"], 1) and row["half"] != "late"


def test_todays_marks_hide_what_a_case_decoded_in_later_models_of_an_earlier_build(studio):
    studio.source("people", {"id": "integer", "code": "string"}, ["id"])
    studio.model("decoded", "select id, case code when 'A' then 'asthma' else 'gout' end as illness from {people}")
    studio.model("m", "select id, illness from {decoded}")
    studio.model("short", "select id from {m} where length(illness) < 5")
    studio.load("people", 1, "id,code\n1,A")
    studio.run("then")
    studio.data["sources"]["people"]["columns"]["code"]["meta"] = {"pii": True}
    studio.model("m", "select id, illness from {decoded}")
    studio.load("people", 2, "id,code\n1,G")
    studio.run()

    def answers(**mask):
        with open_explanation(studio.project, studio.warehouse, Cell("m", "illness", schema="then"), **mask) as cell:
            yield cell.answer()["value"]
        yield studio.why("m", "illness", **mask).before
        yield studio.missing("short", "id = 1", "then", **mask).reasons
        yield [model.page(0, 5) for model in studio.follow("src.people", "id = 1", "then", **mask).models]

    assert ["asthma" in repr(answer) for answer in answers()] == [True] * 4
    assert ["asthma" in repr(answer) for answer in answers(mask_pii=True)] == [False] * 4


def test_the_sql_of_an_incremental_model_with_personal_values_is_left_out(studio):
    people(studio, "select 1 as id").incremental("later", "select id, name from {people} where name > 'Maren'")
    studio.run()
    for mask in (True, False):
        with open_explanation(studio.project, studio.warehouse, Cell("later", "id"), mask_pii=mask) as cell:
            assert ("Maren" in repr(cell.answer())) != mask
