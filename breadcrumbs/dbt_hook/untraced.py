"""Lets plain dbt go on where we cannot connect, and tells the ledger through dbt's own connection."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from dbt.artifacts.resources import ColumnInfo
from dbt_common.exceptions import DbtRuntimeError

from breadcrumbs.dbt_hook.adapters import AdapterLink
from breadcrumbs.dbt_hook.nodes import edited
from breadcrumbs.dbt_hook.remote_models import in_stored_order
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import model_options
from breadcrumbs.engines import WRITTEN
from breadcrumbs.project import Project
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.state.ledger.builds import BUILDS, UNTRACED, key_of
from breadcrumbs.util import clock


@contextmanager
def distrusting(project: Project, adapter: Any, run_id: str, selected: Collection[str] | None) -> Iterator[None]:
    """Records that the selected nodes are no longer verified. None stands for an operation, which may change any."""
    nodes = _within_reach(project, selected)
    _distrust(project, adapter, run_id, nodes)
    yield
    _distrust(project, adapter, run_id, nodes)  # we hold no lock, so another run may have verified them meanwhile


@contextmanager
def blanking(model: Any, node: Node, link: AdapterLink) -> Iterator[None]:
    """Gives an empty capsule to the rows that dbt writes into a traced table that it keeps.

    Without the column its insert would fail, or its merge would leave the old capsule on new values.
    """
    options, config, adapter = model_options(node), model.config, link.adapter
    keeps_rows = node.materialized in ("incremental", "snapshot") and options.trace and model.language == "sql"
    table = adapter.get_relation(model.database, model.schema, model.alias) if keeps_rows else None
    stored = {column.name: column.dtype for column in adapter.get_columns_in_relation(table)} if table else {}
    if (capsule := options.trace_column) not in stored:
        yield
        return
    quote, kind = adapter.quote, link.capsule_type or stored[capsule]
    rows = f"(\n{model.compiled_code}\n) as untraced"
    found = adapter.get_column_schema_from_query(f"select * from {rows} where false")
    drops = config.get("on_schema_change") == "sync_all_columns"

    def ordered(names: Iterable[str]) -> list[str]:
        return in_stored_order([name for name in names if name != capsule], capsule, list(stored), drops_columns=drops)

    names = ordered(column.name for column in found)
    listed = (f"cast(null as {kind}) as {quote(name)}" if name == capsule else quote(name) for name in names)
    with edited(model, "compiled_code", "config", "columns"):
        model.compiled_code = f"select {', '.join(listed)} from {rows}"
        if model.contract.enforced:
            model.columns[capsule] = ColumnInfo(capsule, data_type=kind)
            model.columns = {name: model.columns[name] for name in ordered(model.columns)}
        if getattr(config, "check_cols", None) == "all":
            model.config.check_cols = [quote(name) for name in names if name != capsule]
        if config.get("merge_update_columns"):
            model.config["merge_update_columns"] = [*config["merge_update_columns"], capsule]
        yield


def _within_reach(project: Project, selected: Collection[str] | None) -> list[Node]:
    """Lists the nodes that dbt may change. With a hook that is any, since nobody watches what it writes to."""
    manifest = project.manifest
    chosen = [node for node in manifest.built if node.id in (selected or ())]
    has_hooks = any(node.config.get(hook) for node in chosen for hook in ("pre-hook", "post-hook"))
    has_hooks |= any(entry["resource_type"] == "operation" for entry in manifest.data["nodes"].values())
    return manifest.built if selected is None or has_hooks else chosen


def _distrust(project: Project, adapter: Any, run_id: str, nodes: list[Node]) -> None:
    if not nodes:
        return
    try:
        with adapter.connection_named("breadcrumbs"):
            ledger = adapter.get_relation(project.manifest.catalog, project.settings.ledger_schema, BUILDS.name)
            if ledger:
                adapter.execute(_entries(project.adapter, str(ledger), run_id, nodes), auto_begin=True)
                adapter.commit_if_has_connection()
    except DbtRuntimeError as error:
        raise DbtRuntimeError(
            f"dbt could not tell the ledger either, where untraced tables would pass for verified: {error.msg}"
        ) from None
    (project.shared_work_dir / WRITTEN).touch()


def _entries(dialect: str, ledger: str, run_id: str, nodes: list[Node]) -> str:
    """Gives the statement that repeats each node's latest entry as an unfinished one."""
    rules = dialect_named(dialect)
    last = f"greatest({time.time_ns() // 1000}, (select max(seq) from {ledger}))"
    changed = {
        "seq": f"{last} + row_number() over (order by seq)",
        "run_id": rules.literal(run_id),
        "action": "'failed'",
        "reason": rules.literal(UNTRACED),
        "recorded_at": f"timestamp '{clock.now()}'",
        **dict.fromkeys(("definition", "rows_added", "rows_changed", "rows_removed"), "null"),
    }
    names = [column.name for column in BUILDS.columns]
    keys = ", ".join(rules.literal(key_of(node.relation)) for node in nodes)
    return (
        f"insert into {ledger} ({', '.join(map(rules.quote, names))}) "
        f"select {', '.join(changed.get(name, rules.quote(name)) for name in names)} from {ledger} "
        f"where seq in (select max(seq) from {ledger} where relation in ({keys}) group by relation)"
    )
