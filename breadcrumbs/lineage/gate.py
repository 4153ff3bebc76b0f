"""`check-change`: how a graph differs from an earlier one, and whether a break reaches anyone without their leave."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from breadcrumbs.lineage.blast import CAVEAT, Blast, blast
from breadcrumbs.lineage.graph import Graph, Vertex
from breadcrumbs.lineage.render import escaped, markdown_table
from breadcrumbs.settings import Approval

KINDS = ("breaking", "changed", "additive")


@dataclass(frozen=True)
class Change:
    id: str
    type: str
    kind: str
    what: str
    consumers: list[str]
    unapproved: list[str]  # of a breaking change
    approved_by: list[str]
    complete: bool


@dataclass(frozen=True)
class Verdict:
    passed: bool
    complete: bool
    changes: list[Change]


def check_change(before: Graph, after: Graph, approvals: Sequence[Approval] = ()) -> Verdict:
    changes = []
    for vertex, kind, what in _differences(before, after):
        # Those who are hurt by a break are the ones who depended on it before.
        graph = before if vertex.id in before.vertices else after
        reach = None if kind == "additive" else blast(graph, [vertex.id])
        consumers = _consumers(graph, reach) if reach else []
        given = [one for one in approvals if one.change.lower() in (vertex.id.lower(), vertex.table.lower())]
        unapproved = [name for name in consumers if not any(one.consumer in (None, name) for one in given)]
        breaks = kind == "breaking"
        approved_by = sorted({one.by for one in given}) if breaks else []
        complete = (reach.complete if reach else True) and not after.vertices.get(vertex.id, vertex).note
        changes.append(
            Change(vertex.id, vertex.type, kind, what, consumers, unapproved if breaks else [], approved_by, complete)
        )
    changes.sort(key=lambda change: (KINDS.index(change.kind), change.id))
    return Verdict(not any(one.unapproved for one in changes), all(one.complete for one in changes), changes)


def _consumers(graph: Graph, reach: Blast) -> list[str]:
    """A report that registers nobody, as most dbt exposures do not, stands for its readers."""
    named = [notice.name for notice in reach.notify if notice.role == "consumer"]
    reports = (at.id for at in reach.impacted if at.type == "report")
    return named + [report for report in reports if not graph.onward.get(report)]


def _differences(before: Graph, after: Graph) -> Iterator[tuple[Vertex, str, str]]:
    """The columns of a table that came or went are not listed apart from it."""
    renamed = {vertex.formerly: vertex for vertex in after.vertices.values() if vertex.formerly in before.vertices}
    for key, old in before.vertices.items():
        new = after.vertices.get(key) or renamed.get(key)
        if old.type == "job" or (old.table and old.table not in after.vertices):
            continue
        if new is None:
            yield old, "changed" if old.type == "source_column" else "breaking", "removed"
        elif old.data_type and new.data_type and old.data_type != new.data_type:
            yield old, "breaking", f"its type changed from {old.data_type} to {new.data_type}"
        elif new.id != key:
            yield old, "changed", f"renamed to {new.id}; the old header is still accepted"
        elif new.note and not old.note:
            yield old, "changed", f"it can no longer be followed: {new.note}"
        elif old.definition != new.definition and not (old.table and after.vertices[old.table].note):
            yield (
                old,
                "changed",
                "its rows are chosen differently" if old.type == "model" else "it is computed differently",
            )
        elif not old.table and old.type != "model" and _inputs(before, key) - _inputs(after, key):
            yield old, "changed", "it no longer has all of its inputs"
    for key, new in after.vertices.items():
        listed = new.type != "job" and not (new.table and new.table not in before.vertices)
        if listed and key not in before.vertices and new.formerly not in renamed:
            yield new, "additive", "added"


def _inputs(graph: Graph, key: str) -> set[str]:
    return {link.source for link in graph.backward.get(key, ())}


def report(verdict: Verdict) -> str:
    """Markdown, for a pull request."""
    blocked = sorted({name for change in verdict.changes for name in change.unapproved})
    headline = (
        f"**Blocked.** A breaking change reaches {escaped(', '.join(blocked))} without approval."
        if blocked
        else "**Passed.**"
    )
    parts = ["## Lineage check", headline if verdict.changes else "**Passed.** The lineage has not changed."]
    if not verdict.complete:
        parts.append("**Incomplete:** some SQL could not be followed, so whole tables stood in for columns.")
    for kind in KINDS:
        rows = [
            (one.id, one.what, ", ".join(one.consumers) or "none", _approval(one))[: 4 - KINDS.index(kind)]
            for one in verdict.changes
            if one.kind == kind
        ]
        if rows:
            header = ("what", "change", "consumers reached", "approval")[: len(rows[0])]
            parts += [f"### {kind.capitalize()}", markdown_table(header, rows)]
    if blocked:
        parts.append(
            "Record an approval in `breadcrumbs.yml`: `approvals: [{change: ID, consumer: NAME, by: WHO, why: TEXT}]`."
        )
    return "\n\n".join([*parts, CAVEAT])


def _approval(change: Change) -> str:
    return (
        f"needed from {', '.join(change.unapproved)}"
        if change.unapproved
        else ", ".join(change.approved_by) or "not needed"
    )
