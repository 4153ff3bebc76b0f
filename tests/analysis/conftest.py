import pytest

from tests.tracing.bench import Bench


@pytest.fixture(scope="module")
def bench():
    return Bench()
