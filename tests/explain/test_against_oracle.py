"""Every cell's source cells equal those of the naive interpreter: as counted, and as the graph leads to them."""

import zlib
from collections import Counter

import pytest

from breadcrumbs.rows import search, selection
from breadcrumbs.sql.text import quote
from tests.explain.stage import Stage, cell_set, whole_graph
from tests.sampling import sample
from tests.tracing.bench import cases
from tests.tracing.generate import generate
from tests.tracing.oracle import Oracle

CASES = cases()
for name in ("columns.struct_built", "groups.ordered_aggregates"):
    del CASES[name]  # the interpreter is coarser than explanation here; see test_explanations.py


@pytest.fixture(scope="module")
def stage():
    return Stage()


def check(stage, model, columns=None):
    query = stage.models[model]
    truth = Oracle(stage.db, {name: q for name, q in stage.models.items() if name != model}).result(query.output)
    for place, column in enumerate(query.columns):
        if columns is not None and column not in columns:
            continue
        found = Counter()
        for choice in stage.row_choices(model):
            with stage.open(model, column, **choice) as explanation:
                cells = explanation.cells(limit=1000)
                assert cells["complete"], explanation.answer()["gaps"]
                assert cells["count"] == len(cells["page"]) == len(cell_set(cells["page"]))
                assert whole_graph(explanation)[1] == cell_set(cells["page"]), (column, choice)
                found[cell_set(cells["page"])] += 1
        assert found == Counter(values[place].cells for values, _, _ in truth), column


@pytest.fixture(autouse=True)
def every_other_test_has_no_small_sets(request, monkeypatch):
    """The fixture tables are tiny, and the ways for large sets need the same proof."""
    if zlib.crc32(request.node.name.encode()) % 2:
        monkeypatch.setattr(selection, "FEW", -1)
        monkeypatch.setattr(search, "MOST_COPIED", 1)


@pytest.mark.parametrize("name", CASES)
def test_last_column_of_each_fixture(stage, name):
    stage.model("m", CASES[name])
    check(stage, "m", stage.models["m"].columns[-1:])


@pytest.mark.parametrize("name", sample(CASES, 4))
def test_every_column_of_each_fixture_also_under_a_later_total(stage, name):
    stage.model("m", CASES[name])
    check(stage, "m")
    counts = ", ".join(f"count({quote(column)}) as c{n}" for n, column in enumerate(stage.models["m"].columns))
    stage.model("total", f"select {counts} from m")
    check(stage, "total")


@pytest.mark.parametrize("seed", [*range(8), *sample(range(8, 120), 4)])
def test_generated_models(seed):
    stage = Stage()
    stage.model("one", generate(seed, 2))
    stage.model("two", generate(seed + 1000, 2).replace("from web", "from one"))
    stage.model("total", "select k, sum(v) as v from (select * from two union all select * from one) group by k")
    check(stage, "two", ["v"])
    check(stage, "total", ["v"])
