"""`why-changed` on small cases, whose answers are worked out in the tests."""

from decimal import Decimal

import pytest

from breadcrumbs.deliveries import withdraw
from breadcrumbs.errors import UsageError
from breadcrumbs.questions import find_causes
from breadcrumbs.questions.bridge import BridgeLine, bridge
from breadcrumbs.util.secrets import MASK

HEAD = "id,code,amount,note\n"
SALES = {"id": "integer", "code": "string", "amount": "decimal(12,2)", "note": "string"}
TOTALS = "select code, sum(amount * rate) as total, max(note) as note from {sales} join {rates} using (code) group by 1"
NORWAY = ("totals", "total", "code = 'NO'")


@pytest.fixture
def shop(studio):
    studio.source("sales", SALES, ["id"])
    studio.source("rates", {"code": "string", "rate": "integer"}, ["code"])
    studio.load("sales", 1, HEAD + "1,NO,10.10,a\n2,NO,5,b\n3,SE,4,c\n4,SE,1,d\n")
    studio.load("rates", 1, "code,rate\nNO,2\nSE,3\nDK,1\n")
    return studio


def causes(found):
    return [(*cause.key.values(), cause.column or cause.change) for cause in found.causes]


def lines(found):
    return {line.datasets or line.models: line.amount for line in found.bridge}


def reasons(found):
    return " | ".join(gap.reason for gap in found.gaps)


def test_only_changes_that_reach_the_cell_are_causes_and_the_bridge_is_exact(shop):
    shop.model("totals", TOTALS)
    shop.run("then")
    shop.load("sales", 2, HEAD + "1,NO,11.20,x\n2,NO,5,y\n3,NO,4,c\n4,DK,9,d\n")
    shop.load("rates", 2, "code,rate\nNO,3\nSE,3\nDK,7\n")
    shop.run()
    found = shop.why(*NORWAY)
    assert (found.before, found.after, found.gaps) == (Decimal("30.20"), Decimal("60.60"), [])
    assert causes(found) == [("NO", "rate"), (1, "amount"), (3, "code")]
    assert lines(found) == {
        ("src.rates",): Decimal("15.10"),
        ("src.sales",): Decimal("10.20"),
        ("src.rates", "src.sales"): Decimal("5.10"),
    }
    assert [found.causes.page(n, 1)[0] for n in range(found.causes.count)] == list(found.causes)
    moved = list(found.causes)[-1]
    assert (moved.before, moved.after, moved.snapshot, moved.line) == ("SE", "NO", "src.sales@2025-01-02#1", 4)

    went, came = (shop.why("totals", "total", f"code = '{code}'") for code in ("SE", "DK"))
    assert (went.row, went.before, went.after, lines(went)) == ("went", 15, None, {("src.sales",): -15})
    assert (came.row, came.before, came.after, came.gaps) == ("appeared", None, 63, [])
    assert shop.why("totals", "note", "code = 'NO'").bridge == []
    for where, said in (("code = 'FI'", "matches no row"), (None, "several rows"), ("cod = 1", "Did you mean code")):
        with pytest.raises(UsageError, match=said):
            shop.why("totals", "total", where)
    with pytest.raises(UsageError, match=r"one predicate|cannot be run"):
        shop.why("totals", "total", "true); drop table now.totals; select (1")


def test_a_removed_row_names_the_delivery_that_removed_it_and_not_one_that_changed_it_first(shop):
    shop.model("totals", TOTALS)
    first = shop.run()["totals"].run_id
    shop.load("sales", 2, HEAD + "1,NO,10.10,a\n2,NO,6,b\n")
    shop.load("sales", 3, HEAD + "1,NO,10.10,a\n")
    shop.load("sales", 4, HEAD + "1,NO,10.10,a\n5,SE,1,e\n")
    shop.run()
    [cause] = shop.why(*NORWAY, since=first).causes
    assert (cause.change, cause.before, cause.snapshot) == (
        "removed",
        {"code": "NO", "amount": 5},
        "src.sales@2025-01-03#1",
    )
    assert (cause.before_snapshot, cause.before_line) == ("src.sales@2025-01-01#1", 3)


def test_code_is_told_from_data_and_an_edit_to_another_column_does_not_count(shop):
    shop.model("totals", TOTALS)
    shop.run("then")
    shop.model("totals", TOTALS.replace("max(note)", "min(note)"))
    shop.run()
    same = shop.why(*NORWAY)
    assert (same.changed, same.code_changed, same.bridge, same.gaps) == (False, False, [], [])
    shop.model("totals", TOTALS.replace("amount * rate", "amount * rate + 1"))
    shop.load("rates", 2, "code,rate\nNO,3\nSE,3\n")
    assert "stale" in reasons(shop.why(*NORWAY))
    shop.run()
    found = shop.why(*NORWAY)
    assert (found.gaps, lines(found)) == ([], {("totals",): 2, ("src.rates",): Decimal("15.10")})


def test_a_table_edited_by_hand_is_a_gap(shop):
    shop.model("totals", TOTALS)
    shop.run("then")
    shop.run()
    for schema, where in (("then", "code = 'NO'"), ("now", "code = 'SE'")):
        shop.warehouse.run(f'update "{schema}".totals set total = 1 where {where}')
        found = shop.why("totals", "total", where)
        assert "gives another value" in reasons(found) and found.gaps[0].differs


@pytest.mark.parametrize(
    "sql",
    [
        "select amount from {sales} where code = 'NO' order by KEY limit 1",
        "select amount from (select distinct on (code) * from {sales} order by code, KEY) where code = 'NO'",
        "select amount from {sales} where code = 'NO' qualify row_number() over (order by KEY) = 1",
        "select arg_min(amount, KEY) as amount from {sales} where code = 'NO'",
    ],
)
def test_a_past_value_that_a_tie_chose_is_a_gap(shop, sql):
    shop.model("tied", sql.replace("KEY", "code"))
    shop.model("settled", sql.replace("KEY", "id"))
    first = shop.run()["tied"].run_id
    shop.load("sales", 2, HEAD + "1,NO,7,a\n")
    shop.run()
    assert "leaves rows tied" in reasons(shop.why("tied", "amount", since=first))
    assert shop.why("settled", "amount", since=first).gaps == []


def test_a_past_run_is_a_gap_where_it_was_volatile_or_its_column_was_declared_anew(shop):
    shop.model("totals", TOTALS)
    shop.model("lucky", "select sum(amount) as total from {sales} where random() < 2")
    first = shop.run()["totals"].run_id
    shop.source("rates", {"code": "string"}, ["code"])
    shop.load("rates", 2, "code\nNO\n")
    shop.source("rates", {"code": "string", "rate": "integer"}, ["code"])
    shop.load("rates", 3, "code,rate\nNO,2\n")
    shop.run()
    assert "random()" in reasons(shop.why("lucky", "total", since=first))
    found = shop.why(*NORWAY, since=first)
    assert (found.row, found.changed, found.bridge) == ("unknown", None, []) and "declared otherwise" in reasons(found)


def test_an_incremental_model_is_followed_only_while_it_holds_what_a_full_refresh_gives(shop):
    shop.model("paid", "select id, amount from {sales}")
    sql = "with p as (select * from {paid} LATER) select p.* from p left join {rates} on rate = id"
    shop.incremental("facts", sql, "where id > (select max(id) from now.facts)", key="id")
    shop.model("total", "select sum(amount) as total from {facts}")
    shop.run("then")
    shop.run()
    rows = "2,NO,5,b\n3,SE,4,c\n4,SE,1,d\n5,SE,2,e\n"
    shop.load("sales", 2, HEAD + "1,NO,10.10,a\n" + rows)
    shop.run()
    found = shop.why("total", "total")
    assert (found.gaps, found.code_changed, causes(found)) == ([], False, [(5, "added")])
    shop.load("sales", 3, HEAD + "1,NO,99,a\n" + rows)
    shop.run()
    found = shop.why("total", "total")
    assert (found.code_changed, causes(found)) == (False, []) and "earlier runs" in reasons(found)


def test_pii_is_masked_in_values_causes_and_bridge(shop):
    shop.data["sources"]["sales"]["columns"]["amount"]["meta"] = {"pii": True}
    shop.model("totals", TOTALS)
    shop.run("then")
    shop.load("sales", 2, HEAD + "1,NO,77,a\n")
    shop.run()
    found = shop.why(*NORWAY, mask_pii=True)
    assert (found.before, found.after, found.bridge) == (MASK, MASK, [])
    assert [(one.before, one.after) for one in found.causes] == [(MASK, MASK), ({"code": "NO", "amount": MASK}, None)]


def test_a_small_change_of_a_large_float_is_a_change(shop):
    shop.model("total", "select sum(cast(amount as double)) as total from {sales}")
    shop.load("sales", 2, HEAD + "1,NO,9000000000,a\n2,NO,5,b\n")
    shop.run("then")
    shop.load("sales", 3, HEAD + "1,NO,9000000000,a\n2,NO,6,b\n")
    shop.run()
    found = shop.why("total", "total")
    assert (found.changed, found.gaps, lines(found)) == (True, [], {("src.sales",): 1})
    shop.warehouse.run("update now.total set total = total + 1")
    assert "not explained" in reasons(shop.why("total", "total"))
    noisy = {"before": Decimal("0.3"), "start": Decimal("0.3"), "after": Decimal("0.30000000000000004")}
    assert bridge(noisy, {}, lambda noise: [], [], "double") == [BridgeLine((), Decimal("4e-17"), rounding=True)]


def test_changes_that_cannot_be_narrowed_are_all_listed_with_a_gap(shop, monkeypatch):
    monkeypatch.setattr(find_causes, "MOST_SETS", 0)
    shop.model("totals", TOTALS)
    shop.run("then")
    shop.load("rates", 2, "code,rate\nNO,3\nSE,4\nDK,1\n")
    shop.run()
    found = shop.why(*NORWAY)
    assert causes(found) == [("NO", "rate"), ("SE", "rate")] and "could not be narrowed" in reasons(found)


def test_a_withdrawal_is_named(studio):
    studio.source("paid", {"id": "integer", "amount": "integer"}, ["id"])
    studio.model("sum", "select sum(amount) as total from {paid}")
    studio.load("paid", 1, "id,amount\n1,10")
    wrong = studio.load("paid", 2, "id,amount\n1,10\n2,5")
    studio.run("then")
    withdraw(studio.project, studio.warehouse, wrong.tag, "steward", "wrong file")
    studio.run()
    found = studio.why("sum", "total")
    assert (found.before, found.after, found.withdrawn) == (15, 10, [wrong.tag])
    assert studio.why("sum", "total", since="current", until="then").withdrawn == []
