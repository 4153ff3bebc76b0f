"""Runs a review from its start to its result."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from breadcrumbs.audit.schemas import REVIEW_SIDES, scratch_schemas
from breadcrumbs.declared.survey import fresh_survey
from breadcrumbs.engines import require_engine, sole_builder
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.review.checkout import checked_out
from breadcrumbs.review.result import WORKING, Review


def review(
    project: ParsedProject, *, against: str | None = None, on: str | None = None, show_pii: bool = False
) -> Review:
    """Compares the working tree's code with that at a git ref, by default with the code last built.

    Both read the data of the last build or, with `on`, of that close. Only two scratch schemas are written to.
    """
    require_engine(project)
    with project.lock("review"), ExitStack() as held:
        earlier = None if against is None else held.enter_context(checked_out(project, against))
        sides = {WORKING: project} | ({earlier.label: earlier} if earlier else {})
        with ThreadPoolExecutor() as pool:  # dbt's parse is most of a small review, so all else goes on beside it
            parsing = [pool.submit(_parse, label, side) for label, side in sides.items()]
            from breadcrumbs.review.findings import find
            from breadcrumbs.sql.steps import parse

            parse("select 1", project.adapter, lambda _: None)  # loads the parser
            held.enter_context(sole_builder(project))
            with project.lock("dbt"):  # the dbt of a review that was killed may still be at work
                schemas = held.enter_context(scratch_schemas(project, REVIEW_SIDES))
            for one in parsing:
                one.result()
        return find(project, earlier, on, schemas, show_pii=show_pii)


def _parse(label: str, project: ParsedProject) -> None:
    try:
        project.survey = vars(project).get("survey") or fresh_survey(project)
    except BreadcrumbsError as error:
        raise type(error)(f"{label} does not compile, so nothing was compared. {error}") from None
