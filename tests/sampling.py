"""CI runs a sample of the slowest tests, and `make soak` runs the rest."""

import pytest


def sample(cases, one_in):
    return [pytest.param(case, marks=pytest.mark.soak) if n % one_in else case for n, case in enumerate(cases)]
