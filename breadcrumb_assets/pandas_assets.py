"""Defines the pandas assets of breadcrumbs.yml. The IO manager loads their inputs and stamps their output."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from breadcrumb_assets import checks
from breadcrumb_assets.shown_checks import kept_in_view
from breadcrumb_resources.keys import Keys
from breadcrumb_resources.project import told_plainly
from breadcrumb_resources.tags import request_of
from breadcrumbs.declared.manifest import Node
from breadcrumbs.lineage.publish import publish
from breadcrumbs.runs.nodes.pandas_frames import draft_of, function_of
from breadcrumbs.runs.session import Session
from breadcrumbs.state.ledger.runs import find_run


def pandas_asset(keys: Keys, node: Node) -> dg.AssetsDefinition:
    key, declared = keys.by_id[node.id], node.config["asset"]
    io_manager = keys.named("io_manager")
    inputs = {argument: keys.by_id[keys.manifest.find(name).id] for argument, name in declared["inputs"].items()}

    @dg.asset(
        key=key,
        ins={argument: dg.AssetIn(read, input_manager_key=io_manager) for argument, read in inputs.items()},
        io_manager_key=io_manager,
        required_resource_keys={keys.name, io_manager},
        code_version=keys.code_version(node),
        check_specs=checks.capsule_check_specs(key, node),
        group_name=node.relation.schema,
        kinds={"pandas", keys.project.adapter},
        description=declared["description"] or f"Computed by `{declared['function']}`.",
    )
    def compute(context: dg.AssetExecutionContext, **frames: Any) -> Iterator[Any]:
        with told_plainly():
            project = getattr(context.resources, keys.name).project()
            request = request_of(context, keys, project)
            with project.warehouse() as warehouse:
                # On its own it reads what is built, and leaves the pin where it is.
                session = Session(project, warehouse, request, writes=find_run(warehouse, request.run_id) is not None)
                record = draft_of(session, project.manifest.nodes[node.id])
            if not record.finished:
                frame = function_of(project, node)(**frames)
                record = getattr(context.resources, io_manager).store(context.op_def.name, request, record, frame)
                publish(project, request.run_id, [node.name])
        yield dg.Output(record, data_version=dg.DataVersion(record.verified_hash))
        yield from kept_in_view(context, checks.capsule_results(key, record, set(context.selected_asset_check_keys)))

    return compute
