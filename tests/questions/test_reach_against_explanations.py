"""A row is reached from a source row exactly when its explanation cites that row."""

import zlib

import pytest

from breadcrumbs.explain import Cell, open_explanation
from breadcrumbs.explain.cell import row_token_sql
from breadcrumbs.questions.reach_rows import Reach
from breadcrumbs.sql.analysis.prepare import prepare, relaxed
from breadcrumbs.sql.steps import Output, to_sql
from breadcrumbs.sql.text import quote
from tests.explain.stage import Stage
from tests.questions.generated import SOURCES, Generated, equal
from tests.questions.test_against_oracles import SEEDS
from tests.tracing.bench import cases

CASES = cases()
NAMES = [name if zlib.crc32(name.encode()) % 12 == 0 else pytest.param(name, marks=pytest.mark.soak) for name in CASES]


@pytest.fixture(scope="module")
def stage():
    return Stage()


def citations(stage, model):
    """By source row, the rows that cite it. An explanation's context does not tell equal rows apart."""
    found = {}
    for choice in stage.row_choices(model):
        with stage.open(model, stage.models[model].columns[-1], **choice) as explanation:
            cells = [cell for role in ("value", "context") for cell in explanation.cells(role, limit=1000)["page"]]
        for cell in cells:
            found.setdefault((cell["dataset"], cell["sk"]), set()).add(choice["row"])
    return found


def check(stage, sql):
    stage.model("m", sql)
    query, cited = stage.models["m"], citations(stage, "m")
    token = row_token_sql(stage.tables["m"].columns, {"email"}, "duckdb")
    stored = {row for (row,) in stage.db.execute(f"select {token} from m").fetchall()}
    for table in query.inputs:
        for (sk,) in stage.db.execute(f"select sk from {quote(table.name)} order by hash(sk) limit 4").fetchall():
            chosen = {table.name: f"(select * from {quote(table.name)} where sk = {sk})"}
            rows = Reach(stage.warehouse, chosen).rows(relaxed(prepare(query.output.step), keep_filters=True))
            text = rows and to_sql(Output(rows, query.output.fields, query.columns), "duckdb")
            reached = stage.db.execute(f"select {token} from ({text})").fetchall() if rows else []
            assert stored & {row for (row,) in reached} == cited.get((table.name, sk), set()), (table.name, sk)


@pytest.mark.parametrize("name", NAMES)
def test_each_source_row_of_each_fixture(stage, name):
    check(stage, CASES[name])


@pytest.mark.parametrize("seed", SEEDS)
def test_through_the_models_of_a_generated_project(studio, seed):
    project, cited = Generated(studio, seed), {}
    state = project.deliver()
    studio.run()
    for (k,) in project.judge(state, "select k from total"):
        with open_explanation(studio.project, studio.warehouse, Cell("total", "total", equal("k", k))) as explanation:
            for cell in (cell for role in ("value", "context") for cell in explanation.cells(role, limit=99)["page"]):
                cited.setdefault((cell["dataset"], cell["key"]["id"]), set()).add(k)
    for name, key in [(source, one) for source in SOURCES for one in list(state[source])[:3]]:
        trail = studio.follow(name, f"id = {key}")
        reached = {row["k"] for one in trail.models if one.record.name == "total" for row in one}
        assert (reached, trail.gaps) == (cited.get((f"src.{name}", key), set()), []), project.models
