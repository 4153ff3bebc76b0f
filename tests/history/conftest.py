import pytest

from tests.engines.spark import *  # noqa: F403
from tests.history.support import open_box


@pytest.fixture
def box(tmp_path):
    with open_box(tmp_path / "project") as sandbox:
        yield sandbox
