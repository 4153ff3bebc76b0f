"""Finds the loaded deliveries that would be read otherwise today. History keeps them until they are reloaded.

Formats 1 and 2 do not say how a delivery was read, so its kept copy is read again. What that shows is cached.
"""

import copy
import dataclasses
import json
import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from breadcrumbs.deliveries.files.kept import hash_now, is_intact, is_thinned, kept_files
from breadcrumbs.deliveries.reading import COMMA, MARKS, Habits, Reading, standing
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.history.keys import forgotten
from breadcrumbs.state.history.mentions import said
from breadcrumbs.state.history.store import Store, same_values
from breadcrumbs.state.ledger.journal import Delivery
from breadcrumbs.util.digests import digest
from breadcrumbs.util.files import write_whole

log = logging.getLogger(__name__)

MOST_CONSULTED = 10  # by one load


@dataclass(frozen=True)
class SecondLook:
    """What reading a delivery by today's rules shows."""

    difference: str  # from how it was loaded
    reading: dict[str, Any]
    undecided: list[list[str]]


def misread(project: ParsedProject, store: Store) -> Iterator[tuple[str, str]]:
    """Gives the tag of each such delivery that has a say in history, and what to do about it."""
    loaded = standing(store.journal.tags(store.contract.dataset).values())
    looks = {one.tag: look for one in loaded if (look := _second_look(project, store, one))}
    if unseen := [one.tag for one in loaded if one.files and not one.reading and one.tag not in looks]:
        log.warning(
            "Warning: %d deliveries of an earlier release, such as %s, cannot be read again to compare them with "
            "today's rules.",
            len(unseen),
            unseen[-1],
        )
    readings = {one.tag: Reading(**looks[one.tag].reading) if one.tag in looks else Reading.of(one) for one in loaded}
    habits, counting = Habits(readings.items()), {one.tag for one in store.effective()}
    has_commas = store.contract.terms.decimal_mark == "," or set(habits.proved(MARKS)) == {COMMA}
    for tag in (one.tag for one in loaded if one.tag in counting):
        look, advice = looks.get(tag), f"`breadcrumbs reload {tag}` reads it again"
        if look and look.difference:
            yield tag, f"an earlier release loaded it, and {look.difference}. {advice}"
        elif readings[tag].assumed and has_commas:
            yield tag, f"it was read with a decimal point, and the dataset has a decimal comma. {advice}"
        elif look and not readings[tag].assumed and any(len(habits.proved(tuple(one))) == 1 for one in look.undecided):
            yield tag, f"other deliveries prove the spelling of values that it has in quarantine. {advice}"


def earlier_readings(
    project: ParsedProject, store: Store, loaded: Sequence[Delivery], wanted: Collection[tuple[str, ...]]
) -> list[tuple[str, Reading]]:
    """Asks the latest deliveries that have no recorded reading, until they have proved one side of each pair."""
    found: list[tuple[str, Reading]] = []
    for one in [one for one in reversed(loaded) if not one.reading][:MOST_CONSULTED]:
        if (look := _second_look(project, store, one)) and (sides := look.reading.get("sides")):
            found.append((one.tag, Reading(sides=sides)))
            if all(map(Habits(found).proved, wanted)):
                break
    return found


def _second_look(project: ParsedProject, store: Store, delivery: Delivery) -> SecondLook | None:
    if delivery.reading or not delivery.files:
        return None
    state = digest(project.target, delivery.tag, delivery.step_id, list(map(hash_now, delivery.files)))
    memo = project.work_dir / f"second-look-{digest(state, store.contract.reading)}.json"
    if memo.exists():
        return SecondLook(**json.loads(memo.read_bytes()))
    if not all(is_intact(project, file) for file in delivery.files):
        return None
    try:
        with store.warehouse.scratch_space():
            look = _compare(project, store, delivery)
    except Refusal:
        return None
    write_whole(memo, json.dumps(vars(look)))
    return look


def _compare(project: ParsedProject, store: Store, delivery: Delivery) -> SecondLook:
    from breadcrumbs.deliveries.judge import Judge  # brings Arrow
    from breadcrumbs.deliveries.reread import judged_again
    from breadcrumbs.deliveries.staging.opening import raw_of

    # Its file lacks the columns that were declared since, and rules that came since are no fault of its reading.
    contract, narrow, then = store.contract, copy.copy(store), store.layout_at(delivery.recorded_in)["columns"]
    homes = {home for some in then.values() for home, _ in some}
    columns = tuple(one for one in contract.columns if homes & {home.name for home in store.layout.homes[one.name]})
    order = contract.terms.order_by if set(contract.order_fields) <= set(columns) else ()
    terms = contract.terms.model_copy(update={"rules": {}, "required": (), "filter": None, "order_by": order})
    narrow.contract, paths = dataclasses.replace(contract, columns=columns, terms=terms), kept_files(project, delivery)
    before = judged_again(narrow, delivery, paths)
    assert delivery.date
    with raw_of(narrow, delivery, delivery.date, paths) as raw:
        now = Judge(store.warehouse, narrow.contract, raw, forgotten(store)).judge()
    old, new = (f"(select * from {one.rows} as j where verdict = 'good')" for one in (before, now))
    alike, stored = (
        same_values(columns, "o", "n"),
        said(store, [delivery], store.versions(store.journal.position), store.slots),
    )
    line = store.warehouse.value(
        f"select min(line) from (select coalesce(o.line, n.line) as line from {old} as o full join {new} as n "
        f"on coalesce(o.file, '') = coalesce(n.file, '') and o.line = n.line "
        f"where o.line is null or n.line is null or not {alike} "
        f"union all select n.line from {stored} as o join {new} as n on {store.same_key('o', 'n')} "
        f"where o.verb = 'upsert' and not {alike}) as differing"
    )
    faults = [*now.trailers.wrong_counts, *now.trailers.wrong_totals] if not is_thinned(delivery) else []
    difference = f"today's rules read line {line} otherwise" if line else next(iter(faults), "").partition(". If")[0]
    return SecondLook(difference, now.spelt.reading.recorded, [list(pair) for pair in now.spelt.undecided])
