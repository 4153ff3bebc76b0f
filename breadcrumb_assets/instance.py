"""Opens the Dagster instance that keeps a project's runs and events, for both `run` and `ui`."""

import os
from pathlib import Path

from breadcrumbs.declared.settings import read_yaml
from breadcrumbs.project import Project
from breadcrumbs.util.files import write_whole

STORAGE_SETTINGS = ("storage", "run_storage", "event_log_storage", "schedule_storage", "compute_logs")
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


def storage_settings(home: Path) -> list[str]:
    """Lists the instance's settings that may keep its data outside its folder."""
    settings = (read_yaml(home / "dagster.yaml") if (home / "dagster.yaml").exists() else None) or {}
    return [name for name in STORAGE_SETTINGS if name in settings]


def is_new(home: Path) -> bool:
    """Whether Dagster has yet to make its tables there. Two processes that both begin to do so make one fail."""
    return not ((home / "history").exists() or {"storage", "run_storage"}.intersection(storage_settings(home)))
