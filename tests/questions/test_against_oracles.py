"""`why-changed` on generated projects, judged by something that shares no code with it."""

import os

import pytest

from breadcrumbs.questions.sides import find_side
from breadcrumbs.questions.why_changed import why_changed
from tests.questions.generated import COLUMNS, Generated, equal
from tests.sampling import sample

QUICK, ALL = 1, int(os.environ.get("QUESTION_SEEDS", 6))
SEEDS = [*range(QUICK), *sample(range(QUICK, ALL), 3)]


def applied(state, causes):
    state = {name: {key: list(values) for key, values in rows.items()} for name, rows in state.items()}
    for cause in causes:
        rows, key = state[cause.dataset.removeprefix("src.")], cause.key["id"]
        if cause.change == "removed":
            del rows[key]
        elif cause.change == "added":
            assert key not in rows
            rows[key] = [cause.after.get(name) for name in COLUMNS]
        else:
            assert cause.column != "unread" and rows[key][COLUMNS.index(cause.column)] == cause.before != cause.after
            rows[key][COLUMNS.index(cause.column)] = cause.after
    return state


@pytest.mark.parametrize("seed", SEEDS)
def test_the_causes_alone_give_the_new_value_and_the_bridge_adds_up(studio, seed):
    project = Generated(studio, seed)
    old = project.deliver()
    first = studio.run("then" if seed % 3 == 0 else None)["total"]
    new = project.deliver()
    studio.run()
    since, until = (
        find_side(studio.workspace, name) for name in ("then" if seed % 3 == 0 else first.run_id, "current")
    )
    keys = {key for state in (old, new) for (key,) in project.judge(state, "select k from total")}
    for key in keys:

        def cell(state, where=equal("k", key)):  # noqa: B008
            return project.judge(state, f"select total from total where {where}")

        def amount(state):
            return sum(value or 0 for (value,) in cell(state))

        found = why_changed(since, until, "total", "total", equal("k", key))
        assert found.gaps == [] and not found.code_changed, project.models
        assert [found.before, found.after] == [(cell(state) or [(None,)])[0][0] for state in (old, new)]
        assert cell(applied(old, found.causes)) == cell(new)
        assert sum(line.amount for line in found.bridge) == amount(new) - amount(old)
        for parts in (found.causes, found.causes.items(0, found.causes.count)):
            assert sum(one.amount for one in parts) == amount(new) - amount(old)
        alone = {(f"src.{name}",): amount(old | {name: new[name]}) - amount(old) for name in old}
        lines = {line.datasets: line.amount for line in found.bridge if len(line.datasets) < 2}
        assert lines == {names: moved for names, moved in alone.items() if moved}
