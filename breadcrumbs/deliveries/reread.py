"""Reads a loaded delivery again, for the records and lines that history does not hold. It writes nothing."""

import copy
import dataclasses
from collections.abc import Mapping
from pathlib import Path

from breadcrumbs.deliveries.judge import Judge, Judged
from breadcrumbs.deliveries.reading import Reading
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.deliveries.staging.opening import raw_of
from breadcrumbs.state.history.contract import LINE
from breadcrumbs.state.history.keys import forgotten
from breadcrumbs.state.history.store import ORIGIN, Store
from breadcrumbs.state.ledger.journal import Delivery


def judged_again(store: Store, delivery: Delivery, paths: Mapping[str, Path]) -> Judged:
    """Judges the kept copy by today's contract, with the spelling, trailers and order that it was loaded with."""
    assert delivery.date is not None
    contract, reading = store.contract, Reading.of(delivery)
    names = {field.formerly.name.lower(): field.name for field in contract.columns if field.formerly}
    names |= {LINE: LINE} | {field.name.lower(): field.name for field in contract.columns}
    if not all(name.lower() in names for name in reading.order_by):
        raise Refusal("a column that ordered it is no longer declared")
    terms = contract.terms.model_copy(update={"order_by": tuple(names[name.lower()] for name in reading.order_by)})
    store = copy.copy(store)
    store.contract = dataclasses.replace(contract, terms=terms)
    with raw_of(store, delivery, delivery.date, paths, is_literal=reading.is_literal) as raw:
        return Judge(store.warehouse, store.contract, raw, forgotten(store)).judge(earlier=reading)


def origins_in(store: Store, delivery: Delivery, paths: Mapping[str, Path]) -> str:
    """Stores the key and the origin of each good record, leaving out any key whose record cannot be told."""
    # As little as possible is asked of the file, which may be older than the contract's other columns.
    contract, narrow = store.contract, copy.copy(store)
    wanted = " ".join([contract.terms.filter or "", *Reading.of(delivery).order_by]).lower()
    columns = tuple(field for field in contract.columns if field in contract.key_fields or field.name.lower() in wanted)
    terms = contract.terms.model_copy(update={"rules": {}, "required": ()})
    narrow.contract = dataclasses.replace(contract, columns=columns, terms=terms)
    with store.warehouse.scratch_space():
        judged = judged_again(narrow, delivery, paths)
        if not delivery.files and sum(judged.counts.values()) - judged.counts["blank"] != delivery.source:
            raise Refusal("its table has other rows now")
        keys, same_filter = ", ".join(store.key_slots), judged.counts["dropped"] == delivery.filtered
        records = f"select *, count(*) over (partition by {keys}) as n from {judged.rows} as j where whole and keyed"
        test = "n = 1 or verdict = 'good'" if same_filter else "n = 1"
        rows = f"select {keys}, {', '.join(ORIGIN)} from ({records}) as r where {test}"
        return str(store.warehouse.scratch(rows, lasting=True))
