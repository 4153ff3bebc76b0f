"""Writes the example project, with its deliveries waiting in the landing folder."""

import logging
import shutil
import tempfile
from pathlib import Path

import breadcrumb_example

from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project

log = logging.getLogger("breadcrumbs")

DEFAULT_DIR = Path("breadcrumbs-demo")
TEMPLATE = Path(breadcrumb_example.__file__).parent
SPARE = Path("spare", "country_2025-11-01.csv")
DEFAULT_SIZE = 8_000  # order lines
NOT_COPIED = ("__init__.py", "generate.py", "__pycache__", "target", "logs", ".*")


def write_example(directory: Path, order_lines: int = DEFAULT_SIZE) -> None:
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


def is_example(directory: Path) -> bool:
    return (directory / SPARE).parent.is_dir() and (directory / "python" / "customer_tiers.py").exists()
