"""Tests the auditor's questions on the engine, over one dataset and two models that are built without dbt."""

from decimal import Decimal

from breadcrumbs.conformance.expect import expect
from breadcrumbs.conformance.sandbox import LENIENT, Sandbox, day
from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.declared.survey import Compiled, Survey
from breadcrumbs.explain import Cell, open_explanation, open_workspace
from breadcrumbs.questions.follow import follow
from breadcrumbs.questions.sides import find_side
from breadcrumbs.questions.why_changed import why_changed
from breadcrumbs.questions.why_missing import why_missing
from breadcrumbs.runs.nodes.rebuild import Builder
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.util.digests import hashed

COLUMNS = {"k": "int", "zone": "string", "amount": "decimal(9,2)"}
FIRST = "k,zone,amount\n1,north,10.00\n2,north,20.00\n3,south,5.00\n4,north,-1.00\n7,north,1.00"
SECOND = (
    "k,zone,amount\n1,north,12.50\n2,north,20.00\n3,north,5.00\n4,north,-2.00\n5,north,much\nseven,north,1.00\n8,west"
)
# Each reads the one before it, and the first reads the dataset.
MODELS = {
    "sold": "select k, zone, amount from {} where amount > 0",
    "zoned": "select zone, sum(amount) as total from {} group by zone",
}
MISSING = {
    "k = 1": [],
    "k = 4": ["filtered"],
    "k = 5": ["quarantined"],
    "k = 6": ["never_delivered"],
    "zone = 'west'": ["quarantined"],
}
NORTH = "zone = 'north'"


def a_cell_is_explained_changed_followed_and_missed(box: Sandbox) -> None:
    box.declare(COLUMNS, **LENIENT)
    sold, zoned = _add_models(box)
    box.load(1, FIRST)
    first_run = _run(box)
    box.load(2, SECOND)
    _run(box)

    with open_explanation(box.project, box.warehouse, Cell(zoned, "total", NORTH)) as explanation:
        answer = explanation.answer()
    lines = sorted(cell["line"] for cell in answer["source_cells"]["page"])
    expect("the explanation", (answer["complete"], lines), (True, [2, 3, 4]))

    workspace = open_workspace(box.project, box.warehouse)
    now = find_side(workspace)
    change = why_changed(find_side(workspace, first_run), now, zoned, "total", NORTH)
    expect("the change", (change.before, change.after, change.gaps), (Decimal(31), Decimal("37.5"), []))
    causes = [(cause.key, cause.column, cause.line) for cause in change.causes.page(0, 10)]
    expect("its causes", causes, [({"k": 1}, "amount", 2), ({"k": 3}, "zone", 4), ({"k": 7}, None, 7)])
    expect("its bridge", [line.amount for line in change.bridge], [Decimal("6.5")])

    trail = follow(now, box.dataset, "k = 3")
    reached = [(model.record.name, model.count) for model in trail.models]
    expect("where a row went", (reached, trail.gaps), ([(sold, 1), (zoned, 1)], []))

    for where, kinds in MISSING.items():
        missing = why_missing(now, sold, where)
        expect(f"why {where} is missing", [reason.kind for reason in missing.reasons], kinds)
        expect("whether that is complete", missing.complete, kinds != ["never_delivered"])  # one key is unreadable


def _add_models(box: Sandbox) -> list[str]:
    project, nodes = box.project, {}
    [source] = project.manifest.sources
    project.survey, parent, read = Survey(start_settings=""), source.id, source.relation
    for suffix, template in MODELS.items():
        name, sql = f"{box.table}_{suffix}", template.format(box.warehouse.name(read))
        nodes[name] = {
            "unique_id": name,
            "resource_type": "model",
            "name": name,
            "alias": name,
            "schema": box.schema,
            "database": None,
            "raw_code": sql,
            "language": "sql",
            "depends_on": {"nodes": [parent]},
            "config": {"materialized": "table"},
        }
        project.survey.compiled[name] = Compiled(hashed(project.key, sql).forms)
        parent, read = name, source.relation.suffixed(f"_{suffix}")
    project.manifest = Manifest({"nodes": nodes, "sources": {source.id: source.entry}, "macros": {}})
    return list(nodes)


def _run(box: Sandbox) -> str:
    session = Session(box.project, box.warehouse, Request(cut=day(999), scoped=True))
    builder = Builder(session)
    for node in box.project.manifest.built:
        work = builder.begin(node, node.entry["raw_code"])
        if not work.record.finished:
            builder.materialize(work)
            builder.finish(work)
    session.settle_all()
    return session.run.run_id


CASES = (a_cell_is_explained_changed_followed_and_missed,)
