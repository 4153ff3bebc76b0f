"""Building the models as they stood at another cut, in a schema of their own."""

import datetime as dt
import logging
import re
from dataclasses import dataclass

from breadcrumbs.build.execute import account, execute
from breadcrumbs.build.frames import build_without_dagster
from breadcrumbs.build.options import has_contract
from breadcrumbs.build.places import place
from breadcrumbs.build.request import Request
from breadcrumbs.build.session import Session
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.ledger.builds import BUILDS, Builds
from breadcrumbs.ledger.closes import sealed_in
from breadcrumbs.ledger.runs import last_run, newest_run
from breadcrumbs.manifest import Node
from breadcrumbs.project import Project
from breadcrumbs.sqltext import Relation, literal
from breadcrumbs.warehouse import Warehouse

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    run_id: str
    schema: str
    cut: dt.date
    known_at: dt.datetime | None
    tags: list[str]
    models: list[dict[str, object]]
    exact: bool
    warnings: list[str]  # each a reason why it is not exact


def replay(
    project: Project, cut: dt.date, schema: str, known_at: dt.datetime | None = None, *, sealed: bool = False
) -> Replay:
    """With today's code, from history as it was known at `known_at`, by default now."""
    request = Request(cut=cut, known_at=known_at, scoped=False, schema=schema.lower(), sealed=sealed)
    with project.warehouse() as warehouse:
        _require_free(project, warehouse, schema.lower())
        empty_schema(warehouse, schema.lower())
    log.info("Replaying %s into the schema %s.", cut, request.schema)
    waiting = {node.id: node for node in (*project.manifest.sources, *project.manifest.built)}
    while waiting:
        # dbt builds all that needs no pandas asset which is still to come.
        pandas = [node for node in waiting.values() if node.kind == "python"]
        later = {node.id for node in project.manifest.downstream(node.id for node in pandas)}
        if error := execute(project, request, waiting.keys() - later).error:
            raise BreadcrumbsError(f"The replay failed:\n{error}")
        waiting = {key: node for key, node in waiting.items() if key in later}
        for node in pandas:
            if not any(read.id in waiting for read in project.manifest.inputs(node)):
                with project.warehouse() as warehouse:
                    build_without_dagster(Session(project, warehouse, request), waiting.pop(node.id))
    with project.warehouse(read_only=True) as warehouse:
        session = Session(project, warehouse, request, writes=False)
        warnings = [*_code_changes(session), *_without_history(session)]
        tags = {tag for record in session.builds if record.run_id == request.run_id for tag in record.verified_for}
        return Replay(
            request.run_id, schema.lower(), cut, known_at, sorted(tags), account(session), not warnings, warnings
        )


def empty_schema(warehouse: Warehouse, schema: str) -> None:
    """Drops what an earlier replay left, so that an incremental model starts from nothing."""
    for record in Builds.read(warehouse):
        if record.relation.schema.lower() == schema and warehouse.exists(record.relation):
            is_view = record.is_view or record.kind == "source"
            kinds = ("view", "table") if is_view else ("table", "view")
            try:
                warehouse.execute(f"drop {kinds[0]} {record.relation}")
            except BreadcrumbsError:  # a close that failed before its seal stores what a replay only shows
                warehouse.execute(f"drop {kinds[1]} {record.relation}")


def _require_free(project: Project, warehouse: Warehouse, schema: str) -> None:
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,99}", schema):
        raise UsageError(f"'{schema}' will not do as a schema: use letters, digits and _, starting with a letter.")
    if close := sealed_in(warehouse, schema):
        raise UsageError(f"{schema} holds the close '{close.name}', which is sealed.")
    own = {node.relation.schema.lower() for node in project.manifest.nodes.values()} | {warehouse.ledger_schema.lower()}
    occupied = warehouse.names(Relation(schema, "", project.manifest.catalog))
    if schema in own or (occupied and not last_run(warehouse, project.target, schema)):
        raise UsageError(f"The schema {schema} is in use. A replay needs one of its own.")


def _code_changes(session: Session) -> list[str]:
    """Against the last build of the current tables by then, or else the last one at that cut."""
    warehouse, request = session.warehouse, session.request
    current = f"target = {literal(session.run.target)} and replay_schema is null"
    when = f"started_at <= {literal(request.known_at)}" if request.known_at else f"cut <= {literal(request.cut)}"
    then = newest_run(warehouse, f"{current} and {when}")
    if then is None:
        return []
    end = f"(select max(seq) from {BUILDS.relation(warehouse)} where run_id = {literal(then.run_id)})"
    earlier = Builds.read(warehouse, f"seq <= {end}")

    def differs(node: Node) -> bool:
        record = earlier.get(place(session.project, node))
        return record is None or record.code_hash.partition("@")[0] != session.code.of(node).hash.partition("@")[0]

    changed = ", ".join(node.name for node in session.manifest.built if differs(node))
    said = f"The code of {changed} has changed since the run {then.run_id} ({then.code_ref}). Today's code was used."
    return [said] if changed else []


def _without_history(session: Session) -> list[str]:
    warnings = []
    for node in session.manifest.sources:
        validity = node.options.get("history")
        if not has_contract(node) and not validity:
            warnings.append(f"{node.name} is observed and has no history to replay. It was read as it is now.")
        elif validity and session.request.known_at and not validity.get("known_from"):
            warnings.append(f"{node.name} does not say when its rows became known. It was read as it is known now.")
    for node in session.manifest.built:
        record = session.record(node)
        if record and record.keeps_history:
            warnings.append(f"{node.name} ({node.materialized}) holds history of its own. It was built from nothing.")
        elif record and record.volatile:
            warnings.append(f"{node.name} may differ from run to run: {record.volatile}.")
        elif node.config.get("pre-hook") or node.config.get("post-hook"):
            warnings.append(f"{node.name} has hooks. Only those that change `this` and nothing else were run.")
    return warnings
