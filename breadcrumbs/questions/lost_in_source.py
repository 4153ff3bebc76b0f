"""Says why a source or a seed has no row that meets some conditions, by whichever past it has."""

from breadcrumbs.questions.conditions import Conditions, labelled
from breadcrumbs.questions.delivered_records import KeyMention
from breadcrumbs.questions.lost_in_delivery import STEP, DeliveryLoss
from breadcrumbs.questions.reasons import Inquiry, Reason
from breadcrumbs.sql.steps import Scan
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.builds import Record


def loss_in(inquiry: Inquiry, record: Record, store: Store, scan: Scan, tests: Conditions) -> DeliveryLoss:
    return (CaptureLoss if record.history else DeliveryLoss)(inquiry, record, store, scan, tests)


class CaptureLoss(DeliveryLoss):
    """Finds what became of a tracked source's rows. Captures say when one came and went, and quarantine nothing."""

    def _last_mentions(self) -> list[KeyMention]:
        last: dict[tuple[object, ...], KeyMention] = {}
        for one in self.records.in_captures(self.tests):
            last.setdefault((*one.key.values(), one.verb), one)
        return list(last.values())

    def _reason(self, mention: KeyMention) -> Reason | None:
        tag, when = mention.delivery.tag, f"{mention.delivery.known_at:%Y-%m-%d %H:%M:%S} UTC"
        if mention.verb == "opened":
            if self.inquiry.side.schema:
                return self._of(mention, "after_cut", f"It first came in {tag}, captured on {when}.")
            return self._of(mention, "stale", f"It is in {tag}, which no build has read yet. Run `breadcrumbs run`.")
        if mention.key and self.inquiry.has_rows(self.records.scan, self.records.is_key(mention.key)):
            return self._of(
                mention, "filtered", f"It had those values until {tag}, captured on {when}, gave it others."
            )
        last = (
            next(iter(self.records.in_captures(self.records.is_key(mention.key))), mention) if mention.key else mention
        )
        if last.verb == "ended" and last.delivery != mention.delivery:  # it had other values before it went
            return self._reason(last)
        how = "deleted" if mention.key else "deleted or changed"
        return self._of(mention, "deleted", f"It was {how}: {tag}, captured on {when}, is the first to lack it.")

    def _of(self, mention: KeyMention, kind: str, detail: str) -> Reason:
        key = self.inquiry.values(mention.key, list(mention.key)) or self.inquiry.fixed_values(self.tests)
        return Reason(kind, None, STEP, detail, self.record.name, key or None, mention.delivery.tag)

    def _never_delivered(self) -> Reason:
        assert isinstance(self.store, CaptureStore)
        self._note_erasures()
        asked = {self.records.scan.columns.get(f) for test in self.tests for f in test.fields}
        for column in sorted(filter(None, asked)):
            if len({str(one.layout.homes.get(column)) for one in self.store.each_layout}) > 1:
                self._gap(f"its column {column} has not always been as it is, so earlier rows could not be searched")
        first = f"{self.records.deliveries[0].known_at:%Y-%m-%d %H:%M:%S} UTC"
        return self._no_trace(f"No capture of {self.record.name} since its first, on {first}, has had a row")


def unrecorded_loss(inquiry: Inquiry, record: Record, tests: Conditions) -> Reason:
    """Answers for a seed, or for a source that keeps no history here."""
    wanted, key = labelled(tests), inquiry.fixed_values(tests)
    kind, said = "never_delivered", f"{record.name} has no row{f' with {wanted}' if wanted else 's'}."
    if record.kind != "seed":
        inquiry.gap(
            record.name, "it keeps no history here, so a row that was deleted cannot be told from one never sent"
        )
        kind, said = "unknown", f"{said} Whether it ever had one cannot be known, as it is not tracked."
    return Reason(kind, None, STEP, said, record.name, key or None, predicate=wanted or None)
