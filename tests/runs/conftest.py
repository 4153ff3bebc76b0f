import pytest

from tests.history.support import make_project
from tests.runs.workshop import Workshop


@pytest.fixture
def shop(tmp_path):
    project = make_project(tmp_path / "project")
    with project.warehouse() as warehouse:
        yield Workshop(project, warehouse)


@pytest.fixture
def postgres_shop(tmp_path, postgres):
    project = make_project(tmp_path / "project", postgres.new_database())
    with project.warehouse() as warehouse:
        yield Workshop(project, warehouse)
