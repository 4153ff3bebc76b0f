"""Reads a loaded delivery again, for the records that history does not hold. It writes nothing."""

from collections.abc import Mapping
from pathlib import Path

from breadcrumbs.deliveries.judge import Judge, Judged
from breadcrumbs.deliveries.load import raw_of
from breadcrumbs.history.keys import is_erased
from breadcrumbs.history.store import Store
from breadcrumbs.ledger.journal import Delivery


def judged_again(store: Store, delivery: Delivery, paths: Mapping[str, Path]) -> Judged:
    """Judges the kept copy by today's contract."""
    assert delivery.date is not None
    with raw_of(store, delivery, delivery.date, paths) as raw:
        return Judge(store.warehouse, store.contract, raw, is_erased(store)).judge()
