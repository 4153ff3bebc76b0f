"""Where a node's rows are read and written. Mostly that is where dbt says."""

from dataclasses import replace
from typing import TYPE_CHECKING

from breadcrumbs.ledger.builds import key_of
from breadcrumbs.manifest import Node
from breadcrumbs.sqltext import Relation

if TYPE_CHECKING:
    from breadcrumbs.project import Project


def place(project: "Project", node: Node, schema: str | None = None) -> Relation:
    """`schema` is that of a replay or close, which holds every node."""
    if node.kind == "source" and node.parents:
        return place(project, project.manifest.nodes[node.parents[0]], schema)
    flat_name = node.name.replace(".", "__")
    if schema:
        return Relation(schema, flat_name, project.manifest.catalog)
    if node.kind == "source" and ("history" in node.options or external_location(node)):
        return Relation(project.settings.ledger_schema, f"source__{flat_name}", project.manifest.catalog)
    return node.relation


class Places:
    """Finds the project's node behind a name in SQL, whether that is dbt's name for it or this run's."""

    def __init__(self, project: "Project", schema: str | None = None) -> None:
        self.catalog = project.manifest.catalog
        self.default_schema = "main" if project.connection["type"] == "duckdb" else "default"
        self._places: dict[str, Relation] = {}
        self._nodes: dict[str, Node] = {}
        for node in (*project.manifest.sources, *project.manifest.built):
            self._places[node.id] = place(project, node, schema)
            self._nodes |= {key_of(name): node for name in (node.relation, place(project, node), self._places[node.id])}
        self._by_key = {key_of(relation): self._nodes[key_of(relation)] for relation in self._places.values()}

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
        return None if node is None or stays else self._places[node.id]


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
