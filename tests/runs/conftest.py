import pytest

from tests.history.support import make_project
from tests.runs.workshop import Workshop
from tests.warehouse.spark import *  # noqa: F403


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


@pytest.fixture
def delta_shop(spark_project):
    with spark_project.warehouse() as warehouse:
        yield Workshop(spark_project, warehouse, prefix=f"{warehouse.ledger_schema}_")
