"""Runs a build in a thread, so that its step can yield events while it goes on."""

import dataclasses
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

from breadcrumbs.declared.dbt_process import interrupt
from breadcrumbs.project import Project
from breadcrumbs.runs.execute import Outcome
from breadcrumbs.runs.progress import Follower, News
from breadcrumbs.runs.request import Request

POLL = 0.1  # seconds
PATIENCE = 30  # seconds for a cancelled build to stop; then it ends with the process, as if killed


class FollowedBuild:
    """A build that runs in a thread, and the progress that it has reported."""

    def __init__(self, folder: Path, request: Request, build: Callable[[Request], Outcome]) -> None:
        self.outcome: Future[Outcome] = Future()
        self._follower = Follower(folder)
        followed = dataclasses.replace(request, progress=str(folder))
        self._thread = threading.Thread(target=self._work, args=(build, followed), daemon=True)
        self._thread.start()

    def _work(self, build: Callable[[Request], Outcome], request: Request) -> None:
        try:
            self.outcome.set_result(build(request))
        except BaseException as error:
            self.outcome.set_exception(error)

    def news(self) -> Iterator[News]:
        """Until the build ends."""
        while not self.outcome.done():
            self._thread.join(POLL)
            yield from self._follower.news()
        yield from self._follower.news()

    def stop(self) -> list[News]:
        """Returns what it still had to tell."""
        if not self.outcome.done():
            self._follower.ask_to_stop()
            interrupt(self._thread)
            self._thread.join(PATIENCE)
        return self._follower.news()


@contextmanager
def following(project: Project, request: Request, build: Callable[[Request], Outcome]) -> Iterator[FollowedBuild]:
    with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir, ignore_cleanup_errors=True) as folder:
        yield FollowedBuild(Path(folder), request, build)
