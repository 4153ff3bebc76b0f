"""Gives new tags to snapshots whose rows a revision changed, so that one tag means one set of rows."""

import datetime as dt
from collections.abc import Sequence

from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.store import OPEN, Store, effective, exact_slots, listed
from breadcrumbs.state.ledger.journal import Delivery


def tag_of(contract: Contract, date: dt.date | None, n: int) -> str:
    return f"{contract.dataset}@{contract.terms.tag_prefix}{date or 'undated'}#{n}"


def retag(store: Store, cause: Delivery, tags: Sequence[Delivery], position: int) -> list[Delivery]:
    """Makes the entries that put the right tag in force on the cause's date and each later one."""
    assert cause.date
    journal, dataset = store.journal, store.contract.dataset
    steps = sorted(effective(tags, store.contract.terms.mode), key=lambda step: (step.date, step.n))
    last_of = {step.date: step for step in steps if step.date}
    standing = {tag.tag: tag for tag in tags}
    announced = [entry for entry in journal.of(dataset) if entry.in_force]
    later = [date for date in last_of if date > cause.date]
    restated = dates_that_differ(store, later, journal.position, position)
    entries = []
    if last := last_of.get(cause.date):
        named = next((entry for entry in reversed(announced) if entry.basis == last.tag), None)
        current = next((entry for entry in reversed(announced) if entry.date == cause.date), None)
        if named is None:
            entries.append(_in_force(last, last, cause))
        elif dates_that_differ(store, [cause.date], named.position, position):
            restated.insert(0, cause.date)
        elif named is not current:
            entries.append(_in_force(standing[named.tag], last, cause))
    for date in restated:
        n = 1 + max(tag.n for tag in tags if tag.date == date)
        entries.append(
            Delivery(tag_of(store.contract, date, n), dataset, date, n, "loaded", "restatement", "restated").but(
                reason=f"{last_of[date].tag} restated after {cause.tag} was {cause.status}",
                in_force=True,
                basis=last_of[date].tag,
                run_id=cause.run_id,
                who=cause.who,
                why=cause.why,
            )
        )
    return entries


def _in_force(entry: Delivery, basis: Delivery, cause: Delivery) -> Delivery:
    return (cause if entry.tag == cause.tag else entry.after("reinstated")).but(in_force=True, basis=basis.tag)


def dates_that_differ(store: Store, dates: Sequence[dt.date], then: int, now: int) -> list[dt.date]:
    """Lists the dates whose values, as known at two positions, are not the same."""
    if not dates:
        return []
    slots = ", ".join(store.slots)
    touched = " union all ".join(
        f"select sk from {store.read(kind, now)} as t where pos > {then}" for kind in ("versions", "ends")
    )
    sides = " union all ".join(
        f"select {slots}, valid_from, coalesce(e.valid_to, {OPEN}) as valid_to, {weight} as weight "
        f"from {store.versions(position)} as v left join {store.ends(position, touched)} as e on e.sk = v.sk "
        f"where live and v.sk in ({touched})"
        for position, weight in ((then, -1), (now, 1))
    )
    days = ", ".join(f"({listed([date])})" for date in dates)
    rows = store.warehouse.query(
        f"select distinct cut from (select cut from ({sides}) as sides join (values {days}) as d (cut) "
        f"on valid_from <= cut and cut < valid_to group by cut, {exact_slots(store.contract.columns)} "
        "having sum(weight) <> 0) as differing"
    )
    return sorted(row["cut"] for row in rows)
