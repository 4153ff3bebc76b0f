"""Builds the models as they stood at another cut, in a schema of their own."""

import datetime as dt
import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from breadcrumbs.audit.past import Past, find_past
from breadcrumbs.audit.schemas import empty_schema, others_views, require_free
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import is_in_place
from breadcrumbs.engines import connect, sole_builder
from breadcrumbs.errors import BreadcrumbsError, BusyError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.nodes.copies import copy_rows, record_copy, rest_on_inputs
from breadcrumbs.runs.release import Scope, bring_up_to_date
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.text import literal
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import OPERATED_ON, PORTABLE, UNPROVEN, Codebase
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.runs import newest_run, oldest_run
from breadcrumbs.util.results import Result, Rows

log = logging.getLogger(__name__)

CODE_WARNING = "The code of"


@dataclass(frozen=True)
class Replay(Result):
    """A finished replay: its schema, its snapshots, and whether it is exact."""

    run_id: str
    schema: str
    cut: dt.date
    known_at: dt.datetime | None
    tags: list[str]
    models: Rows[dict[str, object]]
    exact: bool
    warnings: list[str]  # each a reason why it is not exact
    inexact: list[str] = field(default_factory=list)  # the models whose rows the cut and the code do not settle
    edited: list[str] = field(default_factory=list)  # the models whose code may not be what it was then
    as_now: list[str] = field(default_factory=list)


def replay(
    project: ParsedProject,
    cut: dt.date,
    schema: str,
    known_at: dt.datetime | None = None,
    *,
    as_now: Collection[str] = (),
    sealed: bool = False,
    past: Past | None = None,
) -> Replay:
    """Builds a cut with today's code, from history as it was known at `known_at`, by default now.

    `past` says what to take from the ledger. By default that is the cut's, and a cut without one is refused.
    """
    _ = project.manifest  # parsed before the warehouse is held
    request = Request(cut=cut, known_at=known_at, scoped=False, schema=schema.lower(), sealed=sealed)
    with connect(project, read_only=True) as warehouse:
        require_free(project, warehouse, schema.lower())
    past = past or find_past(project, request, as_now)
    with connect(project) as warehouse:
        readers = others_views(warehouse, schema.lower())
        empty_schema(warehouse, schema.lower())
    log.info("Replaying %s into the schema %s.", cut, request.schema)
    try:
        _build(project, request, past)
    finally:
        if readers:
            with connect(project) as warehouse:
                warehouse.dependents.restore_missing(readers)
    with connect(project, read_only=True) as warehouse:
        session = Session(project, warehouse, request, writes=False)
        edited, outside = _code_changes(session), list(_outside_the_cut(session, past))
        warnings = list(dict.fromkeys([*edited.values(), *(warning for _, warning in outside)]))
        inexact = _resting_on(session, [name for name, _ in outside])
        own = (record for record in session.builds if record.run_id == request.run_id)
        tags = {
            tag
            for record in own
            if record.name not in past.as_now or record.kind == "source"
            for tag in record.verified_for
        }
        built = (request.run_id, schema.lower(), cut, known_at, sorted(tags), Rows(session.account()))
        return Replay(*built, not warnings, warnings, inexact, list(edited), past.as_now)


def _build(project: ParsedProject, request: Request, past: Past) -> None:
    manifest = project.manifest
    with sole_builder(project), connect(project) as warehouse:
        copied = _take_from_the_past(Session(project, warehouse, request), past)
    rest = [node.id for node in manifest.built if node not in copied]
    if rest and (error := bring_up_to_date(project, request, Scope(chosen=rest)).error):
        raise BreadcrumbsError(f"The replay failed:\n{error}")
    with connect(project) as warehouse:
        rest_on_inputs(Session(project, warehouse, request), copied)


def _take_from_the_past(session: Session, past: Past) -> list[Node]:
    """Fills the replay with its sources, and with the models that are not built. Returns those models."""
    manifest, current = session.manifest, Builds(session.builds.dialect, session.builds.records)
    copied = [node for node in manifest.built if node.id in past.models]
    for node in list(copied):
        origin = past.models[node.id]
        if not origin.history and current.records[origin.key].generation != origin.generation:
            raise BusyError(f"A run has built {node.name} again meanwhile. Try once more.")
        copy_rows(session, node, origin)
        # A view has just read its sources as they are. If those have moved on, dbt builds it from their captures.
        if origin.is_view and any(map(session.sources.has_moved, current.upstream(origin))):
            session.warehouse.execute(f"drop table {session.relation(node)}")
            copied.remove(node)
        else:
            record_copy(session, node, origin, current)
        session.save()
    session.sources.then = past.sources
    for node in (node for node in manifest.sources if node.id not in past.left_out):
        record, then = session.sources.ensure(node), past.sources.get(node.id)
        session.save()
        if then and record.verified_for != then.verified_for:
            raise BusyError(f"{node.name} has changed meanwhile. Try once more.")
    return copied


def _code_changes(session: Session) -> dict[str, str]:
    """Words, by model, how its code differs from that of the last build by then, or else of the first there was."""
    warehouse, request = session.warehouse, session.request
    current = f"target = {literal(session.run.target)} and replay_schema is null"
    when = f"cut <= {literal(request.cut)}" + (
        f" and started_at <= {literal(request.known_at)}" if request.known_at else ""
    )
    by_then = request.known_at and newest_run(warehouse, f"{current} and started_at <= {literal(request.known_at)}")
    # A later run read a source that is updated in place as it was then, whatever cut it was given.
    in_time = f"started_at <= {literal(dt.datetime.combine(request.cut, dt.time.max))}"
    is_by_clock = any(map(is_in_place, session.sources_read()))
    then = newest_run(warehouse, f"{current} and {when} and {in_time}") if is_by_clock else None
    then = then or newest_run(warehouse, f"{current} and {when}") or by_then or oldest_run(warehouse, current)
    if then is None:
        return {}
    earlier, code = Builds.after_run(warehouse, then.run_id), Codebase(session.project, warehouse, session.locations)

    def differs(node: Node) -> bool:
        record, replayed = earlier.get(node.relation), session.record(node)
        if record is None or replayed is None:
            return True
        edit = None if replayed.copy_of and UNPROVEN in record.code else code.change(node, record)
        if edit is None or edit.certain:
            return edit is not None
        if not replayed.keeps_history:
            return record.code_hash != replayed.code_hash
        # Its SQL differs from run to run, and that of its full refresh does not.
        now = session.builds.get(node.relation)
        is_known = now and now.refresh_sql and code.change(node, now) is None
        return not (now and is_known and now.refresh_sql == record.refresh_sql)

    edited = [node for node in session.manifest.built if differs(node)]
    changed = [node.name for node in edited]
    copied = [node.name for node in edited if (record := session.record(node)) and record.copy_of]
    but = f", but {', '.join(copied)} entered with the rows that were kept" if copied else ""
    since = f"is not shown to be that of the run {then.run_id} ({then.code_ref}), and may have changed since"
    return dict.fromkeys(changed, f"{CODE_WARNING} {', '.join(changed)} {since}. Today's code was used{but}.")


def _outside_the_cut(session: Session, past: Past) -> Iterator[tuple[str, str]]:
    """Each source or model whose rows the cut does not settle, and why."""
    yield from ((name, f"{name} was read as it is now, and not as it stood at the cut.") for name in past.as_now)
    for node in session.sources_read():
        validity = node.options.get("history")
        if validity and session.request.known_at and not validity.get("known_from"):
            yield node.name, f"{node.name} does not say when its rows became known. It was read as it is known now."
    unrun = session.project.survey.start_settings != ""
    for node in session.manifest.built:
        record = session.record(node)
        if record and record.copy_of:
            if behind := session.builds.behind(record):
                yield node.name, f"{node.name} is not shown to be what its inputs give: {behind}."
            continue
        if record and record.unrepeatable:
            yield node.name, f"{node.name} may differ from run to run: {record.unrepeatable}."
        if record and _reads_its_place(session, node, record):
            yield node.name, f"{node.name} compiles differently in this schema: it may read a table's name or place."
        current = session.builds.get(node.relation)
        if node.id in session.project.survey.hook_targets or (current and current.code.get(UNPROVEN) == OPERATED_ON):
            yield node.name, f"An operation or a hook of the project writes to {node.name}, and was not run."
        if unrun:
            yield node.name, "The on-run-start hooks were not run, and may set or define something that models use."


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
