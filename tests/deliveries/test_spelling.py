"""A dataset has one spelling, whatever the order of its files, and amounts read as numbers."""

import datetime as dt
from decimal import Decimal

import pytest

from breadcrumbs.conformance.sandbox import LENIENT
from breadcrumbs.deliveries.misread import misread
from breadcrumbs.deliveries.removal.erasure import erase
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.state.history.store import Store
from tests.deliveries.test_files import parquet, workbook

COLUMNS = {"id": "string", "qty": "decimal(12,3)", "price": "decimal(9,2)"}
COMMAS, POINTS, SILENT = (f"id;qty;price\nA;1.200;{price}" for price in ("3,50", "3.50", "3"))


def gaps(box):
    return dict(misread(box.project, Store.open(box.warehouse, box.contract)))


def test_a_proved_mark_is_remembered_and_its_opposite_is_held(box):
    first = box.declare(COLUMNS).load(1, COMMAS)
    assert first.tag in box.load(2, SILENT).notes[0] and box.rows() == [("A", 1200, 3)]
    held = box.load(3, POINTS)
    assert held.status == "held" and first.tag in held.reason and "decimal_mark" in held.reason
    box.decide("accept", held.tag)
    assert box.rows() == [("A", Decimal("1.2"), Decimal("3.5"))]
    assert "decimal_mark" in box.load(4, SILENT).reason, "with both marks seen, nothing is guessed"


def test_in_the_other_order_the_guess_is_noted_and_then_found_out(box):
    guessed = box.declare(COLUMNS).load(2, SILENT)
    held = box.load(1, COMMAS)
    assert "nothing proves" in guessed.notes[0] and held.status == "held" and guessed.tag in held.reason
    box.decide("accept", held.tag)
    assert list(gaps(box)) == [guessed.tag]
    box.decide("reload", guessed.tag)
    assert box.rows() == [("A", 1200, 3)] and gaps(box) == {}


def test_a_held_delivery_proves_nothing_and_cannot_be_accepted_past_a_proof(box):
    box.declare(COLUMNS, approval="required")
    commas, silent = box.load(1, COMMAS), box.load(2, SILENT)
    box.decide("accept", commas.tag)
    with pytest.raises(BreadcrumbsError, match="reload"):
        box.decide("accept", silent.tag)


def test_the_order_of_day_and_month_is_remembered_also_for_an_erasure(box):
    box.declare({"on": "date", "paid": "date"}, **LENIENT).load(1, "on,paid\n02/03/2025,01/31/2025")
    box.load(2, "on,paid\n02/03/2025,01/02/2025")
    assert box.rows() == [(dt.date(2025, 2, 3), dt.date(2025, 1, 2))]
    assert "day first" in box.load(3, "on,paid\n13/03/2025,").reason
    assert len(erase(box.project, box.warehouse, box.dataset, ["2025-02-03"], "steward", "request").files) == 2


@pytest.mark.parametrize("terms", [{}, {"decimal_mark": ","}])
def test_a_number_in_a_typed_format_has_no_spelling(box, terms):
    box.declare(COLUMNS, **terms).load(1, COMMAS)
    files = {
        "a.parquet": parquet(id=["A"], qty=[1.234], price=[3.5]),
        "a.xlsx": workbook(S=[list(COLUMNS), ["A", 1.234, "3,50"]]),
        "a.jsonl": '{"id": "A", "qty": 1.234, "price": 3.5}',
    }
    for number, (name, content) in enumerate(files.items(), 2):
        assert box.load(number, content, name).status == "loaded", name
        assert box.rows() == [("A", Decimal("1.234"), Decimal("3.5"))], name


AMOUNTS = {
    "-2.000,00 €": "-2000",
    "EUR 1.234,5": "1234.5",
    "(5,00\u00a0€)": "-5",
    "€ -7": "-7",
    "8,10- €": "-8.1",
    "1\u2009234,50\u202f€": "1234.5",
    "12,-": "12",
    "- €": "0",
    "9,50 EUR DR": "-9.5",
    "9,50CR": "9.5",
    "1€50": None,
    "5 TEUR": None,
    "5 PCS": None,
    "-5 DR": None,
    "5%": None,
}


def test_amounts_read_as_numbers_and_nothing_else_does(box):
    box.declare({"k": "int", "v": "decimal(9,2)", "w": "decimal(9,2)"}, negative="debit", **LENIENT)
    box.load(1, "k;v;w\n" + "\n".join(f"{n};{text};£1,183.23" for n, text in enumerate(AMOUNTS)))
    assert box.rows() == [(n, Decimal(v), Decimal("1183.23")) for n, v in enumerate(AMOUNTS.values()) if v]


def test_an_amount_whose_currency_or_sign_is_in_doubt_names_the_setting(box):
    columns = {"k": "string", "v": "decimal(9,2)"}
    box.declare(columns, decimal_mark=".")
    assert "`negative`" in box.load(1, "k,v\na,5.00 CR").reason
    mixed = box.load(1, "k,v\na,$5\nb,€6")
    assert (mixed.status, mixed.good) == ("held", 0) and "mixed_currencies" in mixed.reason
    assert box.load(2, "k,v\na,$5\nb,6.- USD").good == 2
    assert "v is in GBP" in box.load(3, "k,v\na,£5\nb,£6").reason
    box.declare(columns, mixed_currencies=True)
    assert box.decide("reload", mixed.tag).status == "loaded" and box.rows(1) == [("a", 5), ("b", 6)]
