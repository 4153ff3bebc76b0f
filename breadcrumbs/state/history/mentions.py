"""Reads what each delivery said of each key, from mentions that hold only what it changed.

A snapshot with a `repeats` row also said every version that was true on its date when it came, except those for which
it has a row of its own: `omits`, or in format 1 an `upsert`. The line of such a repeated record is in its file alone.

The first delivery to be loaded upserted just the live versions of its position, which have their lines. It needs no
`upsert` rows, and those that formats 1 and 2 gave it are not read.
"""

from collections.abc import Iterable, Sequence

from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.store import GOOD, ORIGIN, Store, balanced, count_of, listed
from breadcrumbs.state.ledger.journal import Delivery

REPEATS, OMITS = "repeats", "omits"
LAST_POSITION = 2**62


class Files:
    """A way to read deliveries' files again for their lines. This base reads none, which will do for a rehearsal."""

    def __init__(self) -> None:
        self.unread: list[str] = []  # the tags of those that it tried to read, and could not

    def has(self, delivery: Delivery) -> bool:
        return False

    def origins(self, store: Store, delivery: Delivery) -> str | None:
        """Gives a table of the key slots and the origin columns of its good records."""
        return None


def first_load(store: Store) -> int | None:
    """Gives the position at which a delivery was first loaded."""
    return next(
        (entry.position for entry in store.journal.of(store.contract.dataset) if entry.status == "loaded"), None
    )


def said(store: Store, deliveries: Sequence[Delivery], versions: str, carried: Iterable[str] = ()) -> str:
    """Gives `pos`, `sk`, `verb`, the origin and the `carried` columns, for each mention of one of `versions`."""
    more = "".join(f", v.{name}" for name in carried)
    stored, first = _stored(store, deliveries)
    rows = (
        f"select m.pos, m.sk, verb, {', '.join(f'm.{name}' for name in ORIGIN)}{more} "
        f"from {stored} as m join {versions} as v on v.sk = m.sk where verb <> '{OMITS}'"
    )
    if first:
        rows += f" union all select pos, sk, 'upsert', {', '.join(ORIGIN)}{more} from {versions} as v where {first}"
    if deliveries and store.contract.terms.mode == "snapshot":
        unknown = ", ".join(f"cast(null as {kind})" for kind in ORIGIN.values())
        held = _held(store, _repeating(store, deliveries), versions)
        rows += (
            f" union all select d.pos, v.sk, 'upsert', {unknown}{more} from {held} "
            f"anti join {stored} as m on m.pos = d.pos and m.sk = v.sk"
        )
    return f"({rows})"


def good_counts(store: Store, deliveries: Sequence[Delivery]) -> str:
    """Gives SQL for `pos` and `n`, the number of its good records that `said` would list, in one pass over history."""
    versions, (stored, first) = store.read("versions", store.journal.position), _stored(store, deliveries)
    own = (
        f"select m.pos, {count_of(GOOD)} as good, {count_of('v.pos < m.pos')} as older "
        f"from {stored} as m join {versions} as v on v.sk = m.sk group by m.pos"
    )
    counts = f"select pos, good as n from ({own}) as own"
    if deliveries and store.contract.terms.mode == "snapshot":
        spans = (
            f"select pos as since, {LAST_POSITION} as till, valid_from as dated, count(*) as n from {versions} as v "
            "where live group by 1, 3 union all select e.pos, e.till, greatest(e.valid_to, v.valid_from), -count(*) "
            f"from {_ends(store)} as e join {versions} as v on v.sk = e.sk where live group by 1, 2, 3"
        )
        counts = (
            f"with own as ({own}), d as {_repeating(store, deliveries)} "
            "select own.pos, good - case when d.pos is null then 0 else older end as n "
            f"from own left join d on d.pos = own.pos union all select d.pos, s.n from ({spans}) as s "
            "join d on s.since < d.pos and d.pos <= s.till and s.dated <= d.dated"
        )
    if first:
        counts += f" union all select pos, count(*) from {versions} as v where {first} group by pos"
    return f"select pos, cast(sum(n) as bigint) as n from ({counts}) as counts group by pos"


def with_origins(store: Store, rows: str, columns: Iterable[str], origins: str | None) -> str:
    """Gives some columns of one delivery's rows, and their origin. That of a repeated record comes from `origins`."""
    items = [f"r.{name}" for name in columns]
    if origins is None:
        return f"select {', '.join([*items, *(f'r.{name}' for name in ORIGIN)])} from {rows} as r"
    items += [f"case when r.line is null then o.{name} else r.{name} end as {name}" for name in ORIGIN]
    return f"select {', '.join(items)} from {rows} as r left join {origins} as o on {store.same_key('r', 'o')}"


def drop_repeats(store: Store, files: Files) -> None:
    """Migrates format 1, which has a row for every record. History reads the same after each of the two statements."""
    entries = store.journal.of(store.contract.dataset)
    recorded = {entry.position for entry in entries if entry.recorded_in == entry.position}
    tags = store.journal.tags(store.contract.dataset)
    # An accepted delivery was also recorded when it was held.
    due = [e for e in entries if e.position == e.recorded_in and files.has(tags[e.tag]) and e.position > min(recorded)]
    if not due:
        return
    table, marked = store.table("mentions"), f"select pos from {store.table('mentions')} where verb = '{REPEATS}'"
    days = f"(select * from {_dated(due)} where pos not in ({marked}))"
    held = _held(store, days, store.read("versions", store.journal.position))
    omitted = f"select d.pos, v.sk, '{OMITS}' as verb from {held} "
    omitted += f"anti join {table} as m on m.pos = d.pos and m.sk = v.sk"
    rows = store.warehouse.scratch(f"{omitted} union all select pos, null, '{REPEATS}' from {days} as d")
    store.append("mentions", 0, {"pos": "pos", "sk": "sk", "verb": "verb"}, str(rows))
    older = {one.position: max(e.last_sk for e in entries if e.position < one.position) for one in due}
    tests = [f"(pos = {position} and sk <= {sk})" for position, sk in older.items()]
    store.warehouse.delete(store.relation("mentions"), f"verb = 'upsert' and {balanced('or', tests)}")


def _stored(store: Store, deliveries: Sequence[Delivery]) -> tuple[str, str | None]:
    """Gives the deliveries' stored mentions and, if the first load is one of them, a test for its versions."""
    positions, first = [0, *(one.recorded_in for one in deliveries)], first_load(store)
    rows = f"select * from {store.table('mentions')} as m where pos in ({listed(positions)})"
    if first not in positions:
        return f"({rows})", None
    return f"({rows} and (pos <> {first} or verb <> 'upsert'))", f"pos = {first} and live"


def _dated(deliveries: Sequence[Delivery]) -> str:
    rows = ", ".join(dict.fromkeys(f"({one.recorded_in}, {literal(one.date)})" for one in deliveries))
    return f"(values {rows}) as d (pos, dated)"


def _repeating(store: Store, deliveries: Sequence[Delivery]) -> str:
    marked = f"select pos from {store.table('mentions')} as m where verb = '{REPEATS}'"
    return f"(select * from {_dated(deliveries)} where pos in ({marked}))"


def _ends(store: Store) -> str:
    """Gives each end, with the position of the next one of its version."""
    till = f"coalesce(lead(pos) over (partition by sk order by pos), {LAST_POSITION}) as till"
    return f"(select sk, pos, valid_to, {till} from {store.read('ends', store.journal.position)} as e)"


def _held(store: Store, days: str, versions: str) -> str:
    """Joins each delivery `d` to the versions `v` that were true on its date when it came."""
    return (
        f"{versions} as v join {days} as d on v.live and v.pos < d.pos and v.valid_from <= d.dated "
        f"anti join {_ends(store)} as e on e.sk = v.sk and e.pos < d.pos and d.pos <= e.till and e.valid_to <= d.dated"
    )
