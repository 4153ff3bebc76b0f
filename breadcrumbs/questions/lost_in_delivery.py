"""Says why a source has no row that meets some conditions, from what each delivery said and what became of it."""

from collections.abc import Callable
from dataclasses import replace

from breadcrumbs.questions.conditions import Conditions, constants_in, fixes_a_field, labelled
from breadcrumbs.questions.delivered_records import DeliveredRecords, KeyMention
from breadcrumbs.questions.reasons import EXAMPLES, Inquiry, Reason
from breadcrumbs.rows import Found
from breadcrumbs.sql.steps import Scan
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.erasures import erasures
from breadcrumbs.state.ledger.journal import Delivery

STEP = "delivery"
MOST_FILES = 10  # that are read again
NearMiss = Callable[[Scan, Conditions, Conditions], list[Reason]]  # for rows that meet some conditions, not others


class DeliveryLoss:
    """Finds what became of a dataset's records that are not in its current state."""

    def __init__(self, inquiry: Inquiry, record: Record, store: Store, scan: Scan, tests: Conditions) -> None:
        assert record.cut is not None
        self.inquiry, self.record, self.store, self.tests, self.cut = inquiry, record, store, tests, record.cut
        self.records = DeliveredRecords(inquiry, record, store, scan)
        self.key_tests = [test for test in tests if test.fields and set(test.fields) <= set(self.records.key)]
        then = store.journal.tags(record.name, record.position).values()
        self.built_from = {tag.tag for tag in then if tag.status == "loaded" and tag.date and tag.date <= self.cut}
        self.applied = [tag for tag in store.effective(record.position) if tag.tag in self.built_from]
        # A snapshot stands for all before it.
        counting = {tag.tag for tag in (self.applied[-1:] if store.contract.terms.mode == "snapshot" else self.applied)}
        self.current = [tag for tag in self.records.deliveries if tag.tag in counting or tag.tag not in self.built_from]

    def reasons(self, near_miss: NearMiss) -> list[Reason]:
        if erased := self._erased():
            return erased if self._is_one_key() else [*erased, *self._mentioned()]
        reasons = self._mentioned()
        others = [test for test in self.tests if test not in self.key_tests]
        if not reasons and self.key_tests and others:
            reasons = near_miss(self.records.scan, self.key_tests, others)
        return reasons or self._in_broken_records() or [self._never_delivered()]

    def _in_broken_records(self) -> list[Reason]:
        """Seeks the wanted values in the text of quarantined records that could not be split into fields."""
        among = [tag for tag in self.current if tag.quarantined]
        if self._is_one_key() or not (among and self.tests):
            return []
        if not all(map(fixes_a_field, self.tests)):
            if self.records.unsplit(among):
                self._gap("it could be in a quarantined record that could not be split into fields")
            return []
        found = self.records.unsplit(among, constants_in(self.tests))[:EXAMPLES]
        lead = "A record that holds those values could not be split into fields. "
        return [replace(one, detail=lead + one.detail, key=None) for one in map(self._reason, found) if one]

    def of_absent_keys(self) -> list[Reason]:
        """Answers for the wanted records whose keys the source lacks, where it may have others."""
        if self._is_one_key() and self.inquiry.has_rows(self.records.scan, self.key_tests):
            return []
        self.records.only_absent = True
        return [*self._erased(), *self._mentioned()]

    def quarantined_correction(self, key: Found) -> list[Reason]:
        """Answers for a row that the build read in an older version, since the newest record of it broke a rule."""
        if not any(tag.quarantined for tag in self.applied):
            return []
        tests = self.records.is_key(key)
        said = [*self.records.in_history(tests, ("upsert",)), *self.records.in_quarantine(tests)]
        read = (one for one in said if one.delivery in self.applied and one.verb != "outdated")
        last = max(read, key=lambda one: (one.delivery.date, one.delivery.n), default=None)
        return [reason] if last and last.verb == "bad" and (reason := self._reason(last)) else []

    def _is_one_key(self) -> bool:
        return {f for test in self.key_tests if fixes_a_field(test) for f in test.fields} == set(self.records.key)

    def _mentioned(self) -> list[Reason]:
        found: dict[str, list[Reason]] = {}
        for mention in self._last_mentions():
            if len(found.get(mention.verb, ())) < EXAMPLES * 3 and (reason := self._reason(mention)):
                found.setdefault(mention.verb, []).append(reason)
        return [reason for some in found.values() for reason in some]

    def _erased(self) -> list[Reason]:
        if not (self.key_tests and erasures(self.store.warehouse, self.record.name)):
            return []
        said = f"This key was erased from {self.record.name}, and its later records are blocked."
        keys = (self.inquiry.values(key, list(key)) for key in self.records.erased(self.key_tests))
        return [Reason("erased", None, STEP, said, self.record.name, key) for key in keys]

    def _last_mentions(self) -> list[KeyMention]:
        """Gives each key's last mention among the deliveries that the build had, and its last among the others."""
        mentions = self.records.in_history(self.tests, ("upsert",))
        mentions += self.records.in_quarantine(self.key_tests) if self.key_tests else []
        superseding = [tag for tag in self.records.deliveries if tag.superseded]
        # History has the key, unless its last change deletes it.
        if superseding and len(self.key_tests) == len(self.tests):
            superseding = [one.delivery for one in self.records.in_history(self.tests, ("delete",))]
        # A sender's every file may have a trailer, so only the newest in force is read for that.
        closed = [tag for tag in self.records.deliveries if tag.trailers and tag in self.current][-1:]
        unseen = [
            tag
            for tag in reversed(self.records.deliveries)
            if self._hides_records(tag) or tag in closed or (tag.superseded and tag in superseding)
        ]
        unseen.sort(key=lambda tag: tag not in self.current)
        for number, tag in enumerate(unseen):
            if mentions and tag not in self.current:
                break
            if number == MOST_FILES:
                self._gap(f"{len(unseen) - number:,} more deliveries have records outside history, and were not read")
                break
            mentions += self.records.in_file(tag, self.tests)
        last: dict[tuple[object, ...], KeyMention] = {}
        for one in sorted(mentions, key=lambda one: (one.delivery.date, one.delivery.n), reverse=True):
            last.setdefault((*one.key.values(), one.delivery.tag in self.built_from), one)
        return list(last.values())

    def _hides_records(self, tag: Delivery) -> bool:
        """Says whether only a delivery's file can show such a record. Quarantine is searched by key alone."""
        return tag.filtered > 0 or (tag.quarantined > tag.erased_quarantined and not self.key_tests)

    def _reason(self, mention: KeyMention) -> Reason | None:
        tag = mention.delivery
        if tag.date and tag.date > self.cut:
            return self._at(mention, "after_cut", f"It is in {tag.tag}, which is dated after the cut {self.cut}.")
        also = "" if tag.status == "loaded" else f" That whole delivery is {tag.status}."
        if mention.verb == "bad":
            rules = "; ".join(self.records.rules_broken(mention)) or "the rule that it broke is no longer on record"
            return self._at(mention, "quarantined", f"Its record in {tag.tag} is in quarantine: {rules}.{also}")
        if mention.verb == "drop":
            wanted = self.inquiry.mask.condition(self.store.contract.terms.filter or "", tag.dataset)
            return self._at(
                mention, "dropped", f"Its record in {tag.tag} was dropped by the contract's filter {wanted}.{also}"
            )
        if mention.verb == "trailer":
            said = f"Its row in {tag.tag} was taken for a trailer or a total. If it is a record, set `trailer`."
            return self._at(mention, "dropped", said + also)
        if mention.verb == "superseded":
            deletes = self.records.in_history(self.records.is_key(mention.key), ("delete",))
            is_deleted = any(one.delivery == tag and one.verb == "delete" for one in deletes)
            said = f"Its change in {tag.tag} is superseded by a later one there{', which deletes it' * is_deleted}."
            return self._at(mention, "deleted" if is_deleted else "dropped", said + also)
        if mention.verb == "outdated":
            said = (
                f"Its change in {tag.tag} is older, by `order_by`, than one that an earlier delivery has for its key."
            )
            return self._at(mention, "dropped", said)
        if tag.tag in self.built_from:
            return self._gone(mention)
        if tag.status in ("held", "rejected"):
            since = "is held until someone accepts or rejects it" if tag.status == "held" else f"{tag.who} rejected"
            return self._at(mention, "held", f"It is in {tag.tag}, which {since}.")
        if tag.status == "withdrawn":
            return self._at(mention, "deleted", f"It was in {tag.tag}, which {tag.who} withdrew.")
        if self.inquiry.side.schema:
            said = f"It is in {tag.tag}, which was not yet known when {self.inquiry.side.name} was built."
            return self._at(mention, "after_cut", said)
        if not self._holds(mention.key, self.store.journal.position):
            return self._at(mention, "deleted", f"It was in {tag.tag}, and another delivery has taken its place.")
        return self._at(mention, "stale", f"It is in {tag.tag}, which no build has read yet. Run `breadcrumbs run`.")

    def _holds(self, key: Found, position: int, *, as_wanted: bool = True) -> bool:
        own = "0 as rank, '' as verb, '' as file, 0 as line"
        rows = self.records.over(f"select *, {own} from {self.store.rows(self.cut, position)} as r")
        return self.inquiry.has_rows(rows, [*self.records.is_key(key), *(self.tests if as_wanted else ())])

    def _gone(self, mention: KeyMention) -> Reason | None:
        """Says what took away a row that the build's deliveries once had."""
        was = f"It was in {mention.delivery.tag}"
        said = self.records.in_history(self.records.is_key(mention.key), ("upsert", "delete", "drop"))
        said = [one for one in said if one.verb != "outdated"]
        order = {tag.tag: place for place, tag in enumerate(self.applied)}
        last = max(
            (one for one in said if one.delivery.tag in order), key=lambda m: order[m.delivery.tag], default=None
        )
        if self._holds(mention.key, self.record.position):
            self.inquiry.gap(self.record.name, "history has the row, and the source's view does not", differs=True)
            return None
        if last and self._holds(mention.key, self.record.position, as_wanted=False):
            return self._at(last, "filtered", f"{was}, and {last.delivery.tag} gives that key other values.")
        if last and last.verb != "upsert":
            kind, how = ("deleted", "deleted it") if last.verb == "delete" else ("dropped", "took it out of the filter")
            return self._at(last, kind, f"{was}, and {last.delivery.tag} {how}.")
        seen = (last or mention).delivery
        later = next((tag.tag for tag in self.applied if (tag.date, tag.n) > (seen.date, seen.n)), None)
        if self.store.contract.terms.mode != "snapshot" or later is None:
            return self._at(mention, "deleted", f"{was}, which was replaced by a delivery without it.")
        return self._at(last or mention, "deleted", f"It was last in {seen.tag}, and is not in {later}.")

    def _never_delivered(self) -> Reason:
        name, current = self.record.name, self.current
        if not self._note_erasures() and any(tag.erased_quarantined for tag in self.records.deliveries):
            self._gap("some of its quarantined records have expired")
        if any(tag.quarantined for tag in current) and (unread := self.records.without_a_key(current)):
            self._gap(f"it could be among {unread:,} quarantined records whose key cannot be read")
        newest = (self.applied[-1].date, self.applied[-1].n) if self.applied else None
        for tag in self.store.journal.tags(name).values():
            if tag.status == "refused" and not (newest and tag.date and (tag.date, tag.n) < newest):
                self._gap(f"{tag.tag} was refused, so its records were never read")
        if waiting := self.inquiry.state.workspace.pending(name):
            self._gap(f"it could be in {', '.join(waiting)}, not loaded yet")
        return self._no_trace(f"No delivery of {name} was found to have a record")

    def _note_erasures(self) -> bool:
        """Says whether a subject has been erased, and notes a gap if the wanted row could be theirs."""
        if (erased := erasures(self.store.warehouse, self.record.name)) and not self._is_one_key():
            self._gap("a subject has been erased from it, and only a whole key can be compared with that")
        return bool(erased)

    def _no_trace(self, lead: str) -> Reason:
        wanted, key = labelled(self.tests), self.inquiry.fixed_values(self.key_tests)
        said = f"{lead} with {wanted}." if wanted else f"{lead}."
        return Reason("never_delivered", None, STEP, said, self.record.name, key or None, predicate=wanted or None)

    def _gap(self, reason: str) -> None:
        self.inquiry.gap(self.record.name, reason, step=STEP)

    def _at(self, mention: KeyMention, kind: str, detail: str) -> Reason:
        mention = self.records.located(mention)
        key, place = self.inquiry.values(mention.key, list(mention.key)), (mention.file, mention.line)
        is_hidden = mention.verb == "bad" and self.inquiry.mask.hides_records(self.record.name)
        key = {name: self.inquiry.mask.value(value, is_hidden) for name, value in key.items()}
        return Reason(kind, None, STEP, detail, self.record.name, key, mention.delivery.tag, *place)
