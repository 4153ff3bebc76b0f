"""Makes the two sides of a review, and finds the edits between them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from breadcrumbs.declared.manifest import Node
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.review.edits import Edit, ProjectCode, spelt
from breadcrumbs.review.ground import Ground
from breadcrumbs.runs.request import Request
from breadcrumbs.state.ledger.builds import Record


@dataclass(eq=False)
class Side:
    """One version of the code, and where its tables are. All is by name."""

    label: str  # as a sentence begins with it
    project: ParsedProject
    request: Request
    nodes: dict[str, Node]  # what its project builds
    inputs: dict[str, list[str]]  # of each source and model, parents first
    as_stored: set[str]  # whose code is what built the ground's table
    # The code last built has no files. Where it is not the working tree's, the ledger's record stands for it.
    recorded: dict[str, Record] = field(default_factory=dict)
    tables: dict[str, Record] = field(default_factory=dict)

    def is_source(self, name: str) -> bool:
        return (self.nodes.get(name) or self.recorded[name]).kind == "source"


def side_of(label: str, code: ProjectCode, ground: Ground, request: Request) -> Side:
    """Makes the side of a project's files."""
    nodes, manifest = _nodes(code.project), code.project.manifest
    as_stored = {name for name, node in nodes.items() if _is_as_stored(code, ground, node)}

    def inputs(node: Node) -> list[str]:
        last = ground.last_built.get(node.name)
        seen = (
            ground.inputs(last.but(inputs=last.inputs if node.name in as_stored else last.side_inputs)) if last else []
        )
        late = {one.name for one in manifest.downstream([node.id])} if set(seen) - set(named(node)) else set()
        return list(dict.fromkeys([*named(node), *(name for name in seen if name in nodes and name not in late)]))

    def named(node: Node) -> list[str]:
        return [read.name for read in manifest.inputs(node)]

    return Side(label, code.project, request, nodes, _in_order({n: inputs(one) for n, one in nodes.items()}), as_stored)


def side_last_built(after: Side, ground: Ground, edits: Mapping[str, Edit], request: Request) -> Side:
    """Makes the side of the code last built, which shares the working tree's wherever there is no edit."""
    built = ground.last_built
    nodes = {name: node for name, node in after.nodes.items() if name not in edits}
    recorded = {name: record for name, record in built.items() if name not in nodes}
    inputs = {name: after.inputs[name] for name in nodes} | {name: ground.inputs(one) for name, one in recorded.items()}
    as_stored = {name for name in recorded if _is_as_last_built(ground, name)} | (after.as_stored & nodes.keys())
    return Side("The code last built", after.project, request, nodes, _in_order(inputs), as_stored, recorded)


def edits_since_last_build(code: ProjectCode, ground: Ground) -> dict[str, Edit]:
    nodes, built = _nodes(code.project), ground.last_built
    found = {name: code.edit(node, built[name], ground.builds.get) for name, node in nodes.items() if name in built}
    return _with_comings_and_goings(found, built, nodes)


def edits_between(before: ProjectCode, after: ProjectCode, ground: Ground) -> dict[str, Edit]:
    old, new = _nodes(before.project), _nodes(after.project)

    def edit(name: str) -> Edit | None:
        found, last = after.edit(new[name], before.as_record(old[name]), before.find), ground.last_built.get(name)
        if found is None or found.certain or last is None:
            return found
        # Its last build saw which macros and variables it uses.
        is_other = before.edit(old[name], last, ground.builds.get) or after.edit(new[name], last, ground.builds.get)
        return found if is_other else None

    return _with_comings_and_goings({name: edit(name) for name in new if name in old}, old, new)


def _with_comings_and_goings(
    found: Mapping[str, Edit | None], old: Mapping[str, Node | Record], new: Mapping[str, Node]
) -> dict[str, Edit]:
    """Adds the models that one side lacks. A source that comes or goes shows in the SQL of its readers."""

    def only_in(one: Mapping[str, Node | Record], other: Mapping[str, object]) -> Iterator[str]:
        return (name for name in one if name not in other and one[name].kind != "source")

    edits = {name: edit for name, edit in found.items() if edit}
    edits |= dict.fromkeys(only_in(new, old), Edit("it is new"))
    return edits | dict.fromkeys(only_in(old, new), Edit("it is deleted, disabled or ephemeral now"))


def _nodes(project: ParsedProject) -> dict[str, Node]:
    return {node.name: node for node in (*project.manifest.sources, *project.manifest.built)}


def _in_order(inputs: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Puts parents first. A model that reads an earlier build of its own descendant does not wait for that."""
    known = {name: [read for read in reads if read in inputs and read != name] for name, reads in inputs.items()}
    while True:
        try:
            return {name: known[name] for name in TopologicalSorter(known).static_order()}
        except ValueError as cycle:
            read, reader = cycle.args[1][:2]
            known[reader].remove(read)


def _is_as_stored(code: ProjectCode, ground: Ground, node: Node) -> bool:
    def is_unedited(record: Record | None) -> bool:
        edit = record and code.edit(node, record, ground.builds.get)
        return record is not None and not (edit and edit.now)

    if node.name not in ground.tables:
        return False
    if is_unedited(ground.tables[node.name]):
        return True
    return bool(ground.close) and _is_as_last_built(ground, node.name) and is_unedited(ground.last_built[node.name])


def _is_as_last_built(ground: Ground, name: str) -> bool:
    """Whether the ground's table has the code last built. A close's may not."""
    stored, last = ground.tables.get(name), ground.last_built.get(name)
    if not (stored and last):
        return False
    if stored is last or (last.kind == "source" and stored.columns == last.columns):
        return True
    if last.refresh_sql and stored.refresh_sql and last.code.get("config") == stored.code.get("config"):
        then, now = (spelt(one.afresh.sql or "", ground.builds.dialect, ground.builds.get) for one in (stored, last))
        return then == now and last.code.get("hooks") == stored.code.get("hooks")
    return last.kind != "source" and bool(last.code_hash) and last.code_hash == stored.code_hash
