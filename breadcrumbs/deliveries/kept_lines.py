"""Finds in the kept files the lines that history leaves to them."""

from contextlib import suppress

from breadcrumbs.deliveries.files.kept import is_intact, kept_files
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.history.mentions import Files
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.journal import Delivery


class KeptLines(Files):
    """Looks up a record's file and line by reading the kept copy again."""

    def __init__(self, project: ParsedProject) -> None:
        super().__init__()
        self.project = project

    def has(self, delivery: Delivery) -> bool:
        return bool(delivery.files) and all(is_intact(self.project, file) for file in delivery.files)

    def origins(self, store: Store, delivery: Delivery) -> str | None:
        from breadcrumbs.deliveries.reread import origins_in  # brings Arrow

        with suppress(Refusal):
            if self.has(delivery) or not delivery.files:
                return origins_in(store, delivery, kept_files(self.project, delivery))
        self.unread.append(delivery.tag)
        return None
