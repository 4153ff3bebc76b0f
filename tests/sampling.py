"""CI runs a sample of the slowest tests, and `make soak` runs all."""

import os

import pytest

EVERY_CASE = bool(os.environ.get("TEST_SOAK"))
only_in_soak = pytest.mark.skipif(not EVERY_CASE, reason="set TEST_SOAK, as `make soak` does")


def sample(cases, one_in):
    return list(cases)[:: 1 if EVERY_CASE else one_in]
