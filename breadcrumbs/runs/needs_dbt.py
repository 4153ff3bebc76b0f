"""Chooses the nodes that only dbt can build or test. We do the others, from the SQL that dbt last compiled."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from breadcrumbs.declared.manifest import Node
from breadcrumbs.runs.decide import more_than_its_steps
from breadcrumbs.runs.session import Session
from breadcrumbs.util.secrets import variables_in

log = logging.getLogger(__name__)

Entry = Mapping[str, Any]  # a node or a test, as in manifest.json
# The flags of `dbt build` that only say where the project is, or what to log.
IDLE_FLAGS = ("profile", "project_dir", "target", "log_", "use_colors", "send_anonymous", "debug", "quiet", "threads")


def left_to_dbt(session: Session, nodes: Sequence[Node], tests: Sequence[Entry]) -> set[str] | None:
    """Gives the ids of the nodes that dbt is to take up, with all their tests, or None if it is to do everything."""
    models = [node for node in nodes if node.kind != "source"]
    if reason := _why_all(session, models):
        log.debug("dbt is needed: %s.", reason)
        return None
    left = set()
    for name, reason, ids in _reasons(session, models, tests):
        if reason:
            log.debug("dbt is needed for %s: %s.", name, reason)
            left |= ids
    chosen = {node.id for node in models}
    while True:
        left |= {node.id for node in session.manifest.downstream(left)} & chosen
        # A model's changed rows are known only in the process that built it.
        before = {key for node in models if node.id in left for key in _whose_rows_it_uses(session, node)} & chosen
        if before <= left:
            return left
        left |= before


def why_only_dbt(session: Session) -> str | None:
    """Says why no SQL of the user's may be run over our connection in dbt's place."""
    if not session.warehouse.settings.stands_in_for_dbt(session.project):
        return "only dbt connects as the target says"
    flag = next((name for name in session.project.profile.flags_set if not name.startswith(IDLE_FLAGS)), None)
    return flag and f"the environment sets dbt's flag {flag}"


def _why_all(session: Session, models: Sequence[Node]) -> str | None:
    project, request = session.project, session.request
    if request.schema or not request.scoped:
        return "every row was asked for"
    if reason := why_only_dbt(session):
        return reason
    if any(entry["resource_type"] == "operation" for entry in session.manifest.data["nodes"].values()):
        return "the project has on-run-start or on-run-end hooks"
    # What such a model writes to may be read by any other, so they must be built in dbt's own order.
    for node in models:
        old, compiled = session.record(node), project.survey.compiled.get(node.id)
        if not (old and old.finished and session.code.is_unedited(old)) or session.code.change(node, old):
            return f"the code of {node.name} is not known to be what last built it"
        if old.unrepeatable and (more_than_its_steps(node, old) or not (compiled and compiled.sql)):
            return f"{node.name} runs more than a query, and is volatile"
    return None


def _reasons(
    session: Session, models: Sequence[Node], tests: Sequence[Entry]
) -> Iterator[tuple[str, str | None, set[str]]]:
    """Yields each one's name, why it needs dbt, and the ids of the nodes that then do."""
    for node in models:
        yield node.name, _model_needs_dbt(session, node), {node.id}
    for test in tests:
        yield test["name"], _test_needs_dbt(session, test), tested_by(session, test)


def tested_by(session: Session, test: Entry) -> set[str]:
    """Gives the ids of the tables and views that a test reads."""
    return {node.id for node in session.manifest.stored(test["depends_on"]["nodes"])}


def _whose_rows_it_uses(session: Session, node: Node) -> set[str]:
    """Gives the ids of the inputs whose changed rows may let it be patched, or be checked for drift."""
    old = session.record(node)
    if old is None or old.is_view or (more_than_its_steps(node, old) and old.materialized != "incremental"):
        return set()
    return {read.id for one in session.builds.upstream(old) if (read := session.locations.node_of(one.key))}


def _model_needs_dbt(session: Session, node: Node) -> str | None:
    old, compiled = session.record(node), session.project.survey.compiled.get(node.id)
    if not (old and compiled and compiled.sql) or old.side_inputs or old.unrepeatable:
        return "it takes a run to compile, or is volatile"
    if variables_in(old.sql):
        return "its stored SQL lacks a value from the environment"
    if any(parent not in session.manifest.nodes for parent in node.parents):
        return "it calls a function that dbt makes"
    return session.code.plain.why_not(node.entry)


def _test_needs_dbt(session: Session, test: Entry) -> str | None:
    compiled, locations = session.project.survey.compiled.get(test["unique_id"]), session.locations
    if not (compiled and compiled.text and session.project.survey.fingerprint):
        return "its SQL is not kept"
    reads = session.manifest.stored(test["depends_on"]["nodes"])
    if any(locations.of(node) != locations.in_main(node) for node in reads):
        return "its SQL names the main target's source"
    return session.code.plain.why_not(test)
