"""CI runs a sample of the slowest tests, and `make soak` runs the rest."""

import pytest


def sample(cases, one_in):
    rows = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [
        pytest.param(*row, marks=pytest.mark.soak if n % one_in else pytest.mark.slow) for n, row in enumerate(rows)
    ]
