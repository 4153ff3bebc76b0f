import pytest

from tests.history.support import make_project
from tests.questions.studio import Studio


@pytest.fixture
def studio(tmp_path):
    project = make_project(tmp_path / "project")
    with project.warehouse() as warehouse:
        yield Studio(project, warehouse)
