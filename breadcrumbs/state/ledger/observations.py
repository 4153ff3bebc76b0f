"""Stores `ledger.observations`: the tags given to sources that have no contract, and the fingerprint behind each."""

import datetime as dt
from collections.abc import Sequence

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import literal
from breadcrumbs.state.ledger.journal import Journal
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util import clock

OBSERVATIONS = LedgerTable(
    "observations", dataset="varchar", tag="varchar", fingerprint="varchar", observed_at="timestamp"
)


def tag_for(
    warehouse: Warehouse, dataset: str, fingerprint: str, last: Sequence[str], *, may_return: bool, record: bool
) -> str:
    """Returns the tag of a state. `last` has the one that this table had: another target's table may share its name.

    `may_return`: the fingerprint covers every value, so an earlier state that is read again keeps its tag.
    """
    seen = OBSERVATIONS.read(warehouse, f"where dataset = {literal(dataset)} order by observed_at desc")
    for row in (*(row for row in seen if row["tag"] in last), *(seen if may_return else seen[:1])):
        if row["fingerprint"] == fingerprint:
            return row["tag"]
    now = clock.now()
    tag = f"{dataset}@{now.date()}#{next_number(warehouse, Journal.read(warehouse), dataset, now.date())}"
    if record:
        OBSERVATIONS.append(
            warehouse, [{"dataset": dataset, "tag": tag, "fingerprint": fingerprint, "observed_at": now}]
        )
    return tag


def next_number(warehouse: Warehouse, journal: Journal, dataset: str, date: dt.date) -> int:
    """Numbers a dataset's next tag. Observations and captures share the numbers, so no tag has two meanings."""
    rows = OBSERVATIONS.read(warehouse, f"where starts_with(tag, {literal(f'{dataset}@{date}#')})")
    return max([journal.next_number(dataset, date), *(1 + int(row["tag"].rpartition("#")[2]) for row in rows)])
