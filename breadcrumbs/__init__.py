"""Prove where every reported number of a dbt project came from.

>>> project = breadcrumbs.open("path/to/dbt", target="prod")  # doctest: +SKIP
>>> moved = project.why_changed("revenue", "amount", "month = '2025-09'", since="september")  # doctest: +SKIP
>>> moved.causes.to_pandas()  # doctest: +SKIP

Each command that reads or closes is a method of the same name. Its result is typed, shows itself as tables in a
notebook, and gives the command's JSON with `to_dict()`. A method raises where the command prints an error. It does not
raise for a difference or a gap, so read `same`, `intact` and `complete`.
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
