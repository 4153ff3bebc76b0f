"""`why-changed` by journal: each cause's amount, the rows that act together, and the bridge of a ratio."""

from decimal import Decimal

import pytest

from breadcrumbs.questions import causes

LINES = "id,journal,qty,price\n1,A,1,10\n2,A,2,10\n3,B,1,5\n4,B,1,1\n"
JOURNALS = "journal,status\nA,posted\nB,posted\n"
POSTED = "select l.* from {lines} as l join {journals} as j on j.journal = l.journal where status = 'posted'"


@pytest.fixture
def books(studio):
    studio.source("lines", {"id": "integer", "journal": "string", "qty": "integer", "price": "integer"}, ["id"])
    studio.source("journals", {"journal": "string", "status": "string"}, ["journal"])
    studio.source("extras", {"id": "integer", "fee": "integer"}, ["id"])
    studio.load("lines", 1, LINES)
    studio.load("journals", 1, JOURNALS)
    studio.load("extras", 1, "id,fee\n1,0\n")
    studio.model("posted", POSTED)
    return studio


def restate(books):
    """B goes, C and D come, and both the quantity and the price of the second line change."""
    books.run("then")
    books.load("lines", 2, "id,journal,qty,price\n1,A,1,10\n2,A,3,11\n5,C,1,100\n6,C,1,200\n7,D,1,1000\n")
    books.load("journals", 2, "journal,status\nA,posted\nC,posted\nD,posted\n")
    books.load("extras", 2, "id,fee\n1,7\n")
    books.run()


def test_each_cause_has_its_amount_and_a_journal_is_one_item(books, monkeypatch):
    books.model("total", "select sum(qty * price) + (select sum(fee) from {extras}) as total from {posted}")
    restate(books)
    found = books.why("total", "total")
    amounts = {(one.dataset[4], *one.key.values(), one.column): one.amount for one in found.causes}
    assert amounts == {
        ("e", 1, "fee"): 7,
        **{("j", name, None): 0 for name in "BCD"},
        **{("l", n, None): amount for n, amount in ((3, -5), (4, -1), (5, 100), (6, 200), (7, 1000))},
        ("l", 2, "qty"): 10,
        ("l", 2, "price"): 3,
    }
    items = [(*one.key.values(), one.causes, one.amount) for one in found.causes.items()]
    assert items == [("B", 3, -6), (1, 1, 7), (2, 2, 13), ("C", 3, 300), ("D", 2, 1000)]
    assert found.bridge[-1].datasets == ("src.journals", "src.lines") and found.complete
    monkeypatch.setattr(causes, "MOST_CAUSES", 10)
    many = books.why("total", "total").causes
    assert many.item_count is None and {one.amount for one in many} == {None}


@pytest.mark.parametrize(
    ("ratio", "factor"),
    [
        ("sum(qty * price) / count(*)", 1),
        ("avg(qty * price)", 1),
        ("round(100.0 * sum(qty * price) / nullif(count(*), 0), 1)", 100),
        ("case when count(*) = 0 then null else sum(qty * price) / count(*) * 12 end", 12),
    ],
)
def test_a_ratio_is_bridged_through_its_numerator_and_denominator(books, ratio, factor):
    books.model("means", f"with r as (select {ratio} as mean from {{posted}}) select mean from r")
    books.model("shown", "select round(mean, 3) as mean from {means}")
    restate(books)
    found = books.why("shown", "mean")
    parts = [
        (one.before, one.after, sum(line.amount for line in one.bridge)) for one in (found.numerator, found.denominator)
    ]
    assert parts == [(36, 1343, 1307), (4, 5, 1)] and found.complete
    moves = {line.part: line.amount for line in found.bridge}
    assert moves == {"numerator": factor * Decimal("326.75"), "denominator": factor * Decimal("-67.15")}


@pytest.mark.parametrize(
    "other", ["max(price) / count(*)", "sum(price) / count(*) + 1", "sum(price) / nullif(count(*) * 2, 0)"]
)
def test_what_is_no_ratio_of_amounts_has_no_bridge(books, other):
    books.model("shown", f"select {other} as mean from {{posted}}")
    restate(books)
    found = books.why("shown", "mean")
    assert (found.changed, found.bridge, found.numerator, found.complete) == (True, [], None, True)
