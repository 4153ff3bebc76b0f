"""Gives everything in a project its asset key and spec. dbt's nodes keep those that dagster-dbt gives them."""

import json
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

import dagster as dg

from breadcrumbs.files import write_whole
from breadcrumbs.manifest import Node
from breadcrumbs.options import has_contract
from breadcrumbs.project import Project

if TYPE_CHECKING:
    from dagster_dbt import DagsterDbtTranslator

IO_MANAGER = "breadcrumbs_io_manager"
LOAD_STAGES = ("landing", "quarantine", "scd2")


class Keys:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.manifest = project.manifest

    @cached_property
    def translator(self) -> "DagsterDbtTranslator":
        from dagster_dbt import DagsterDbtTranslator

        return DagsterDbtTranslator()

    def dbt_key(self, node: Node) -> dg.AssetKey:
        return self.translator.get_asset_key(node.entry)

    def dbt_spec(self, node: Node) -> dg.AssetSpec:
        return self.translator.get_asset_spec(self.manifest.data, node.id, None)

    @cached_property
    def by_id(self) -> dict[str, dg.AssetKey]:
        return {
            node.id: dg.AssetKey([node.relation.schema, node.name]) if node.kind == "python" else self.dbt_key(node)
            for node in (*self.manifest.sources, *self.manifest.built)
        }

    def stage(self, source: Node, stage: str) -> dg.AssetKey:
        """`refdata/country__scd2`, and the like."""
        *prefix, name = self.by_id[source.id].path
        return dg.AssetKey([*prefix, f"{name}__{stage}"])

    def to_load(self, datasets: set[str]) -> list[dg.AssetKey]:
        sources = (node for node in self.manifest.sources if node.name in datasets and has_contract(node))
        return [self.stage(source, stage) for source in sources for stage in LOAD_STAGES]

    def to_build(self, ids: list[str]) -> list[dg.AssetKey]:
        """An observed source is nobody's to materialize, and a node added since the definitions loaded has no key."""
        nodes = [self.manifest.nodes[key] for key in ids if key in self.by_id]
        pits = [self.stage(node, "pit") for node in nodes if has_contract(node)]
        return pits + [self.by_id[node.id] for node in nodes if node.kind != "source" or has_contract(node)]

    def parents(self, node: Node) -> list[dg.AssetKey]:
        if has_contract(node):
            return [self.stage(node, "pit")]
        return [self.by_id[read.id] for read in self.manifest.inputs(node)]


class KeptKeys(Keys):
    """Has only what a run records: keys and code versions. They are kept, since dagster-dbt takes seconds to import."""

    def dbt_key(self, node: Node) -> dg.AssetKey:
        return dg.AssetKey(self._kept[node.id][0])

    def dbt_spec(self, node: Node) -> dg.AssetSpec:
        return dg.AssetSpec(self.dbt_key(node), code_version=self._kept[node.id][1])

    @cached_property
    def _kept(self) -> dict[str, tuple[list[str], str | None]]:
        path, fingerprint = self.project.work_dir / "asset_keys.json", self.project.survey.fingerprint
        state = [fingerprint, version("dagster-dbt")]
        kept = json.loads(path.read_bytes()) if path.exists() else {}
        if not fingerprint or kept.get("state") != state:
            full = Keys(self.project)
            nodes = (node for node in (*self.manifest.sources, *self.manifest.built) if node.kind != "python")
            kept = {
                "state": state,
                "nodes": {n.id: (full.dbt_key(n).path, full.dbt_spec(n).code_version) for n in nodes},
            }
            write_whole(path, json.dumps(kept))
        return kept["nodes"]
