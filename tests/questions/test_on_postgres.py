"""The oracles of the auditor's questions, on PostgreSQL."""

import pytest

from tests.history.support import make_project
from tests.questions import test_against_oracles as changed
from tests.questions import test_missing_against_oracles as missing
from tests.questions import test_reach_against_explanations as reach
from tests.questions.studio import Studio

ORACLES = {
    "why-changed": changed.test_the_causes_alone_give_the_new_value_and_the_bridge_adds_up,
    "why-missing": missing.test_a_row_is_missing_only_where_it_is_and_each_reason_is_confirmed,
    "follow": reach.test_through_the_models_of_a_generated_project,
}


@pytest.mark.postgres
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("question", ORACLES)
def test_against_its_oracle(tmp_path, postgres, question, seed):
    project = make_project(tmp_path, postgres.new_database())
    with project.warehouse() as warehouse:
        ORACLES[question](Studio(project, warehouse), seed)
