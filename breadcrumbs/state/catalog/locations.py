"""Says where each node's rows are read and written. Mostly that is where dbt says."""

import re
from dataclasses import replace

from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.ledger.builds import key_of
from breadcrumbs.state.ledger.runs import first_target


class Locations:
    """Gives the relation of each node, and the node behind a name in SQL, whether that is dbt's name or this run's."""

    def __init__(
        self,
        manifest: Manifest,
        dialect: str,
        ledger_schema: str,
        own_schema: str | None = None,
        replay: str | None = None,
    ) -> None:
        """`own_schema` holds the source views of a target that is not the main one. `replay` holds every node."""
        self.manifest, self.ledger_schema, self.own_schema, self.replay = manifest, ledger_schema, own_schema, replay
        self.catalog = manifest.catalog
        self.default_schema = dialect_named(dialect).default_schema
        self.deferred: dict[str, Relation] = {}  # by node id: another's table, which is read in its place
        self._nodes: dict[str, Node] = {}
        self._by_key: dict[str, Node] = {}
        for node in (*manifest.sources, *manifest.built):
            self._nodes |= {key_of(name): node for name in (node.relation, self.current(node), self.of(node))}
            self._by_key[key_of(self.of(node))] = node

    @classmethod
    def read(cls, project: ParsedProject, warehouse: Warehouse, replay: str | None = None) -> "Locations":
        """Asks the ledger whether the project's target is the main one."""
        settings, own_schema = project.settings, None
        if main_target(project, warehouse) != project.target:
            names = dict.fromkeys(filter(None, (project.target, project.connection.get("schema"))))
            own_schema = f"{settings.ledger_schema}__" + re.sub(r"\W", "_", "_".join(map(str, names))).lower()
        return cls(project.manifest, warehouse.dialect, settings.ledger_schema, own_schema, replay)

    def of(self, node: Node) -> Relation:
        """Where this run keeps or reads its rows."""
        node = self._looked_through(node)
        if node.id in self.deferred:
            return self.deferred[node.id]
        return Relation(self.replay, _flat_name(node), self.catalog) if self.replay else self.current(node)

    def current(self, node: Node) -> Relation:
        """Where the target has it, outside any replay."""
        node = self._looked_through(node)
        if self.own_schema and node.kind == "source" and ("key" in node.options or _is_read_through_a_view(node)):
            return Relation(self.own_schema, _flat_name(node), self.catalog)
        return self.in_main(node)

    def in_main(self, node: Node) -> Relation:
        """Where it would be if this were the main target."""
        node = self._looked_through(node)
        if node.kind == "source" and _is_read_through_a_view(node):
            return Relation(self.ledger_schema, f"source__{_flat_name(node)}", self.catalog)
        return node.relation

    def defer(self, node: Node, relation: Relation) -> None:
        self.deferred[node.id] = relation
        self._nodes[key_of(relation)] = self._by_key[key_of(relation)] = node

    def node_at(self, name: Relation) -> Node | None:
        in_own_catalog = Relation(name.schema or self.default_schema, name.name, name.catalog or self.catalog)
        in_default_schema = Relation(self.default_schema, name.name, name.schema)  # `catalog.table`
        return self._nodes.get(key_of(in_own_catalog)) or self._nodes.get(key_of(in_default_schema))

    def node_of(self, key: str) -> Node | None:
        """The node that this run keeps under a key of the ledger."""
        return self._by_key.get(key)

    def moved(self, name: Relation) -> Relation | None:
        """Where this run keeps the rows of a name, if the name does not say so."""
        node = self.node_at(name)
        stays = node is None or key_of(replace(name, catalog=name.catalog or self.catalog)) in self._by_key
        return None if node is None or stays else self.of(node)

    def _looked_through(self, node: Node) -> Node:
        return self.manifest.nodes[node.parents[0]] if node.kind == "source" and node.parents else node


def main_target(project: ParsedProject, warehouse: Warehouse) -> str:
    """Names the target that owns the history which all the targets in this database share."""
    return project.settings.main_target or first_target(warehouse) or project.target


def _flat_name(node: Node) -> str:
    return node.name.replace(".", "__")


def _is_read_through_a_view(source: Node) -> bool:
    return "history" in source.options or external_location(source) is not None


def external_location(node: Node) -> str | None:
    """The file or table function that dbt-duckdb reads a source from, as SQL."""
    entry = node.entry
    settings = {**(entry.get("source_meta") or {}), **node.config, **node.meta}
    if not settings.get("external_location"):
        return None
    from string import Template

    values = {name: entry[name] for name in ("name", "identifier", "schema", "database")} | settings
    template = settings["external_location"]
    match settings.get("formatter"):
        case "oldstyle":
            location = template % values
        case "template":
            location = Template(template).substitute(values)
        case _:
            location = template.format_map(values)
    return location if "(" in location or location.startswith("'") else f"'{location}'"
