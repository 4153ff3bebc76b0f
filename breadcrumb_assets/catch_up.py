"""Tells Dagster of the releases in the backlog. `breadcrumbs run` starts this as a process of its own."""

import gc
import sys
import traceback
from contextlib import suppress

from filelock import Timeout

from breadcrumb_resources import backlog
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project
from breadcrumbs.util.files import write_whole


def catch_up(project: Project, *, wait: bool = True) -> None:
    """Empties the backlog. Without `wait`, it leaves that to a process that is at it already."""
    bugs: list[str] = []
    # Asked again once the lock is free, for a release whose own process found it taken.
    while backlog.waiting(project):
        with project.lock(backlog.LOCK).acquire(blocking=wait):
            for path in backlog.waiting(project):
                from breadcrumb_assets.launch import show_release

                bugs += show_release(project, path.read_text(encoding="utf-8"))
                path.unlink()
            backlog.failure_note(project).unlink(missing_ok=True)
    if bugs:  # trying again would only hold later releases up
        raise BreadcrumbsError(bugs[0])


def main(directory: str, target: str) -> None:
    project = Project(directory, target)
    try:
        with suppress(Timeout):
            catch_up(project, wait=False)
    except Exception as error:  # nobody is watching, so the next run tells of it
        told = str(error) if isinstance(error, BreadcrumbsError) else traceback.format_exc()
        write_whole(backlog.failure_note(project), told)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Dagster's import makes many lasting objects
    main(*sys.argv[1:])
