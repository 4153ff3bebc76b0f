import pytest

from tests.review.shop import Shop


@pytest.fixture(scope="session")
def built_shop(tmp_path_factory):
    return Shop.built(tmp_path_factory.mktemp("review"))


@pytest.fixture
def shop(built_shop):
    """The built project, whose files a test may edit."""
    yield built_shop
    built_shop.undo_edits()


@pytest.fixture
def own_shop(tmp_path):
    """One whose data and ledger a test may change too. It has no close."""
    return Shop.built(tmp_path, closed=False)
