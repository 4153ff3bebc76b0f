"""Writes to a dataset's history: its rows first, then the journal entries that make them count."""

from collections.abc import Iterator
from contextlib import contextmanager

from breadcrumbs.engines import Warehouse
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.mentions import Files, drop_repeats
from breadcrumbs.state.history.record import DeliveryComparison, applied_counts, record
from breadcrumbs.state.history.restate import retag
from breadcrumbs.state.history.revise import revise
from breadcrumbs.state.history.store import Rehearsal, Store
from breadcrumbs.state.history.views import create_views
from breadcrumbs.state.ledger import journal as ledger
from breadcrumbs.state.ledger.journal import Delivery


class Writer:
    """One change to a dataset's history, which counts once it is committed."""

    def __init__(self, store: Store, files: Files, position: int) -> None:
        self.store, self.files, self.position = store, files, position
        self.tags = store.journal.tags(store.contract.dataset)
        self.rehearsing = isinstance(store, Rehearsal)
        self._last_sk = max((entry.last_sk for entry in store.journal.of(store.contract.dataset)), default=0)
        self._entries: dict[str, Delivery] = {}
        is_format_1 = store.exists and not store.layout.recorded.get("repeats")
        if is_format_1 and store.contract.terms.mode == "snapshot" and not self.rehearsing:
            drop_repeats(store, files)
        self._new_layout = store.prepare()
        if self._new_layout and not self.rehearsing:
            create_views(store)
            store.warehouse.commit_so_far()

    def note(self, entry: Delivery) -> None:
        """Adds a journal entry, without touching the timeline."""
        self._entries[entry.tag] = entry
        if entry.event != ledger.REPEATED:
            self.tags[entry.tag] = entry

    def enter(self, delivery: Delivery, found: DeliveryComparison) -> None:
        """Stores a held or loaded delivery, and applies a loaded one."""
        assert delivery.date
        loaded = delivery.status == "loaded"
        dates = [tag.date for tag in self.tags.values() if tag.status == "loaded" and tag.date]
        extend = loaded and not found.outdated and all(date < delivery.date for date in dates)
        delivery = delivery.but(recorded_in=self.position, last_sk=self._last_sk, **found.counts)
        record(self.store, found, delivery, self.position, extend=extend)
        self._last_sk += found.last_seq
        if extend:
            self.note(delivery.but(in_force=True, basis=delivery.tag))
        elif loaded:
            self.revise_for(delivery)
            if delivery.date in dates:  # it may apply before others of its date, or take back what it corrects
                self.amend(delivery.tag, **applied_counts(self.store, delivery, self.position))
        else:
            self.note(delivery)

    def revise_for(self, cause: Delivery) -> None:
        """Applies a delivery's coming or going to its date and all later ones."""
        assert cause.date
        self.note(cause)
        tags = list(self.tags.values())
        self._last_sk = revise(self.store, self.files, cause.date, tags, self.position, self._last_sk)
        for entry in retag(self.store, cause, tags, self.position):
            if entry.event == "restated" and entry.date == cause.date:
                entry = entry.but(**applied_counts(self.store, self.tags[entry.basis], self.position))
            self.note(entry)

    def amend(self, tag: str, **changes: object) -> None:
        self.note(self._entries[tag].but(**changes))

    def commit(self) -> dict[str, Delivery]:
        """Makes the change count, and returns its entries by tag."""
        layout = self.store.layout.recorded if self._new_layout else {}
        entries = [entry.but(last_sk=self._last_sk, layout=layout) for entry in self._entries.values()]
        if entries and self.files.unread:
            told = f"some versions have no line, since {', '.join(self.files.unread)} could not be read again"
            entries[0] = entries[0].but(notes=[*entries[0].notes, told])
        entries = self.store.journal.stamped(entries, self.position)
        if not self.rehearsing:
            ledger.commit(self.store.warehouse, entries)
        self.store.journal.entries.extend(entries)
        return {entry.tag: entry for entry in entries}


@contextmanager
def writer(warehouse: Warehouse, contract: Contract, files: Files) -> Iterator[Writer]:
    """Takes the sole right to change a dataset's history. Nothing counts unless the writer's `commit` is called."""
    with ledger.writing(warehouse) as (journal, position):
        yield Writer(Store(warehouse, contract, journal), files, position)
