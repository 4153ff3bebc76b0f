import pytest

from tests.sql.bench import Bench


@pytest.fixture(scope="module")
def bench():
    return Bench()
