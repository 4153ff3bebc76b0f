"""Stores `ledger.observations`: the tags given to sources that have no contract, and the fingerprint behind each."""

from collections.abc import Sequence

from breadcrumbs import clock
from breadcrumbs.ledger.table import LedgerTable
from breadcrumbs.sqltext import literal
from breadcrumbs.warehouse import Warehouse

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
    tag = f"{dataset}@{now.date()}#{1 + sum(row['observed_at'].date() == now.date() for row in seen)}"
    if record:
        OBSERVATIONS.append(
            warehouse, [{"dataset": dataset, "tag": tag, "fingerprint": fingerprint, "observed_at": now}]
        )
    return tag
