"""Prove where every reported number of a dbt project came from. `breadcrumbs.open` is the way in from Python.

>>> project = breadcrumbs.open("path/to/dbt", target="prod")  # doctest: +SKIP
>>> project.why_changed("revenue", "amount", where="month = 9", since="september").causes.to_pandas()  # doctest: +SKIP
"""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from breadcrumbs.project import Project


def open(directory: str | Path | None = None, target: str | None = None) -> "Project":
    """Opens a dbt project and one of its targets. Both default to those that dbt would take.

    The project holds no connection and no lock between calls, and each call sees its files as they are then.
    """
    # Imported here, since dbt imports this package whenever it starts.
    from breadcrumbs.declared.profile import find_project_dir
    from breadcrumbs.project import Project

    return Project(Path(directory).expanduser() if directory else find_project_dir(), target).require_initialised()
