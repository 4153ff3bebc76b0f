"""Each way in which a row can be lost, and what cannot be proven."""

import pytest

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import day
from breadcrumbs.deliveries.removal.erasure import erase
from breadcrumbs.errors import UsageError

HEADER = "id,shop,amount\n"
REPORT = "select o.id, s.city, o.amount from {orders} as o join {shops} as s on s.code = o.shop where o.amount >= 10"


def orders(studio, rows="1,a,10", **terms):
    terms = {"max_quarantined": 1, "rules": {"not_negative": "amount >= 0"}, "filter": "shop <> 'test'", **terms}
    studio.source("orders", {"id": "integer", "shop": "string", "amount": "integer"}, ["id"], **terms)
    studio.source("shops", {"code": "string", "city": "string"}, ["code"], max_quarantined=1, required=["city"])
    studio.load("shops", 1, "code,city\na,Oslo\nb,Bergen\nq,")
    studio.load("orders", 1, HEADER + rows)
    studio.model("report", REPORT)
    studio.model("cities", "select city, sum(amount) as total from {report} group by city")
    studio.run()
    return studio


def only(found):
    assert (found.found, found.gaps) == (False, [])
    [reason] = found.reasons
    return reason


def kinds(found):
    return [reason.kind for reason in found.reasons]


def test_each_record_of_one_file(studio):
    orders(studio, "1,a,10\n2,a,-1\n3,test,10\n4,a,5\n5,x,10\n6,q,10")
    assert studio.missing("report", "id = 1").found
    seen = {key: only(studio.missing("report", f"id = {key}")) for key in (2, 3, 4, 5, 9)}
    assert [(one.kind, one.dataset, one.key, one.line) for one in seen.values()] == [
        ("quarantined", "src.orders", {"id": 2}, 3),
        ("dropped", "src.orders", {"id": 3}, 4),
        ("filtered", "src.orders", {"id": 4}, 5),
        ("unmatched", "src.shops", {"code": "x"}, None),
        ("never_delivered", "src.orders", {"id": 9}, None),
    ]
    assert "not_negative" in seen[2].detail and seen[2].file.endswith("file.csv")
    assert (seen[4].model, seen[4].predicate, seen[4].values) == ("report", "amount >= 10", {"amount": 5})
    partner = studio.missing("report", "id = 6")
    assert kinds(partner) == ["unmatched", "quarantined"] and partner.reasons[1].key == {"code": "q"}


@pytest.mark.parametrize(
    ("model", "where", "never"),
    [
        ("report", "id in (2, 3, 4, 5, 9)", [("never_delivered", {"id": 9})]),
        ("report", "id = 9 or (id > 1 and id < 6)", [("never_delivered", {"id": 9})]),
        ("report", "id between 2 and 5", []),
    ],
)
def test_each_of_several_wanted_rows_gets_its_reason(studio, model, where, never):
    orders(studio, "1,a,10\n2,a,-1\n3,test,10\n4,a,5\n5,x,10")
    found = studio.missing(model, where)
    lost = [("quarantined", {"id": 2}), ("dropped", {"id": 3}), ("filtered", {"id": 4}), ("unmatched", {"code": "x"})]
    assert sorted(((one.kind, one.key) for one in found.reasons), key=str) == sorted([*lost, *never], key=str)
    assert found.complete


def test_a_group_whose_rows_were_lost_in_several_places(studio):
    orders(studio, "1,a,10\n2,b,-1\n3,b,5\n4,a,-1")
    studio.model("sold", "select shop, sum(amount) as total from {orders} where amount >= 10 group by shop")
    studio.run()
    found = studio.missing("sold", "shop = 'b'")
    assert [(one.kind, one.key) for one in found.reasons] == [("filtered", {"id": 3}), ("quarantined", {"id": 2})]


def test_an_unmatched_key_has_the_names_of_the_dataset_that_lacks_it(studio):
    orders(studio, "1,a,10")
    studio.source("payments", {"id": "integer", "order_id": "integer"}, ["id"])
    studio.load("payments", 1, "id,order_id\n1,7")
    studio.model("paid", "select o.id from {orders} as o join {payments} as p on o.id = p.order_id")
    studio.run()
    reason = only(studio.missing("paid", "id = 1"))
    assert (reason.dataset, reason.key) == ("src.payments", {"order_id": 1})


def test_a_null_that_empties_a_not_in_is_named(studio):
    orders(studio, "1,a,10\n2,b,10")
    studio.source("blocked", {"id": "integer", "shop": "string"}, ["id"])
    studio.load("blocked", 1, "id,shop\n7,b\n8,")
    studio.model("open", "select id from {orders} where shop not in (select shop from {blocked})")
    studio.run()
    null = studio.missing("open", "id = 1").reasons[-1]
    assert (null.dataset, null.key, null.line) == ("src.blocked", {"id": 8}, 3)
    assert only(studio.missing("open", "id = 2")).dataset == "src.orders"


def test_a_correction_in_quarantine_is_named_beside_the_older_row(studio):
    orders(studio, "1,a,5\n2,a,5")
    studio.load("orders", 2, HEADER + "2,a,5\n1,a,-50")
    studio.run()
    found = studio.missing("report", "id = 1").reasons
    assert [(one.kind, one.line) for one in found] == [("filtered", 2), ("quarantined", 3)]
    assert only(studio.missing("report", "id = 2")).kind == "filtered"
    studio.load("orders", 3, HEADER + "2,a,5\n1,a,5")
    studio.run()
    assert only(studio.missing("report", "id = 1")).kind == "filtered"


def test_a_partner_that_was_deleted_is_named_beside_one_that_is_filtered(studio):
    orders(studio, "1,a,10")
    studio.source("payments", {"id": "integer", "order_id": "integer", "seq": "integer"}, ["id"])
    studio.load("payments", 1, "id,order_id,seq\n1,1,1\n2,1,2")
    studio.load("payments", 2, "id,order_id,seq\n2,1,2")
    studio.model("paid", "select o.id from {orders} o join (from {payments} where seq = 1) p on o.id = p.order_id")
    studio.run()
    found = [(one.kind, one.key) for one in studio.missing("paid", "id = 1").reasons]
    assert found == [("unmatched", {"order_id": 1}), ("filtered", {"id": 2}), ("deleted", {"id": 1})]


def test_a_delivery_after_the_cut_is_blamed_for_that_alone(studio):
    orders(studio)
    studio.load("orders", 9, HEADER + "1,a,10\n2,a,-1\n3,test,10")
    studio.cut = day(5)
    studio.run()
    assert [only(studio.missing("report", f"id = {key}")).kind for key in (2, 3)] == ["after_cut", "after_cut"]


@pytest.mark.parametrize(
    "join", ["{shops} s left join {orders} o", "{orders} o right join {shops} s", "{orders} o full join {shops} s"]
)
def test_a_filter_on_the_optional_side_of_a_join_blames_the_missing_partner(studio, join):
    orders(studio, "1,a,10\n2,b,-1").model("m", f"select s.city from {join} on o.shop = s.code where o.amount > 0")
    studio.run()
    found = studio.missing("m", "city = 'Bergen'").reasons
    assert [(one.kind, one.key) for one in found] == [("unmatched", {"shop": "b"}), ("quarantined", {"id": 2})]


def test_a_quarantined_record_of_a_withdrawn_delivery_says_both(studio):
    later = orders(studio).load("orders", 2, HEADER + "1,a,10\n2,a,-1")
    deliveries.withdraw(studio.project, studio.warehouse, later.tag, "steward", "wrong file")
    studio.run()
    assert only(studio.missing("report", "id = 2")).detail.endswith("That whole delivery is withdrawn.")


def test_too_many_alternatives_are_refused(studio):
    with pytest.raises(UsageError, match="more than 50 alternatives"):
        orders(studio).missing("report", f"id in {tuple(range(2, 53))}")


def test_a_row_that_is_asked_for_by_other_columns(studio):
    orders(studio, "1,a,10\n2,b,-1")
    assert only(studio.missing("src.orders", "amount = -1")).kind == "quarantined"
    assert kinds(studio.missing("cities", "city = 'Bergen'")) == ["unmatched", "quarantined"]
    assert only(studio.missing("cities", "city = 'Oslo' and total > 10")).values == {"sum(amount)": 10}
    assert only(studio.missing("report", "id = 1 and amount = 11")).values == {"amount": 10}
    assert not studio.missing("cities", "total = 7").complete


def test_what_later_deliveries_did(studio):
    orders(studio, "1,a,10\n2,a,10\n3,a,10\n4,a,10")
    studio.load("orders", 2, HEADER + "1,a,10\n3,test,10\n4,b,10")
    studio.cut = day(5)
    studio.run()
    studio.run("then")
    studio.load("orders", 3, HEADER + "1,a,10\n4,b,10\n5,a,10")
    studio.load("orders", 9, HEADER + "1,a,10\n6,a,10")
    found = {key: studio.missing("report", f"id = {key}").reasons for key in (2, 3, 5, 6)}
    assert [one.kind for [one] in found.values()] == ["deleted", "dropped", "stale", "after_cut"]
    assert "is not in src.orders@2025-01-02#1" in found[2][0].detail
    assert only(studio.missing("report", "id = 5", "then")).kind == "after_cut"
    assert "other values" in only(studio.missing("src.orders", "id = 4 and shop = 'a'", "then")).detail


def test_held_rejected_and_withdrawn(studio):
    orders(studio, max_deleted=0)
    held = studio.load("orders", 2, HEADER + "2,a,10")
    assert only(studio.missing("report", "id = 2")).snapshot == held.tag
    deliveries.reject(studio.project, studio.warehouse, held.tag, "steward", "wrong file")
    assert "steward rejected" in only(studio.missing("report", "id = 2")).detail
    later = studio.load("orders", 3, HEADER + "1,a,10\n3,a,10")
    deliveries.withdraw(studio.project, studio.warehouse, later.tag, "steward", "wrong file")
    studio.run()
    assert only(studio.missing("report", "id = 3")).kind == "deleted"


def test_a_file_of_changes_deletes_a_row(studio):
    studio.source("items", {"id": "integer"}, ["id"], mode="changes", delete_column="gone")
    studio.load("items", 1, "id,gone\n1,\n2,")
    studio.load("items", 2, "id,gone\n3,\n2,true")
    studio.model("all_items", "select * from {items}")
    studio.run()
    reason = only(studio.missing("all_items", "id = 2"))
    assert (reason.kind, reason.snapshot, reason.line) == ("deleted", "src.items@2025-01-02#1", 3)


def test_an_erased_key_is_known_by_its_hash(studio):
    orders(studio, "1,a,10\n22,b,10")
    studio.model("named", "select 'no-' || id as name from {orders}")
    erase(studio.project, studio.warehouse, "src.orders", ["22"], "steward", "request")
    studio.run()
    assert kinds(studio.missing("report", "id = 22")) == kinds(studio.missing("named", "name = 'no-22'")) == ["erased"]
    assert only(studio.missing("report", "id = 2")).kind == "never_delivered"
    assert "erased" in studio.missing("report", "id > 5").gaps[0].reason


@pytest.mark.parametrize(
    ("rows", "gap"), [("1,a,10\n2x,a,10", "key cannot be read"), ('1,a,10\n2,"a\n3,a,1', "refused")]
)
def test_never_delivered_is_not_claimed_past_what_was_not_read(studio, rows, gap):
    orders(studio).load("orders", 2, HEADER + rows)
    studio.run()
    assert gap in studio.missing("report", "id = 2").gaps[0].reason


def test_a_model_that_is_behind_its_input_or_was_edited(studio):
    orders(studio).load("orders", 2, HEADER + "1,a,10\n2,b,10")
    studio.run(only=["report"])
    reason = only(studio.missing("cities", "city = 'Bergen'"))
    assert (reason.kind, reason.model) == ("stale", "cities")
    studio.run()
    studio.warehouse.execute("delete from now.cities")
    found = studio.missing("cities", "city = 'Bergen'")
    assert found.reasons == [] and found.gaps[0].differs


def test_an_incremental_model_that_passed_a_late_row_by(studio):
    orders(studio, "5,a,10")
    studio.incremental("facts", "select * from {orders} LATER", "where id > (select max(id) from now.facts)")
    studio.run()
    studio.load("orders", 2, HEADER + "5,a,10\n3,a,10")
    studio.run()
    assert "full refresh" in only(studio.missing("facts", "id = 3")).detail


@pytest.mark.parametrize(
    ("sql", "where", "expected"),
    [
        ("select id from {orders} union all select id + 100 from {orders}", "id = 2", "quarantined never_delivered"),
        (
            "select id from {orders} o where exists (select 1 from {shops} s where s.code = o.shop)",
            "id = 3",
            "unmatched",
        ),
        ("select id from {orders} where shop in (select code from {shops})", "id = 4", "unmatched quarantined"),
        ("select id from {orders} where shop not in (select code from {shops})", "id = 1", "filtered"),
        ("select id from {orders} o anti join {shops} s on s.code = o.shop", "id = 1", "filtered"),
        ("select id from {orders} o, {shops} s where s.code = o.shop and amount > 0", "id = 3", "unmatched"),
        ("select id, city from {orders} left join {shops} on code = shop", "id = 3 and city = 'Oslo'", "unmatched"),
        ("select id, city from {orders} left join {shops} on code = shop", "id = 1 and city is null", "filtered"),
        ("select id, city from {orders} left join {shops} on code = shop", "id = 2 and city is null", "quarantined"),
        (
            "select coalesce(shop, code) as c from {orders} full join {shops} on code = shop",
            "c = 'z'",
            "never_delivered never_delivered",
        ),
        ("select id from {orders} order by id limit 1", "id = 3", "filtered"),
        ("select id from {orders} qualify row_number() over (order by id) = 1", "id = 3", "filtered"),
        ("select shop from {orders} group by shop having count(*) > 1", "shop = 'x'", "filtered"),
        ("select id, shop from {orders} group by rollup (id, shop)", "id = 2 and shop is null", "quarantined"),
        ("select shop from {orders} except select code from {shops}", "shop = 'a'", "filtered quarantined"),
        ("select id, unnest(range(id - 1)) as n from {orders}", "id = 1", "filtered"),
    ],
)
def test_each_kind_of_step(studio, sql, where, expected):
    orders(studio, "1,a,10\n2,a,-1\n3,x,10\n4,q,10").model("m", sql)
    studio.run()
    found = studio.missing("m", where)
    assert (kinds(found), found.gaps) == (expected.split(), [])


def test_rows_that_may_have_been_wanted_and_cannot_be_listed_are_a_gap(studio):
    orders(studio, "1,a,5\n2,a,-1").model("odd", "select * from {orders} using sample 100%")
    studio.model("large", "select * from {odd} where amount >= 10")
    studio.run()
    assert only(studio.missing("report", "id = 1 and city = 'Oslo'")).kind == "filtered"
    for model, where, blamed in (("report", "id < 3 and city = 'Oslo'", "report"), ("large", "id < 3", "odd")):
        found = studio.missing(model, where)
        assert (kinds(found), [gap.model for gap in found.gaps]) == (["filtered"], [blamed])


def test_personal_values_are_masked(studio):
    studio.source("people", {"id": "integer", "name": "string"}, ["id"])
    studio.data["sources"]["people"]["columns"]["name"]["meta"] = {"pii": True}
    studio.source("invited", {"guest": "string"}, ["guest"])
    studio.load("people", 1, "id,name\n1,Zebulon")
    studio.load("invited", 1, "guest\nMaren")
    studio.model("short", "select id from {people} where length(name) < 3")
    studio.model("met", "select id from {people} join {invited} on guest = name")
    studio.run()
    for model in ("short", "met"):
        assert "Zebulon" in repr(studio.missing(model, "id = 1"))
        masked = studio.missing(model, "id = 1", mask_pii=True)
        assert masked.reasons and "Zebulon" not in repr(masked)


def test_a_wrong_name_gets_the_nearest(studio):
    with pytest.raises(UsageError, match="amount"):
        orders(studio).missing("report", "amont = 1")
    with pytest.raises(UsageError, match="report"):
        studio.missing("reprot", "id = 1")


def test_a_superseded_or_outdated_change_is_told_from_one_that_never_came(studio):
    feed = {"mode": "changes", "delete_column": "op", "order_by": "seq", "max_deleted": 1}
    studio.source("orders", {"id": "integer", "amount": "integer", "seq": "integer"}, ["id"], **feed)
    studio.load("orders", 1, "op,seq,id,amount\nI,1,1,10\nU,2,1,11\nI,3,2,20\nD,4,2,\nD,9,3,\nTRAILER,5\n")
    studio.load("orders", 2, "op,seq,id,amount\nI,8,3,30\n")
    studio.model("report", "select id, amount from {orders}")
    studio.run()
    seen = [only(studio.missing("report", where)) for where in ("amount = 10", "id = 2", "id = 3", "id = 4")]
    expected = [("dropped", 2), ("deleted", 4), ("dropped", 2), ("never_delivered", None)]
    assert [(one.kind, one.line) for one in seen] == expected
    assert "superseded" in seen[0].detail and "older" in seen[2].detail


def test_a_row_that_was_taken_for_a_total_is_not_called_undelivered(studio):
    studio.source("orders", {"code": "string", "amount": "integer"}, ["code"])
    studio.load("orders", 1, "code,amount\nA,10\nB,20\nTotal,30\n")
    studio.model("report", "select code, amount from {orders}")
    studio.run()
    total, other = (only(studio.missing("report", f"code = '{code}'")) for code in ("Total", "C"))
    assert (total.kind, total.line, other.kind) == ("dropped", 4, "never_delivered") and "trailer" in total.detail
