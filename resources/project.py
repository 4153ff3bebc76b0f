"""Offers the dbt project and its warehouse as a Dagster resource."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import dagster as dg
from pydantic import PrivateAttr

from breadcrumb_resources.tags import JOB_TAG
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project

LAST_ENDED = "run-ended"  # a file in the work folder, touched whenever a run is about to let its lock go


class ProjectResource(dg.ConfigurableResource):
    """The dbt project, as a resource for ops and assets."""

    project_dir: str
    target: str
    _held: ExitStack = PrivateAttr(default_factory=ExitStack)

    def project(self) -> Project:
        """Opens the project afresh, since a sensor outlives many edits."""
        project = Project(self.project_dir, self.target)
        if project.can.has_workspace and importlib.util.find_spec("dagster_databricks"):  # an extra of its own
            from breadcrumb_resources.databricks import use_client_resource

            use_client_resource()
        return project

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["ProjectResource"]:
        """Holds a lock while a run lives, by which a sensor can tell that it was killed."""
        with self._held:
            if context.run and JOB_TAG in context.run.tags:
                project = self.project()
                self._held.enter_context(project.lock(f"run-{context.run.run_id}"))
                self._held.callback((project.work_dir / LAST_ENDED).touch)
            yield self

    def at_end(self, callback: Callable[[], object]) -> None:
        self._held.callback(callback)


@contextmanager
def told_plainly() -> Iterator[None]:
    """Fails the step with the message of an error that is meant for the user."""
    try:
        yield
    except BreadcrumbsError as error:
        raise dg.Failure(str(error)) from None
