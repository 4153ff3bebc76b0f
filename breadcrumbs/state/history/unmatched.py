"""Writes the query for the rows that a table and its last capture do not have equally often.

Grouping every row by its hash is the dear part. So hashes are first summed in buckets of a few rows, and only the rows
of buckets that differ are grouped.
"""

import re
from collections.abc import Sequence

from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.contract import DeclaredColumn
from breadcrumbs.state.ledger.builds import LAST_DAY

BUCKET_ROWS = 16
INTEGER = re.compile(r"(small|big)?int(eger)?", re.IGNORECASE)


def unmatched_rows(
    store: CaptureStore, incoming: str, telling: Sequence[DeclaredColumn], size: int, fed: str | None
) -> str:
    """Gives `sk`, the slots, and whether a row is `in_first`, which is history, or `in_second`, the `incoming` table.

    Rows that agree in the `telling` columns are taken to be the same. `size` is about how many there are. `fed` is a
    query for the hash, as `probe`, of each row that may differ, where the engine knows them.
    """
    slots, probe = ", ".join(store.slots), store.hashed(telling, "r")
    sides = {-1: store.rows(LAST_DAY, store.journal.position), 1: incoming}
    bucket = probe if fed else _bucket(store, probe, size)

    def of_both(items: str, rest: str = "") -> str:
        keys = {-1: "sk", 1: "cast(null as bigint)"}
        return " union all ".join(
            f"select {keys[n]} as sk, {n} as side, {items} from {rows} as r{rest}" for n, rows in sides.items()
        )

    hashes = of_both(f"{bucket} as bucket, cast({probe} as decimal(38, 0)) as probe")
    unequal = "sum(side) <> 0 or sum(case when side > 0 then probe else -probe end) <> 0"
    buckets = fed or f"select bucket from ({hashes}) as hashes group by bucket having {unequal}"
    near = of_both(f"{slots}, {probe} as probe", f" where {bucket} in (select * from buckets)")
    touched = (
        f"select r.*, {store.hashed(store.contract.columns, 'r')} as whole from near as r "
        "where probe in (select probe from near group by probe having sum(side) <> 0)"
    )
    # Of rows that are alike, as many are kept as one side has more than the other.
    ranked = (
        "select *, sum(side) over (partition by whole) as net, "
        f"row_number() over (partition by whole, side order by sk) as nth from ({touched}) as touched"
    )
    return (
        f"with buckets as ({buckets}), near as ({near}) "
        f"select coalesce(sk, -row_number() over (order by side)) as sk, {slots}, side < 0 as in_first, "
        f"side > 0 as in_second from ({ranked}) as ranked where nth <= net * side"
    )


def _bucket(store: CaptureStore, probe: str, size: int) -> str:
    """Gives SQL for a row's bucket. Neighbouring keys share one, so their sums stay in the processor's cache."""
    key = store.contract.key_fields
    if 0 < len(key) < BUCKET_ROWS and all(INTEGER.fullmatch(field.type) for field in key):
        return f"({' + '.join(f'cast(coalesce(r.{field.slot}, 0) as bigint) // {BUCKET_ROWS}' for field in key)})"
    return f"({probe} % {1 + size // BUCKET_ROWS})"
