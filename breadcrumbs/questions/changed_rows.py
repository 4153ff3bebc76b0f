"""Finds the rows in which two states of one input differ, and lists those that were found to be causes."""

import datetime as dt
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.sql.sameness import exact, same_value, sort_keys
from breadcrumbs.sql.text import Column, Relation, literal, quote, quote_all
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.difference import only_in
from breadcrumbs.state.history.keys import key_parts
from breadcrumbs.state.history.store import Store, balanced, listed
from breadcrumbs.state.ledger.builds import Record

# What `Input.listing` selects. `keys`, `olds` and `news` are lists of texts, and `place` numbers a changed column.
CAUSE_COLUMNS = "change, place, keys, olds, news, snapshot, file, line, old_snapshot, old_file, old_line"


@dataclass(frozen=True)
class SideHistory:
    """A dataset's history, and the state of it that one side read."""

    store: Store
    cut: dt.date
    position: int

    @property
    def rows(self) -> str:
        return f"({self.store.named(self.store.rows(self.cut, self.position))})"

    @property
    def lines(self) -> str:
        return f"(select sk, snapshot, file, line from {self.store.read('versions', self.position)} as v)"

    def last_ends(self, rows: str) -> str:
        """Gives each row's `sk`, and when its key last `ended`. It may have had later versions till then."""
        store, sk = self.store, quote(self.store.contract.sk)
        tests = [f"(c.{quote(f.name)} is not distinct from v.{f.slot})" for f in store.contract.key_fields]
        keyed = (
            f"{rows} as c join {store.versions(self.position)} as v on {balanced('and', tests or [f'v.sk = c.{sk}'])}"
        )
        if isinstance(store, CaptureStore):  # a day may have several captures, so they go by position
            ends = store.read("ends", self.position)
            return f"(select c.{sk} as sk, max(e.pos) as ended from {keyed} join {ends} as e on e.sk = v.sk group by 1)"
        return (
            f"(select c.{sk} as sk, max(e.valid_to) as ended from {keyed} "
            f"join {store.ends(self.position)} as e on e.sk = v.sk where v.live and e.valid_to <= {literal(self.cut)} "
            f"and (v.valid_from < e.valid_to or v.sk = c.{sk}) group by c.{sk})"
        )

    def only_here(self, other: "SideHistory") -> str:
        return self.store.named(only_in(self.store, (self.cut, self.position), (other.cut, other.position)))


@dataclass(eq=False)
class Input:
    """A source, a seed, or a model that cannot be followed. `old` and `new` are table expressions in our dialect."""

    warehouse: Warehouse
    record: Record
    dataset: str
    old: str
    new: str
    key: Sequence[str] = ()  # without one, a row is known by all its values
    history: tuple[SideHistory, SideHistory] | None = None  # where both sides are states of one history
    new_lines: SideHistory | None = None
    tags: tuple[str | None, str | None] = (None, None)
    file: str | None = None
    pii: Set[str] = frozenset()  # as either side marks it
    gap: str | None = None  # why its changes cannot be followed to a source
    read: set[str] = field(default_factory=set)  # the columns that the cell depends on
    reached: list[str] = field(default_factory=list)  # native tables of the identities of rows that reach it

    @property
    def columns(self) -> list[Column]:
        return [*self.record.columns, *([Column(self.history[1].store.contract.sk, "bigint")] if self.history else [])]

    @property
    def identity(self) -> list[str]:
        return list(self.key) or [column.name for column in self.record.columns]

    @cached_property
    def changes(self) -> Relation | None:
        """Stores the rows that only one side has, with `breadcrumbs_side` -1 or 1. None if there are none."""
        if self.old == self.new:
            return None
        names = quote_all(column.name for column in self.columns)
        old, new = (f"select * from {rows} as t" for rows in (self.old, self.new))
        if self.history:
            old, new = self.history[0].only_here(self.history[1]), self.history[1].only_here(self.history[0])
        rows = f"select {names}, -1 as breadcrumbs_side from ({old}) as o union all select {names}, 1 from ({new}) as n"
        stored = self.warehouse.scratch(rows if self.history else self._unmatched(rows, self.columns), lasting=True)
        return stored if self.warehouse.query(f"select 1 as one from {stored} limit 1") else None

    def _unmatched(self, rows: str, columns: Sequence[Column]) -> str:
        """Keeps as many of each set of alike rows as one side has more than the other."""
        alike = ", ".join(part for column in columns for part in exact(quote(column.name), column.type)) or "1"
        every, order = quote_all(column.name for column in self.columns), sort_keys(self.columns)
        return (
            f"select {every}, breadcrumbs_side from (select *, sum(breadcrumbs_side) over (partition by {alike}) "
            f"as breadcrumbs_net, row_number() over (partition by {alike}, breadcrumbs_side order by {order}) "
            f"as breadcrumbs_nth from ({rows}) as sides) as t "
            "where breadcrumbs_nth <= breadcrumbs_net * breadcrumbs_side"
        )

    def with_only(self, causes: Relation | str | None) -> str:
        """Gives the old rows with only some of the changes applied."""
        if causes is None:
            return self.old
        names = quote_all(column.name for column in self.columns)
        came = f"select {names} from {causes} where breadcrumbs_side = 1"
        went = f"select {names} from {causes} where breadcrumbs_side = -1"
        if not self.key:
            return f"(select * from (select {names} from {self.old} as o except all {went}) as k union all {came})"
        return (
            f"(select {names} from {self.old} as o anti join ({went}) as c on {self._same('o', 'c')} union all {came})"
        )

    def causes(self) -> Relation | None:
        """Stores the changes that were reached, and that differ in a column that is read."""
        if not (self.changes and self.reached):
            return None
        tests = " and ".join(f"c.{quote(name)} is not distinct from r.c{n}" for n, name in enumerate(self.identity))
        reached = self.warehouse.scratch(Native(" union all ".join(f"select * from {one}" for one in self.reached)))
        rows = f"select c.* from {self.changes} as c semi join {reached} as r on {tests}"
        compared = [column for column in self.columns if column.name in {*self.read, *self.key}]
        stored = self.warehouse.scratch(self._unmatched(rows, compared), lasting=True)
        return stored if self.warehouse.query(f"select 1 as one from {stored} limit 1") else None

    def withdrawn(self) -> list[str]:
        """Lists the deliveries that the earlier side had, and that were taken back before the later one."""
        if not self.history or self.record.history:
            return []
        before, after = self.history
        later = after.store.journal.tags(self.record.name, after.position)
        had = (one.tag for one, _, _ in before.store.applied(before.position) if one.date and one.date <= before.cut)
        return [tag for tag in had if tag in later and later[tag].status == "withdrawn"]

    def _same(self, left: str, right: str) -> str:
        return balanced("and", [f"({left}.{quote(n)} is not distinct from {right}.{quote(n)})" for n in self.key])

    def shown(self, read: Set[str]) -> list[Column]:
        """Lists the columns whose values are given with a cause."""
        return [column for column in self.columns if column.name in read and column.name not in self.key]

    def listing(self, causes: Relation) -> str:
        """Gives a query for one row for each changed cell, and for each row that came or went, in a fixed order."""
        shown = self.shown(self.read)
        old, new = (f"(select * from {causes} where breadcrumbs_side = {side})" for side in (-1, 1))
        paired = self._same("o", "n") if self.key else "o.breadcrumbs_side = n.breadcrumbs_side"
        pairs = f"{old} as o full join {new} as n on {paired}"
        keys = [f"coalesce(n.{quote(name)}, o.{quote(name)})" for name in self.identity]
        joins, lines = self._lines(old, new)
        gone = "'removed'"
        if broken := self._quarantined(f"{pairs}{joins}", lines[0]):
            joins += (
                f" left join {broken} as q on q.sk = o.{quote(self.columns[-1].name)} and n.breadcrumbs_side is null"
            )
            lines[1:3] = f"coalesce(q.file, {lines[1]})", f"coalesce(q.line, {lines[2]})"
            gone = "case when q.sk is null then 'removed' else 'quarantined' end"
        flags = [
            f"not {same_value(f'o.{quote(c.name)}', f'n.{quote(c.name)}', c.type)} as d{n}" for n, c in enumerate(shown)
        ]
        items = [
            f"case when o.breadcrumbs_side is null then 'added' when n.breadcrumbs_side is null then {gone} "
            "else 'changed' end as change",
            f"{_texts(keys)} as keys",
            *(
                f"{_texts([f'{t}.{quote(c.name)}' for c in shown])} as {name}"
                for t, name in (("o", "olds"), ("n", "news"))
            ),
            *(f"{key} as k{n}" for n, key in enumerate(keys)),
            *(f"{item} as {name}" for item, name in zip(lines, CAUSE_COLUMNS.split(", ")[-6:], strict=True)),
            *flags,
        ]
        places = ", ".join(f"({n})" for n in range(-1, len(shown)))
        differs = "".join(f" when {n} then change = 'changed' and d{n}" for n in range(len(shown)))
        order = ", ".join(f"k{n}" for n in range(len(keys)))
        stored = self._stored(f"select {', '.join(items)} from {pairs}{joins}")
        return (
            f"select {CAUSE_COLUMNS} from {stored} as r cross join (values {places}) as p(place) "
            f"where case place when -1 then change <> 'changed'{differs} end order by {order}, change, place"
        )

    def _quarantined(self, pairs: str, snapshot: str) -> Relation | None:
        """Stores the `sk`, `file` and `line` of each removed row whose record is in its last delivery's quarantine.

        The record has the row's key. Or its key cannot be read, and it has all the other values of this row alone.
        """
        store = self.history[1].store if self.history else None
        if store is None or not (self.key and any(one.quarantined for one in store.journal.of(self.record.name))):
            return None
        rejects = store.read("rejects", store.journal.position)
        each = f"select snapshot, file, line, record, unnest(key_texts) as rest from {rejects} as r"
        records = key_parts(store, each, "snapshot, file, line, record")
        fields = store.contract.key_fields
        same_key = " and ".join(f"r.{quote(f.name)} = q.{f.slot}" for f in fields)
        keyless = " or ".join(f"q.{f.slot} is null" for f in fields)
        texts = [f"cast(r.{quote(c.name)} as varchar)" for c in self.record.columns if c.name not in self.key]
        held = [f"({text} is null or contains(q.record, '\"' || {text} || '\"'))" for text in texts]
        alike = balanced("and", [*held, f"coalesce({', '.join([*texts, 'null'])}) is not null"])
        removed = self._stored(
            f"select o.*, {snapshot} as breadcrumbs_tag from {pairs} where n.breadcrumbs_side is null"
        )
        sk = f"r.{quote(self.columns[-1].name)}"
        matches = " union ".join(
            f"select {sk} as sk, q.snapshot, q.file, q.line from {removed} as r "
            f"join ({records}) as q on q.snapshot = r.breadcrumbs_tag and {test}"
            for test in (same_key, f"({keyless}) and {alike}")
        )
        counted = f"select *, count(*) over (partition by snapshot, file, line) as n from ({matches}) as m"
        return self._stored(
            f"select sk, arg_min(file, line) as file, min(line) as line from ({counted}) as c where n = 1 group by sk"
        )

    def _stored(self, query: str) -> Relation:
        """Stores a large join by itself, since one statement holds the memory of all its joins at once."""
        return self.warehouse.scratch(query, lasting=True)

    def _lines(self, earlier: str, later: str) -> tuple[str, list[str]]:
        """Gives joins, and the items that say which delivery brought each change."""
        old_tag, tag = (f"cast({literal(one)} as varchar)" for one in self.tags)
        file, nothing = f"cast({literal(self.file)} as varchar)", "cast(null as bigint)"
        joins, items = "", [tag, file, nothing, old_tag, file, nothing]
        if self.history:
            (before, after), sk = self.history, quote(self.history[1].store.contract.sk)
            removed = (
                f"(select o.* from {earlier} as o anti join {later} as n on {self._same('o', 'n')})"
                if self.key
                else earlier
            )
            ended = self._stored(f"select * from {after.last_ends(removed)} as e")
            old_lines, new_lines = (
                self._stored(f"select l.* from {side.lines} as l semi join {rows} as c on c.{sk} = l.sk")
                for side, rows in ((before, earlier), (after, later))
            )
            joins = (
                f" left join {new_lines} as nl on nl.sk = n.{sk} left join {old_lines} as ol on ol.sk = o.{sk}"
                f" left join {ended} as e on e.sk = o.{sk} and n.{sk} is null"
                f" left join {_by_date(after)} as d on d.dated = e.ended"
            )
            items = [f"coalesce(nl.snapshot, d.tag, {tag})", "coalesce(nl.file, d.name)", "nl.line"]
            items += ["ol.snapshot", "ol.file", "ol.line"]
        elif self.new_lines and self.key:
            store = self.new_lines.store
            same = " and ".join(f"s.{quote(name)} is not distinct from n.{quote(name)}" for name in self.key)
            joins = (
                f" left join {self.new_lines.rows} as s on {same} and n.breadcrumbs_side is not null"
                f" left join {self.new_lines.lines} as nl on nl.sk = s.{quote(store.contract.sk)}"
            )
            items[:3] = [f"coalesce(nl.snapshot, {tag})", "nl.file", "nl.line"]
        return joins, items


def _by_date(side: SideHistory) -> str:
    """Gives the delivery that made each date's state, where a single one did."""
    if isinstance(side.store, CaptureStore):
        entries = side.store.journal.of(side.store.contract.dataset, side.position)
        rows = ", ".join(f"({one.position}, {literal(one.tag)})" for one in entries if one.in_force)
        return f"(select *, cast(null as varchar) as name from (values {rows}) as d(dated, tag))"
    applied = side.store.effective(side.position)
    alone = [one for one in applied if sum(other.date == one.date for other in applied) == 1]
    rows = "".join(f", ({listed([one.date, one.tag, one.name])})" for one in alone)
    blank = "(cast(null as date), cast(null as varchar), cast(null as varchar))"
    return f"(select * from (values {blank}{rows}) as d(dated, tag, name))"


def _texts(values: Sequence[str]) -> str:
    return f"[{', '.join(f'cast({value} as varchar)' for value in values or ['null'])}]"
