"""Finds what must stop a part of a build, or fail its run."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.deliveries import check_counts
from breadcrumbs.runs.events import Result
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.verdicts import failed_in


def unreconciled(session: Session, nodes: Sequence[Node]) -> dict[str, str]:
    """Finds the sources, by id, whose counts fail their check while a model is about to read a snapshot new to it."""
    found = {}
    for source in filter(has_contract, session.manifest.sources):
        tags = set(session.sources.ensure(source).verified_for)
        readers = (node for node in nodes if source in session.manifest.inputs(node))
        if any(not tags <= set(getattr(session.record(node), "verified_for", ())) for node in readers):
            check = check_counts(session.warehouse, session.sources.contracts[source.name])
            session.counts_checked[source.id] = check
            if not check.passed:
                found[source.id] = (
                    f"Nothing is built from {source.name}, whose counts do not reconcile. {check.description}"
                )
    return found


def held_back(session: Session, tried: Sequence[Node], results: Mapping[str, Result]) -> set[str]:
    """Gives the ids of the nodes that were not built or failed a test, and of all that is built from them."""
    failed = set(failed_in(results))
    tests = session.manifest.tests_over
    faulty = (
        node.id
        for node in tried
        if not session.is_done(node) or any(test["unique_id"] in failed for test in tests.get(node.id, ()))
    )
    return {node.id for node in session.manifest.downstream(faulty)}


def lost_rows(session: Session, ids: Collection[str]) -> Iterator[str]:
    """Tells of each model that is to be computed in full, and whose own history has lost or gained rows."""
    is_asked = not (session.request.scoped or session.request.schema)
    for node in (node for node in session.manifest.built if is_asked and node.id in ids):
        old = session.record(node)
        if not (old and old.keeps_history and old.finished) or old.row_count is None or old.materialized == "external":
            continue
        if session.warehouse.exists(old.relation):
            rows = session.warehouse.value(f"select count(*) from {old.relation}")
            if rows != old.row_count:
                yield (
                    f"{node.name} had {rows:,} rows where its build left {old.row_count:,}. "
                    "It keeps its own history, which building it does not mend."
                )
