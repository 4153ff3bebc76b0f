"""Queues the command line's releases until Dagster has them, and starts the process that tells it of them."""

import subprocess
import sys
import threading
import time
from pathlib import Path

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.util.files import is_locked, write_whole

LOCK = "show"  # held by the process that is telling Dagster
RETRY_AFTER = 900  # seconds from a failure until a sensor tries again


def _folder(project: ProjectConfig) -> Path:
    return project.work_dir / "backlog"


def add(project: ProjectConfig, text: str) -> None:
    _folder(project).mkdir(exist_ok=True)
    write_whole(_folder(project) / f"{time.time_ns()}.json", text)


def waiting(project: ProjectConfig) -> list[Path]:
    """Lists the releases that Dagster still lacks, oldest first."""
    return sorted(_folder(project).glob("*.json"))


def failure_note(project: ProjectConfig) -> Path:
    """Names the file that says why the last try failed, if it did."""
    return _folder(project) / "failure.txt"


def start(project: ProjectConfig) -> None:
    """Starts a process that empties the backlog. It outlives this one, and holds none of its streams."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "breadcrumb_assets.catch_up", str(project.dir), project.target],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()


def resume(project: ProjectConfig) -> bool:
    """Says whether Dagster is about to be told of a release. A process that was killed on the way is started again."""
    if not waiting(project):
        return False
    if is_locked(project.lock(LOCK)):
        return True
    note = failure_note(project)
    if note.exists() and time.time() - note.stat().st_mtime < RETRY_AFTER:
        return False
    start(project)
    return True
