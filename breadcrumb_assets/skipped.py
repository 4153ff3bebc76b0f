"""Tells Dagster of assets that a run verified without building.

Dagster calls an asset stale when a parent's data version is newer than the one its last materialization saw, and no
observation clears that. So a skipped asset gets an observation in the run and, where it would otherwise show as
stale, a materialization outside any run that says `action: skipped`.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import dagster as dg

from breadcrumb_resources.io_manager import Describer
from breadcrumb_resources.keys import Keys
from breadcrumbs.ledger.builds import Record
from breadcrumbs.manifest import Node
from breadcrumbs.options import has_contract
from breadcrumbs.project import Project

DATA_VERSION = "dagster/data_version"


class SkipReporter:
    def __init__(
        self, context: dg.AssetExecutionContext, project: Project, keys: Keys, records: Mapping[str, Record]
    ) -> None:
        self.context = context
        self.project = project
        self.keys = keys
        self.records = records
        self.in_run = set(context.job_def.asset_layer.executable_asset_keys)

    @cached_property
    def describer(self) -> Describer:
        return Describer(self.project, self.keys)

    def observe(self, key: dg.AssetKey, record: Record) -> None:
        said: dict[str, Any] = {"action": record.action, "reason": record.reason, "prov_hash": record.verified_hash}
        said["src_set"] = dg.MetadataValue.json(list(record.verified_for))
        self.context.log_event(dg.AssetObservation(key, description=record.reason or None, metadata=said))

    def report(self, node: Node, key: dg.AssetKey, record: Record) -> None:
        if key in self.in_run:
            return  # another step of this run reports it
        last = self._tags.get(key, {})
        tags = {**last, **self.input_versions(node, key), DATA_VERSION: record.verified_hash}
        if tags == last:
            return
        self.observe(key, record)
        tags = {"dagster/code_version": "verified", "dagster/data_version_is_user_provided": "true", **tags}
        described = self.describer.describe(record) if key == self.keys.by_id[node.id] else {}
        event = dg.AssetMaterialization(key, f"Verified by the run {record.run_id}.", described, tags=tags)
        self.context.instance.report_runless_asset_event(event)
        self._tags[key] = tags

    def note_output(self, key: dg.AssetKey, record: Record) -> None:
        self._tags[key] = {DATA_VERSION: record.verified_hash}

    def report_others(self, handled: list[Node]) -> None:
        """Observed sources, and pandas assets that were skipped."""
        for node_id, record in self.records.items():
            node = self.keys.manifest.nodes.get(node_id)
            if node and node.kind == "python":
                self.report(node, self.keys.by_id[node_id], record)
            elif node and node not in handled:
                self.observe(self.keys.by_id[node_id], record)

    def input_versions(self, node: Node, key: dg.AssetKey) -> dict[str, str]:
        """Dagster read these before the step began, when the skipped parents had their old ones."""
        if key == self.keys.stage(node, "pit"):
            parents = [self.keys.stage(node, "scd2")]
        else:
            observed = {self.keys.by_id[read.id] for read in self.keys.manifest.sources if not has_contract(read)}
            parents = [parent for parent in self.keys.parents(node) if parent not in observed]
        versions = {parent: self._tags.get(parent, {}).get(DATA_VERSION) for parent in parents}
        return {f"dagster/input_data_version/{'/'.join(key.path)}": found for key, found in versions.items() if found}

    @cached_property
    def _tags(self) -> dict[dg.AssetKey, dict[str, str]]:
        """Those of each asset's last materialization, in one query."""
        sources = filter(has_contract, self.keys.manifest.sources)
        stages = [self.keys.stage(node, stage) for node in sources for stage in ("scd2", "pit")]
        entries = (
            found.asset_entry for found in self.context.instance.get_asset_records([*self.keys.by_id.values(), *stages])
        )
        events = ((entry.asset_key, entry.last_materialization) for entry in entries)
        return {
            key: dict(event.asset_materialization.tags or {})
            for key, event in events
            if event and event.asset_materialization
        }
