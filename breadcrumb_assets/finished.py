"""Gathers all that Dagster is to show of a release of the command line, so that it needs no warehouse or project."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from breadcrumb_resources.findings import COUNTS, NO_OVERLAP, OBJECTIVES, ONE_ROW_PER_KEY, ROLLUP, Findings, Inspector
from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.declared.options import code_version, has_contract
from breadcrumbs.declared.settings import Settings
from breadcrumbs.declared.survey import Survey
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project
from breadcrumbs.runs.events import SQL, Outcome
from breadcrumbs.runs.request import Request
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.ledger.builds import Record, as_stored, with_secrets
from breadcrumbs.state.ledger.journal import CAPTURE
from breadcrumbs.util.jsontext import plain

NOT_SHOWN = ("macros", "docs", "disabled")  # of dbt's manifest


@dataclass
class Finished:
    """A release that has ended, and what the warehouse held when it did."""

    request: Request
    outcome: Outcome
    findings: Findings
    home: str | None = None  # its DAGSTER_HOME
    code_versions: dict[str, str] = field(default_factory=dict)  # of the pandas assets, by id


@contextmanager
def inspecting(project: Project, done: Finished | None) -> Iterator[Inspector]:
    """Opens the warehouse, unless a release that is `done` has the answers."""
    if done:
        yield Inspector(project, done.findings)
    else:
        with project.warehouse(read_only=True) as warehouse:
            yield Inspector(project, warehouse)


def has_built(project: Project, outcome: Outcome) -> bool:
    """Whether the release took up anything that is an asset of the build."""
    taken = (project.manifest.nodes[key] for key in outcome.selection)
    return any(node.kind != "source" or has_contract(node) for node in taken)


def inspect(inspector: Inspector, outcome: Outcome) -> list[str]:
    """Runs the checks of all that a release loaded and built, and measures it. Returns what the checks found wrong."""
    faults: list[str] = []
    loaded = {delivery.dataset for delivery in outcome.deliveries}
    for node in inspector.project.manifest.nodes.values():
        if has_contract(node) and node.name in loaded and node.name not in outcome.errors:
            with _failing(outcome, node.name):
                faults += _checked(inspector, node, COUNTS, NO_OVERLAP)
                inspector.check(node, OBJECTIVES)
                inspector.table(node, "quarantine")
                inspector.table(node, "scd2")
        if has_built(inspector.project, outcome):
            with _failing(outcome, SQL):
                faults += _inspect_build(inspector, node, outcome)
    found = inspector.found
    found.places, found.records = inspector.places, dict(inspector.builds.records)
    shown = {tag for record in found.records.values() for tag in record.verified_for}
    found.journal = [e for e in inspector.journal.entries if e.dataset in loaded or e.kind == CAPTURE or e.tag in shown]
    return faults


def _inspect_build(inspector: Inspector, node: Node, outcome: Outcome) -> Iterator[str]:
    record = outcome.records.get(node.id)
    if record and record.history and node.kind == "source":
        inspector.table(node, "scd2")
    if node.id not in outcome.selection:
        return
    if has_contract(node):
        yield from _checked(inspector, node, ONE_ROW_PER_KEY)
        inspector.table(node, "pit")
    if record and "rollup" in node.options:
        yield from _checked(inspector, node, ROLLUP)
    if record and record.capsule and record.capsules is None:  # it was skipped, and its capsules follow its inputs
        record = outcome.records[node.id] = inspector.measured(node) or record
    failed = [name for name, rows in measure.faulty_rows(record).items() if rows] if record else []
    yield from (f"The check {name} failed on {node.name}." for name in failed)


def _checked(inspector: Inspector, node: Node, *names: str) -> Iterator[str]:
    for name in names:
        if (check := inspector.check(node, name)) and not check.passed:
            yield f"The check {name} failed on {node.name}. {check.description}"


@contextmanager
def _failing(outcome: Outcome, part: str) -> Iterator[None]:
    try:
        yield
    except BreadcrumbsError as error:
        outcome.fail(str(error), part)


def to_text(project: Project, request: Request, outcome: Outcome, findings: Findings) -> str:
    """Writes a release down with the project as it was. Like the ledger, it holds no value from the environment."""

    def stored(records: Mapping[str, Record]) -> dict[str, Record]:
        return {key: as_stored(record, findings.dialect) for key, record in records.items()}

    outcome = dataclasses.replace(outcome, records=stored(outcome.records))
    findings = dataclasses.replace(findings, records=stored(findings.records))
    frames = {node.id: code_version(project, node) for node in project.manifest.built if node.kind == "python"}
    home = os.environ.get("DAGSTER_HOME")
    parts = {
        "finished": plain(Finished(request, outcome, findings, home and os.path.abspath(home), frames)),
        "manifest": {**project.manifest.data, **{name: {} for name in NOT_SHOWN}},
        "survey": {name: getattr(project.survey, name) for name in ("fingerprint", "named", "tracked")},
        "settings": {name: getattr(project.settings, name) for name in ("track", "explorer_url", "landing")},
        "adapter": project.adapter,
        "parse_error": project.parse_error,
    }
    return json.dumps(parts)


def from_text(today: Project, text: str) -> tuple[Project, Finished]:
    """Reads `to_text` back. The project that it gives cannot connect. Raises ValueError for another version's text."""
    from pydantic import TypeAdapter

    parts: dict[str, Any] = json.loads(text)
    done = TypeAdapter(Finished).validate_python(parts.get("finished"))
    project = Project(today.dir, today.target)
    project.survey, project.settings = Survey(**parts["survey"]), Settings.model_validate(parts["settings"])
    project.manifest = Manifest(parts["manifest"], project.survey.named)
    project.connection, project.parse_error = {"type": parts["adapter"]}, parts["parse_error"]
    for records in (done.outcome.records, done.findings.records):
        records |= {key: with_secrets(record, project.secrets) for key, record in records.items()}
    return project, done
