"""Reads what a run needs of the ledger once, to be passed down."""

from collections import Counter
from functools import cached_property

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.state.history.pins import last_pins
from breadcrumbs.state.ledger.erasures import erasures
from breadcrumbs.state.ledger.runs import Run, last_run


class Snapshot:
    """The ledger as one run finds it. Each part is read when it is first needed, and no other build moves it meanwhile.

    The builds are held by `Builds`, which the run adds to, and each connection reads the journal once by itself.
    """

    def __init__(self, warehouse: Warehouse, target: str) -> None:
        self._warehouse, self._target = warehouse, target

    @cached_property
    def last_run(self) -> Run | None:
        return last_run(self._warehouse, self._target)

    @cached_property
    def erasures(self) -> Counter[str]:
        """Counts each dataset's erasures. No difference of two states shows one, since it takes a key out of both."""
        return Counter(row["dataset"] for row in erasures(self._warehouse))

    @cached_property
    def pins(self) -> dict[str, Row]:
        return last_pins(self._warehouse)
