"""What an earlier release loaded stays as it was loaded. `reconcile` names what `reload` would read otherwise."""

from contextlib import contextmanager

import pytest

from breadcrumbs.conformance.sandbox import LENIENT
from breadcrumbs.deliveries import load
from breadcrumbs.deliveries.files.kept import kept_files
from breadcrumbs.deliveries.judge import Judge
from breadcrumbs.deliveries.reading import Reading
from breadcrumbs.deliveries.reconcile import reconcile
from breadcrumbs.deliveries.reread import origins_in
from breadcrumbs.state.history.store import Store


@contextmanager
def as_format_2():
    """Loads files as that format did, and records nothing of how."""
    judge = Judge.judge
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Judge, "judge", lambda self, *_: judge(self, earlier=Reading(is_literal=True)))
        patch.setattr(Reading, "recorded", {})
        patch.setattr(load, "earlier_readings", lambda *_: [])
        yield


def named(box):
    gaps = reconcile(box.project, box.warehouse).gaps
    return {gap.partition(": ")[0]: gap for gap in gaps if "breadcrumbs reload" in gap}


def test_reconcile_names_what_is_misread_until_it_is_reloaded(box):
    box.declare({"k": "string", "v": "decimal(9,3)"}, **LENIENT)
    with as_format_2():
        files = ("a;10\nb;20\nTotal;30", "a;1,5", "a;1.200", "a;£5", "a;1\nTRAILER;5;")
        total, _, silent, pounds, short = (box.load(n, f"k;v\n{lines}") for n, lines in enumerate(files, 1))
    found = named(box)
    assert list(found) == [total.tag, silent.tag, pounds.tag, short.tag] and "line 4" in found[total.tag]
    origins = origins_in(Store.open(box.warehouse, box.contract), total, kept_files(box.project, total))
    assert box.tuples(f"select line from {origins} where c0 = 'Total'") == [(4,)] and len(box.rows(1)) == 3
    box.decide("withdraw", short.tag)
    for one in (total, silent, pounds):
        box.decide("reload", one.tag)
    assert (box.rows(1), box.rows(3), box.rows(4)) == ([("a", 10), ("b", 20)], [("a", 1200)], [("a", 5)])
    assert named(box) == {}


def test_stating_the_mark_does_not_hide_what_was_loaded_with_the_other(box):
    columns = {"k": "string", "v": "decimal(9,3)"}
    with as_format_2():
        done = box.declare(columns).load(1, "k;v\na;1.200")
    assert named(box) == {}
    box.declare(columns | {"new": "string"}, decimal_mark=",")
    assert list(named(box)) == [done.tag]
