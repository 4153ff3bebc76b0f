"""Defines the PITs, the source views, the captures and dbt's nodes. They are one op, since one build holds one pin."""

import re
from collections.abc import Iterator
from typing import Any

import dagster as dg

from breadcrumb_assets import checks
from breadcrumb_assets.build_step import BuildStep
from breadcrumb_assets.captures import history_spec
from breadcrumb_assets.erasing import finish_erasures
from breadcrumb_assets.finished import Finished
from breadcrumb_assets.shown_checks import kept_in_view
from breadcrumb_resources.findings import ONE_ROW_PER_KEY
from breadcrumb_resources.keys import Keys
from breadcrumb_resources.project import told_plainly
from breadcrumb_resources.tags import request_of
from breadcrumbs.declared.manifest import Node
from breadcrumbs.errors import UsageError


def model_assets(keys: Keys, done: Finished | None) -> list[dg.AssetsDefinition]:
    nodes = [node for node in keys.nodes if node.kind != "python"]
    if not (nodes or keys.tracked):
        return []
    specs = [*(_pit_spec(keys, node) for node in keys.datasets), *(_spec(keys, node) for node in nodes)]
    specs += [history_spec(keys, node) for node in keys.tracked]
    pits = (keys.stage(node, "pit") for node in keys.datasets)

    @dg.multi_asset(
        name=keys.named("models"),
        specs=[spec.replace_attributes(skippable=True).with_io_manager_key(keys.named("io_manager")) for spec in specs],
        check_specs=[
            *(dg.AssetCheckSpec(ONE_ROW_PER_KEY, asset=pit, blocking=True) for pit in pits),
            *(spec for node in nodes for spec in checks.check_specs(keys, node)),
        ],
        required_resource_keys={keys.name},
        can_subset=True,
    )
    def models(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with told_plainly():
            resource = getattr(context.resources, keys.name)
            project = resource.project()
            request = request_of(context, keys, project)
            if not done:
                finish_erasures(project, wait=False)
            events = BuildStep(context, project, keys, request).events(done)
            resource.at_end(events.close)  # Dagster drops a step that is cancelled between two events
            yield from kept_in_view(context, events)

    return [models]


def _pit_spec(keys: Keys, source: Node) -> dg.AssetSpec:
    return dg.AssetSpec(
        keys.stage(source, "pit"),
        deps=[keys.stage(source, "scd2")],
        group_name="point_in_time",
        kinds={keys.project.adapter},
        description=f"For each key of {source.name}, the version in force at the cut.",
    )


def _spec(keys: Keys, node: Node) -> dg.AssetSpec:
    spec = keys.dbt_spec(node)
    if spec.partitions_def:
        raise UsageError(
            f"The translator gives {node.name} partitions. A build is of one cut, and has none."
            " Have it give none to our assets."
        )
    folder = node.entry["fqn"][1] if len(node.entry["fqn"]) > 2 else f"{node.kind}s"
    group = "sources" if node.kind == "source" else re.sub(r"\W", "_", folder)
    written = None if keys.is_translated else node.entry.get("description")  # dagster-dbt would add the SQL
    return spec.replace_attributes(
        key=keys.by_id[node.id],
        deps=list(dict.fromkeys(keys.parents(node))),
        group_name=spec.group_name or group.encode("ascii", "ignore").decode() or "models",
        description=written or spec.description or f"{node.name} at the current cut.",
    )
