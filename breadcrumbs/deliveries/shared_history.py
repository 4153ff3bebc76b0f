"""Keeps a target that shares the main target's history from changing what the main target reads."""

from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.locations import main_target
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.store import Store


def require_main_target(project: ParsedProject, warehouse: Warehouse, act: str) -> None:
    if (main := main_target(project, warehouse)) != project.target:
        raise UsageError(
            f"{act} changes the history that {project.target} shares with the main target, {main}. "
            f"If you mean that, give --target {main}."
        )


def require_same_contract(project: ParsedProject, warehouse: Warehouse, contract: Contract) -> None:
    """Refuses a load from another target, unless it would read the file as the dataset's last load did."""
    recorded = Store.open(warehouse, contract).layout.recorded
    if not recorded or recorded.get("reading") == contract.reading:
        return
    main = main_target(project, warehouse)
    if main != project.target and warehouse.exists(contract.relation):  # otherwise the main target has never read it
        raise UsageError(
            f"The contract of {contract.dataset} may not be that of its last load, and the target {project.target} "
            f"shares its history with the main target. Load with --target {main}, or use another database."
        )
