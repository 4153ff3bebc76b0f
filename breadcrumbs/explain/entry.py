"""Opens explanations on a project. Nothing else in this package is given a project."""

from typing import Any

from breadcrumbs.catalog.locations import Locations
from breadcrumbs.deliveries import pending
from breadcrumbs.deliveries.kept import kept_files
from breadcrumbs.explain.cell import Cell
from breadcrumbs.explain.explain_cell import explain_cell
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.explain.workspace import Workspace
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.staleness import stale_models, standing
from breadcrumbs.warehouse import Warehouse, connect


def explain(project: ParsedProject, cell: Cell, *, mask_pii: bool = False) -> dict[str, Any]:
    """Explains a cell, as `breadcrumbs explain --json` prints it."""
    with connect(project, read_only=True) as warehouse:  # noqa: SIM117
        with open_explanation(project, warehouse, cell, mask_pii=mask_pii) as explanation:
            return explanation.answer()


def open_explanation(
    project: ParsedProject, warehouse: Warehouse, cell: Cell, *, mask_pii: bool = False
) -> Explanation:
    """Opens an explanation whose graph and source cells can be paged through."""
    return explain_cell(open_workspace(project, warehouse), cell, mask_pii=mask_pii)


def open_workspace(project: ParsedProject, warehouse: Warehouse) -> Workspace:
    """Takes from a project what explanations and questions need. They run models' SQL again, as dbt ran it."""
    warehouse.take_dbts_zone(project)

    def waiting(dataset: str) -> list[str]:
        with warehouse.printing_alike(in_utc=True):  # as a load reads a table's dates
            return [arrival.name for arrival in pending(project, warehouse, dataset)]

    return Workspace(
        warehouse,
        project.manifest,
        project.dir,
        project.work_dir,
        locate=Locations.read(project, warehouse).of,
        stale=lambda scan: stale_models(project, warehouse, scan=scan),
        in_force=lambda: standing(project, warehouse).in_force,
        pending=waiting,
        kept=lambda delivery: kept_files(project, delivery),
    )
