"""Personal values stay out of errors and column names, in every question."""

import pytest

from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.explain import Cell, open_explanation
from breadcrumbs.rows.recorded import Integrity
from breadcrumbs.state.catalog.builds import Builds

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
        ask(studio, "m", "name = 1", mask_pii=False)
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

    assert ["asthma" in repr(answer) for answer in answers(mask_pii=False)] == [True] * 4
    assert ["asthma" in repr(answer) for answer in answers(mask_pii=True)] == [False] * 4


def test_the_sql_of_an_incremental_model_with_personal_values_is_left_out(studio):
    people(studio, "select 1 as id").incremental("later", "select id, name from {people} where name > 'Maren'")
    studio.run()
    for mask in (True, False):
        with open_explanation(studio.project, studio.warehouse, Cell("later", "id"), mask_pii=mask) as cell:
            assert ("Maren" in repr(cell.answer())) != mask


def test_a_check_that_the_engine_refuses_is_a_gap_without_its_words(studio, monkeypatch):
    def refuse(*_):
        raise EngineError("Could not convert 'Zebulon'")

    people(studio, "select id, name from {people}")
    monkeypatch.setattr(Integrity, "_summary", refuse)
    for mask in (True, False):
        with open_explanation(studio.project, studio.warehouse, Cell("m", "id"), mask_pii=mask) as cell:
            found = [cell.answer()["gaps"], studio.follow("src.people", "id = 1", mask_pii=mask).gaps]
        assert all("cannot be checked" in repr(gaps) and ("Zebulon" in repr(gaps)) != mask for gaps in found)


@pytest.mark.parametrize("ask", ["why-changed", "why-missing"])
def test_the_error_of_a_first_build_is_not_quoted(studio, ask):
    people(studio, "select 1 as id")
    builds = Builds.read(studio.warehouse)
    builds.add(builds.records["now.m"].but(action="failed", columns=(), reason="Could not convert 'Zebulon'"))
    builds.save(studio.warehouse)
    with pytest.raises(UsageError, match=r"its last build failed\.$"):
        QUESTIONS[ask](studio, "m", "id = 1", mask_pii=True)


def test_a_value_that_is_compared_with_a_personal_one_is_masked_in_a_reason(studio):
    studio.source("orders", {"id": "integer", "buyer": "string", "size": "integer"}, ["id"])
    studio.load("orders", 1, "id,buyer,size\n1,Zebulon,77\n2,Zebulon II,77")
    joined = "{orders} as o join {people} as p on p.name = o.buyer"
    queries = {
        f"select o.id from {joined}": 2,
        f"select o.id from {joined} where o.buyer like 'A%'": 1,
        f"select o.id from {joined} join {{orders}} as x on x.buyer = o.buyer || '!'": 1,
        f"with j as (select o.id, upper(o.buyer) as b from {joined}) select id from j where b < 'A'": 1,
        "select id from {orders} anti join {people} on name = buyer": 1,
        "select id from {orders} where buyer in (select name from {people})": 2,
        "select id from {orders} where buyer not in (select name from {people})": 1,
        "select id from {orders} where not exists (select 1 from {people} where name = buyer)": 1,
    }
    people(studio, f"select o.id from {joined} and o.id = p.id where size < 5")
    for number, query in enumerate(queries):
        studio.model(f"m{number}", query)
    studio.run()
    for number, (query, key) in enumerate(queries.items()):
        shown, masked = (studio.missing(f"m{number}", f"id = {key}", mask_pii=mask) for mask in (False, True))
        assert "zebulon" in repr(shown).lower() and "zebulon" not in repr(masked).lower(), query
        assert masked.reasons[0].kind == shown.reasons[0].kind
    assert studio.missing("m", "id = 1", mask_pii=True).reasons[0].values == {"size": 77}


def test_columns_of_one_name_are_told_apart_by_their_tables(studio):
    studio.source("orders", {"id": "integer"}, ["id"])
    studio.load("orders", 1, "id\n7")
    people(studio, "select o.id from {orders} as o left join {people} as p on true where o.id + p.id < 0")
    assert studio.missing("m", "id = 7").reasons[0].values == {"orders.id": 7, "people.id": 1}
