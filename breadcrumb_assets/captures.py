"""Defines the history asset of a tracked source, and describes its captures."""

from typing import Any

import dagster as dg

from breadcrumb_resources import metadata
from breadcrumb_resources.findings import Inspector
from breadcrumb_resources.keys import Keys
from breadcrumbs.declared.manifest import Node
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Delivery

MOST_AT_ONCE = 100  # captures shown of one source, so that a new instance does not spend a tick on years of them


def history_spec(keys: Keys, source: Node) -> dg.AssetSpec:
    """Defines the asset that shows a source's captures. The source's own key may be a team's asset."""
    return dg.AssetSpec(
        keys.stage(source, "scd2"),
        deps=[keys.by_id[source.id]],
        group_name="history",
        kinds={keys.project.adapter},
        description=f"Every version of every {source.name} row. Materializing it captures any change.",
        owners=keys.dbt_spec(source).owners,
    )


class Captures:
    """One tracked source's captures as the ledger has them, in Dagster's terms."""

    def __init__(self, keys: Keys, source: Node, record: Record, inspector: Inspector) -> None:
        self.key, self.source = keys.stage(source, "scd2"), source
        self._table = inspector.table(source, "scd2")
        self.known = list(inspector.journal.captures.tags(record.history).values())
        self.last = self.known[-1]

    def since(self, shown: str) -> list[Delivery]:
        """Lists those after the one with this tag."""
        start = next((n for n, found in enumerate(self.known, 1) if found.tag == shown), 0)
        return self.known[start:][-MOST_AT_ONCE:]

    def metadata(self, capture: Delivery, *, is_new: bool) -> dict[str, Any]:
        notes = {"notes": "; ".join(capture.notes)} if capture.notes else {}
        return {**metadata.of_stage(self._table), **metadata.of_capture(capture, is_new=is_new), **notes}
