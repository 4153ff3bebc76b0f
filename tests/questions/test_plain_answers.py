"""Answers that were true to the letter, and led their reader astray."""

import pytest

COLUMNS = {"id": "integer", "name": "string", "amount": "integer"}
ROWS = "id,name,amount\n1,France,10\n2,Norway,20\n3,Chile,40\n"


@pytest.fixture
def shop(studio):
    studio.source("sales", COLUMNS, ["id"], max_quarantined=1)
    studio.model("staged", "select id as sale, name, amount from {sales}", "view")
    studio.model("large", "select * from {staged} where amount > 15")
    studio.model("total", "select sum(amount) as total from {staged}")
    studio.load("sales", 1, ROWS + "4,Peru\n")
    studio.run()
    return studio


def test_a_row_whose_key_is_garbled_went_to_quarantine_and_was_not_just_removed(shop):
    shop.run("then")
    shop.load("sales", 2, "id,name,amount\n1,France,10\n\ntwo,Norway,20\n")
    shop.run()
    causes = [(one.key, one.change, one.line, one.before) for one in shop.why("total", "total").causes]
    assert causes == [({"id": 2}, "quarantined", 4, {"amount": 20}), ({"id": 3}, "removed", None, {"amount": 40})]


@pytest.mark.parametrize(("model", "wanted", "found"), [("large", "norway ", "Norway"), ("large", "france", "France")])
def test_a_near_match_is_named(shop, model, wanted, found):
    [reason] = shop.missing(model, f"name = '{wanted}'").reasons
    assert (reason.kind, reason.values) == ("filtered", {"name": found})
    assert shop.missing(model, "name = 'Frances'").reasons[0].kind == "never_delivered"


def test_a_value_is_found_in_a_record_with_too_few_fields(shop):
    [reason] = shop.missing("staged", "name = 'Peru'").reasons
    assert (reason.kind, reason.line) == ("quarantined", 5)
    assert not shop.missing("staged", "name like 'Pe%'").complete


def test_a_row_that_a_later_model_filters_has_its_file_and_line(shop):
    [reason] = shop.missing("large", "name = 'France'").reasons
    assert (reason.kind, reason.dataset, reason.key, reason.line) == ("filtered", "src.sales", {"sale": 1}, 2)
    assert reason.file.endswith(".csv")
