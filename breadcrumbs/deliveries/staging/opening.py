"""Opens a delivery's records, from its files or from its table."""

import datetime as dt
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from breadcrumbs.deliveries.files.control import SUFFIXES
from breadcrumbs.deliveries.files.packing import Source, unzipped
from breadcrumbs.deliveries.refusal import MAX_FILE_BYTES, Refusal
from breadcrumbs.deliveries.staging.raw import Parts, Raw, raw_files, raw_table
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.journal import Delivery


def sources_of(contract: Contract, delivery: Delivery, paths: Mapping[str, Path]) -> dict[str, Source]:
    for file in delivery.files:
        if file["bytes"] > MAX_FILE_BYTES:
            raise Refusal(f"{file['name']} is over the limit of {MAX_FILE_BYTES // 2**30} GiB; send it in parts")
    return unzipped(paths, contract.terms.marker)


@contextmanager
def raw_of(
    store: Store, delivery: Delivery, date: dt.date, paths: Mapping[str, Path], *, is_literal: bool = False
) -> Iterator[Raw]:
    """Opens the records of a delivery as text."""
    contract, warehouse = store.contract, store.warehouse
    if contract.terms.from_table and not delivery.files:
        yield raw_table(warehouse, contract, contract.terms.from_table, delivery.name, date)
        return
    data = {name: path for name, path in sources_of(contract, delivery, paths).items() if not name.endswith(SUFFIXES)}
    if not data:
        raise Refusal(f"{delivery.name} holds no data files")
    with raw_files(warehouse, Parts(contract, data, date, is_literal=is_literal)) as raw:
        yield raw
