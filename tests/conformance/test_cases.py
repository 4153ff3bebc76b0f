import pytest

from breadcrumbs.conformance.suite import CASES, sandboxes
from tests.history.support import make_project
from tests.warehouse.spark import spark_target

ON_ENGINES = [
    *(pytest.param("duckdb", case) for case in CASES),
    # Most take a minute there, so CI runs a third.
    *(
        pytest.param("spark", case, marks=[pytest.mark.spark, *([pytest.mark.soak] if n % 3 else [])])
        for n, case in enumerate(CASES)
    ),
    *(pytest.param("postgres", case, marks=pytest.mark.postgres) for case in CASES),
]


@pytest.fixture(scope="module")
def sandbox(request, tmp_path_factory):
    target = None
    if request.param == "spark":
        target = spark_target(request.getfixturevalue("spark_port"))
    elif request.param == "postgres":
        target = request.getfixturevalue("postgres").new_database()
    with sandboxes(make_project(tmp_path_factory.mktemp("project"), target)) as make:
        yield make


@pytest.mark.spark
@pytest.mark.soak
def test_on_a_server_without_delta(spark_project):
    with sandboxes(spark_project) as sandbox:
        for case in CASES:
            box = sandbox()
            box.warehouse.table_format = "parquet"
            case(box)
        assert not box.warehouse.run(f"describe detail {box.warehouse.ledger_schema}.delivery_log")[0]["id"]


@pytest.mark.parametrize(("sandbox", "case"), ON_ENGINES, indirect=["sandbox"])
def test_case(case, sandbox):
    case(sandbox())
