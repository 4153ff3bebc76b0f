import pytest

from breadcrumbs.conformance import history_cases, record_cases
from tests.history.support import open_box


@pytest.mark.parametrize("case", [*history_cases.CASES, *record_cases.CASES], ids=lambda case: case.__name__)
def test_case(case, tmp_path):
    with open_box(tmp_path) as box:
        case(box)
