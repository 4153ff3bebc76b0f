"""Closes a period: replays it once its deliveries are in, and seals the result."""

import datetime as dt
import json
import re
from collections.abc import Iterator
from typing import Any

from breadcrumbs import clock, deliveries, history
from breadcrumbs.audit.replay import CODE_WARNING, empty_schema, replay
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.checksums import table_checksum, table_fault
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.ledger.builds import Record
from breadcrumbs.ledger.closes import Close, entries, record_close, seal_faults, sealed_in
from breadcrumbs.ledger.runs import find_run
from breadcrumbs.manifest import unknown
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sqltext import Relation
from breadcrumbs.warehouse import Warehouse, connect


def schema_of(name: str) -> str:
    return "close_" + re.sub(r"[^a-z0-9]+", "_", name.lower())


def close(project: ParsedProject, name: str, cut: dt.date, who: str, why: str = "", *, strict: bool = False) -> Close:
    """With `strict`, a close that is not exact is refused."""
    schema = schema_of(name)
    with project.lock(f"close-{schema}"[:100]):
        with connect(project, read_only=True) as warehouse:
            if taken := sealed_in(warehouse, schema):
                raise BreadcrumbsError(f"The close '{taken.name}' is sealed already. Give a restatement another name.")
            known_at = clock.now()
            if missing := list(_obstacles(project, warehouse, cut)):
                raise BreadcrumbsError(f"{cut} cannot be closed yet:\n" + "\n".join(f"  {line}" for line in missing))
        replayed = replay(project, cut, schema, known_at, sealed=True)
        # A close is built by today's code on purpose.
        warnings = [warning for warning in replayed.warnings if not warning.startswith(CODE_WARNING)]
        warnings += [f"These models are not exact: {', '.join(replayed.inexact)}."] if replayed.inexact else []
        with connect(project) as warehouse:
            if strict and warnings:
                empty_schema(warehouse, schema)
                raise BreadcrumbsError("Nothing was sealed, since it is not exact:\n  " + "\n  ".join(warnings))
            run = find_run(warehouse, replayed.run_id)
            built = [record for record in Builds.read(warehouse) if record.run_id == replayed.run_id]
            tables = [table_entry(warehouse, record) for record in built if record.relation.schema == schema]
            variables = json.loads(run.variables) if run else {}
            signed = (replayed.run_id, who, why, clock.now(), replayed.tags, variables, tables, warnings)
            sealed = Close(name, "sealed", schema, cut, *signed).sealed_after("")
            record_close(warehouse, sealed)
    return sealed


def table_entry(warehouse: Warehouse, record: Record) -> dict[str, Any]:
    return {
        "name": record.name,
        "table": record.relation.name,
        "sql": record.sql,
        **table_checksum(warehouse, record.relation),
    }


def verify(project: ParsedProject, warehouse: Warehouse, name: str) -> tuple[list[Close], list[str]]:
    """The close's entries in the ledger, and each way in which it is no longer what they say."""
    chain = [entry for entry in entries(warehouse) if name in (entry.name, entry.schema)]
    if not chain:
        raise unknown("close", name, {entry.name for entry in entries(warehouse)})
    faults = seal_faults(chain)
    for table in chain[-1].tables:
        if fault := table_fault(warehouse, Relation(chain[-1].schema, table["table"], project.manifest.catalog), table):
            faults.append(f"{table['name']} {fault}.")
    return chain, faults


def _obstacles(project: ParsedProject, warehouse: Warehouse, cut: dt.date) -> Iterator[str]:
    contracts = deliveries.contracts(project.manifest)
    known = {found.tag: found for found in deliveries.deliveries(warehouse)}
    in_force = history.in_force(warehouse, contracts, cut, history.position(warehouse))
    by_the_cut = [found for found in known.values() if found.date and found.date <= cut]
    refused = {found.tag for found in deliveries.open_refusals(by_the_cut, contracts)}
    for arrival in deliveries.pending(project, warehouse):
        if arrival.date is None or arrival.date <= cut:
            yield f"{arrival.dataset}: {arrival.name} has arrived and is not loaded. Run `breadcrumbs run`."
    for dataset, contract in contracts.items():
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


def _earliest_date(contract: deliveries.Contract, cut: dt.date) -> dt.date | None:
    """None where the dataset may be absent."""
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
