"""Checks a dataset. Each check counts the stored rows again and does not take the ledger's word."""

import datetime as dt
from dataclasses import dataclass, field

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import literal, quote, quote_all
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.mentions import good_counts
from breadcrumbs.state.history.pins import kept_cuts, last_pin
from breadcrumbs.state.history.store import Store, count_of, same
from breadcrumbs.util import clock

RECOUNTED = 10


@dataclass(frozen=True)
class Check:
    """The result of one check of a dataset."""

    passed: bool
    description: str
    numbers: dict[str, int | float] = field(default_factory=dict)


def gaps(warehouse: Warehouse, contract: Contract, latest: int | None = None) -> dict[str, list[str]]:
    """Lists where each delivery's counts and stored rows disagree. With `latest`, only so many are recounted."""
    store = Store.open(warehouse, contract)
    position, tags, found = store.journal.position, store.journal.tags(contract.dataset), {}
    since = min(sorted(tag.recorded_in for tag in tags.values())[-latest:], default=0) if latest else 0
    good = good_counts(store, [tag for tag in tags.values() if tag.recorded_in >= max(since, 1)])
    bad = f"select null, count(*), snapshot from {store.read('rejects', position)} as r group by snapshot"
    counts = warehouse.query(f"select pos, n, cast(null as varchar) as snapshot from ({good}) as good union all {bad}")
    good_at, bad_of = ({row[name]: row["n"] for row in counts} for name in ("pos", "snapshot"))
    for tag, one in tags.items():
        sums = {
            "records were delivered": (one.source, one.good + one.quarantined + one.dropped),
            "records should be in quarantine": (one.quarantined - one.erased_quarantined, bad_of.get(tag, 0)),
        }
        if one.recorded_in >= since:
            sums["good records should be in history"] = (one.good - one.erased_good, good_at.get(one.recorded_in, 0))
        found[tag] = [
            f"{due:,} {what}, but {seen:,} are accounted for" for what, (due, seen) in sums.items() if due != seen
        ]
    return found


def check_counts(warehouse: Warehouse, contract: Contract) -> Check:
    """Checks that the records add up. It follows every load, so it recounts only the latest; `reconcile` does all."""
    faults = [f"{tag}: {gap}" for tag, found in gaps(warehouse, contract, RECOUNTED).items() for gap in found]
    tags = Store.open(warehouse, contract).journal.tags(contract.dataset).values()
    given = [tag for tag in tags if tag.kind == "delivery"]
    numbers: dict[str, int | float] = {"deliveries": len(given), "gaps": len(faults)}
    numbers |= {name: sum(getattr(tag, name) for tag in given) for name in ("source", "good", "quarantined", "dropped")}
    passed = "Every delivered record is good, quarantined or dropped."
    passed += f" Good records were recounted for the last {RECOUNTED} deliveries." if len(given) > RECOUNTED else ""
    return Check(not faults, "; ".join(faults[:10]) or passed, numbers)


def check_history(warehouse: Warehouse, contract: Contract) -> Check:
    store = Store.open(warehouse, contract)
    if not store.exists:
        return Check(True, "There is no history yet.", {"overlaps": 0})
    # The view keeps a key's old name until the next delivery.
    is_renamed = any(field.formerly for field in contract.key_fields)
    stored = {column.name.lower() for column in (is_renamed and warehouse.columns(contract.scd2)) or ()}
    keys = [f.formerly.name if f.formerly and f.name.lower() not in stored else f.name for f in contract.key_fields]
    times = ("valid_from", "valid_to", "known_from", "known_to")
    rows = (
        f"select {', '.join(f'{quote(key)} as k{n}' for n, key in enumerate(keys))}, {quote(contract.sk)} as sk, "
        f"{', '.join(f'{quote(contract.own(name))} as {name}' for name in times)} from {contract.scd2}"
    )
    slots = [f"k{n}" for n in range(len(keys))]
    meet = " and ".join(
        f"({one}.{line}_to is null or {other}.{line}_from < {one}.{line}_to)"
        for line in ("valid", "known")
        for one, other in (("a", "b"), ("b", "a"))
    )
    keyed = ", ".join(slots)
    with warehouse.scratch_space():
        spans = warehouse.scratch(rows) if warehouse.can.opens_tables_slowly else f"({rows})"
        numbered = (
            f"select s.*, row_number() over (partition by {keyed} order by sk, known_from) as nth from {spans} as s "
            f"semi join (select {keyed} from {spans} as s group by {keyed} having count(*) > 1) as m "
            f"on {same(slots, 's', 'm')}"
        )
        overlaps = warehouse.value(
            f"with numbered as ({numbered}) select count(*) from numbered as a join numbered as b "
            f"on {same(slots, 'a', 'b')} and a.nth < b.nth and {meet}"
        )
    text = f"{overlaps:,} pairs of versions overlap" if overlaps else "No two versions of a key overlap"
    return Check(not overlaps, f"{text} on both timelines.", {"overlaps": overlaps})


def check_pit(warehouse: Warehouse, contract: Contract) -> Check:
    pin = last_pin(warehouse, contract.dataset)
    if pin is None:
        return Check(True, "No cut is pinned yet.", {"rows": 0})
    if not warehouse.exists(contract.pit):
        return Check(False, "The PIT is missing. The next run makes it again.", {"rows": 0})
    store, cut_date, sk = Store.open(warehouse, contract), quote(contract.own("cut_date")), quote(contract.sk)
    due = " union all ".join(
        f"select {literal(cut)} as cut, sk from {store.rows(cut, pin['position'])} as r"
        for cut in {pin["cut"], *kept_cuts(pin)}
    )
    twice = f"select 1 as one from {contract.pit} group by {cut_date}, {quote_all(contract.key)} having count(*) > 1"
    [faults] = warehouse.query(
        f"select repeated, stray, missing, pointers from (select count(*) as repeated from ({twice}) as t) as by_key "
        f"cross join (select count(p.{sk}) as pointers, {count_of('d.sk is null')} as stray, "
        f"{count_of(f'p.{sk} is null')} as missing "
        f"from {contract.pit} as p full join ({due}) as d on d.cut = p.{cut_date} and d.sk = p.{sk}) as by_version"
    )
    rows = faults.pop("pointers")
    wrong = ", ".join(f"{count:,} {name}" for name, count in faults.items() if count)
    text = (
        f"Pointers: {wrong}. `breadcrumbs pin {contract.dataset}` makes them again."
        if wrong
        else "One pointer per key and cut."
    )
    return Check(not wrong, text, {"rows": rows, **faults})


def check_objectives(warehouse: Warehouse, contract: Contract, today: dt.date | None = None) -> Check:
    """Checks the delivery in force against the contract's objectives. The score is the share that it meets."""
    goals, today, store = contract.terms.objectives, today or clock.today(), Store.open(warehouse, contract)
    if goals is None:
        return Check(True, "The contract states no objectives.", {"score": 1.0})
    last = next((one for one in reversed(store.effective()) if one.date and one.date <= today), None)
    if last is None or last.date is None:
        return Check(False, "No delivery is in force.", {"score": 0.0})
    filled = {name: contract.column(name).slot for name in goals.filled}
    counts = "".join(f", count({slot}) as {slot}" for slot in set(filled.values()))
    [found] = warehouse.query(f"select count(*) as n{counts} from {store.rows(today, store.journal.position)} as r")
    judged = last.good + last.quarantined
    measured = {
        "age_days": ((today - last.date).days, goals.fresh_days),
        "good_share": (last.good / judged if judged else 1.0, goals.min_good),
        "rows": (found["n"], goals.min_rows),
        **{f"filled_{name}": (found[slot] / max(found["n"], 1), goals.filled[name]) for name, slot in filled.items()},
    }
    stated = {name: (seen, goal) for name, (seen, goal) in measured.items() if goal is not None}
    missed = [
        f"{name} is {seen:.6g} against {goal:g}"
        for name, (seen, goal) in stated.items()
        if (seen > goal if name == "age_days" else seen < goal)
    ]
    numbers = {"score": 1 - len(missed) / max(len(stated), 1), **{name: seen for name, (seen, _) in stated.items()}}
    return Check(not missed, "; ".join(missed) or f"{last.tag} meets every objective.", numbers)
