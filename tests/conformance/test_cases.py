import pytest

from breadcrumbs.conformance.engine_cases import a_table_can_be_replaced_from_itself_or_from_a_frame
from breadcrumbs.conformance.record_cases import an_erased_key_is_gone_and_cannot_come_back
from breadcrumbs.conformance.suite import CASES, sandboxes
from tests.history.support import make_project
from tests.warehouse.spark import spark_target

ON_PARQUET = (a_table_can_be_replaced_from_itself_or_from_a_frame, an_erased_key_is_gone_and_cannot_come_back)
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


@pytest.mark.spark
@pytest.mark.parametrize(
    "cases", [ON_PARQUET, pytest.param([case for case in CASES if case not in ON_PARQUET], marks=pytest.mark.soak)]
)
def test_on_a_server_without_delta(spark_project, cases):
    with sandboxes(spark_project) as sandbox:
        for case in cases:
            box = sandbox()
            box.warehouse.table_format = "parquet"
            case(box)
        assert not box.warehouse.run(f"describe detail {box.warehouse.ledger_schema}.delivery_log")[0]["id"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_case(case, sandbox):
    case(sandbox())
