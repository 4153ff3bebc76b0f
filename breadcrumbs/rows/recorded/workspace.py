"""Holds what explanations and questions need of a project, and finds a model's record in it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from breadcrumbs.declared.manifest import Manifest, Node, unknown
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.masking import Mask
from breadcrumbs.rows.origin import Source
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import schema_named
from breadcrumbs.state.ledger.journal import Delivery


@dataclass(frozen=True)
class Workspace:
    """What an answer reads of a project: its warehouse, manifest, ledger and mask."""

    warehouse: Warehouse
    manifest: Manifest
    directory: Path  # the project's
    work_dir: Path
    locate: Callable[[Node], Relation]  # where a node's current rows are
    stale: Callable[[bool], Mapping[str, str]]  # why each stale model is; true looks at observed sources again
    in_force: Callable[[], Mapping[str, str]]  # each dataset's tag, after looking at observed sources again
    pending: Callable[[str], Sequence[str]]  # a dataset's files that have arrived and are not loaded
    kept: Callable[[Delivery], Mapping[str, Path]]  # the copies of a delivery's files
    mask: Mask
    source: Callable[[Record, Source], Source] | None = None  # adds its key and lines, where history is not at hand
    translated_from: str | None = None  # the dialect in which the models' SQL was written, if it is another

    def builds(self, condition: str | None = None) -> Builds:
        """Gives the ledger for showing, as it was when first asked. A `condition` gives it as it stood earlier."""
        return self.mask.builds if condition is None else Builds.for_showing(self.warehouse, self.manifest, condition)

    def stale_now(self, builds: Builds, records: Iterable[Record]) -> Mapping[str, str]:
        """Says why each stale model is, after a new look at the observed sources if these records rest on any."""
        behind = (one for record in records for one in builds_behind(builds, record))
        return self.stale(any(one.kind == "source" and not one.contract for one in behind))

    def nodes_named(self, name: str) -> list[Node]:
        return [node for node in self.manifest.nodes.values() if node.name == name]

    def unique_columns(self, record: Record) -> Iterator[str]:
        """Yields each of a table's columns that has dbt's `unique` test."""
        names = {column.name.lower(): column.name for column in record.columns}
        for test in (test for node in self.nodes_named(record.name) for test in self.manifest.tests.get(node.id, ())):
            generic = test.get("test_metadata") or {}
            name = names.get(str(generic.get("kwargs", {}).get("column_name")).lower())
            if name and generic.get("name") == "unique":
                yield name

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


def native_rows(warehouse: Warehouse, query: str) -> str:
    """Turns a query in our dialect into a table expression in the engine's."""
    return f"({warehouse.translate(query)})"
