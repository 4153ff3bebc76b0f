"""Finds how a graph differs from an earlier one, and whether a break reaches anyone who has not accepted it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from breadcrumbs.declared.settings import Approval
from breadcrumbs.lineage.blast import CAVEAT, Blast, blast
from breadcrumbs.lineage.graph import Graph, Vertex
from breadcrumbs.lineage.render import escaped, markdown_table
from breadcrumbs.util.results import Result, Rows

KINDS = ("breaking", "changed", "additive")
NOT_FOLLOWED = "some SQL could not be followed, so whole tables stood in for columns"
OLDER = (
    "the stored graph is from an earlier release, which did not record all that a query means, such as the direction "
    "of an ordering; compare `--against` a manifest, or store the graph again from the earlier code"
)


@dataclass(frozen=True)
class GraphChange:
    """One difference between two graphs, with the consumers that it reaches."""

    id: str
    type: str
    kind: str
    what: str
    consumers: list[str]
    unapproved: list[str]  # of a breaking change
    approved_by: list[str]
    complete: bool


@dataclass(frozen=True)
class GateResult(Result):
    """Whether a change may go ahead, and the differences behind that."""

    passed: bool
    complete: bool
    changes: Rows[GraphChange]
    gaps: list[str]  # what could not be compared


def check_change(before: Graph, after: Graph, approvals: Sequence[Approval] = ()) -> GateResult:
    """Compares two graphs. It passes unless a breaking change reaches a consumer who has not approved it."""
    changes = []
    for vertex, kind, what in differences(before, after):
        # Those who are hurt by a break are the ones who depended on it before.
        graph = before if vertex.id in before.vertices else after
        reach = None if kind == "additive" else blast(graph, [vertex.id])
        consumers = _consumers(graph, reach) if reach else []
        given = [one for one in approvals if one.change.lower() in (vertex.id.lower(), vertex.table.lower())]
        unapproved, approved_by = [], []
        if kind == "breaking":
            unapproved = [name for name in consumers if not any(one.consumer in (None, name) for one in given)]
            approved_by = sorted({one.by for one in given})
        complete = (reach.complete if reach else True) and not after.vertices.get(vertex.id, vertex).note
        changes.append(GraphChange(vertex.id, vertex.type, kind, what, consumers, unapproved, approved_by, complete))
    changes.sort(key=lambda change: (KINDS.index(change.kind), change.id))
    gaps = [] if all(one.complete for one in changes) else [NOT_FOLLOWED]
    gaps += _older_format(before, after)
    return GateResult(not any(one.unapproved for one in changes), not gaps, Rows(changes), gaps)


def _older_format(before: Graph, after: Graph) -> list[str]:
    """Says what a graph of format 1 does not hold."""
    models = [(old, after.vertices.get(key)) for key, old in before.vertices.items() if old.type == "model"]
    older = [(old, new) for old, new in models if new and new.meaning and not old.meaning]
    unknown = [
        f"{old.id} could not be followed then, and was not compared" for old, new in older if _now_followed(old, new)
    ]
    return [OLDER, *unknown] if older else []


def _now_followed(old: Vertex, new: Vertex) -> bool:
    """Whether a graph of format 1 has a hash of the model's text, where there is now one of its steps."""
    return bool(old.note and not old.meaning and new.meaning and not new.note)


def _is_redefined(old: Vertex, new: Vertex, before: Graph, after: Graph) -> bool:
    table = old.table or old.id
    if old.table and after.vertices[table].note:
        return False
    if table in after.vertices and _now_followed(before.vertices[table], after.vertices[table]):
        return False
    return old.meaning != new.meaning if old.meaning and new.meaning else old.definition != new.definition


def _is_reordered(model: str, before: Graph, after: Graph) -> bool:
    """Whether the columns that both have come in another order, which matters to whatever reads them by position."""
    pairs = [(before.vertices[key], after.vertices[key]) for key in before.columns(model) if key in after.vertices]
    positions = [new for _, new in sorted((a.position, b.position) for a, b in pairs if a.position and b.position)]
    return positions != sorted(positions)


def _consumers(graph: Graph, reach: Blast) -> list[str]:
    """Names the consumers reached. A report that registers nobody, as most exposures do not, stands for its own."""
    named = [notice.name for notice in reach.notify if notice.role == "consumer"]
    reports = (at.id for at in reach.impacted if at.type == "report")
    return named + [report for report in reports if not graph.onward.get(report)]


def differences(before: Graph, after: Graph) -> Iterator[tuple[Vertex, str, str]]:
    """Yields each vertex that differs, with the kind of change. A table that came or went stands for its columns."""
    renamed = {vertex.formerly: vertex for vertex in after.vertices.values() if vertex.formerly in before.vertices}
    for key, old in before.vertices.items():
        new = after.vertices.get(key) or renamed.get(key)
        if old.type == "job" or (old.table and old.table not in after.vertices):
            continue
        if new is None:
            yield old, "changed" if old.type == "source_column" else "breaking", "removed"
        elif old.data_type and new.data_type and old.data_type != new.data_type:
            yield old, "breaking", f"its type changed from {old.data_type} to {new.data_type}"
        elif old.stored_as and new.stored_as not in ("", old.stored_as):
            kind = "breaking" if _is_read_by_name(before, key) else "changed"
            yield old, kind, f"it was stored as {old.stored_as}, and is now stored as {new.stored_as}"
        elif new.id != key:
            yield old, "changed", f"renamed to {new.id}; the old header is still accepted"
        elif new.note and not old.note:
            yield old, "changed", f"it can no longer be followed: {new.note}"
        elif _is_redefined(old, new, before, after):
            what = "its rows are chosen differently" if old.type == "model" else "it is computed differently"
            yield old, "changed", what
        elif old.settings and new.settings not in ("", old.settings):
            decides = "its config" if old.type == "model" else "its file, its place or its contract"
            yield old, "changed", f"{decides} may give it other rows"
        elif old.type == "model" and _is_reordered(key, before, after):
            yield old, "changed", "its columns come in another order"
        elif not old.table and old.type != "model" and _inputs(before, key) - _inputs(after, key):
            yield old, "changed", "it no longer has all of its inputs"
    for key, new in after.vertices.items():
        listed = new.type != "job" and not (new.table and new.table not in before.vertices)
        if listed and key not in before.vertices and new.formerly not in renamed:
            yield new, "additive", "added"


def _is_read_by_name(graph: Graph, model: str) -> bool:
    """Says whether a report or a person reads a model directly. What reads it through `ref` follows it anywhere."""
    links = (link for key in (model, *graph.columns(model)) for link in graph.onward.get(key, ()))
    return any(graph.vertices[link.target].type in ("report", "consumer") for link in links)


def _inputs(graph: Graph, key: str) -> set[str]:
    return {link.source for link in graph.backward.get(key, ())}


def report(verdict: GateResult) -> str:
    """Writes the gate's result as Markdown, for a pull request."""
    blocked = sorted({name for change in verdict.changes for name in change.unapproved})
    headline = (
        f"**Blocked.** A breaking change reaches {escaped(', '.join(blocked))} without approval."
        if blocked
        else "**Passed.**"
    )
    parts = [
        "## Lineage check",
        headline if verdict.changes or verdict.gaps else "**Passed.** The lineage has not changed.",
    ]
    parts += [f"**Incomplete:** {gap}." for gap in verdict.gaps]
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


def _approval(change: GraphChange) -> str:
    if change.unapproved:
        return f"needed from {', '.join(change.unapproved)}"
    return ", ".join(change.approved_by) or "not needed"
