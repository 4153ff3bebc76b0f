"""Finds, before anything is built, the hooks from which the capsule cannot be hidden."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from dbt.context.providers import generate_runtime_model_context

from breadcrumbs.dbt_hook.watch import Watch, watching
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import model_options
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.steps.statements import Statement, read_statements
from breadcrumbs.state.catalog.watched import HOOKS, Watched, hook_texts

WAY_OUT = "Name the columns that it needs, or set `meta: {breadcrumbs: {trace: false}}` on the model."


def hooks_that_see_capsules(
    task: Any, selected: Collection[str], session: Session, traced: Collection[str] | None
) -> Iterator[str]:
    """Yields a warning for each. A hook whose Jinja asks the warehouse cannot be looked at yet."""
    models = [
        node
        for node in session.manifest.built
        if node.kind in ("model", "snapshot") and (traced is None or node.id in traced) and model_options(node).trace
    ]
    for entry, text in _hooks(task, selected, session):
        for statement in read_statements(_rendered(task, entry, text), session.warehouse.dialect):
            if seen := [node.name for node in models if _may_see_capsule(statement, node, session)]:
                yield f"A hook of {entry.name} may see the capsule of {', '.join(seen)}. {WAY_OUT}"


def _hooks(task: Any, selected: Collection[str], session: Session) -> Iterator[tuple[Any, str]]:
    for node in (node for node in session.manifest.built if node.id in selected):
        yield from ((task.manifest.nodes[node.id], text) for part in HOOKS for text in hook_texts(node.config, part))
    yield from ((entry, entry.raw_code) for entry in task.manifest.nodes.values() if entry.resource_type == "operation")


def _rendered(task: Any, entry: Any, text: str) -> str:
    context = generate_runtime_model_context(entry, task.config, task.manifest)
    context.update(dict.fromkeys(("log", "print"), lambda *_, **__: ""))  # it will say those when it runs
    with suppress(Exception), watching(Watch(Watched(), "post-hook", None)):  # dbt reports a fault in its own time
        return context["render"](text)
    return ""


def _may_see_capsule(statement: Statement, node: Node, session: Session) -> bool:
    if model_options(node).trace_column.lower() in statement.words:
        return False  # it wants it
    if statement.kind == "unknown":
        return node.relation.name.lower() in statement.words or statement.words >= {"export", "database"}
    whole = (name for name in statement.reads if not name.replaceable)
    return any(session.locations.node_at(name.relation) == node for name in whole)
