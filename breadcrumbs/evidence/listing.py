"""Lists the closes: which are approved, which are restated, and which would now have other figures."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass

from breadcrumbs.engines import Warehouse
from breadcrumbs.evidence.signoff import approval_of, in_force
from breadcrumbs.explain import open_workspace
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.questions.changed_since import ChangedSince, changed_since
from breadcrumbs.rows.recorded import State
from breadcrumbs.state.ledger.closes import chains, restated_by

QUICK_ROWS = 1_000_000  # of a close that `status` computes again


@dataclass(frozen=True)
class ListedClose:
    """One row of `closes`."""

    name: str
    cut: dt.date
    approved: bool
    restates: str | None
    restated_by: str | None
    changed_since: bool  # it would, or may, now have other figures
    changes: ChangedSince


def list_closes(project: ParsedProject, warehouse: Warehouse) -> list[ListedClose]:
    """Lists them oldest first. Signatures are checked, and the tables are not held against their seals."""
    state, found = _state(project, warehouse), []
    for schema, chain in chains(warehouse).items():
        close, changes = chain[-1], changed_since(project, state, chain[-1])
        approved, later = (
            approval_of(project, chain, in_force(warehouse, schema)).approved,
            restated_by(warehouse, close.name),
        )
        found.append(ListedClose(close.name, close.cut, approved, close.restates, later, bool(changes), changes))
    return found


def changed_closes(project: ParsedProject, warehouse: Warehouse) -> Iterator[tuple[str, ChangedSince]]:
    """Yields each close that is not restated, and would or may now have other figures. It computes no large one."""
    state = _state(project, warehouse)
    for close in (chain[-1] for chain in chains(warehouse).values() if not restated_by(warehouse, chain[0].name)):
        if changes := changed_since(project, state, close, QUICK_ROWS):
            yield close.name, changes


def _state(project: ParsedProject, warehouse: Warehouse) -> State:
    workspace = open_workspace(project, warehouse)
    return State(workspace, workspace.builds())
