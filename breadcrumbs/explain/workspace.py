"""Holds what explanations and questions need of a project, and finds a model's record in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from breadcrumbs.catalog.builds import Builds
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.ledger.builds import Record
from breadcrumbs.ledger.closes import schema_named
from breadcrumbs.ledger.journal import Delivery
from breadcrumbs.manifest import Manifest, Node, unknown
from breadcrumbs.sqltext import Relation
from breadcrumbs.warehouse import Warehouse


@dataclass(frozen=True)
class Workspace:
    warehouse: Warehouse
    manifest: Manifest
    directory: Path  # the project's
    work_dir: Path
    locate: Callable[[Node], Relation]  # where a node's current rows are
    stale: Callable[[bool], Mapping[str, str]]  # why each stale model is; true looks at observed sources again
    in_force: Callable[[], Mapping[str, str]]  # each dataset's tag, after looking at observed sources again
    pending: Callable[[str], Sequence[str]]  # a dataset's files that have arrived and are not loaded
    kept: Callable[[Delivery], Mapping[str, Path]]  # the copies of a delivery's files

    def builds(self, condition: str = "true") -> Builds:
        return Builds.for_showing(self.warehouse, self.manifest, condition)

    def find(self, builds: Builds, name: str, schema: str | None = None) -> Record:
        """Finds a model or dataset among the current tables, or in a replay or close."""
        if schema:
            # Not through the manifest: a close outlives the models that made it.
            held = self.records_in(builds, schema)
            if record := next((r for r in held if name.lower() in (r.name.lower(), r.relation.name.lower())), None):
                return record
            raise unknown(f"model in {schema} named", name, [record.name for record in held])
        node = self.manifest.find(name)
        if record := builds.get(self.locate(node)):
            return record
        if node.materialized == "ephemeral":
            raise UsageError(f"{node.name} is ephemeral, so it has no rows. Ask about a model that reads it.")
        raise BreadcrumbsError(f"{node.name} has not been built. Run `breadcrumbs run` first.")

    def records_in(self, builds: Builds, schema: str) -> list[Record]:
        """Lists what was built in a replay or a close."""
        name = schema_named(self.warehouse, schema)
        if held := [record for record in builds if record.relation.schema.lower() == name]:
            return held
        raise unknown("replay or close schema", schema, {record.relation.schema for record in builds})
