import pytest

from tests.history.support import open_box
from tests.warehouse.spark import *  # noqa: F403


@pytest.fixture
def box(tmp_path):
    with open_box(tmp_path / "project") as sandbox:
        yield sandbox
