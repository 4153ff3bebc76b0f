"""Finds the records of one dataset that meet some conditions: in history, in quarantine, and in the kept files."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from breadcrumbs.deliveries.files.kept import is_thinned
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.questions.conditions import Conditions, constants_in
from breadcrumbs.questions.reasons import Inquiry
from breadcrumbs.rows import Found
from breadcrumbs.rows.recorded import native_rows
from breadcrumbs.sql.steps import Expr, Field, Filter, Scan, SortKey
from breadcrumbs.sql.text import literal, quote
from breadcrumbs.state.history.keys import forgotten, key_parts
from breadcrumbs.state.history.mentions import said
from breadcrumbs.state.history.ordering import outdated
from breadcrumbs.state.history.store import Store, listed
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Delivery

MOST_RECORDS = 500
MOST_GUESSES = 10_000
APART = "(^|[^a-z0-9]){}($|[^a-z0-9])"
UNSPLIT = ("fields where the header has", "text after a closing quote", "is not one JSON object")  # in readers' reasons
OWN = {"rank": "bigint", "verb": "varchar", "file": "varchar", "line": "bigint"}


@dataclass(frozen=True)
class KeyMention:
    """What one delivery said of one key."""

    delivery: Delivery
    verb: str  # upsert, delete, drop, bad, superseded (in its delivery) or outdated (by an earlier one)
    key: Found
    file: str | None
    line: int | None


class DeliveredRecords:
    """Searches what one dataset's deliveries held."""

    def __init__(self, inquiry: Inquiry, record: Record, store: Store, scan: Scan) -> None:
        self.inquiry, self.record, self.store, self.contract = inquiry, record, store, store.contract
        self.position = store.journal.position
        self.only_absent = False  # leaves out the keys that the build read
        self._origins: dict[str, str | None] = {}
        given = (
            tag for tag in store.journal.tags(self.contract.dataset).values() if tag.kind != "restatement" and tag.date
        )
        self.deliveries = sorted(given, key=lambda tag: (tag.date, tag.n))
        self.own = {name: Field(name, type=kind) for name, kind in OWN.items()}
        named = {name.lower(): f for f, name in scan.columns.items()}
        self.key = [named.get(f.name.lower()) or Field(f.name, f.pii, f.type) for f in self.contract.key_fields]
        self.scan = replace(scan, columns={**scan.columns, **dict(zip(self.key, self.contract.key, strict=True))})

    def over(self, rows: str, *, keys_only: bool = False, all_keys: bool = False) -> Scan:
        """Reads a query of slots, and of the columns in OWN, through the source's fields."""
        fields = self.contract.key_fields if keys_only else self.contract.columns
        items = [*(f"{f.slot} as {quote(f.name)}" for f in fields), *(f"{n} as breadcrumbs_{n}" for n in OWN)]
        source = f"({rows}) as said"
        if self.only_absent and self.record.cut and not all_keys:
            same = " and ".join(f"said.{slot} is not distinct from held.{slot}" for slot in self.store.key_slots)
            source += f" anti join {self.store.rows(*self.record.read_at)} as held on {same}"
        native = native_rows(self.store.warehouse, f"select {', '.join(items)} from {source}")
        columns = {**self.scan.columns, **{f: f"breadcrumbs_{name}" for name, f in self.own.items()}}
        return Scan(replace(self.scan.table, rows=native), columns)

    def is_key(self, key: Found) -> tuple[Expr, ...]:
        """Gives the conditions for a row to have this key."""
        return tuple(value.test(self.store.warehouse.dialect, f) for f, value in key.items())

    def _mentions(self, rows: Scan, tests: Conditions) -> list[KeyMention]:
        """Gives those of the latest deliveries first."""
        order: list[Field | SortKey] = [SortKey(Expr((self.own["rank"],)), " desc"), self.own["line"]]
        step, fields = Filter(rows, tuple(tests)), [*self.key, *self.own.values()]
        found = self.inquiry.fetcher.fetch(step, fields, order, MOST_RECORDS)
        if len(found) == MOST_RECORDS and len({tuple(row[f] for f in self.key) for row in found}) > 1:
            self.inquiry.gap(self.record.name, f"only {MOST_RECORDS} of the records that match were looked into")
        mentions = []
        for row in found:
            rank, verb, file, line = (row[f].text for f in self.own.values())
            delivery, key = self.deliveries[int(rank or 0)], {f: row[f] for f in self.key}
            file = file or (None if self.record.history else delivery.name)
            mentions.append(KeyMention(delivery, verb or "", key, file, int(line) if line else None))
        return mentions

    def _ranked(self, column: str, places: Mapping[Any, int]) -> str:
        cases = " ".join(f"when {literal(value)} then {rank}" for value, rank in places.items())
        return f"cast(case {column} {cases} end as bigint)" if cases else "cast(null as bigint)"

    def in_history(self, tests: Conditions, verbs: tuple[str, ...]) -> list[KeyMention]:
        store = self.store
        recorded = {tag.recorded_in: n for n, tag in enumerate(self.deliveries) if tag.recorded_in}
        given = [self.deliveries[n] for n in recorded.values()]
        mentions = said(store, given, store.versions(self.position), store.slots)
        source, verb = f"{mentions} as m", "verb"
        if late := outdated(store, store.applied(self.record.position), store.versions(self.position)):
            source += f" left join {late} as o on o.pos = m.pos and o.sk = m.sk"
            verb = "case when o.sk is null then verb else 'outdated' end"
        rows = (
            f"select {self._ranked('m.pos', recorded)} as rank, {verb} as verb, file, line, {', '.join(store.slots)} "
            f"from {source} where verb in ({listed(verbs)})"
        )
        return self._mentions(self.over(rows), tests)

    def in_captures(self, tests: Conditions) -> list[KeyMention]:
        """Lists the versions that the build's capture lacks: by the capture that `ended` each, or that `opened` it."""
        store, captured = self.store, self.record.captured
        rank = self._ranked("at_pos", {tag.position: n for n, tag in enumerate(self.deliveries)})
        versions, ends = store.versions(self.position), store.read("ends", captured)
        rows = (
            f"select {rank} as rank, verb, file, line, {', '.join(store.slots)} from (select v.*, "
            "coalesce(e.pos, v.pos) as at_pos, case when e.pos is null then 'opened' else 'ended' end as verb "
            f"from {versions} as v left join {ends} as e on e.sk = v.sk "
            f"where e.pos is not null or v.pos > {captured}) as m"
        )
        return self._mentions(self.over(rows), tests)

    def located(self, mention: KeyMention) -> KeyMention:
        """Adds the line of a record that repeated an earlier one, which only its file has."""
        if mention.line is not None:
            return mention
        from breadcrumbs.deliveries.reread import origins_in

        store, delivery = self.store, mention.delivery
        if delivery.tag not in self._origins:
            try:
                self._origins[delivery.tag] = origins_in(store, delivery, self.inquiry.state.workspace.kept(delivery))
            except (Refusal, OSError):
                self._origins[delivery.tag] = None
        if origins := self._origins[delivery.tag]:
            rows = f"select {self.deliveries.index(delivery)} as rank, 'upsert' as verb, * from {origins}"
            if found := self._mentions(self.over(rows, keys_only=True, all_keys=True), self.is_key(mention.key)):
                return found[0]
        self.inquiry.gap(self.record.name, f"the line in {delivery.tag} is not known, since its file cannot be read")
        return mention

    def origin(self, key: Found) -> tuple[str | None, str | None, int | None]:
        """Gives the snapshot, file and line that brought the version of a row which the build read."""
        store, own = self.store, [self.own[name] for name in ("verb", "file", "line")]
        rows = (
            f"select 0 as rank, snapshot as verb, v.* from {store.versions(self.position)} as v "
            f"semi join {store.rows(*self.record.read_at)} as r on r.sk = v.sk"
        )
        for row in self.inquiry.fetcher.fetch(Filter(self.over(rows), self.is_key(key)), own, limit=1):
            snapshot, file, line = (row[f].text for f in own)
            return snapshot, file, int(line) if line else None
        return None, None, None

    def _quarantine(self) -> str:
        rank = self._ranked("snapshot", {tag.tag: n for n, tag in enumerate(self.deliveries)})
        each = f"select {rank} as rank, 'bad' as verb, file, line, unnest(key_texts) as rest"
        return key_parts(self.store, f"{each} from {self.store.read('rejects', self.position)} as r", ", ".join(OWN))

    def in_quarantine(self, key_tests: Conditions) -> list[KeyMention]:
        return self._mentions(self.over(self._quarantine(), keys_only=True), key_tests)

    def without_a_key(self, among: list[Delivery]) -> int:
        """Counts the quarantined records that could be of any key."""
        unread = " or ".join(f"{slot} is null" for slot in self.store.key_slots)
        ranks = listed([-1, *map(self.deliveries.index, among)])
        lines = (
            f"select distinct rank, file, line from ({self._quarantine()}) as q where rank in ({ranks}) and ({unread})"
        )
        return self.store.warehouse.value(f"select count(*) from ({lines}) as l")

    def unsplit(self, among: list[Delivery], texts: Sequence[str] = ()) -> list[KeyMention]:
        """Lists some quarantined records that could not be split into fields, and that hold each of the texts."""
        escaped = (re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text.lower()) for text in texts)
        holds = "".join(f" and regexp_matches(lower(record), {literal(APART.format(text))})" for text in escaped)
        unsplit = " or ".join(f"contains(reasons[1], {literal(words)})" for words in UNSPLIT)
        tags = {tag.tag: tag for tag in among}
        rows = self.store.warehouse.query(
            f"select snapshot, file, line from {self.store.read('rejects', self.position)} as r "
            f"where snapshot in ({listed(['', *tags])}) and ({unsplit}){holds} order by 1, 2, 3 limit {MOST_RECORDS}"
        )
        return [KeyMention(tags[row["snapshot"]], "bad", {}, row["file"], row["line"]) for row in rows]

    def rules_broken(self, mention: KeyMention) -> list[str]:
        rows = self.store.warehouse.query(
            f"select unnest(reasons) as reason from {self.store.read('rejects', self.position)} as r "
            f"where snapshot = {literal(mention.delivery.tag)} and line = {literal(mention.line)} "
            f"and coalesce(file, {literal(mention.file)}) = {literal(mention.file)}"
        )
        return [row["reason"] for row in rows]

    def in_file(self, delivery: Delivery, tests: Conditions) -> list[KeyMention]:
        """Reads the kept copy again for the records that were dropped, superseded or quarantined, and trailers."""
        from breadcrumbs.deliveries.reread import judged_again

        try:
            judged = judged_again(self.store, delivery, self.inquiry.state.workspace.kept(delivery))
        except (Refusal, OSError):
            self.inquiry.gap(
                self.record.name, f"{delivery.tag} has records that are not in history, and cannot be read"
            )
            return []
        then = (delivery.filtered, delivery.quarantined - delivery.erased_quarantined)
        superseded = judged.counts["superseded"]
        # An erasure takes superseded changes out of the file, and does not count them.
        is_alike = superseded == delivery.superseded or (is_thinned(delivery) and superseded < delivery.superseded)
        if (judged.counts["dropped"], judged.counts["bad"]) != then or not is_alike:
            self.inquiry.gap(self.record.name, f"today's contract judges {delivery.tag} otherwise than its load did")
        rows = (
            f"select {self.deliveries.index(delivery)} as rank, case when verdict = 'dropped' then 'drop' "
            f"else verdict end as verb, file, line, {', '.join(self.store.slots)} from {judged.rows} as j "
            "where verdict in ('bad', 'dropped', 'trailer') or (verdict = 'superseded' and verb = 'upsert')"
        )
        return self._mentions(self.over(rows), tests)

    def erased(self, key_tests: Conditions) -> list[Found]:
        """Finds erased keys, whose hashes alone are kept, by trying the conditions' constants and their ends."""
        guesses = [sorted(set(_ends(constants_in(t for t in key_tests if f in t.fields)))) for f in self.key]
        if not 0 < math.prod(map(len, guesses)) <= MOST_GUESSES:
            return []
        fields = self.contract.key_fields
        values = ", ".join(f"({listed(guess)})" for guess in itertools.product(*guesses))
        typed = ", ".join(f"try_cast(g{n} as {f.type}) as {f.slot}" for n, f in enumerate(fields))
        tried = f"select distinct {typed} from (values {values}) as g({', '.join(f'g{n}' for n in range(len(fields)))})"
        own = ", ".join(f"cast(null as {kind}) as {name}" for name, kind in OWN.items())
        erased = forgotten(self.store, self.record.name).erased
        rows = self.over(f"select *, {own} from ({tried}) as k where {erased}", keys_only=True)
        return self.inquiry.examples(Filter(rows, tuple(key_tests)), self.key)


def _ends(texts: list[str]) -> Iterator[str]:
    for text in texts:
        yield from (text, f"-{text}")
        yield from (part for cut in range(1, min(len(text), 50)) for part in (text[:cut], text[cut:]))
