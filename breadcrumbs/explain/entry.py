"""Opens explanations on a project. Nothing else in this package is given a project."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from breadcrumbs.deliveries import pending
from breadcrumbs.deliveries.files.kept import kept_files
from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.explain.cell import Cell
from breadcrumbs.explain.explain_cell import explain_cell
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.masking import Mask
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.rows.recorded import Workspace
from breadcrumbs.runs.staleness import stale_models, standing
from breadcrumbs.state.catalog.locations import Locations


def explain(project: ParsedProject, cell: Cell, *, mask_pii: bool = True) -> dict[str, Any]:
    """Explains a cell, as `breadcrumbs explain --json` prints it."""
    with asking(project, mask_pii=mask_pii) as workspace, explain_cell(workspace, cell) as explanation:
        return explanation.answer()


@contextmanager
def asking(project: ParsedProject, *, mask_pii: bool = True) -> Iterator[Workspace]:
    """Opens the warehouse for questions. Their errors pass the mask too."""
    _ = project.manifest  # parsed before the warehouse is held
    with connect(project, read_only=True) as warehouse:
        workspace = open_workspace(project, warehouse, mask_pii=mask_pii)
        with workspace.mask.errors():
            yield workspace


def open_explanation(project: ParsedProject, warehouse: Warehouse, cell: Cell, *, mask_pii: bool = True) -> Explanation:
    """Opens an explanation whose graph and source cells can be paged through."""
    return explain_cell(open_workspace(project, warehouse, mask_pii=mask_pii), cell)


def open_workspace(project: ParsedProject, warehouse: Warehouse, *, mask_pii: bool = True) -> Workspace:
    """Takes from a project what explanations and questions need. They run models' SQL again, as dbt ran it."""
    warehouse.settings.take_dbts_zone(project)

    def waiting(dataset: str) -> list[str]:
        with warehouse.settings.printing_alike(in_utc=True):  # as a load reads a table's dates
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
        mask=Mask.of(warehouse, project.manifest, is_on=mask_pii),
    )
