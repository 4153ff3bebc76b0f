"""Opens a dbt project folder and one of its targets. Only the ways in use this; the folders below take its parts."""

from contextlib import AbstractContextManager

from breadcrumbs.api.changes import Changes
from breadcrumbs.api.closes import Closes
from breadcrumbs.api.questions import Questions
from breadcrumbs.api.state import ProjectState
from breadcrumbs.declared.settings import FILE_NAME
from breadcrumbs.declared.survey import survey_for_loading
from breadcrumbs.engines import Warehouse, connect, require_engine
from breadcrumbs.errors import UsageError


class Project(Questions, Closes, Changes, ProjectState):
    """A dbt project and one of its targets, with a method for each command that reads or closes.

    Each of those reads the project's files again. Its own settings and manifest are read once, so a long-lived
    process that uses them makes a new Project for each piece of work.
    """

    parse_error: str | None = None

    def for_loading(self) -> "Project":
        """Gives itself or, if a model keeps dbt from parsing, the project as last parsed, with a `parse_error`.

        That one has today's contracts, and must not be used to build.
        """
        if "survey" in vars(self):
            return self
        require_engine(self)
        survey, error = survey_for_loading(self)
        project = Project(self.dir, self.target) if error else self
        project.survey, project.parse_error = survey, error
        return project

    def require_initialised(self) -> "Project":
        if not (self.dir / FILE_NAME).exists():
            raise UsageError(f"{self.dir} has no {FILE_NAME}. Run `breadcrumbs init` there first.")
        return self

    def warehouse(self, *, read_only: bool = False, patience: float | None = None) -> AbstractContextManager[Warehouse]:
        """Opens the warehouse, waiting up to `patience` seconds. On DuckDB others wait in turn, so close it soon."""
        return connect(self, read_only=read_only, patience=patience)
