"""Opens the Dagster instance that keeps a project's runs and events, for both `run` and `ui`."""

import os
from pathlib import Path

from breadcrumbs.project import Project
from breadcrumbs.util.files import write_whole

SETTINGS = "telemetry:\n  enabled: false\nnux:\n  enabled: false\n"


def dagster_home(project: Project) -> Path:
    """Gives the folder of Dagster's instance: a team's own DAGSTER_HOME, or else ours for the target."""
    return Path(os.environ.get("DAGSTER_HOME") or own_home(project))


def own_home(project: Project) -> Path:
    home = project.dir / ".breadcrumbs" / "dagster" / project.target
    if not (home / "dagster.yaml").exists():
        home.mkdir(parents=True, exist_ok=True)
        write_whole(home / "dagster.yaml", SETTINGS)
    return home
