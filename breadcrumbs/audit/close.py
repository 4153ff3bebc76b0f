"""Closes a period: seals what is reported now, or a replay of an earlier cut, with the verdicts of dbt's tests."""

import datetime as dt
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from breadcrumbs import deliveries
from breadcrumbs.audit.drift import Drift, drifting, find_drift
from breadcrumbs.audit.past import Past, find_past
from breadcrumbs.audit.replay import CODE_WARNING, Replay, replay
from breadcrumbs.audit.reports import reported
from breadcrumbs.audit.schemas import empty_schema, require_free
from breadcrumbs.audit.verdicts import require_passed, run_tests, tests_named
from breadcrumbs.declared.manifest import Manifest, unknown
from breadcrumbs.declared.options import is_in_place, source_options
from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.lineage.publish import publish
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.rows.recorded import noted_as_sealed
from breadcrumbs.runs.capture import capture_all, missed_changes
from breadcrumbs.runs.compare.drift import COUNTS
from breadcrumbs.runs.events import Outcome
from breadcrumbs.runs.release import bring_up_to_date
from breadcrumbs.runs.request import Request
from breadcrumbs.sql.text import Relation
from breadcrumbs.state import history
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.sealed_checksums import table_checksum, table_fault
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.contract import Contract, contracts
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import (
    REPLAYED,
    REPORTED,
    Close,
    chains,
    record_close,
    restated_by,
    seal_faults,
    sealed_in,
)
from breadcrumbs.state.ledger.journal import Journal
from breadcrumbs.state.ledger.runs import find_run
from breadcrumbs.util import clock
from breadcrumbs.util.secrets import concealed


def schema_of(name: str) -> str:
    return "close_" + re.sub(r"[^a-z0-9]+", "_", name.lower())


@dataclass(frozen=True)
class CloseOrder:
    """What a close is asked to seal: without a cut, what is reported now."""

    name: str
    who: str
    why: str = ""
    cut: dt.date | None = None
    known_at: dt.datetime | None = None
    as_now: Sequence[str] = ()
    waive: Sequence[str] = ()  # dbt tests, by name
    strict: bool = False  # refuses a close that is not exact
    restates: str | None = None  # the close that it supersedes


def close(project: ParsedProject, order: CloseOrder) -> Close:
    if order.cut is None and (order.known_at or order.as_now):
        raise UsageError("--known-at and --as-now need --cut. Without one, a close seals what is reported now.")
    schema, waived = schema_of(order.name), tests_named(project.manifest, order.waive)
    with project.lock(f"close-{schema}"[:100]):
        with connect(project, read_only=True) as warehouse:
            if taken := sealed_in(warehouse, schema):
                raise BreadcrumbsError(f"The close '{taken.name}' is sealed already. Restate it under another name.")
            require_free(project, warehouse, schema)
            order = replace(order, restates=order.restates and _to_restate(warehouse, order.restates))
        request = Request(cut=order.cut or clock.today(), known_at=order.known_at, in_full=True, waived=waived)
        if order.cut:
            past, missed = _as_it_stood(project, request, order.as_now)
        else:
            past, missed = _as_reported(project, request)
        _require_whole_tables(project, past)
        try:
            replayed = replay(project, request.cut, schema, request.known_at, sealed=True, past=past)
            return _seal(project, order, replayed, past, waived, missed)
        except BreadcrumbsError:
            with connect(project) as warehouse:
                empty_schema(warehouse, schema)
            raise


def chain_named(warehouse: Warehouse, name: str) -> list[Close]:
    """Gives the entries of the close with this name or schema."""
    known = chains(warehouse).values()
    if chain := next((chain for chain in known if name in (chain[0].name, chain[0].schema)), None):
        return chain
    raise unknown("close", name, {chain[0].name for chain in known})


def _to_restate(warehouse: Warehouse, name: str) -> str:
    name = chain_named(warehouse, name)[0].name
    if later := restated_by(warehouse, name):
        raise BreadcrumbsError(f"The close '{name}' is restated already, by '{later}'. Restate that one.")
    return name


def _as_it_stood(project: ParsedProject, request: Request, as_now: Sequence[str]) -> tuple[Past, list[str]]:
    _require_deliveries(project, request)
    capture_all(project, request)
    with connect(project, read_only=True) as warehouse:
        missed = missed_changes(warehouse, request.run_id)
    return find_past(project, Request(cut=request.cut, known_at=request.known_at, schema=schema_of("")), as_now), missed


def _as_reported(project: ParsedProject, request: Request) -> tuple[Past, list[str]]:
    """Brings the project up to date, and gives each source and model as that leaves it."""
    manifest = project.manifest
    with connect(project, read_only=True) as warehouse:
        before = Builds.read(warehouse)
    outcome = bring_up_to_date(project, request)
    publish(project, request.run_id, [node.name for node in manifest.built])
    require_passed(manifest, outcome.results, request.waived)
    _require_deliveries(project, request)
    if fault := outcome.error or ", ".join(node.name for node in manifest.built if node.id not in outcome.records):
        raise BreadcrumbsError(f"Nothing was sealed, since not every model could be built:\n{fault}")
    with connect(project, read_only=True) as warehouse:
        missed = [*missed_changes(warehouse, request.run_id), *_missed_by_fingerprints(manifest, before, outcome)]
    records = outcome.records
    sources = {node.id: records[node.id] for node in manifest.sources if node.id in records}
    # From their tables, since a capture lacks what was written after it.
    models = {n.id: records[n.id].but(history="", captured=0) for n in manifest.built if records[n.id].columns}
    return Past(sources, models), missed


def _require_whole_tables(project: ParsedProject, past: Past) -> None:
    """Raises if a policy may hide rows of a model that is to be copied, and so sealed without them."""
    with connect(project, read_only=True) as warehouse:
        hidden = {relation.label for relation in warehouse.dependents.partly_hidden()}
    if names := [one.name for one in past.models.values() if not one.history and one.relation.label in hidden]:
        raise BreadcrumbsError(
            f"Nothing was sealed, since a policy may hide rows of {', '.join(names)} from the role that builds. "
            "Give that role a policy with `using (true)` and no restrictive one, or `bypassrls`."
        )


def _missed_by_fingerprints(manifest: Manifest, before: Builds, outcome: Outcome) -> Iterator[str]:
    """Tells of each untracked source whose fingerprint stood still while its rebuilt readers changed."""
    for source in (node for node in manifest.sources if is_in_place(node) and source_options(node).fingerprint):
        for node in manifest.downstream([source.id]):
            new = outcome.records.get(node.id)
            old = new and before.get(new.relation)
            is_same_build = old and new and old.verified_for == new.verified_for and old.code == new.code
            if (
                new
                and is_same_build
                and not new.unrepeatable
                and (new.rows_added or new.rows_changed or new.rows_removed)
            ):
                yield f"{source.name}: its fingerprint had missed a change, which building {node.name} again found"
                break


def _seal(
    project: ParsedProject, order: CloseOrder, replayed: Replay, past: Past, waived: Sequence[str], missed: list[str]
) -> Close:
    manifest, schema = project.manifest, replayed.schema
    request = Request(replayed.run_id, replayed.cut, replayed.known_at, scoped=False, schema=schema, sealed=True)
    tests = run_tests(project, request, waived, past.left_out)
    # One that was built here is its own full refresh.
    drift = find_drift(project, [node for node in drifting(manifest) if node.id in past.models], schema)
    # A close is built by today's code on purpose.
    warnings = [warning for warning in replayed.warnings if not warning.startswith(CODE_WARNING)]
    warnings += [f"These models are not exact: {', '.join(replayed.inexact)}."] if replayed.inexact else []
    with connect(project) as warehouse:
        warnings += _erased_rows(warehouse, past) if order.cut is None else []
        if order.strict and warnings:
            raise BreadcrumbsError("Nothing was sealed, since it is not exact:\n  " + "\n  ".join(warnings))
        run, builds = find_run(warehouse, replayed.run_id), Builds.read(warehouse)
        built = [record for record in builds if record.run_id == replayed.run_id and record.relation.schema == schema]
        tables = [noted_as_sealed(warehouse, project.work_dir, one, table_entry) for one in built if one.columns]
        variables = json.loads(run.variables) if run else {}
        signed = (replayed.run_id, order.who, order.why, clock.now(), replayed.tags, variables, tables, warnings)
        sealed = Close(
            *(order.name, "sealed", schema, replayed.cut, *signed),
            basis=REPLAYED if order.cut else REPORTED,
            known_at=order.known_at.isoformat() if order.known_at else None,
            as_now=replayed.as_now,
            edited=replayed.edited if order.cut else [],
            tests=tests,
            drift=[{name: getattr(one, name) for name in ("name", "same", *COUNTS)} for one in drift],
            missed=missed,
            reports=reported(manifest, builds, [one for one in built if one.columns]),
            settings=warehouse.settings.result_settings(project),
            restates=order.restates and _to_restate(warehouse, order.restates),
        ).sealed_after("")
        record_close(warehouse, sealed)
        _note_drift(warehouse, builds, past, [] if order.cut else drift)
    return sealed


def _erased_rows(warehouse: Warehouse, past: Past) -> Iterator[str]:
    for record in (record for record in past.sources.values() if record.history):
        if (capture := CaptureStore.of(warehouse, record).last_look(record.captured)) and capture.blocked:
            yield f"{record.name} still has rows of an erased subject ({capture.blocked:,}). Only its copy lacks them."


def _note_drift(warehouse: Warehouse, builds: Builds, past: Past, drift: Sequence[Drift]) -> None:
    """Tells the ledger, where the current table is still the one that was checked."""
    for one in (one for one in drift if one.same is not None):
        origin = next(record for record in past.models.values() if record.name == one.name)
        if (now := builds.records[origin.key]).generation == origin.generation and not builds.behind(now):
            builds.add(now.but(drift={name: getattr(one, name) for name in COUNTS}))
    builds.save(warehouse)


def table_entry(warehouse: Warehouse, record: Record) -> dict[str, Any]:
    return {
        "name": record.name,
        "table": record.relation.name,
        "sql": record.sql and concealed(record.sql, record.secrets, warehouse.dialect),
        **table_checksum(warehouse, record.relation),
    }


def verify(project: ParsedProject, warehouse: Warehouse, name: str) -> tuple[list[Close], list[str]]:
    """The close's entries in the ledger, and each way in which it is no longer what they say."""
    chain = chain_named(warehouse, name)
    faults = seal_faults(chain, warehouse.secrets)
    for table in chain[-1].tables:
        if fault := table_fault(warehouse, Relation(chain[-1].schema, table["table"], project.manifest.catalog), table):
            faults.append(f"{table['name']} {fault}.")
    return chain, faults


def _require_deliveries(project: ParsedProject, request: Request) -> None:
    with connect(project, read_only=True) as warehouse:
        if missing := list(_obstacles(project, warehouse, request.cut, request.known_at)):
            raise BreadcrumbsError(f"{request.cut} cannot be closed yet:" + "".join(f"\n  {line}" for line in missing))


def _obstacles(
    project: ParsedProject, warehouse: Warehouse, cut: dt.date, known_at: dt.datetime | None = None
) -> Iterator[str]:
    declared, position = contracts(project.manifest), history.position(warehouse, known_at)
    journal = Journal.read(warehouse)
    # One that was held or refused then, and has been settled since, no longer waits for anyone.
    by_then = journal.tags(None, position)
    known = {tag: found for tag, found in journal.tags(None).items() if tag in by_then}
    in_force = history.in_force(warehouse, declared, cut, position)
    by_the_cut = [found for found in known.values() if found.date and found.date <= cut]
    refused = {found.tag for found in deliveries.open_refusals(by_the_cut, declared)}
    for arrival in () if known_at else deliveries.pending(project, warehouse):
        if arrival.date is None or arrival.date <= cut:
            yield f"{arrival.dataset}: {arrival.name} has arrived and is not loaded. Run `breadcrumbs run`."
    for dataset, contract in declared.items():
        last = known[in_force[dataset]].date if dataset in in_force else None
        for found in (found for found in known.values() if found.dataset == dataset and found.date):
            assert found.date is not None
            matters = found.date <= cut and (last is None or found.date >= last or contract.terms.mode == "changes")
            if found.status == "held" and matters:
                yield f"{found.tag} is held. Accept or reject it."
            elif found.tag in refused and matters:
                yield f"{found.tag} was refused, and is neither replaced nor rejected: {found.reason}"
        earliest = _earliest_date(contract, cut)
        if earliest and last is None:
            yield f"{dataset} has no delivery dated on or before {cut}."
        elif earliest and last and last < earliest:
            yield f"{dataset} should have a delivery dated {earliest} or later; its last is {in_force[dataset]}."


def _earliest_date(contract: Contract, cut: dt.date) -> dt.date | None:
    """Gives the earliest date of a delivery that is recent enough, or None where the dataset may be absent."""
    expected, objectives = contract.terms.expected, contract.terms.objectives
    if expected is None:
        expected = objectives.fresh_days if objectives else None
    if isinstance(expected, int) and 0 <= expected <= 100_000:
        return cut - dt.timedelta(days=expected)
    dates = {None: dt.date.min, "optional": None, "daily": cut, "monthly": cut.replace(day=1)}
    if not isinstance(expected, str | None) or expected not in dates:
        raise UsageError(
            f"The contract of {contract.dataset}: `expected` is daily, monthly, optional or a count of days."
        )
    return dates[expected]
