"""The judgement of trailers, spellings and changes is SQL, so each engine has to give what DuckDB gives."""

import uuid

import pytest

from breadcrumbs.conformance.sandbox import Sandbox
from tests.deliveries import test_change_feeds as feeds
from tests.deliveries import test_earlier_rules as earlier
from tests.deliveries import test_spelling as spelling
from tests.deliveries import test_trailers as trailers
from tests.history.support import make_project
from tests.warehouse.spark import spark_port, spark_target  # noqa: F401

EVERYDAY = (
    spelling.test_amounts_read_as_numbers_and_nothing_else_does,
    trailers.test_each_format_and_each_part_may_have_one,
    feeds.test_an_older_change_undoes_nothing_until_the_newer_is_withdrawn,
)
OTHERS = (
    spelling.test_a_proved_mark_is_remembered_and_its_opposite_is_held,
    spelling.test_an_amount_whose_currency_or_sign_is_in_doubt_names_the_setting,
    trailers.test_subtotals_are_not_records_and_one_that_is_wrong_holds_the_file,
    feeds.test_changes_that_cannot_be_ordered_are_quarantined_with_the_setting,
    feeds.test_text_orders_as_a_position_or_a_time_and_else_asks_for_a_type,
    feeds.test_a_delete_needs_only_its_key_and_an_upsert_needs_all,
    earlier.test_stating_the_mark_does_not_hide_what_was_loaded_with_the_other,
)
CASES = [
    pytest.param(engine, case, id=f"{engine}-{case.__name__}", marks=[getattr(pytest.mark, engine), *soak])
    for engine in ("postgres", "spark")
    for case in (*EVERYDAY, *OTHERS)
    for soak in [[] if engine == "postgres" and case in EVERYDAY else [pytest.mark.soak]]
]


@pytest.mark.parametrize(("engine", "case"), CASES)
def test_an_engine_judges_as_duckdb_does(request, tmp_path, engine, case):
    server = request.getfixturevalue("spark_port" if engine == "spark" else "postgres")
    name = f"s{uuid.uuid4().hex[:8]}"
    target = spark_target(server) if engine == "spark" else server.new_database()
    project = make_project(tmp_path / "project", target, ledger_schema=f"{name}_ledger")
    with project.warehouse() as warehouse:
        box = Sandbox(project, warehouse, name)
        case(box, tmp_path) if case is trailers.test_each_format_and_each_part_may_have_one else case(box)
