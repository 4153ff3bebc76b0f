"""Shows how models are traced, without building them."""

from collections.abc import Container

from breadcrumbs.declared.dbt_command import compile_project
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import model_options, why_left_alone
from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import UsageError
from breadcrumbs.masking import Mask
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.decide import Decision
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.nodes.prepare import draft_record, stamp
from breadcrumbs.runs.nodes.storage import why_inline
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.plain_nodes import PlainNodes
from breadcrumbs.state.catalog.shared_capsules import all_shared
from breadcrumbs.state.ledger.builds import Record, key_of


def coverage_of(project: ParsedProject, warehouse: Warehouse) -> list[dict[str, str]]:
    """Says how each model was traced and stored when it was last built."""
    builds = Builds.read(warehouse)
    models = (node for node in project.manifest.built if node.kind != "seed")
    records = {node: builds.get(node.relation) for node in models}
    plain, shared = PlainNodes(project, warehouse), set(map(key_of, all_shared(warehouse)))
    return [
        {"name": node.name, **_with_volatility(_coverage(node, one), one), **_storage(plain, node, one, shared)}
        for node, one in records.items()
    ]


def _storage(plain: PlainNodes, node: Node, record: Record | None, shared: Container[str]) -> dict[str, str]:
    if record is None or record.is_view or not record.capsule:
        return {"storage": "", "storage_reason": ""}
    if record.key in shared:
        return {"storage": "shared", "storage_reason": ""}
    since = "something has used it as a table since it was built" if record.shared else "the next `run` shares them"
    return {"storage": "inline", "storage_reason": why_inline(plain, node) or since}


def _with_volatility(coverage: dict[str, str], record: Record | None) -> dict[str, str]:
    volatile = (record and record.unrepeatable) or ""
    reasons = (coverage["reason"], volatile and f"it is volatile: {volatile}")
    return {**coverage, "reason": "; ".join(filter(None, reasons)), "volatile": volatile}


def _coverage(node: Node, record: Record | None) -> dict[str, str]:
    choice = model_options(node).trace
    if record is None or not record.code_hash or not (record.finished or record.columns):
        return {"status": "not built", "reason": record.reason if record else "run `breadcrumbs run` first"}
    if choice == "manual":
        return {"status": "manual", "reason": "its meta says `trace: manual`"}
    if not record.capsule:
        reason = "it is outside `select`" if choice else "it opted out, or cannot hold a struct"
        return {"status": "untraced", "reason": why_left_alone(node) or reason}
    return {"status": "opaque" if record.opaque else "exact", "reason": record.opaque or ""}


def traced_sql(project: ParsedProject, name: str, *, show_pii: bool = False) -> tuple[str, str]:
    """Gives the model's SQL as dbt compiles it now, and as it would be run."""
    node = project.manifest.find(name)
    if node not in project.manifest.built or node.entry.get("language") != "sql":
        raise UsageError(
            f"{node.name} is not a SQL model that is built as a table or a view."
            " `breadcrumbs coverage` lists the models."
        )
    sql = compile_project(project, node.id)["nodes"][node.id]["compiled_code"]
    with connect(project, read_only=True) as warehouse:
        session = Session(project, warehouse, Request(scoped=False), writes=False)
        session.ready(session.inputs(node))
        if unbuilt := [
            read.name for read in project.manifest.inputs(node) if not getattr(session.record(read), "columns", ())
        ]:
            raise UsageError(
                f"{node.name} reads {', '.join(unbuilt)}, which must be built first. `breadcrumbs run` does that."
            )
        options = model_options(node)
        work = NodeBuild(node, options, Decision("rebuilt", ""), None, draft_record(session, node, options, sql, ""))
        work.watched.environment |= set(project.survey.environment)
        stamp(session, work)
        mask, built = Mask(lambda: session.builds.marked(project.manifest), is_on=not show_pii), session.record(node)
        mask.require(filter(None, [built]))
        return mask.rewritten(sql, work.record), mask.rewritten(work.sql or sql, work.record)
