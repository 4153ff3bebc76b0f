"""Works out the timeline again from a date on, after a late delivery, a correction or a withdrawal.

A key whose state on that date is unchanged is unchanged on every later date too. So only the keys that differ there
are replayed, from the mentions of the deliveries that now count.
"""

import datetime as dt
from collections.abc import Sequence

from breadcrumbs.sql.text import Relation, literal
from breadcrumbs.state.history.mentions import Files, said, with_origins
from breadcrumbs.state.history.ordering import outdated
from breadcrumbs.state.history.store import OPEN, ORIGIN, Applied, Store, applied, count_of, exact_slots, listed
from breadcrumbs.state.ledger.journal import Delivery

ABSENT = -1  # stands for the values of a key that is not there


def revise(store: Store, files: Files, date: dt.date, tags: Sequence[Delivery], position: int, last_sk: int) -> int:
    """Makes history agree with `tags`, the dataset's tags as they now stand. Returns the last surrogate key used."""
    warehouse = store.warehouse
    steps = applied((tag for tag in tags if tag.date and tag.date >= date), store.contract.terms.mode)
    withdrawn = listed(["", *(tag.tag for tag in tags if tag.status == "withdrawn")])
    suspects = _suspects(store, date, steps, withdrawn, position)
    if warehouse.can.opens_tables_slowly:
        suspects = f"select sk from {warehouse.scratch(suspects)}"
    known = _versions_of(store, suspects, position)
    open_to_change = f"live and (valid_from >= {literal(date)} or valid_to >= {literal(date)})"
    # A version is used again if it says the same from the same date, unless a withdrawn file is its evidence.
    reusable = (
        f"select value_id, valid_from, coalesce(max(case when valid_to > valid_from then sk end), max(sk)) as sk "
        f"from {known} where {open_to_change} and snapshot not in ({withdrawn}) group by value_id, valid_from"
    )
    ignored = outdated(store, applied(tags, store.contract.terms.mode), str(known))
    wanted = warehouse.scratch(
        f"select w.*, r.sk as old_sk, coalesce(r.sk, {last_sk} + row_number() over "
        "(order by case when r.sk is null then 0 else 1 end, w.key_id, w.valid_from)) as sk "
        f"from ({_timeline(store, known, date, steps, ignored)}) as w "
        f"left join ({reusable}) as r on r.value_id = w.value_id and r.valid_from = w.valid_from"
    )
    _open_versions(store, files, wanted, known, [step.delivery for step in steps], position)
    ends = (
        f"select k.sk, coalesce(w.valid_to, k.valid_from) as valid_to "
        f"from (select * from {known} where {open_to_change}) as k left join {wanted} as w on w.old_sk = k.sk "
        "where coalesce(w.valid_to, k.valid_from) <> k.valid_to "
        f"union all select sk, valid_to from {wanted} where old_sk is null and valid_to < {OPEN}"
    )
    store.append("ends", position, {"sk": "sk", "valid_to": "valid_to"}, f"({ends}) as moved")
    return max(last_sk, warehouse.value(f"select max(sk) from {wanted}") or 0)


def _open_versions(
    store: Store, files: Files, wanted: Relation, known: Relation, steps: Sequence[Delivery], position: int
) -> None:
    """Stores the new versions. Where a record had only repeated one, its file is read again for its line."""
    own = ["sk", "valid_from", "snapshot"]
    items = [*(f"w.{name}" for name in (*own, *ORIGIN)), *(f"k.{slot}" for slot in store.slots)]
    rows = f"select {', '.join(items)} from {wanted} as w join {known} as k on k.sk = w.value_id where w.old_sk is null"
    lineless = store.warehouse.query(f"select distinct snapshot from {wanted} where old_sk is null and line is null")
    reread = [step for step in steps if {"snapshot": step.tag} in lineless]
    parts: list[tuple[str, str | None, str | None]]
    parts = [(f"snapshot not in ({listed(['', *(step.tag for step in reread)])})", None, None)]
    parts += [(f"snapshot = {literal(step.tag)}", files.origins(store, step), step.name) for step in reread]
    values = {name: name for name in (*own, *ORIGIN, *store.slots)} | {"live": "true"}
    for test, origins, name in parts:
        located = with_origins(store, f"({rows} and w.{test})", [*own, *store.slots], origins)
        store.append("versions", position, values | {"file": f"coalesce(file, {literal(name)})"}, f"({located}) as l")


def _suspects(store: Store, date: dt.date, steps: Sequence[Applied], withdrawn: str, position: int) -> str:
    """Gives SQL for surrogate keys that cover every key whose state on the date may differ."""
    before = store.journal.position
    now = {one.recorded_in: one for one, _, corrections in steps if one.date == date and not corrections}
    if store.contract.terms.mode == "changes":
        then = {step.recorded_in: step for step in store.effective() if step.date == date}
        came_or_went = [(then | now)[recorded_in] for recorded_in in sorted(now.keys() ^ then.keys())]
        differing = (
            f"select sk from {said(store, came_or_went, store.read('versions', position))} as m union all "
            f"select sk from {store.table('mentions')} as m where verb = 'carry' and pos in ({listed([0, *now])})"
        )
    else:
        day_before = f"select sk from {store.rows(date - dt.timedelta(days=1), before)} as r"
        mentioned = said(store, list(now.values()), store.read("versions", position))
        new = f"select sk from {mentioned} as m" if now else day_before
        both = f"select sk from {store.rows(date, before)} as r union all {new}"
        differing = f"select sk from ({both}) as sides group by sk having count(*) = 1"
    return (
        f"{differing} union all select sk from {store.versions(position)} as v "
        f"where live and valid_from = {literal(date)} and snapshot in ({withdrawn})"
    )


def _versions_of(store: Store, suspects: str, position: int) -> Relation:
    """Stores every row of the suspects' keys, with one number for its key and one for its key and values."""
    versions, keys = store.versions(position), ", ".join(store.key_slots)
    return store.warehouse.scratch(
        f"select v.*, coalesce(e.valid_to, {OPEN}) as valid_to, min(v.sk) over (partition by {keys}) as key_id, "
        f"min(v.sk) over (partition by {exact_slots(store.contract.columns)}) as value_id "
        f"from (select v.* from {versions} as v "
        f"semi join (select {keys} from {versions} as v where sk in ({suspects})) "
        f"as s on {store.same_key('v', 's')}) as v left join {store.ends(position)} as e on e.sk = v.sk"
    )


def _timeline(store: Store, known: Relation, date: dt.date, steps: Sequence[Applied], ignored: str | None) -> str:
    """Gives SQL for the versions that the known keys should have, from the one that was true the day before."""
    origin = ", ".join(ORIGIN)
    events = (
        f"select key_id, valid_from, value_id, snapshot, {origin} from {known} "
        f"where live and valid_from < {literal(date)} and valid_to >= {literal(date)}"
    )
    if steps:
        events += f" union all {_events(store, known, steps, ignored)}"
    in_order = "over (partition by key_id order by valid_from)"
    return (
        f"select * from (select key_id, valid_from, value_id, snapshot, {origin}, "
        f"coalesce(lead(valid_from) {in_order}, {OPEN}) as valid_to "
        f"from (select *, coalesce(lag(value_id) {in_order}, {ABSENT}) as was from ({events}) as events) as compared "
        f"where value_id <> was) as turns where value_id <> {ABSENT}"
    )


def _events(store: Store, known: Relation, steps: Sequence[Applied], ignored: str | None) -> str:
    """Gives SQL for what each date finally says of each key. Carrying a key says nothing, so it stays as it was."""
    rows = ", ".join(
        f"({listed([one.recorded_in, one.date, n, one.tag, one.name, place, corrections])})"
        for n, (one, place, corrections) in enumerate(steps)
    )
    dated = f"(values {rows}) as d (pos, valid_from, n, snapshot, name, place, corrections)"
    mentions = said(store, [step.delivery for step in steps], str(known), ("key_id", "value_id"))
    if ignored:
        mentions = f"(select m.* from {mentions} as m anti join {ignored} as o on o.pos = m.pos and o.sk = m.sk)"
    mentions += " as said"
    if store.contract.terms.mode == "snapshot":  # which speaks of a key by leaving it out, too
        key = "ids.key_id"
        source = f"(select distinct key_id from {known}) as ids cross join {dated} left join {mentions} "
        source += "on said.key_id = ids.key_id and said.pos = d.pos"
    else:
        key, source = "key_id", f"{mentions} join {dated} on said.pos = d.pos"
    carrying = count_of("verb = 'carry'")
    statements = (
        f"select {key}, valid_from, case when verb = 'upsert' then value_id else {ABSENT} end as value_id, snapshot, "
        f"coalesce(file, name) as file, line, upstream, verb, n, corrections, {carrying} "
        f"over (partition by {key}, valid_from, place order by n desc) as carried_by from {source}"
    )
    return (
        f"select key_id, valid_from, value_id, snapshot, {', '.join(ORIGIN)} from (select *, "
        f"row_number() over (partition by key_id, valid_from order by n desc) as age from ({statements}) as statements "
        "where verb is distinct from 'carry' and carried_by >= corrections) as ranked where age = 1"
    )
