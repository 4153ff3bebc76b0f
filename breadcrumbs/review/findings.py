"""Finds the edits between two parsed projects, has what they reach compared, and gathers the result."""

from collections.abc import Iterable
from dataclasses import dataclass

from breadcrumbs.engines import connect
from breadcrumbs.errors import UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.review import data_tests, gaps, readers
from breadcrumbs.review.bench import Bench
from breadcrumbs.review.checkout import Checkout
from breadcrumbs.review.edits import Edit, ProjectCode
from breadcrumbs.review.ground import read_ground
from breadcrumbs.review.masks import Masks
from breadcrumbs.review.plan import Plan
from breadcrumbs.review.result import SAME, WORKING, Review
from breadcrumbs.review.sides import edits_between, edits_since_last_build, side_last_built, side_of
from breadcrumbs.review.walk import Walk
from breadcrumbs.runs.request import Request
from breadcrumbs.util.results import Rows


@dataclass(frozen=True)
class _Judged:
    """What is known of a change before anything is built."""

    plan: Plan
    edits: dict[str, Edit]
    edited_tests: set[str]
    gaps: list[str]


def find(
    project: ParsedProject, earlier: Checkout | None, on: str | None, schemas: list[str], *, show_pii: bool
) -> Review:
    """Compares the working tree with a checkout or, without one, with the code last built."""
    judged = _judge(project, earlier, on, schemas)
    with Bench(judged.plan) as bench:
        return _compare(bench, judged, earlier, Masks(bench, is_on=not show_pii))


def _judge(project: ParsedProject, earlier: Checkout | None, on: str | None, schemas: list[str]) -> _Judged:
    with connect(project, read_only=True) as warehouse:
        ground, code = read_ground(project, warehouse, on), ProjectCode(project, warehouse)
        requests = [Request(cut=ground.cut, scoped=False, schema=schema, trial=True) for schema in schemas]
        after = side_of(WORKING, code, ground, requests[1])
        old = None
        if earlier:
            old = ProjectCode(earlier, warehouse)
            edits, tests = edits_between(old, code, ground), data_tests.edited_between(old, code)
            before = side_of(earlier.label, old, ground, requests[0])
        elif any(record.kind != "source" for record in ground.last_built.values()):
            edits, tests = edits_since_last_build(code, ground), data_tests.edited_since_last_build(code, ground)
            before = side_last_built(after, ground, edits, requests[0])
        else:
            raise UsageError(f"Nothing is built on {project.target} yet. Run `breadcrumbs run`, or give --against REF.")
        doubts = [
            *(earlier.gaps if earlier else gaps.of_last_build(ground, edits)),
            *gaps.of_project(old, code, ground),
        ]
    return _Judged(Plan(ground, before, after), edits, tests, doubts)


def _compare(bench: Bench, judged: _Judged, earlier: Checkout | None, masks: Masks) -> Review:
    plan, walk = judged.plan, Walk(bench, judged.edits, masks)
    walk.run()
    built = list(bench.built)
    tests = data_tests.newly_failing(bench, walk.changes, judged.edited_tests)
    models = sorted(walk.models.values(), key=lambda model: not model.edited)
    sources = _sources_of(plan, plan.apart)
    doubts = [*judged.gaps, *gaps.of_sources(bench, judged.edits, sources), *walk.gaps]
    if built and any(side.project.survey.start_settings for side in (plan.before, plan.after)):
        doubts.append(gaps.NOT_STARTED)
    reached, unobserved = readers.reach(plan, models)
    doubts += unobserved
    records = (plan.table(plan.after, name) or plan.ground.tables.get(name) for name in sources)
    found = Review(
        same=not doubts and all(model.verdict == SAME for model in models),
        against=earlier.ref if earlier else None,
        commit=earlier.commit if earlier else None,
        on=plan.ground.close,
        cut=plan.ground.cut,
        tags=sorted({tag for record in records if record for tag in record.verified_for}),
        models=Rows(map(masks.model, models)),
        tests=Rows(tests),
        reports=reached.reports,
        consumers=Rows(one for one in reached.notices if one.role == "consumer"),
        owners=Rows(one for one in reached.notices if one.role == "owner"),
        gaps=list(dict.fromkeys(doubts)),
        built=built,
    )
    return masks.without_names(found) if models else found


def _sources_of(plan: Plan, names: Iterable[str]) -> set[str]:
    side, found = plan.after, set(names)
    for name in reversed(side.inputs):
        found.update(side.inputs[name] if name in found else ())
    return {name for name in found if name in side.nodes and side.is_source(name)}
