"""Stores the journal of deliveries: one row for each thing that happened to a tag. Appending to it is the commit.

A write to history takes the next *position*, stamps its rows with it, and then appends here. Rows whose position is
not in the journal never count, which makes a load all or nothing on an engine without transactions.
"""

import dataclasses
import datetime as dt
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.sql.text import Relation, quote_all
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util import clock
from breadcrumbs.util.jsontext import to_json


@dataclass(frozen=True)
class Delivery:
    """A tag as it stood after one event."""

    tag: str
    dataset: str
    date: dt.date | None  # None for a file refused for having no date
    n: int
    status: str  # loaded, held, refused, rejected or withdrawn
    kind: str = "delivery"  # or capture, or restatement: a state that changed because an earlier delivery did
    event: str = "delivered"
    reason: str = ""

    source: int = 0
    good: int = 0
    quarantined: int = 0
    dropped: int = 0
    blocked: int = 0  # of the dropped: records of an erased key
    added: int = 0
    changed: int = 0
    removed: int = 0
    carried: int = 0
    erased_good: int = 0
    erased_quarantined: int = 0  # by an erasure or by retention

    name: str = ""  # in the landing folder
    fingerprint: str = ""
    files: list[dict[str, Any]] = field(default_factory=list)  # name, bytes, sha256, modified, and of the kept copy
    notes: list[str] = field(default_factory=list)
    replaces: str | None = None
    watermark: dt.datetime | None = None
    loaded_at: dt.datetime | None = None
    read_seconds: float = 0.0
    write_seconds: float = 0.0
    run_id: str = ""
    step_id: str = ""
    who: str | None = None
    why: str | None = None

    in_force: bool = False  # this event made the tag the state of its date
    basis: str = ""  # the date's last delivery when it did
    recorded_in: int = 0  # the position that holds its mentions
    layout: dict[str, Any] = field(default_factory=dict)
    last_sk: int = 0
    position: int = 0
    previous: int = 0
    known_at: dt.datetime | None = None

    trailers: int = 0  # of the dropped: trailers and total rows, which are not records
    superseded: int = 0  # of the dropped: changes to a key that a later one in the delivery follows
    reading: dict[str, Any] = field(default_factory=dict)  # how it was read; formats 1 and 2 do not say

    @property
    def records(self) -> int:
        return self.source - self.trailers

    @property
    def filtered(self) -> int:
        """The records that the contract's filter dropped."""
        return self.dropped - self.blocked - self.trailers - self.superseded

    def but(self, **changes: Any) -> "Delivery":
        return dataclasses.replace(self, **changes)

    def after(self, event: str, **changes: Any) -> "Delivery":
        """The next entry for this tag."""
        return self.but(**{"event": event, "in_force": False, "layout": {}, **changes})


JSON_FIELDS = ("files", "notes", "layout", "reading")
ADDED_IN_FORMAT_3 = {"trailers": 0, "superseded": 0, "reading": "{}"}
UNSHOWN = ("in_force", "layout", "last_sk", "previous", "reading")  # in the view of deliveries
SQL_TYPES: dict[object, str] = {
    int: "bigint",
    float: "double",
    bool: "boolean",
    dt.date | None: "date",
    dt.datetime | None: "timestamp",
}
LOG = LedgerTable("delivery_log", **{f.name: SQL_TYPES.get(f.type, "varchar") for f in dataclasses.fields(Delivery)})
CLAIMS = LedgerTable("claims", position="bigint", claimed_at="timestamp")
REPEATED = "repeated"  # the same bytes under another name: remembered, but no news about the tag
CAPTURE, CAPTURED = "capture", "captured"  # the kind of a tracked table's tags, and the event that makes one

_rows_read: WeakKeyDictionary[Warehouse, list[Delivery]] = WeakKeyDictionary()
_wide: WeakSet[Warehouse] = WeakSet()


class Journal:
    """The committed entries, oldest first. It answers about deliveries, and `captures` about tracked tables."""

    def __init__(self, entries: Iterable[Delivery] = (), *, of_captures: bool = False) -> None:
        self.entries, self._of_captures = list(entries), of_captures

    @property
    def captures(self) -> "Journal":
        """A dataset may have had a contract at one time, and have been tracked at another."""
        return Journal(self.entries, of_captures=True)

    @classmethod
    def read(cls, warehouse: Warehouse, up_to: int | None = None) -> "Journal":
        """The whole journal, or at least as far as `up_to`. The past does not change, so it is read once."""
        known = _rows_read.setdefault(warehouse, [])
        last = known[-1].position if known else 0
        if up_to is None or up_to > last:
            later = f'where "position" > {last} order by "position", "date", n'
            warehouse.memory.recall(LOG.name, "caught up", lambda: known.extend(_entries(warehouse, later)))
        return cls(_unbroken_chain(known))

    @property
    def position(self) -> int:
        return self.entries[-1].position if self.entries else 0

    def position_at(self, known_at: dt.datetime) -> int:
        instant = known_at.astimezone(dt.UTC).replace(tzinfo=None) if known_at.tzinfo else known_at
        return max((e.position for e in self.entries if e.known_at and e.known_at <= instant), default=0)

    def abandoned(self, position: int) -> list[int]:
        """The positions below this one that were taken and never committed."""
        return sorted(set(range(1, position)) - {entry.position for entry in self.entries})

    def of(self, dataset: str | None, position: int | None = None) -> list[Delivery]:
        own = (e for e in self.entries if dataset in (None, e.dataset) and (e.kind == CAPTURE) == self._of_captures)
        return [e for e in own if position is None or e.position <= position]

    def tags(self, dataset: str | None, position: int | None = None) -> dict[str, Delivery]:
        """Each tag as it last stood, in order of arrival."""
        return {entry.tag: entry for entry in self.of(dataset, position) if entry.event != REPEATED}

    def next_number(self, dataset: str, date: dt.date | None) -> int:
        return 1 + max((e.n for e in self.entries if (e.dataset, e.date) == (dataset, date)), default=0)

    def stamped(self, entries: Sequence[Delivery], position: int) -> list[Delivery]:
        # Instants rise with positions even if the clock is set back.
        floor = self.entries[-1].known_at if self.entries else None
        now = max(clock.now(), floor + dt.timedelta(microseconds=1)) if floor else clock.now()
        return [entry.but(position=position, previous=self.position, known_at=now) for entry in entries]


def commit(warehouse: Warehouse, entries: Sequence[Delivery]) -> None:
    LOG.append(warehouse, [{**vars(e), **{name: to_json(vars(e)[name]) for name in JSON_FIELDS}} for e in entries])


@contextmanager
def writing(warehouse: Warehouse) -> Iterator[tuple[Journal, int]]:
    """The sole right to write history: the journal as it stands, and the position to write at."""
    with warehouse.turns.sole_writer(), warehouse.scratch_space(), warehouse.transaction():
        journal = Journal.read(warehouse)
        if not journal.entries or _is_narrow(warehouse):
            _create(warehouse)
        position = journal.position + 1
        if not warehouse.can.has_transactions:
            claimed = CLAIMS.read(warehouse, 'order by "position" desc limit 1')
            position = max([position, *(row["position"] + 1 for row in claimed)])
            CLAIMS.append(warehouse, [{"position": position, "claimed_at": clock.now()}])
        yield journal, position


def commits(warehouse: Warehouse) -> Relation:
    """A view of the positions that count, and when each became known."""
    return Relation(warehouse.ledger_schema, "commits")


def deliveries_view(warehouse: Warehouse) -> Relation:
    return Relation(warehouse.ledger_schema, "deliveries")


def _is_narrow(warehouse: Warehouse) -> bool:
    """Whether the view of deliveries lacks a column. It is made last, so the log may lack one too."""
    if warehouse in _wide:
        return False
    if is_wide := any(column.name == "superseded" for column in warehouse.columns(deliveries_view(warehouse)) or ()):
        _wide.add(warehouse)
    return not is_wide


def _create(warehouse: Warehouse) -> None:
    LOG.create(warehouse)
    LOG.widen(warehouse)
    log = LOG.relation(warehouse)
    counted = (
        f'select distinct l."position", l.known_at from {log} as l '
        f'anti join (select "position", previous from {log} where "position" > previous + 1) as later '
        'on later.previous < l."position" and l."position" < later."position"'
    )
    shown = quote_all(c.name for c in LOG.columns if c.name not in UNSHOWN)
    latest = (
        f'select {shown} from (select *, row_number() over (partition by tag order by "position" desc) as age '
        f"from {log} where event <> '{REPEATED}' "
        f'and "position" in (select "position" from {commits(warehouse)})) as events where age = 1'
    )
    warehouse.replace_view(commits(warehouse), counted)
    warehouse.replace_view(deliveries_view(warehouse), latest)


def _entries(warehouse: Warehouse, clauses: str) -> list[Delivery]:
    rows = LOG.read(warehouse, clauses)
    if rows and rows[-1].get("reading") is not None:  # its writer had widened the view first
        _wide.add(warehouse)
    return list(map(_entry, rows))


def _entry(row: Row) -> Delivery:
    row = {**row, **{name: empty for name, empty in ADDED_IN_FORMAT_3.items() if row.get(name) is None}}
    return Delivery(**{**row, **{name: json.loads(row[name]) for name in JSON_FIELDS}})


def _unbroken_chain(entries: Sequence[Delivery]) -> list[Delivery]:
    """Leaves out a killed writer's commit that reached the engine after its successor had started without it."""
    chain: list[Delivery] = []
    for entry in reversed(entries):
        if not chain or entry.position in (chain[-1].position, chain[-1].previous):
            chain.append(entry)
    return chain[::-1]
