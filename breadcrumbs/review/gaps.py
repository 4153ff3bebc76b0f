"""Names what a review could not observe. Each gap is a sentence, and any keeps the verdict from being `same`."""

from collections.abc import Iterator, Mapping

from breadcrumbs.declared.options import may_drift
from breadcrumbs.review.bench import Bench
from breadcrumbs.review.differences import Compared
from breadcrumbs.review.edits import Edit, ProjectCode
from breadcrumbs.review.ground import Ground
from breadcrumbs.review.result import DIFFERENT, SAME
from breadcrumbs.sql.steps.binding.mentions import spelling
from breadcrumbs.state.catalog.code import LEFT_OUT, OVERWRITTEN, PROJECT_HOOKS, SETTINGS
from breadcrumbs.state.ledger.builds import Record

HOOKS_CHANGED = "The on-run-start or on-run-end hooks changed. A review runs none, so what they do was not compared."
NOT_STARTED = "The on-run-start hooks were not run, and may set or define something that the compared models use."


def of_project(before: ProjectCode | None, after: ProjectCode, ground: Ground) -> Iterator[str]:
    """Yields the gaps that hold whatever is built. Without `before`, the earlier side is the code last built."""
    now = after.base.project_hooks
    if before:
        then = {before.base.project_hooks and before.base.project_hooks.stored}
    else:
        edited = [one for one in ground.last_built.values() if "sql" in one.code and not after.base.is_unedited(one)]
        then = {one.code.get(PROJECT_HOOKS) for one in edited if SETTINGS in one.code}
        if any(SETTINGS not in one.code for one in edited):
            yield "An earlier release built this last, and kept too little to tell every edit by. Give --against REF."
    if then - {*(now.forms if now else [None])}:
        yield HOOKS_CHANGED


def of_last_build(ground: Ground, edits: Mapping[str, Edit]) -> Iterator[str]:
    """Yields the gap of a build that failed or took only a part: its edits are on both sides, yet not in all tables."""
    records = (one for name, one in ground.last_built.items() if one.finished or name not in edits)
    if behind := sorted(one.name for one in records if one.kind != "source" and ground.builds.behind(one)):
        yield (
            f"The last build failed at or left out {', '.join(behind)}. What the code built so far will move there "
            "was not compared. Give --against REF."
        )


def of_sources(bench: Bench, edits: Mapping[str, Edit], read: set[str]) -> Iterator[str]:
    """Yields the gaps of the sources, of which the compared models are built from those in `read`."""
    after = bench.plan.after
    for name in filter(after.is_source, after.nodes):
        record = after.tables.get(name) or bench.ground.tables.get(name)
        if name in edits and edits[name].later:
            yield f"The contract of {name} changed. What it does to later deliveries was not compared."
        if name in read and record and record.contract and not record.verified_for:
            yield f"{name} has no delivery loaded, so both sides read no rows of it."


def of_model(bench: Bench, found: Compared, edit: Edit | None, is_reached: bool) -> Iterator[str]:
    """Yields why a model's comparison may miss a difference, or show one that is not the code's."""
    plan, name = bench.plan, found.review.name
    records = [record for side in (plan.before, plan.after) if (record := side.tables.get(name))]
    node, is_same = plan.after.nodes.get(name), found.review.verdict == SAME
    if name in bench.doubts:
        yield (
            f"{name} could not be built as it was, since {bench.doubts[name]}. Its stored table stood in, which may "
            "differ for other reasons than code. Give --against REF."
        )
    if found.blurred:
        yield (
            f"{name}: {', '.join(found.blurred)} moved by half a cent or more, which in so large a floating-point sum "
            "may be only the order of its terms. A decimal type would tell."
        )
    if any(
        _quotes(side.request.schema, side.tables.get(name), bench.known.dialect) for side in (plan.before, plan.after)
    ):
        yield f"{name} has its own schema's name as a text. That is another in a review, so its rows may be too."
    if found.ignored:
        yield f"{name}: {', '.join(found.ignored)} was not compared, since it is made from the clock or chance."
    elif found.review.verdict in (SAME, DIFFERENT):
        views = [read for record in records for read in bench.known.upstream(record) if read.is_view and read.volatile]
        if unsteady := next((one for one in (*records, *views) if one.unrepeatable), None):
            through = "" if unsteady.name == name else f", through {unsteady.name}"
            yield f"{name} may differ from run to run whatever the code{through}: {unsteady.unrepeatable}."
    if unwritten := next((one.code[LEFT_OUT] for one in records if LEFT_OUT in one.code), None):
        yield f"{name} has a statement that writes to {unwritten}. It was not run, so what it does was not compared."
    elif written := [one.name for one in bench.ground.tables.values() if _writer(one.code) == name]:
        yield f"The build of {name} wrote to {', '.join(written)}. What it does there now was not compared."
    if writer := getattr(bench.ground.tables.get(name), "code", {}).get(OVERWRITTEN):
        yield f"{name} is also written to by {writer}, which was left out on both sides."
    if node is None:
        return
    if node.id in plan.after.project.survey.hook_targets:
        yield f"An on-run-start or on-run-end hook writes to {name}. It was left out on both sides."
    if edit and any(parent not in plan.after.project.manifest.nodes for parent in node.parents):
        yield f"{name} calls a function that dbt makes. Both sides called it as it is now."
    if node.kind == "snapshot" and is_same and (edit or is_reached):
        yield f"{name} is a dbt snapshot. Its next build changes nothing, but what it adds later may differ."
    elif node.materialized == "incremental" and len(records) == 2 and not may_drift(node):
        yield f"{name} keeps history on purpose, and was compared as built from nothing."
    elif node.materialized == "incremental" and len(records) == 2 and is_same and edit and edit.later:
        yield f"{name} has the same full refresh, but {edit.reason}. What its incremental runs do was not compared."


def _quotes(schema: str | None, record: Record | None, dialect: str) -> bool:
    """Whether its SQL has the schema's name in a string, as `'{{ this }}'` gives."""
    sql = (record and record.sql) or ""
    return bool(schema and schema in sql and any(schema in word and "'" in word for word in spelling(sql, dialect)))


def _writer(code: Mapping[str, str]) -> str:
    return code.get(OVERWRITTEN, "").removeprefix("the build of ")
