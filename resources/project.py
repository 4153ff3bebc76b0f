"""Offers the dbt project and its warehouse as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from breadcrumbs.project import Project
from breadcrumbs.warehouse import missing_extra


class ProjectResource(dg.ConfigurableResource):
    project_dir: str
    target: str

    def project(self) -> Project:
        """Read afresh, since a sensor outlives many edits."""
        project = Project(self.project_dir, self.target)
        if project.has_workspace:
            try:
                from breadcrumb_resources.databricks import use_client_resource
            except ModuleNotFoundError:
                raise missing_extra(project.adapter) from None
            use_client_resource()
        return project

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["ProjectResource"]:
        """A run holds a lock while it lives, by which a sensor can tell that it was killed."""
        if context.run is None or LIVENESS_TAG not in context.run.tags:
            yield self
            return
        with self.project().lock(f"run-{context.run.run_id}"):
            yield self


LIVENESS_TAG = "breadcrumbs/job"  # on the jobs that run in one process
