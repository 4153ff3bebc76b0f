"""Tests history on two timelines. Each key of a case stands for one kind of fault, so that few loads cover many."""

import datetime as dt

from breadcrumbs import deliveries
from breadcrumbs.conformance.expect import expect
from breadcrumbs.conformance.sandbox import LENIENT, Sandbox, day
from breadcrumbs.sql.capsule import Build, prov_hash
from breadcrumbs.state import history

BUILD = Build("run-1", "abc", "1.0", dt.datetime(2025, 1, 1, 12))


def versions_follow_values_exactly(box: Sandbox) -> None:
    box.declare(dict.fromkeys(("k", "v", "w")), **LENIENT)
    box.load(1, "k,v,w\nback,x,\ncity,oslo,\nempty,p,\nphone,,\nshift,4,56\ntier,gold,")
    box.load(2, 'k,v,w\ncity,Oslo,\nempty,p,""\nphone,555,\nshift,45,6\ntier,silver,')
    box.load(3, 'k,v,w\nback,x,\ncity,Oslo,\nempty,p,""\nphone,,\nshift,45,6\ntier,gold,')
    timeline = [
        *(("back", "x", None, 1, 2), ("back", "x", None, 3, None)),
        *(("city", "oslo", None, 1, 2), ("city", "Oslo", None, 2, None)),
        *(("empty", "p", None, 1, 2), ("empty", "p", "", 2, None)),
        *(("phone", None, None, 1, 2), ("phone", "555", None, 2, 3), ("phone", None, None, 3, None)),
        *(("shift", "4", "56", 1, 2), ("shift", "45", "6", 2, None)),
        *(("tier", "gold", None, 1, 2), ("tier", "silver", None, 2, 3), ("tier", "gold", None, 3, None)),
    ]
    expect("versions", box.timeline(), timeline)
    expect("surrogate keys", box.tuples(f"select count(distinct {box.contract.sk}) from {box.contract.scd2}"), [(14,)])
    expect("rows at exactly the second date", [row[1] for row in box.rows(2)], ["Oslo", "p", "555", "45", "silver"])
    found = history.changes(box.warehouse, box.contract, (day(1), box.position), (day(2), box.position))
    expect("changes", (found.added, found.removed, found.changed, found.columns[:2]), (0, 1, 5, ("v", "w")))
    history.pin(box.warehouse, box.contract, day(2), box.position, BUILD)
    capsules = box.tuples(
        f"select distinct (trace).src_set, (trace).prov_hash, (trace).build.ts from {box.contract.relation}"
    )
    expect("the source view's capsule", capsules, [([box.tag(2)], prov_hash([box.tag(2)]), BUILD.ts)])
    expect("checks", box.failed_checks(), [])


def a_late_delivery_splits_history_and_restates_a_carried_key(box: Sandbox) -> None:
    box.declare({"k": "string", "v": "int"}, **LENIENT)
    box.load(1, "k,v\ncarried,1\nsplit,1")
    third = box.load(3, "k,v\ncarried,oops\nsplit,1")
    expect("carried and removed", (third.carried, third.removed), (1, 0))
    box.load(2, "k,v\ncarried,2\nsplit,2")
    timeline = [
        ("carried", 1, 1, 2),
        ("carried", 2, 2, None),
        ("split", 1, 1, 2),
        ("split", 2, 2, 3),
        ("split", 1, 3, None),
    ]
    expect("versions", box.timeline(), timeline)
    expect("the tag now", box.in_force(), box.tag(3, 2))
    then = (box.rows(2, third.position), box.in_force(9, third.position))
    expect("as known before", then, ([("carried", 1), ("split", 1)], box.tag(3)))
    origin = f"select snapshot, line from {box.contract.scd2} where k = 'split' and valid_from = date '{day(3)}'"
    expect("where the third version came from", box.tuples(origin), [(box.tag(3), 3)])
    box.decide("withdraw", box.tag(2))
    expect("after a withdrawal", box.timeline(), [("carried", 1, 1, None), ("split", 1, 1, None)])


def files_of_changes_add_up_unless_one_replaces_another(box: Sandbox) -> None:
    box.declare(
        {"a": "string", "b": "string", "v": "int"}, key=["a", "b"], allow_empty_key=True, mode="changes", **LENIENT
    )
    box.load(1, "a,b,v\n4,56,1\n45,6,2\np,,7")
    afternoon = box.load(1, "a,b,v,_deleted\n4,56,,true\np,,4,")
    expect("both files", box.rows(), [("45", "6", 2), ("p", None, 4)])
    box.load(1, "a,b,v\n45,6,5", replaces=afternoon.tag)
    expect("after a replacement", box.rows(), [("4", "56", 1), ("45", "6", 5), ("p", None, 7)])


def a_bare_header_is_held_until_a_person_decides(box: Sandbox) -> None:
    box.declare().load(1, "k,v\na,1")
    held = box.load(2, "k,v\n")
    expect("held", (held.status, box.rows(), box.in_force()), ("held", [("a", "1")], box.tag(1)))
    refused = box.load(3, "k\na")
    expect("refused", (refused.status, "column v" in refused.reason), ("refused", True))
    box.decide("accept", held.tag)
    expect("accepted", (box.rows(), box.in_force()), ([], held.tag))
    ledger = f"select status, who from {box.warehouse.ledger_schema}.deliveries where tag = '{held.tag}'"
    expect("the ledger", box.tuples(ledger), [("loaded", "steward")])


def a_contract_may_gain_rename_and_widen_columns(box: Sandbox) -> None:
    box.declare({"k": "string", "old name": "string", "n": "int"}).load(1, "k,old name,n\na,x,1\nb,y,2")
    first = history.rows_at(box.warehouse, box.contract, day(1), box.position)
    renamed = {"data_type": "string", "meta": {"formerly": {"name": "old name", "until": day(2)}}}
    box.declare({"k": "string", "line": renamed, "n": "decimal(18,2)", "extra": "string"})
    box.deliver(2, "Extra,N,Old Name,K,undeclared\n,1,x,a,?\ne,2.5,y,b,?")
    seen = deliveries.preview(box.project, box.warehouse, box.dataset, None, day(2))
    expect("the preview", (seen.tag, seen.changes.changed), (box.tag(2), 1))
    [second] = box.load_pending()
    expect("the extra is reported", "undeclared" in second.notes[0], True)
    timeline = [("a", "x", 1, None, 1, None), ("b", "y", 2, None, 1, 2), ("b", "y", 2.5, "e", 2, None)]
    expect("versions", box.timeline(), timeline)
    expect("an old query", sorted(row[:3] for row in box.tuples(first)), [("a", "x", 1), ("b", "y", 2)])


def a_correction_keeps_the_version_of_a_record_that_it_breaks(box: Sandbox) -> None:
    box.declare({"k": "string", "v": "integer"}, **LENIENT)
    box.load(1, "k,v\nbroken,1\ngone,1")
    second = box.load(1, "k,v\nbroken,oops")
    expect("rows, carried and removed", (box.rows(), second.carried, second.removed), ([("broken", 1)], 1, 1))


CASES = (
    versions_follow_values_exactly,
    a_late_delivery_splits_history_and_restates_a_carried_key,
    a_correction_keeps_the_version_of_a_record_that_it_breaks,
    files_of_changes_add_up_unless_one_replaces_another,
    a_bare_header_is_held_until_a_person_decides,
    a_contract_may_gain_rename_and_widen_columns,
)
