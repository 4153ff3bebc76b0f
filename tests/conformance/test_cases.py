import pytest

from breadcrumbs.conformance.suite import CASES, sandboxes
from tests.history.support import make_project
from tests.warehouse.spark import spark_target

ENGINES = ["duckdb", *(pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("spark", "postgres"))]


@pytest.fixture(scope="module", params=ENGINES)
def sandbox(request, tmp_path_factory):
    target = None
    if request.param == "spark":
        target = spark_target(request.getfixturevalue("spark_port"))
    elif request.param == "postgres":
        target = request.getfixturevalue("postgres").new_database()
    with sandboxes(make_project(tmp_path_factory.mktemp("project"), target)) as make:
        yield make


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_case(case, sandbox):
    case(sandbox())
