"""Gives everything in a project its name, asset key and spec. dbt's nodes keep those that dagster-dbt gives them."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import dagster as dg

from breadcrumb_resources.selection import selected
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import code_version, has_contract
from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project
from breadcrumbs.runs.sources.track import tracking
from breadcrumbs.util.files import write_whole

if TYPE_CHECKING:
    from dagster_dbt import DagsterDbtTranslator

NAME = "breadcrumbs"
LOAD_STAGES = ("landing", "quarantine", "scd2")


class Keys:
    """The Dagster names, asset keys and specs of one project."""

    def __init__(
        self,
        project: Project,
        name: str = NAME,
        key_prefix: str | Sequence[str] = (),
        translator: "DagsterDbtTranslator | None" = None,
        selection: tuple[str | None, str | None] = (None, None),
    ) -> None:
        """`selection` is dbt's `--select` and `--exclude`."""
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise UsageError(f"The name '{name}' must be letters, digits and underscores, and start with a letter.")
        self.project = project
        self.manifest = project.manifest
        self.name = name
        self.prefix = [*filter(None, key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix)]
        self.is_translated = translator is not None  # by a team's own translator
        self._translator = translator
        self._selection = selection

    def named(self, what: str) -> str:
        """The name of a job, op, sensor, schedule or resource."""
        return f"{self.name}_{what}"

    @cached_property
    def translator(self) -> "DagsterDbtTranslator":
        from dagster_dbt import DagsterDbtTranslator

        return self._translator or DagsterDbtTranslator()

    @property
    def tests_are_checks(self) -> bool:
        return not self.is_translated or self.translator.settings.enable_asset_checks

    def dbt_spec(self, node: Node) -> dg.AssetSpec:
        """Gives a node's spec as the translator has it, without our prefix."""
        return self.translator.get_asset_spec(self.manifest.data, node.id, self._dbt_project)

    @cached_property
    def _dbt_project(self) -> Any:
        from dagster_dbt import DbtProject

        wanted = self.translator.settings.enable_code_references
        return DbtProject(self.project.dir, profiles_dir=self.project.profile.folder) if wanted else None

    def prefixed(self, path: Sequence[str]) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *path])

    @cached_property
    def by_id(self) -> dict[str, dg.AssetKey]:
        return {node.id: self._key(node) for node in (*self.manifest.sources, *self.manifest.built)}

    def _key(self, node: Node) -> dg.AssetKey:
        if node.kind == "python":
            return self.prefixed([node.relation.schema, node.name])
        # Dagster names an op's inputs and outputs after keys, and refuses a space or an accent there.
        spell = partial(re.compile(r"[^\w.-]", re.ASCII).sub, lambda found: f"_{ord(found[0]):x}_")
        key = dg.AssetKey([spell(part) for part in self.dbt_spec(node).key.path])
        return key if is_observed(node) else self.prefixed(key.path)  # that one may be a team's own asset

    def code_version(self, node: Node) -> str | None:
        return code_version(self.project, node) if node.kind == "python" else self.dbt_spec(node).code_version

    @cached_property
    def nodes(self) -> list[Node]:
        """Those that are assets of these definitions, parents first."""
        nodes = [*filter(has_contract, self.manifest.sources), *self.manifest.built]
        select, exclude = self._selection
        if not (select or exclude):
            return nodes
        excluded = selected(self.project, exclude) if exclude else set()
        chosen = (
            selected(self.project, select) if select else {node.id for node in nodes if node.kind != "python"}
        ) - excluded
        for node in self.manifest.built:
            inputs = self.manifest.inputs(node)
            if node.kind == "python" and (inputs[0].id in chosen if inputs else not select):
                chosen.add(node.id)
            if node.id in chosen:
                chosen |= {read.id for read in inputs if has_contract(read)} - excluded
        if not (found := [node for node in nodes if node.id in chosen]):
            raise UsageError(f"select={select!r} and exclude={exclude!r} leave nothing of {self.project.dir}.")
        return found

    @cached_property
    def ids(self) -> set[str]:
        return {node.id for node in self.nodes}

    @cached_property
    def datasets(self) -> list[Node]:
        return [node for node in self.nodes if has_contract(node)]

    @cached_property
    def tracked(self) -> list[Node]:
        """The tracked sources whose history is an asset of these definitions."""
        found = [node for node in self.manifest.sources if tracking(self.project, node)]
        select, exclude = self._selection
        if not (found and (select or exclude)):
            return found
        chosen = {read.id for node in self.nodes for read in self.manifest.inputs(node)}
        chosen |= selected(self.project, select) if select else {node.id for node in found}
        chosen -= selected(self.project, exclude) if exclude else set()
        return [node for node in found if node.id in chosen]

    def stage(self, source: Node, stage: str) -> dg.AssetKey:
        """Gives a key such as `refdata/country__scd2`. It has our prefix, even where the source is a team's."""
        *folders, name = self.by_id[source.id].path
        path = [*folders, f"{name}__{stage}"]
        return self.prefixed(path) if is_observed(source) else dg.AssetKey(path)

    def to_load(self, datasets: Collection[str]) -> list[dg.AssetKey]:
        return [self.stage(node, stage) for node in self.datasets if node.name in datasets for stage in LOAD_STAGES]

    def to_build(self, ids: Collection[str]) -> list[dg.AssetKey]:
        """Gives the nodes' assets: of an observed source only its history, and none for a node added since loading."""
        nodes = [self.manifest.nodes[key] for key in ids if key in self.ids]
        pits = [self.stage(node, "pit") for node in nodes if has_contract(node)]
        histories = [self.stage(node, "scd2") for node in self.tracked if node.id in ids]
        return [*pits, *histories, *(self.by_id[node.id] for node in nodes)]

    def parents(self, node: Node) -> list[dg.AssetKey]:
        if has_contract(node):
            return [self.stage(node, "pit")]
        return [self.by_id[read.id] for read in self.manifest.inputs(node)] + self._added_parents(node)

    def _added_parents(self, node: Node) -> list[dg.AssetKey]:
        """Lists the parents that a team's translator gives it."""
        if not self.is_translated or node.kind == "python":
            return []
        return [dep.asset_key for dep in self.dbt_spec(node).deps if dep.asset_key not in self._dbt_keys]

    @cached_property
    def _dbt_keys(self) -> set[dg.AssetKey]:
        return {self.dbt_spec(node).key for node in self.manifest.nodes.values() if node.kind != "python"}

    @cached_property
    def upstream(self) -> set[dg.AssetKey]:
        """What our assets read that the ledger has no builds of: a team's own assets, or tables loaded elsewhere."""
        recorded = {self.by_id[key] for key in self.by_id if not is_observed(self.manifest.nodes[key])}
        read = {key for node in self.nodes if not has_contract(node) for key in self.parents(node)}
        return (read | {self.by_id[node.id] for node in self.tracked}) - recorded


def is_observed(node: Node) -> bool:
    return node.kind == "source" and not has_contract(node)


class KeptKeys(Keys):
    """Has only what a run records: keys and code versions. They are kept, since dagster-dbt takes seconds to import."""

    def __init__(self, project: Project, code_versions: Mapping[str, str]) -> None:
        """`code_versions` are those that the pandas assets had in that run."""
        super().__init__(project)
        self._code_versions = code_versions

    def code_version(self, node: Node) -> str | None:
        return self._code_versions.get(node.id) or super().code_version(node)

    def dbt_spec(self, node: Node) -> dg.AssetSpec:
        path, code_version = self._kept[node.id]
        return dg.AssetSpec(dg.AssetKey(path), code_version=code_version)

    @cached_property
    def _kept(self) -> dict[str, tuple[list[str], str | None]]:
        path, fingerprint = self.project.work_dir / "asset_keys.json", self.project.survey.fingerprint
        state = [fingerprint, version("dagster-dbt")]
        kept = json.loads(path.read_bytes()) if path.exists() else {}
        if not fingerprint or kept.get("state") != state:
            full = Keys(self.project)
            nodes = (node for node in (*self.manifest.sources, *self.manifest.built) if node.kind != "python")
            kept = {"state": state, "nodes": {n.id: (full.by_id[n.id].path, full.code_version(n)) for n in nodes}}
            write_whole(path, json.dumps(kept))
        return kept["nodes"]
