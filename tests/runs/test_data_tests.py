"""A test that is run on fewer rows, or on none, has the verdict that it has on all of them."""

import random
from collections import Counter

import pytest

from breadcrumbs.declared.survey import Compiled
from breadcrumbs.runs.nodes import data_tests
from breadcrumbs.runs.nodes.rebuild import Builder
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.verdicts import note_tests

TESTS = {
    "unique": "select k from now.child where k is not null group by k having count(*) > 1",
    "not_null": "select v from now.child where v is null",
    "accepted": "with found as (select v from now.child group by v) select * from found where v not in (1, 2, 3)",
    "related": "select c.v from now.child as c left join now.parent as p on p.k = c.v where c.v > 0 and p.k is null",
    "total": "select 1 as wrong from now.child having sum(v) > 14",
    "whole_rows": "select * from now.child except select * from now.child where v < 4",
}


def declare(shop):
    for name, sql in TESTS.items():
        parents = ["child", *(["parent"] if "parent" in sql else [])]
        entry = {"unique_id": name, "name": name, "resource_type": "test", "config": {}}
        shop.data["nodes"][name] = {**entry, "depends_on": {"nodes": parents}}
        shop.project.survey.compiled[name] = Compiled([name])
    for name in ("child", "parent"):
        shop.source(f"raw_{name}", dict.fromkeys(("id", "k", "v", "note"), "integer"), ["id"])
        shop.model(name, f"select id, k, v, note from {{raw_{name}}}", key="id")


def verdicts(shop, otherwise):
    """Of one run: how each test was shown to pass, or None."""
    session = Session(shop.project, shop.warehouse, Request(cut=shop.cut))
    builder, tester = Builder(session), data_tests.DataTests(session)
    for node in shop.project.manifest.built:
        builder.build_again(node)
    found = {name: tester.passes(shop.data["nodes"][name], sql) for name, sql in TESTS.items()}
    results = {name: {"status": "pass" if how else otherwise, "failures": int(not how)} for name, how in found.items()}
    note_tests(session, results)
    session.save()
    return found


@pytest.mark.parametrize(
    "sql",
    [
        "from now.child intersect from now.parent",
        "select c.id from now.child as c join now.parent as p on c = p",
        "select id from now.child as c where hash(c) in (select hash(p) from now.parent as p)",
    ],
)
def test_a_test_that_takes_whole_rows_without_a_star_sees_no_capsule(shop, sql):
    declare(shop)
    for name in ("raw_child", "raw_parent"):
        shop.load(name, 1, "id,k,v,note\n1,1,1,1\n")
    shop.run()
    tester = data_tests.DataTests(Session(shop.project, shop.warehouse, Request(cut=shop.cut)))
    assert tester.passes(shop.data["nodes"]["related"], sql) is None and not tester.refused


@pytest.mark.parametrize("seed, otherwise", [(0, "fail"), (1, "warn")])
def test_the_verdict_is_that_of_every_row(shop, monkeypatch, seed, otherwise):
    monkeypatch.setattr(data_tests, "WORTH_NARROWING", 0)
    pick, seen = random.Random(seed), Counter()
    declare(shop)

    def deliver(name, number, edit=None):
        rows = [[n, n, 1 + n % 3, 0] for n in range(1, 7)]
        if edit:
            pick.choice(rows[:3])[edit[0]] = edit[1]
        shop.load(f"raw_{name}", number, "id,k,v,note\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))

    deliver("child", 1), deliver("parent", 1)
    shop.run()
    edits = [("child", 1, 5), ("child", 1, 9), ("child", 2, ""), ("child", 2, 7), ("child", 3, 1), ("parent", 1, 9)]
    for number, (name, *edit) in enumerate(pick.sample(edits, len(edits)), 1):
        for day, change in ((2 * number, None), (2 * number + 1, edit)):
            deliver("child", day, change if name == "child" else None)
            deliver("parent", day, change if name == "parent" else None)
            for test, how in verdicts(shop, otherwise).items():
                assert bool(how) == (not shop.warehouse.query(TESTS[test])), (test, name, change)
                seen[how] += 1
    assert len(seen) == 4  # failed, and passed in each of the three ways
