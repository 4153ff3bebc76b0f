"""Writes the example project, with its deliveries waiting in the landing folder, and plays its loader."""

import logging
import shutil
import tempfile
import uuid
from pathlib import Path

import breadcrumb_example

from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project

log = logging.getLogger("breadcrumbs")

DEFAULT_DIR = Path("breadcrumbs-demo")
TEMPLATE = Path(breadcrumb_example.__file__).parent
SPARE = Path("spare", "country_2025-11-01.csv")
IN_PLACE = "billing.credit_notes"
DEFAULT_SIZE = 8_000  # order lines
NOT_COPIED = ("__init__.py", "generate.py", "__pycache__", "target", "logs", ".*")


def write_example(directory: Path, order_lines: int = DEFAULT_SIZE, target: str | None = None) -> None:
    """Writes the example, and makes the loader's table on `target`. Any other target needs `play_loader` first."""
    from breadcrumb_example import generate

    from breadcrumbs.deliveries import deliver

    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise UsageError(f"{directory} is not an empty folder. Name a new one for the example.")
    log.info("Writing the example to %s, with %s order lines.", directory, f"{order_lines:,}")
    # Without the modes, since an installed package may be read-only.
    for file in TEMPLATE.rglob("*"):
        relative = file.relative_to(TEMPLATE)
        if file.is_file() and not any(Path(part).match(left) for part in relative.parts for left in NOT_COPIED):
            (directory / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, directory / relative)
    project = Project(directory)
    with tempfile.TemporaryDirectory(dir=project.work_dir) as folder:
        for delivered in generate.write_deliveries(Path(folder), order_lines):
            deliver(project, delivered.dataset, delivered.path, delivered.date)
    (directory / SPARE).parent.mkdir()
    generate.write_spare_release(directory / SPARE)
    play_loader(Project(directory, target))


def play_loader(project: Project) -> None:
    """Makes the table that is updated in place, if the target lacks it, and its first capture.

    That is dated like the first files, so that the example's past can be replayed and closed.
    """
    from breadcrumb_example import generate

    from breadcrumbs.runs.sources.observe import version_of
    from breadcrumbs.runs.sources.track import Tracker

    # An earlier release's example has no such source.
    node = next((node for node in project.manifest.sources if node.name == IN_PLACE), None)
    if node is None:
        return
    with project.warehouse() as warehouse:
        if warehouse.exists(node.relation):
            return
        warehouse.create_schema(node.relation)
        warehouse.replace_table(node.relation, generate.CREDIT_NOTES)
        tracker, columns = Tracker(project, warehouse, str(uuid.uuid4())), warehouse.describe(node.relation)
        tracker.capturer(node, node.relation, columns, version_of(warehouse, node)).look(date=generate.FIRST_DAY)


def is_example(directory: Path) -> bool:
    return (directory / SPARE).parent.is_dir() and (directory / "python" / "customer_tiers.py").exists()
