"""Loads and stores DataFrames, and reports what the warehouse holds. It is every asset's IO manager."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dagster as dg

from breadcrumb_resources import metadata
from breadcrumb_resources.findings import Inspector
from breadcrumb_resources.keys import Keys
from breadcrumbs.declared.options import may_drift
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.masking import Mask
from breadcrumbs.project import Project
from breadcrumbs.runs.nodes.pandas_frames import load_frame, store_frame
from breadcrumbs.runs.request import Request, cut_in_force
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.catalog.model_edges import edges_of
from breadcrumbs.state.ledger.builds import Record

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Stage:
    """The output of a landing, quarantine, SCD2 or PIT asset. Its rows are in the engine already."""

    metadata: dict[str, Any]


@dataclass(frozen=True)
class Built:
    """The output of a source view or one of dbt's nodes."""

    record: Record
    describer: "Describer"


class Describer:
    """The ledger as one step of a run left it."""

    def __init__(self, keys: Keys, inspector: Inspector) -> None:
        self.project = project = inspector.project
        self.keys = keys
        self.builds = inspector.builds.draft()
        self.deliveries = inspector.journal.tags(None) | inspector.journal.captures.tags(None)
        stored = (*project.manifest.sources, *project.manifest.built)
        self.nodes = {node.name: node for node in stored if node.id in keys.by_id}

    def describe(self, record: Record) -> dict[str, Any]:
        behind = (self.deliveries[tag] for tag in record.verified_for if tag in self.deliveries)
        masked = Mask(lambda: self.builds.marked(self.project.manifest)).without_names
        return {
            **metadata.of_record(masked(record), self.project.settings.explorer_url),
            **metadata.of_deliveries(behind),
            **self.drift(record),
            **self._lineage(record, masked),
        }

    def drift(self, record: Record) -> dict[str, Any]:
        node = self.nodes.get(record.name)
        return metadata.of_drift(record) if node and may_drift(node) else {}

    def _lineage(self, record: Record, masked: Callable[[str], str]) -> dict[str, Any]:
        node = self.nodes.get(record.name)
        if node is None or record.kind == "seed":
            return {}
        names = [column.name for column in record.columns]
        if record.kind == "source":
            history = self.keys.stage(node, "scd2")
            return metadata.of_lineage({name: [(history, name, "direct identity")] for name in names}, True)
        edges = edges_of(self.project.manifest, node, record, self.builds)
        inputs = {
            masked(name): [
                (self.keys.by_id[self.nodes[table].id], masked(column), how)
                for table, column, how in metadata.edge_words(edges, name)
                if table in self.nodes
            ]
            for name in names
        }
        return metadata.of_lineage(inputs, edges.complete)


class TracedIOManager(dg.IOManager):
    """Describes our assets' outputs, and traces a team's own: a DataFrame of `sales/forecast` is `sales.forecast`."""

    def __init__(self, keys: Keys, project: Project) -> None:
        self.keys = keys
        self.project = project
        self._loaded: dict[str, list[list[Record]]] = defaultdict(list)  # by the op that is reading

    def load_input(self, context: dg.InputContext) -> "pd.DataFrame":
        with self.project.warehouse(read_only=True) as warehouse:
            frame, records = load_frame(warehouse, self._relation(warehouse, context.asset_key))
        self._loaded[context.op_def.name].append(records)
        return frame

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        context.add_output_metadata(obj.metadata if isinstance(obj, Stage) else self._describe(context, obj))

    def _describe(self, context: dg.OutputContext, obj: Any) -> dict[str, Any]:
        if isinstance(obj, Built):
            return obj.describer.describe(obj.record)
        record = obj if isinstance(obj, Record) else self._store(context, obj)
        with self.project.warehouse(read_only=True) as warehouse:
            describer = Describer(self.keys, Inspector(self.project, warehouse))
        return describer.describe(record)

    def _store(self, context: dg.OutputContext, frame: Any) -> Record:
        """Writes a DataFrame, with a capsule that names the inputs which were loaded for its op."""
        with self.project.warehouse(read_only=True) as warehouse:
            relation = self._relation(warehouse, context.asset_key)
            request = Request(context.run_id, cut_in_force(warehouse, self.project.target), keeps_snapshots=True)
        draft, loaded = Record(relation.name, "python", relation, "table"), self._loaded.pop(context.op_def.name, [])
        with self.project.warehouse() as warehouse:
            return store_frame(self.project, warehouse, request, draft, frame, loaded)

    def _relation(self, warehouse: Warehouse, key: dg.AssetKey) -> Relation:
        manifest = self.keys.manifest
        for node_id, known in self.keys.by_id.items():
            if known == key:
                return Locations.read(self.project, warehouse).of(manifest.nodes[node_id])
        if len(key.path) < 2:
            raise BreadcrumbsError(f"Give the asset {key.to_user_string()} a key prefix, which names its schema.")
        return Relation(key.path[-2], key.path[-1], manifest.catalog)
