"""Runs one build: pins the sources, has dbt take up the chosen nodes, then verifies the others."""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from breadcrumbs.catalog import measure
from breadcrumbs.dbt_command import call_dbt
from breadcrumbs.deliveries import check_counts
from breadcrumbs.ledger.builds import Record
from breadcrumbs.manifest import Manifest, Node
from breadcrumbs.options import has_contract
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs import progress, without_dbt
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.storage import switch_storage
from breadcrumbs.warehouse import connect, sole_builder

log = logging.getLogger(__name__)

WARNING = "Data Breadcrumbs: "  # starts what the hook warns of, in dbt's log
PROGRESS = re.compile(r"^\d+ of \d+ (?!START|PASS)")


@dataclass
class Outcome:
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
            due = manifest.tests_by_id(key for key in dict.fromkeys([*tests, *over]) if key not in request.waived)
            if reason := without_dbt.why_dbt(session, nodes, due):
                log.debug("dbt is needed: %s.", reason)
            else:
                outcome.results, left = without_dbt.build(session, nodes, due)
                outcome.error = _errors(outcome.results)
                nodes = [node for node in nodes if node.id in left]
                tests = [test["unique_id"] for test in due if test["unique_id"] not in outcome.results]
            if not (entries := _entries(manifest, nodes, tests)):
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
    return [*(node for node in tested if node not in nodes and session.untested(node)), *nodes]


def _entries(manifest: Manifest, nodes: Sequence[Node], tests: Collection[str]) -> list[Mapping[str, Any]]:
    """What dbt is to select."""
    entries = [node.entry for node in nodes if node.kind != "source" or node.id in manifest.tests]
    # dbt itself takes up only the tests that name a node.
    over = ((node, test) for node in nodes for test in manifest.tests_over.get(node.id, ()))
    others = [test["unique_id"] for node, test in over if node.id not in test["depends_on"]["nodes"]]
    entries += manifest.tests_by_id(dict.fromkeys([*tests, *others]))
    called = {parent for node in nodes for parent in node.parents}
    return entries + [entry for key, entry in manifest.data.get("functions", {}).items() if key in called]


def _conclude(session: Session, outcome: Outcome) -> None:
    session.settle_all()
    outcome.records = verified_records(session)
    outcome.error = outcome.error or _built_unseen(session, outcome)


def _built_unseen(session: Session, outcome: Outcome) -> str | None:
    built = (node for node in session.manifest.built if outcome.results.get(node.id, {}).get("status") == "success")
    unseen = [node.name for node in built if node.id not in outcome.records]
    if not unseen:
        return None
    return f"dbt built {', '.join(unseen)} without our hook, and so untraced. Install Data Breadcrumbs again."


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
    arguments = [verb, "--select", *map(_selector, entries), "--log-level-file", "none"]
    if request.schema and verb != "test":
        arguments += ["--exclude-resource-type", "test", "--exclude-resource-type", "unit_test"]
    if waived := project.manifest.tests_by_id(request.waived):
        arguments += ["--exclude", *map(_selector, waived)]
    with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir) as folder:
        succeeded, printed = call_dbt(project, arguments, Path(folder), request.environment, partial(_tell, request))
        written = Path(folder, "run_results.json")
        found = json.loads(written.read_bytes())["results"] if written.exists() else []
    results = {result["unique_id"]: result for result in found}
    return Outcome({}, results, None if succeeded else _errors(results) or printed)


def _selector(entry: Mapping[str, Any]) -> str:
    if entry["resource_type"] == "source":
        return f"source:{entry['package_name']}.{entry['source_name']}.{entry['name']}"
    # An fqn also matches all that is in a folder of the node's name, so the file is named too.
    names = ".".join(entry["fqn"]), PurePath(entry["original_file_path"]).name
    # dbt splits a selector at spaces and commas, and reads brackets as a pattern.
    fqn, file = (re.sub(r"[ ,\[\]]", "?", name) for name in names)
    return f"resource_type:{entry['resource_type']},fqn:{fqn},file:{file}"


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
