import pytest

from breadcrumbs.conformance.suite import CASES, sandboxes
from tests.history.support import make_project
from tests.warehouse.spark import spark_target


@pytest.fixture(scope="module", params=["duckdb", pytest.param("spark", marks=pytest.mark.spark)])
def sandbox(request, tmp_path_factory):
    target = spark_target(request.getfixturevalue("spark_port")) if request.param == "spark" else None
    with sandboxes(make_project(tmp_path_factory.mktemp("project"), target)) as make:
        yield make


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_case(case, sandbox):
    case(sandbox())
