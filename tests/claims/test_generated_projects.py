"""After any edit or delivery, `run` leaves what plain dbt builds from clean, and builds nothing without cause."""

import pytest

from tests.claims.generated_project import PROJECTS_PER_ROUND, GeneratedProject
from tests.claims.model_styles import STYLES
from tests.claims.oracle import Oracle
from tests.sampling import sample


def test_a_round_of_seeds_has_every_style():
    kinds = {kind for seed in range(PROJECTS_PER_ROUND) for kind in GeneratedProject(seed).edits}
    assert kinds >= STYLES.keys()


@pytest.mark.parametrize("seed, storage", sample([(5, "shared"), (4, "inline")], 2))
def test_a_run_leaves_what_plain_dbt_builds_and_builds_nothing_without_cause(seed, storage, tmp_path):
    generated = GeneratedProject(seed)
    steps = Oracle(generated, tmp_path, storage).play(generated.series(alone=1, together=2, size=10))
    assert [fault for step in steps for fault in step.faults] == []


@pytest.mark.slow
def test_the_oracle_sees_wrong_rows_and_a_build_without_cause(tmp_path):
    oracle = Oracle(GeneratedProject(6), tmp_path)
    [first] = oracle.play([])
    assert first.faults == []
    oracle.ours.write({"models/sales.sql": "select id, amount + 1 as v from {{ source('erp', 'sales') }}"})
    step = oracle.step(["an edit that plain dbt is not given"], set(), {})
    assert "sales" in step.stale and "sales" in step.needless
