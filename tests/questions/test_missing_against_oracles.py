"""`why-missing` on generated projects and on the SQL fixtures, judged by running the SQL itself."""

import re
from types import SimpleNamespace

import pytest

from breadcrumbs.questions.find_loss import LossFinder
from breadcrumbs.questions.reasons import Inquiry, Reason
from breadcrumbs.sql.analysis.prepare import prepare
from breadcrumbs.sql.text import literal, quote
from tests.explain.stage import Stage
from tests.questions.generated import Generated, equal
from tests.questions.test_against_oracles import SEEDS
from tests.tracing.bench import cases

PLAIN = re.compile(r"(\b(k|v|is|not|null|and|or|in|coalesce|\d+)\b|[ (),<>=+%*-])+")


def confirm(project, states, reason):
    plain = reason.predicate and PLAIN.fullmatch(reason.predicate)
    name, key = (reason.dataset or "").removeprefix("src."), (reason.key or {}).get("id")
    if reason.kind == "deleted":
        assert key not in states[-1][name] and any(key in state[name] for state in states)
    elif reason.kind == "never_delivered" and plain:
        assert not any(project.judge(state, f"from {name} where {reason.predicate}") for state in states)
    elif reason.kind == "filtered" and plain and set(reason.values) <= {"k", "v"}:
        row = ", ".join(f"cast({literal(value)} as int) as {column}" for column, value in reason.values.items())
        assert not project.judge({}, f"from (select {row or 1}) where {reason.predicate}", models=False)
    elif reason.kind == "filtered" and reason.step == "delivery":
        assert key in states[-1][name] and any(state[name].get(key) != states[-1][name][key] for state in states)
    else:
        assert reason.kind in ("filtered", "unmatched", "never_delivered")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_row_is_missing_only_where_it_is_and_each_reason_is_confirmed(studio, seed):
    project = Generated(studio, seed)
    states = [project.deliver() for _ in range(3)]
    studio.run()
    for model, where in [
        *(("total", equal("k", k)) for k in (None, *range(7))),
        *(("m1", f"k = 2 and v = {v}") for v in range(3)),
    ]:
        found = studio.missing(model, where)
        assert found.found == bool(project.judge(states[-1], f"from {model} where {where}"))
        assert found.found or found.reasons or found.gaps
        assert all("does not say what input rows" in gap.reason for gap in found.gaps), (found.gaps, project.models)
        for reason in found.reasons:
            confirm(project, states, reason)


class ToTables(LossFinder):
    def _table(self, scan, tests):
        assert not self.inquiry.has_rows(scan, tests)
        return [Reason("never_delivered", None, "", "", scan.table.name)]


@pytest.fixture(scope="module")
def stage():
    return Stage()


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES := cases())
def test_rows_that_a_deletion_takes_from_each_fixture(stage, name):
    query = stage.parse(CASES[name])
    builds, workspace = SimpleNamespace(get=lambda _: None), SimpleNamespace(mask=stage.mask)
    state = SimpleNamespace(warehouse=stage.warehouse, builds=builds, workspace=workspace)
    step, first = prepare(query.output.step), query.output.fields[0]

    def firsts():
        inquiry = Inquiry(SimpleNamespace(state=state))
        return {row[first] for row in inquiry.fetcher.fetch(step, [first])}

    before = firsts()
    for table in query.inputs:
        stage.db.execute(f"begin; delete from {quote(table.name)} where sk < 2")
        try:
            for value in sorted(before - firsts(), key=repr)[:3]:
                inquiry = Inquiry(SimpleNamespace(state=state))
                reasons = ToTables(inquiry, "m").why(step, [value.test("duckdb", first)])
                assert reasons or inquiry.gaps
                assert all(re.search("does not say what input|subquery in the wanted", g.reason) for g in inquiry.gaps)
        finally:
            stage.db.execute("rollback")
