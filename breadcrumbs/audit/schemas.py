"""Checks, empties and drops the schema of a replay."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.engines.parts import SavedView
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.history.capture_store import captures_schema
from breadcrumbs.state.ledger.closes import sealed_in
from breadcrumbs.state.ledger.runs import last_run

REVIEW_SIDES = ("review_before", "review_after")


def require_free(project: ParsedProject, warehouse: Warehouse, schema: str) -> None:
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,99}", schema):
        raise UsageError(f"'{schema}' will not do as a schema: use letters, digits and _, starting with a letter.")
    if close := sealed_in(warehouse, schema):
        raise UsageError(f"{schema} holds the close '{close.name}', which is sealed. Give another name.")
    own = {node.relation.schema.lower() for node in project.manifest.nodes.values()}
    own |= {warehouse.ledger_schema.lower(), captures_schema(warehouse).lower()}
    occupied = warehouse.names(Relation(schema, "", project.manifest.catalog))
    if schema in own or (occupied and not last_run(warehouse, project.target, schema)):
        raise UsageError(f"The schema {schema} is in use. A replay needs one of its own. Give another name.")


def others_views(warehouse: Warehouse, schema: str) -> list[SavedView]:
    """Lists the views that would go with an earlier replay's tables, and are no part of it."""
    own = {r.relation.label: r.relation for r in Builds.read(warehouse) if r.relation.schema.lower() == schema}
    return [view for view in warehouse.dependents.views_over(own.values()) if view.relation.label not in own]


def empty_schema(warehouse: Warehouse, schema: str) -> None:
    """Drops what an earlier replay left, so that an incremental model starts from nothing."""
    for record in Builds.read(warehouse):
        if record.relation.schema.lower() == schema and warehouse.exists(record.relation):
            is_view = record.is_view or record.kind == "source"
            kinds = ("view", "table") if is_view else ("table", "view")
            try:
                warehouse.execute(f"drop {kinds[0]} {record.relation}")
            except EngineError:  # a close that failed before its seal stores what a replay only shows
                warehouse.execute(f"drop {kinds[1]} {record.relation}")


def drop_reviews(project: ParsedProject, warehouse: Warehouse) -> None:
    """Drops what a review that was killed has left, on any target. The ledger knows nothing of those copies."""
    for purpose, target in product(REVIEW_SIDES, project.profile.targets):
        warehouse.drop_schema(_scratch_name(project, purpose, target))


def _scratch_name(project: ParsedProject, purpose: str, target: str) -> str:
    return re.sub(r"[^a-z0-9]", "_", f"{project.settings.ledger_schema}__{purpose}_{target}".lower())


@contextmanager
def scratch_schemas(project: ParsedProject, purposes: Sequence[str]) -> Iterator[list[str]]:
    """Gives empty schemas, and drops them afterwards. A purpose always has one name, so kills do not pile them up."""
    schemas = [_scratch_name(project, purpose, project.target) for purpose in purposes]

    def drop() -> None:
        with connect(project) as warehouse:
            for schema in schemas:
                if purposes != REVIEW_SIDES:  # of whose tables the ledger has no record
                    empty_schema(warehouse, schema)
                warehouse.drop_schema(schema)

    with project.lock(purposes[0]):
        drop()
        try:
            yield schemas
        finally:
            drop()
