"""Works out a model's inputs beyond its SQL, from what its Jinja, hooks and Python were seen to do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from breadcrumbs.declared.manifest import Node
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.watched import Part, Watched

if TYPE_CHECKING:
    from breadcrumbs.sql.steps.statements import Statement

NodeAt = Callable[[Relation], Node | None]


@dataclass
class SideInputs:
    """The tables that a model's Jinja, hooks and Python read and write."""

    read: list[tuple[Part, Node]] = field(default_factory=list)
    described: list[tuple[Part, Node]] = field(default_factory=list)
    written: list[Node] = field(default_factory=list)  # other nodes of the project
    exports: set[str] = field(default_factory=set)  # where it copies rows, outside the project's models
    unsteady: list[tuple[Part, str]] = field(default_factory=list)  # why the same inputs may give another result

    def reason(self, *, jinja: bool) -> str | None:
        """The first reason that comes from its Jinja, or the first that does not."""
        found = ((part, why) for part, why in self.unsteady if (part == "Jinja") == jinja)
        return next((f"its {part.rpartition('-')[2]} {why}" for part, why in found), None)


def side_inputs(node: Node, watched: Watched, node_at: NodeAt) -> SideInputs:
    """Sorts what was watched into the project's relations, and reasons to call the model volatile."""
    found, scratch = SideInputs(unsteady=list(watched.unsteady)), set[str]()

    def is_scratch(relation: Relation) -> bool:
        name = relation.name.lower()
        return name in scratch or (name.startswith(node.relation.name.lower()) and "__dbt_" in name)

    def add(part: Part, relation: Relation, nodes: list[tuple[Part, Node]]) -> None:
        if other := node_at(relation):
            nodes += [(part, other)] if other.id != node.id else []
        elif not is_scratch(relation):
            found.unsteady.append((part, f"reads {relation.label.lstrip('.')}, which dbt does not know of"))

    for part, statement in watched.statements:
        targets = [(name.relation, node_at(name.relation)) for name in statement.targets]
        others = [other for _, other in targets if other and other.id != node.id]
        found.written += others
        found.unsteady += [(part, f"writes to {other.name}") for other in others]
        scratch |= {relation.name.lower() for relation, other in targets if statement.creates and not other}
        if statement.kind == "write" and statement.reads and not statement.creates:
            outside = [
                name for name, other in targets if (not other or other.kind == "source") and not is_scratch(name)
            ]
            found.exports |= {name.label.lstrip(".") for name in outside} if targets else {"a file"}
        # An export, or a line in a log, changes none of the project's tables. Reading the log back would be seen.
        if statement.kind == "write" and not any(other or is_scratch(relation) for relation, other in targets):
            continue
        found.unsteady += [(part, why) for why in _unsteady(node, part, statement, node_at)]
        for name in statement.reads:
            add(part, name.relation, found.read)
    for part, relation in watched.described:
        add(part, relation, found.described)
    return found


def _unsteady(node: Node, part: Part, statement: "Statement", node_at: NodeAt) -> Iterator[str]:
    # Jinja and Python get a statement's result, and a `pragma` may report on any table.
    if statement.kind == "unknown" or (
        "pragma" in statement.words and statement.kind == "setting" and part in ("Jinja", "Python")
    ):
        yield "sends a statement that cannot be followed"
    if statement.kind == "setting" and statement.words & {"select", "from", "macro", "function"}:
        yield "defines a function, or sets something from a query"
    if statement.outside:
        yield f"reads {statement.outside}, which dbt does not know of"
    if statement.volatile:
        yield "sends SQL that reads the clock or chance, or calls an unknown function"
    before_its_build = part in ("Jinja", "pre-hook", "Python") and node.materialized in ("table", "view")
    if before_its_build and any(node_at(name.relation) == node for name in statement.reads):
        yield "reads the model's own earlier rows"
