"""Chooses whether a table's capsules are inline or shared, and switches the tables that are stored the other way."""

from collections.abc import Iterable

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import model_options
from breadcrumbs.runs.session import Session
from breadcrumbs.state.catalog import shared_capsules
from breadcrumbs.state.catalog.plain_nodes import PlainNodes


def why_inline(plain: PlainNodes, node: Node) -> str | None:
    """Says why a node's table has a capsule on every row. Gives None if it is to share them."""
    project, options = plain.project, model_options(node)
    if (options.capsule_storage or project.settings.capsule_storage) == "inline":
        return "`capsule_storage` is `inline`"
    if not project.can.shares_capsules:
        return "this engine stores a repeated value once by itself"
    if node.kind == "seed" or node.materialized == "view" or not options.trace:
        return "it stores no capsule"
    if options.trace == "manual":
        return "it is traced by hand"
    if node.id in project.survey.hook_targets:
        return "an on-run-start or on-run-end hook writes to it"
    return None if node.kind == "python" else plain.why_not(node.entry)


def is_to_share(session: Session, node: Node) -> bool:
    """Whether its capsules are to be shared. We then store its rows ourselves, and its name becomes a view."""
    if (
        session.request.schema
        or why_inline(session.code.plain, node)
        or not session.warehouse.settings.reads_sql_as_dbt()
    ):
        return False
    record = session.record(node)
    return bool(record and record.shared) or not session.warehouse.dependents.needs_a_table(session.relation(node))


def is_to_switch(session: Session, node: Node) -> bool:
    record = session.record(node)
    if record is None or not record.capsule or record.is_view or node.id in session.locations.deferred:
        return False
    return node.kind != "source" and is_to_share(session, node) != record.shared


def switch_storage(session: Session, nodes: Iterable[Node], *, only_to_inline: bool = False) -> None:
    """Keeps every row and capsule. Each table is switched in one transaction with its entry in the ledger."""
    warehouse = session.warehouse
    for node in nodes:
        record = session.record(node)
        if record is None or not is_to_switch(session, node):
            continue
        shared = not record.shared
        if shared and (only_to_inline or not record.finished):
            continue
        with warehouse.transaction():
            if not shared:
                shared_capsules.make_inline(warehouse, record.relation)
            elif _is_as_built(session, node):
                shared_capsules.share(warehouse, record.relation)
            session.builds.add(record.but(shared=shared))
            session.save()


def _is_as_built(session: Session, node: Node) -> bool:
    """Whether its table has the columns that its build left, and is not about to be built again."""
    record = session.record(node)
    assert record is not None
    names = [column.name for column in session.warehouse.columns(record.relation) or ()]
    return not record.keeps_history and names == [*(column.name for column in record.columns), record.capsule]
