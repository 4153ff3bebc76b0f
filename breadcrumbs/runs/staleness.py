"""Finds which models are not verified for the snapshots in force."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import may_drift
from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.verdicts import failing, verdicts
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.state.catalog.code import PARTIAL, UNPROVEN
from breadcrumbs.state.ledger.builds import key_of
from breadcrumbs.state.ledger.runs import last_run


@dataclass(frozen=True)
class Standing:
    """What `status` says of the models and their tests."""

    request: Request  # at the cut of the last build
    in_force: dict[str, str]  # dataset -> tag
    stale: dict[str, str]  # model -> why
    edited: list[str]  # models whose code is not what built them
    failing_tests: list[dict[str, object]]  # each with its name, its model and the models that it holds back
    tests: list[dict[str, object]]  # the verdict and count of each
    drifted: dict[str, Mapping[str, int]]  # incremental model -> how it differed from its full refresh
    unchecked: list[str]  # incremental models that are not known to equal their full refresh, or to differ


def standing(project: ParsedProject, warehouse: Warehouse, *, scan: bool = True) -> Standing:
    """Judges each model at the pinned cut, by all that is loaded. Only `scan` looks at observed sources again."""
    pinned = last_run(warehouse, project.target)
    request = Request(cut=pinned.cut) if pinned else Request()
    session = Session(project, warehouse, request, writes=False)
    manifest = project.manifest
    shown = {node.id: record.verified_for for node in manifest.sources if (record := session.record(node))}
    for node in session.sources_read():
        if scan or node.name in session.sources.contracts:
            session.sources.ensure(node)
    expected: dict[str, set[str]] = {}
    for node in manifest.sources:
        expected[node.id] = set(record.verified_for if (record := session.record(node)) else ())
    # A view follows its source view, which only a build moves.
    unmoved = {
        node.id: f"{node.name} has not been moved to the snapshot in force"
        for node in manifest.sources
        if node.name in session.sources.contracts and set(shown.get(node.id, ())) != expected[node.id]
    }
    stale: dict[str, str] = {}
    edited = []
    for node in manifest.built:
        if node.kind == "seed":
            expected[node.id] = {f"seed.{node.name}@{session.code.declared.seed_hash(node)}"}
        else:
            earlier = record.earlier_reads if (record := session.record(node)) else ()
            parents = (read for read in session.inputs(node) if key_of(session.relation(read)) not in earlier)
            expected[node.id] = {tag for parent in parents for tag in expected.get(parent.id, ())}
        waits = next((unmoved[read.id] for read in session.inputs(node) if read.id in unmoved), None)
        if reason := _why_stale(session, node, expected[node.id], stale) or waits:
            stale[node.name] = reason
        elif (record := session.record(node)) and (edit := session.code.change(node, record)) and edit.certain:
            edited.append(node.name)
    tags = sorted({tag for tags in expected.values() for tag in tags})
    incremental = [one for one in map(session.record, filter(may_drift, manifest.built)) if one and one.finished]
    drifted = {record.name: record.drift for record in incremental if record.drift and record.has_drifted}
    unchecked = [record.name for record in incremental if record.drift is None]
    in_force = {dataset_of(tag): tag for tag in tags}
    return Standing(
        request, in_force, stale, edited, list(_failing_tests(session)), verdicts(session), drifted, unchecked
    )


def stale_models(project: ParsedProject, warehouse: Warehouse, *, scan: bool = True) -> dict[str, str]:
    return standing(project, warehouse, scan=scan).stale


def _failing_tests(session: Session) -> Iterator[dict[str, object]]:
    manifest = session.manifest
    for node in (*manifest.sources, *manifest.built):
        record, tests = session.record(node), manifest.tests_over.get(node.id, ())
        for test in (test for test in tests if record and test["unique_id"] in failing(session, record)):
            after = [
                other.name for other in manifest.downstream([node.id]) if other in manifest.built and other != node
            ]
            yield {"name": test["name"], "model": node.name, "holds_back": after}


def _why_stale(session: Session, node: Node, expected: set[str], stale: dict[str, str]) -> str | None:
    record = session.record(node)
    if record is None:
        return "it has not been built"
    if record.finished and record.columns and not session.exists(record.relation):
        return "its table is missing"
    if record.code.get(UNPROVEN) == PARTIAL:
        return PARTIAL
    behind = session.builds.behind(record)
    verified = set(session.builds.tags(record))
    if record.finished and (missing := sorted(expected - verified)):
        return f"it is not verified for {', '.join(missing)}"
    # It may also read a table that dbt does not know of, so another dataset's tag is no fault in itself.
    known = {dataset_of(tag) for read in session.builds.inputs(record) for tag in session.builds.tags(read)}
    outdated = (
        tag
        for tag in verified - expected
        if dataset_of(tag) in map(dataset_of, expected) or dataset_of(tag) not in known
    )
    if record.finished and (gone := sorted(outdated)):
        return f"{', '.join(gone)} is no longer in force"
    parent = next((read.name for read in session.inputs(node) if read.name in stale), None)
    return behind or (parent and f"{parent} is stale")
