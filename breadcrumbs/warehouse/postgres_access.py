"""Keeps grants and row-level security when a relation is replaced, and keeps a policy from cutting an answer short."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from breadcrumbs.errors import EngineError
from breadcrumbs.sqltext import Relation, literal
from breadcrumbs.warehouse.base import Warehouse
from breadcrumbs.warehouse.postgres_views import GRANTS, REVOKE, oid_of

log = logging.getLogger(__name__)

RELATIONS = "pg_class as c join pg_namespace as n on n.oid = c.relnamespace"
# Never `force`: it binds the owner too, who would then count and compare only some of the rows.
POLICIES = """array(select format('alter table %I.%I enable row level security', n.nspname, c.relname)
        where c.relrowsecurity)
    || array(select format('create policy %I on %I.%I as %s for %s to %s%s%s', policyname, schemaname, tablename,
        permissive, cmd, (select string_agg(quote_ident(name), ', ') from unnest(roles) as name),
        ' using (' || qual || ')', ' with check (' || with_check || ')')
    from pg_policies where c.relrowsecurity and schemaname = n.nspname and tablename = c.relname)"""


@dataclass(frozen=True)
class Access:
    """Each is a list of statements."""

    revokes: list[str]
    policies: list[str]
    grants: list[str]


def access_to(warehouse: Warehouse, relation: Relation) -> Access:
    found = f"{RELATIONS} where c.oid = {oid_of(relation)}"
    [row] = warehouse.run(f"select {REVOKE} as revokes, {POLICIES} as policies, {GRANTS} as grants from {found}")
    return Access(**row)


def restore(warehouse: Warehouse, relation: Relation, access: Access) -> None:
    """Grants nothing unless every policy holds again, since a reader would see rows that were kept from them."""
    for statement in access.revokes:
        warehouse.run(statement)
    try:
        if access.policies:
            warehouse.run(";\n".join(access.policies))
    except EngineError as error:
        said = "The row-level security of %s cannot be set again, so its grants are dropped too: %s\nIt was: %s"
        log.warning(said, relation.label, str(error).splitlines()[0], "; ".join(access.policies))
        return
    for grant in access.grants:
        with suppress(EngineError):  # on a column that is gone
            warehouse.run(grant)


def refuse_filtered_reads(warehouse: Warehouse) -> None:
    """Has a query fail if a policy would hide rows from it. A role that builds reads as dbt does, policies and all."""
    ledger = f"{RELATIONS} where nspname = {literal(warehouse.ledger_schema)} and relkind = 'r'"
    only_reads = "not bool_or(has_table_privilege(c.oid, 'insert'))"
    if warehouse.first_column(f"select {only_reads} from {ledger}")[0]:
        warehouse.run("set row_security = off")
