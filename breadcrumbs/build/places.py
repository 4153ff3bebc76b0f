"""Where a node's rows are read and written. Mostly that is where dbt says."""

from typing import TYPE_CHECKING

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
