"""Keeps a target that shares the main target's history from changing what the main target reads."""

from breadcrumbs.catalog.locations import Locations
from breadcrumbs.errors import UsageError
from breadcrumbs.history.contract import Contract
from breadcrumbs.history.store import Store
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.warehouse import Warehouse


def require_same_columns(project: ParsedProject, warehouse: Warehouse, contract: Contract) -> None:
    """Refuses a write from another target whose contract drops, renames or retypes a stored column."""
    layout = Store.open(warehouse, contract).layout
    after = layout.grown().recorded["columns"]
    changed = [name for name, homes in layout.recorded.get("columns", {}).items() if after.get(name) != homes]
    if changed and Locations.read(project, warehouse).own_schema:
        raise UsageError(
            f"The contract of {contract.dataset} drops or changes {', '.join(changed)}, and the target "
            f"{project.target} shares its history with the main target. Load from there, or use another database."
        )
