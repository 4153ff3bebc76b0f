"""Builds the models as they stood at another cut, in a schema of their own."""

import datetime as dt
import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.code import OPERATED_ON, PORTABLE, UNPROVEN, Codebase
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.ledger.builds import BUILDS, Record
from breadcrumbs.ledger.closes import sealed_in
from breadcrumbs.ledger.runs import last_run, newest_run, oldest_run
from breadcrumbs.manifest import Node
from breadcrumbs.options import has_contract
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs import observe
from breadcrumbs.runs.execute import account, execute
from breadcrumbs.runs.pandas_frames import build_without_dagster
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.sqltext import Relation, literal
from breadcrumbs.warehouse import Warehouse, connect
from breadcrumbs.warehouse.base import SavedView

log = logging.getLogger(__name__)

CODE_WARNING = "The code of"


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
    inexact: list[str] = field(default_factory=list)  # the models whose rows the cut and the code do not settle


def replay(
    project: ParsedProject, cut: dt.date, schema: str, known_at: dt.datetime | None = None, *, sealed: bool = False
) -> Replay:
    """With today's code, from history as it was known at `known_at`, by default now."""
    _ = project.manifest  # parsed before the warehouse is held
    request = Request(cut=cut, known_at=known_at, scoped=False, schema=schema.lower(), sealed=sealed)
    with connect(project) as warehouse:
        _require_free(project, warehouse, schema.lower())
        readers = _others_views(warehouse, schema.lower())
        empty_schema(warehouse, schema.lower())
    log.info("Replaying %s into the schema %s.", cut, request.schema)
    try:
        _build(project, request)
    finally:
        if readers:
            with connect(project) as warehouse:
                warehouse.restore_missing(readers)
    with connect(project, read_only=True) as warehouse:
        session = Session(project, warehouse, request, writes=False)
        edited, outside = _code_changes(session), list(_outside_the_cut(session))
        warnings = list(dict.fromkeys([*edited.values(), *(warning for _, warning in outside)]))
        inexact = _resting_on(session, [name for name, _ in outside])
        tags = {tag for record in session.builds if record.run_id == request.run_id for tag in record.verified_for}
        built = (request.run_id, schema.lower(), cut, known_at, sorted(tags), account(session))
        return Replay(*built, not warnings, warnings, inexact)


def _build(project: ParsedProject, request: Request) -> None:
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
                with connect(project) as warehouse:
                    build_without_dagster(Session(project, warehouse, request), waiting.pop(node.id))


def _others_views(warehouse: Warehouse, schema: str) -> list[SavedView]:
    """Lists the views that would go with an earlier replay's tables, and are no part of it."""
    own = {r.relation.label: r.relation for r in Builds.read(warehouse) if r.relation.schema.lower() == schema}
    return [view for view in warehouse.views_over(own.values()) if view.relation.label not in own]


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


def _require_free(project: ParsedProject, warehouse: Warehouse, schema: str) -> None:
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,99}", schema):
        raise UsageError(f"'{schema}' will not do as a schema: use letters, digits and _, starting with a letter.")
    if close := sealed_in(warehouse, schema):
        raise UsageError(f"{schema} holds the close '{close.name}', which is sealed.")
    own = {node.relation.schema.lower() for node in project.manifest.nodes.values()} | {warehouse.ledger_schema.lower()}
    occupied = warehouse.names(Relation(schema, "", project.manifest.catalog))
    if schema in own or (occupied and not last_run(warehouse, project.target, schema)):
        raise UsageError(f"The schema {schema} is in use. A replay needs one of its own.")


def _code_changes(session: Session) -> dict[str, str]:
    """By model. It is held against the last build of the current tables by then, or else the first there was."""
    warehouse, request = session.warehouse, session.request
    current = f"target = {literal(session.run.target)} and replay_schema is null"
    when = f"started_at <= {literal(request.known_at)}" if request.known_at else f"cut <= {literal(request.cut)}"
    then = newest_run(warehouse, f"{current} and {when}") or oldest_run(warehouse, current)
    if then is None:
        return {}
    end = f"(select max(seq) from {BUILDS.relation(warehouse)} where run_id = {literal(then.run_id)})"
    earlier, code = Builds.read(warehouse, f"seq <= {end}"), Codebase(session.project, warehouse, session.locations)

    def differs(node: Node) -> bool:
        record, replayed = earlier.get(node.relation), session.record(node)
        if record is None or replayed is None:
            return True
        edit = code.change(node, record)
        return edit is not None and (edit.certain or record.code_hash != replayed.code_hash)

    changed = [node.name for node in session.manifest.built if differs(node)]
    since = f"is not shown to be that of the run {then.run_id} ({then.code_ref}), and may have changed since"
    return dict.fromkeys(changed, f"{CODE_WARNING} {', '.join(changed)} {since}. Today's code was used.")


def _outside_the_cut(session: Session) -> Iterator[tuple[str, str]]:
    """Each source or model whose rows the cut does not settle, and why."""
    for node in session.sources_read():
        validity = node.options.get("history")
        if not has_contract(node) and not validity:
            if why := _why_read_as_now(session, node):
                yield node.name, f"{node.name} is observed and {why}. It was read as it is now."
        elif validity and session.request.known_at and not validity.get("known_from"):
            yield node.name, f"{node.name} does not say when its rows became known. It was read as it is known now."
    unrun = session.project.survey.start_settings != ""
    for node in session.manifest.built:
        record = session.record(node)
        if record and record.keeps_history:
            yield node.name, f"{node.name} ({node.materialized}) holds history of its own. It was built from nothing."
        if record and record.unrepeatable:
            yield node.name, f"{node.name} may differ from run to run: {record.unrepeatable}."
        if record and _reads_its_place(session, node, record):
            yield node.name, f"{node.name} compiles differently in this schema: it may read a table's name or place."
        current = session.builds.get(node.relation)
        if node.id in session.project.survey.hook_targets or (current and current.code.get(UNPROVEN) == OPERATED_ON):
            yield node.name, f"An operation or a hook of the project writes to {node.name}, and was not run."
        if unrun:
            yield node.name, "The on-run-start hooks were not run, and may set or define something that models use."


def _why_read_as_now(session: Session, source: Node) -> str | None:
    """Gives None for an observed source that was read at the version which it had at the instant asked for."""
    warehouse, known_at, record = session.warehouse, session.request.known_at, session.record(source)
    if not warehouse.table_version(source.relation):
        return "has no history to replay"
    if known_at is None:
        return "its versions tell when rows were written, so only --known-at chooses one"
    then = observe.version_known_at(warehouse, source, known_at)
    if isinstance(then, str):
        return then
    was_read = record and record.verified_for == (observe.version_tag(source.name, then),)
    return None if was_read else "could not be read by version"


def _reads_its_place(session: Session, node: Node, replayed: Record) -> bool:
    """Whether the code that built the current table came out as other SQL here, with no data or cut to explain it."""
    current = session.builds.get(node.relation)
    if current is None or not current.finished:
        return False
    if current.code_hash == replayed.code_hash or current.code.get(PORTABLE) == replayed.code.get(PORTABLE):
        return False
    explained = replayed.keeps_history or replayed.unrepeatable or replayed.side_inputs or "cut" in replayed.code
    return not explained and session.code.change(node, current) is None


def _resting_on(session: Session, names: Collection[str]) -> list[str]:
    """The models among the names, and those built from any of them."""
    reached = set(names)
    for node in session.manifest.built:
        reached |= {node.name} if any(read.name in reached for read in session.inputs(node)) else set()
    return [node.name for node in session.manifest.built if node.name in reached]
