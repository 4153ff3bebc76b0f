import pytest

from tests.shifted_clock import set_to


@pytest.fixture
def on(monkeypatch):
    """Sets the clock to ten in the morning of a day."""
    return lambda day: set_to(monkeypatch, f"{day}T10:00")
