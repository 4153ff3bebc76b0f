"""Runs one build: pins the sources, has dbt take up the chosen nodes, then verifies the others."""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from breadcrumbs.declared.dbt_command import CHOSEN, call_dbt, selection_of
from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.deliveries import check_counts
from breadcrumbs.engines import connect, sole_builder
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs import progress, without_dbt
from breadcrumbs.runs.nodes.storage import switch_storage
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.verdicts import is_untested, note_tests
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.secrets import redacted

log = logging.getLogger(__name__)

WARNING = "Data Breadcrumbs: "  # starts what the hook warns of, in dbt's log
NO_HOOK = "dbt ran without our hook, and so built nothing. Install Data Breadcrumbs again."
PROGRESS = re.compile(r"^\d+ of \d+ (?!START|PASS)")


@dataclass
class Outcome:
    """The records, dbt's results and the error of one build."""

    records: dict[str, Record] = field(default_factory=dict)  # by node id, of what this run has verified
    results: dict[str, Mapping[str, Any]] = field(default_factory=dict)  # dbt's, by node or test id
    error: str | None = None


def execute(
    project: ParsedProject,
    request: Request,
    chosen: Collection[str],
    tests: Collection[str] = (),
    *,
    planned: bool = False,
    on_pinned: Callable[[Session], None] = lambda session: None,
) -> Outcome:
    """`chosen` are ids of nodes. Their dbt tests run too, and `tests` names any others.

    A `planned` run answers for the whole project, and so also runs the tests that are due on any source.
    `on_pinned` may read the warehouse once the sources are ready, before dbt takes it.
    """
    manifest, outcome = project.manifest, Outcome()
    nodes = [node for node in manifest.nodes.values() if node.id in chosen and node.kind != "python"]
    with sole_builder(project):
        with project.lock("dbt"), connect(project) as warehouse:
            session = Session(project, warehouse, request)
            switch_storage(session, () if request.schema else manifest.built)
            nodes = _with_sources_ready(session, nodes, planned)
            unreconciled = _unreconciled(session, nodes)
            on_pinned(session)
            progress.send_records(session)
            stopped = {node.id for node in manifest.downstream(unreconciled)}
            nodes = [node for node in nodes if node.id not in stopped]
            over = [test["unique_id"] for node in nodes for test in manifest.tests_over.get(node.id, ())]
            tests = [key for key in dict.fromkeys([*tests, *over]) if key not in request.waived]
            due = manifest.tests_by_id(tests)
            if reason := without_dbt.why_dbt(session, nodes, due):
                log.debug("dbt is needed: %s.", reason)
            else:
                outcome.results, left = without_dbt.build(session, nodes, due)
                outcome.error = _errors(outcome.results)
                nodes = [node for node in nodes if node.id in left]
                tests = [key for key in tests if key not in outcome.results]
            if not (entries := _entries(manifest, nodes, () if request.schema else tests)):
                _conclude(session, outcome)
        if entries:
            by_dbt = run_nodes(project, request, "build", entries)
            outcome = Outcome({}, {**outcome.results, **by_dbt.results}, _joined(outcome.error, by_dbt.error))
            with connect(project) as warehouse:
                _conclude(Session(project, warehouse, request), outcome)
    outcome.error = _joined(*unreconciled.values(), outcome.error)
    return outcome


def _joined(*errors: str | None) -> str | None:
    return "\n".join(filter(None, errors)) or None


def _with_sources_ready(session: Session, nodes: list[Node], planned: bool) -> list[Node]:
    """Pins and measures the sources among the nodes, and adds those whose tests are due."""
    manifest = session.manifest
    for node in (node for node in nodes if node.materialized == "source"):
        record = session.sources.ensure(node)
        if record.contract and not session.request.schema:
            session.builds.add(measure.measured(session.warehouse, record))
    tested = [node for node in manifest.sources if planned and node.id in manifest.tests_over]
    session.ready(session.sources_read() if planned else ())
    session.save()
    return [*(node for node in tested if node not in nodes and is_untested(session, node)), *nodes]


def _entries(manifest: Manifest, nodes: Sequence[Node], tests: Collection[str]) -> list[Mapping[str, Any]]:
    """What dbt is to select."""
    entries = [*(node.entry for node in nodes if node.kind != "source"), *manifest.tests_by_id(tests)]
    called = {parent for node in nodes for parent in node.parents}
    return entries + [entry for key, entry in manifest.data.get("functions", {}).items() if key in called]


def _conclude(session: Session, outcome: Outcome) -> None:
    note_tests(session, outcome.results)  # dbt may have run only some of a model's tests
    session.settle_all()
    outcome.records = verified_records(session)


def catch_up(project: ParsedProject, request: Request, outcome: Outcome, among: Collection[str]) -> Outcome:
    """Builds what a plan meant to skip, where a parent changed by more than its SQL says: a float's last digit, say.

    Only the nodes `among` these ids may be built.
    """
    manifest = project.manifest
    undone = [node for node in manifest.built if node.id not in outcome.records]
    left_to_others = (node for node in undone if node.kind == "python" or node.id not in among)
    waiting = {node.id for node in manifest.downstream(node.id for node in left_to_others)}
    behind = {node.id for node in undone} - waiting
    if outcome.error or not behind:
        return outcome
    second = execute(project, request, behind)
    return Outcome(second.records, {**outcome.results, **second.results}, second.error)


def _unreconciled(session: Session, nodes: Sequence[Node]) -> dict[str, str]:
    """The sources, by id, whose counts fail their check while a model is about to read a snapshot new to it."""
    found = {}
    for source in filter(has_contract, session.manifest.sources):
        tags = set(session.sources.ensure(source).verified_for)
        readers = (node for node in nodes if source in session.manifest.inputs(node))
        if any(not tags <= set(getattr(session.record(node), "verified_for", ())) for node in readers):
            check = check_counts(session.warehouse, session.sources.contracts[source.name])
            if not check.passed:
                found[source.id] = (
                    f"Nothing is built from {source.name}, whose counts do not reconcile. {check.description}"
                )
    return found


def verified_records(session: Session) -> dict[str, Record]:
    stored = (*session.manifest.sources, *session.manifest.built)
    return {node.id: record for node in stored if session.is_done(node) and (record := session.record(node))}


def run_nodes(project: ParsedProject, request: Request, verb: str, entries: Iterable[Mapping[str, Any]]) -> Outcome:
    """Has dbt take up these nodes and tests, and no others."""
    with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir) as folder:
        selection = selection_of((entry["unique_id"] for entry in entries), Path(folder))
        arguments = [verb, *selection, "--log-level-file", "none"]
        safe = partial(redacted, secrets=_secrets(project))
        succeeded, printed = call_dbt(
            project, arguments, Path(folder), request.environment, lambda line: _tell(request, safe(line))
        )
        written = Path(folder, "run_results.json")
        found = json.loads(written.read_bytes())["results"] if written.exists() else []
        if succeeded and Path(folder, CHOSEN).exists():
            return Outcome(error=NO_HOOK)
    kept = ("status", "failures", "execution_time")
    results = {
        one["unique_id"]: {"message": one["message"] and safe(one["message"]), **{name: one[name] for name in kept}}
        for one in found
    }
    return Outcome({}, {**results}, None if succeeded else _errors(results) or safe(printed))


def _secrets(project: ParsedProject) -> list[str]:
    """Lists the values from the environment that the project reads, but for those in its tables' names."""
    names = " ".join([project.target, *(str(node.relation) for node in project.manifest.nodes.values())]).lower()
    return [value for value in project.secrets.of(project.survey.environment) if value.lower() not in names]


def _tell(request: Request, line: str) -> None:
    progress.send(request, line)
    if WARNING in line:
        log.warning("Warning: %s", line.partition(WARNING)[2])
    elif PROGRESS.match(line):
        log.info("%s", re.sub(r" \.{3,} ", " ", line))


def _errors(results: Mapping[str, Mapping[str, Any]]) -> str | None:
    failed = (key for key, result in results.items() if result["status"] in ("error", "fail"))
    return _joined(*(f"{key.split('.')[2]}: {results[key]['message']}" for key in failed))


def account(session: Session) -> list[dict[str, Any]]:
    """What the run did with each model, for `run` to print."""
    return [{"name": node.name, **_what_became_of(session, node)} for node in session.manifest.built]


def _what_became_of(session: Session, node: Node) -> dict[str, Any]:
    record = session.record(node)
    if record and record.run_id == session.run.run_id:
        counts = {name: getattr(record, name) for name in ("row_count", "rows_added", "rows_changed", "rows_removed")}
        return {"action": record.action if record.finished else "failed", "reason": record.reason, **counts}
    return {
        "action": "failed",
        "reason": "it was held back: something before it failed or was not built",
    }
