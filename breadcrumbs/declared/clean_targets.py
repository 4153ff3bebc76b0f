"""Warns of a DuckDB file that `dbt clean` would delete. Unlike plain dbt's, it cannot be built again."""

import logging
from pathlib import Path

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.declared.settings import read_yaml

log = logging.getLogger(__name__)


def warn_if_cleaned(project: ProjectConfig) -> None:
    if not (path := project.connection.get("path")):
        return
    file, declared = (project.dir / Path(path).expanduser()).resolve(), read_yaml(project.dir / "dbt_project.yml")
    folders = declared.get("clean-targets") or [declared.get("target-path") or "target"]
    if any(file.is_relative_to((project.dir / str(folder)).resolve()) for folder in folders):
        log.warning(
            "Warning: `dbt clean` would delete %s, with its history and closes. Move that file, under the same name, "
            "to another folder, and change `path` in profiles.yml.",
            path,
        )
