"""Runs a review from its start to its result."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from breadcrumbs.audit.schemas import REVIEW_SIDES, scratch_schema
from breadcrumbs.engines import connect, require_engine, sole_builder
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.review import data_tests, gaps, readers
from breadcrumbs.review.bench import Bench
from breadcrumbs.review.checkout import Checkout, checked_out
from breadcrumbs.review.edits import Edit, ProjectCode
from breadcrumbs.review.ground import read_ground
from breadcrumbs.review.masks import Masks
from breadcrumbs.review.plan import Plan
from breadcrumbs.review.result import SAME, Review
from breadcrumbs.review.sides import edits_between, edits_since_last_build, side_last_built, side_of
from breadcrumbs.review.walk import Walk
from breadcrumbs.runs.request import Request
from breadcrumbs.util.results import Rows

WORKING = "The working tree's code"


@dataclass(frozen=True)
class _Judged:
    """What is known of a change before anything is built."""

    plan: Plan
    edits: dict[str, Edit]
    edited_tests: set[str]
    gaps: list[str]


def review(
    project: ParsedProject, *, against: str | None = None, on: str | None = None, show_pii: bool = False
) -> Review:
    """Compares the working tree's code with that at a git ref, by default with the code last built.

    Both read the data of the last build or, with `on`, of that close. Only two scratch schemas are written to.
    """
    require_engine(project)
    with project.lock("review"), ExitStack() as held:
        earlier = None if against is None else held.enter_context(checked_out(project, against))
        _parse({WORKING: project} | ({f"The code at {against}": earlier} if earlier else {}))
        held.enter_context(sole_builder(project))
        with project.lock("dbt"):  # the dbt of a review that was killed may still be at work
            schemas = [held.enter_context(scratch_schema(project, purpose)) for purpose in REVIEW_SIDES]
        judged = _judge(project, earlier, against, on, schemas)
        with Bench(judged.plan) as bench:
            return _compare(bench, judged, against, Masks(bench, is_on=not show_pii))


def _parse(projects: dict[str, ParsedProject]) -> None:
    def parse(label: str) -> None:
        try:
            _ = projects[label].manifest
        except BreadcrumbsError as error:
            raise type(error)(f"{label} does not compile, so nothing was compared. {error}") from None

    first, *others = projects
    with ThreadPoolExecutor() as pool:
        parsing = [pool.submit(parse, label) for label in others]
        parse(first)
        for one in parsing:
            one.result()


def _judge(
    project: ParsedProject, earlier: Checkout | None, against: str | None, on: str | None, schemas: list[str]
) -> _Judged:
    with connect(project, read_only=True) as warehouse:
        ground, code = read_ground(project, warehouse, on), ProjectCode(project, warehouse)
        requests = [Request(cut=ground.cut, scoped=False, schema=schema, trial=True) for schema in schemas]
        after = side_of(WORKING, code, ground, requests[1])
        old = ProjectCode(earlier, warehouse) if earlier else None
        if old:
            edits, tests = edits_between(old, code, ground), data_tests.edited_between(old, code)
            before = side_of(f"The code at {against}", old, ground, requests[0])
        elif any(record.kind != "source" for record in ground.last_built.values()):
            edits, tests = edits_since_last_build(code, ground), data_tests.edited_since_last_build(code, ground)
            before = side_last_built(after, ground, edits, requests[0])
        else:
            raise UsageError(f"Nothing is built on {project.target} yet. Run `breadcrumbs run`, or give --against REF.")
        doubts = [*(earlier.gaps if earlier else ()), *gaps.of_project(old, code, ground)]
    return _Judged(Plan(ground, before, after), edits, tests, doubts)


def _compare(bench: Bench, judged: _Judged, against: str | None, masks: Masks) -> Review:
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
        against=against,
        commit=getattr(plan.before.project, "commit", None),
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
