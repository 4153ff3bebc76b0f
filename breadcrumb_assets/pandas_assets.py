"""Defines the pandas assets of breadcrumbs.yml. Each is a step of its own."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from breadcrumb_assets import checks
from breadcrumb_assets.finished import Finished
from breadcrumb_assets.mirror import observation
from breadcrumb_assets.shown_checks import kept_in_view
from breadcrumb_resources.findings import Inspector
from breadcrumb_resources.io_manager import Built, Describer
from breadcrumb_resources.keys import Keys
from breadcrumb_resources.project import told_plainly
from breadcrumb_resources.tags import request_of
from breadcrumbs.declared.manifest import Node
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.lineage.publish import publish
from breadcrumbs.runs.events import Outcome
from breadcrumbs.runs.nodes.pandas_frames import build_frame
from breadcrumbs.state.ledger.builds import Record


def pandas_asset(keys: Keys, node: Node, done: Finished | None) -> dg.AssetsDefinition:
    key, declared = keys.by_id[node.id], node.config["asset"]

    @dg.asset(
        key=key,
        deps=list(dict.fromkeys(keys.parents(node))),
        io_manager_key=keys.named("io_manager"),
        required_resource_keys={keys.name},
        code_version=keys.code_version(node),
        check_specs=checks.capsule_check_specs(key, node),
        group_name=node.relation.schema,
        kinds={"pandas", keys.project.adapter},
        description=declared["description"] or f"Computed by `{declared['function']}`.",
    )
    def compute(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with told_plainly():
            record = _reported(done.outcome, node) if done else _built(context, keys, node)
        shown = Built(record, Describer(keys, Inspector(keys.project, done.findings))) if done else record
        yield dg.Output(shown, data_version=dg.DataVersion(record.verified_hash))
        if record.action == "skipped":
            context.log_event(observation(key, record))
        yield from kept_in_view(context, checks.capsule_results(key, record, set(context.selected_asset_check_keys)))

    return compute


def _built(context: dg.AssetExecutionContext, keys: Keys, node: Node) -> Record:
    project = getattr(context.resources, keys.name).project()
    request = request_of(context, keys, project)
    record = build_frame(project, request, project.manifest.nodes[node.id])
    if record.action != "skipped":
        publish(project, request.run_id, [node.name])
    return record


def _reported(done: Outcome, node: Node) -> Record:
    if node.id not in done.records:
        raise BreadcrumbsError(done.errors.get(node.id) or done.error or f"{node.name} was not built.")
    return done.records[node.id]
