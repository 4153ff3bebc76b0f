"""Keeps what hangs on a relation when it is replaced, and keeps a policy from cutting an answer short.

A foreign key of another table that the new rows break is kept as `not valid`, with a warning. If one of the table's own
policies or constraints would no longer hold, it is not replaced.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.postgres.views import GRANTS, REVOKE, Views, oid_of
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.sql.text import Relation, literal

log = logging.getLogger(__name__)

# The arrays below are of statements about a relation `c`. `going` lists it and the views that are dropped with it.
RELATIONS = "pg_class as c join pg_namespace as n on n.oid = c.relnamespace"
ALTER = "'alter table ' || c.oid::regclass || ' ' || "
COLUMNS = "pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped"
STRUCTURE = f"""array(select {ALTER} format('alter %I set not null', attname) from {COLUMNS} and attnotnull)
    || array(select {ALTER} format('alter %I set default %s', attname, pg_get_expr(adbin, adrelid))
        from pg_attrdef, {COLUMNS} and adrelid = attrelid and adnum = attnum)
    || array(select {ALTER} format('add constraint %I %s', conname, pg_get_constraintdef(oid))
        from pg_constraint where conrelid = c.oid and contype in ('c', 'p', 'u', 'x') order by oid)
    || array(select pg_get_indexdef(indexrelid) from pg_index where indrelid = c.oid and not exists (
        select from pg_constraint where conindid = indexrelid and conrelid = c.oid and contype <> 'f'))
    || array(select {ALTER} format('add constraint %I %s', conname, pg_get_constraintdef(oid))
        from pg_constraint where conrelid = c.oid and contype = 'f' and conparentid = 0)
    || array(select pg_get_triggerdef(oid) from pg_trigger where tgrelid = c.oid and not tgisinternal)
    || array(select {ALTER} format('disable trigger %I', tgname)
        from pg_trigger where tgrelid = c.oid and not tgisinternal and tgenabled = 'D')
    || array(select pg_get_ruledef(oid) from pg_rewrite where ev_class = c.oid and rulename <> '_RETURN')
    || array(select {ALTER} 'replica identity full' where c.relreplident = 'f')
    || array(select {ALTER} format('replica identity using index %I', relname)
        from pg_index join pg_class on pg_class.oid = indexrelid where indrelid = c.oid and indisreplident)
    || array(select format('alter publication %I add table %s%s%s', pubname, prrelid::regclass,
        (select ' (' || string_agg(quote_ident(attname), ', ') || ')' from {COLUMNS} and attnum = any(prattrs)),
        ' where (' || pg_get_expr(prqual, prrelid) || ')')
        from pg_publication_rel join pg_publication as p on p.oid = prpubid where prrelid = c.oid)"""
KEYS_TO_IT = """array(select format('alter table %s add constraint %I %s', conrelid::regclass, conname,
    pg_get_constraintdef(oid)) from pg_constraint where confrelid = c.oid and conrelid <> c.oid and conparentid = 0)"""
# Those of other tables too, if they read what is going.
POLICIES = f"""array(select {ALTER} 'enable row level security' where c.relrowsecurity)
    || array(select {ALTER} 'force row level security' where c.relforcerowsecurity)
    || array(select format('create policy %I on %I.%I as %s for %s to %s%s%s', policyname, schemaname, tablename,
        permissive, cmd, (select string_agg(quote_ident(name), ', ') from unnest(roles) as name),
        ' using (' || qual || ')', ' with check (' || with_check || ')')
    from pg_policies where (schemaname, tablename, policyname) in (select s.nspname, t.relname, polname
        from pg_policy as p join pg_class as t on t.oid = polrelid join pg_namespace as s on s.oid = t.relnamespace
        join pg_depend on classid = 'pg_policy'::regclass and objid = p.oid and refclassid = 'pg_class'::regclass
        where refobjid = any(going)))"""
COMMENTS = """array(select format('comment on %s %s%s is %L',
        case when objsubid > 0 then 'column' when c.relkind = 'v' then 'view' else 'table' end, objoid::regclass,
        '.' || quote_ident(attname), description)
    from pg_description left join pg_attribute on attrelid = objoid and attnum = objsubid
    where objoid = c.oid and classoid = 'pg_class'::regclass)"""
# What else the drop would take: a function, another table's rule, a table that inherits or has a column of its type.
OTHERS = """array(select distinct pg_describe_object(classid, objid, objsubid) from pg_depend where deptype = 'n'
    and (refclassid = 'pg_class'::regclass and refobjid = any(going) or refclassid = 'pg_type'::regclass
        and refobjid in (select unnest(array[oid, typarray]) from pg_type where typrelid = any(going)))
    and classid <> all('{pg_policy,pg_constraint,pg_trigger,pg_attrdef,pg_publication_rel}'::regclass[])
    and not exists (select from pg_rewrite as r where classid = 'pg_rewrite'::regclass and r.oid = objid
        and (rulename = '_RETURN' or ev_class = any(going))))"""


@dataclass(frozen=True)
class Access:
    """What hangs on a relation. Each is a list of the statements that put it on another of that name."""

    structure: list[str]
    keys_to_it: list[str]
    policies: list[str]
    revokes: list[str]
    grants: list[str]
    comments: list[str]


def access_to(warehouse: Warehouse, relation: Relation, readers: Sequence[Relation]) -> Access:
    """Raises if dropping it and the views that read it would take something that cannot be made again."""
    going = f"(select array[{', '.join(map(oid_of, [relation, *readers]))}] as going) as dropped"
    [row] = warehouse.run(
        f"select {STRUCTURE} as structure, {KEYS_TO_IT} as keys_to_it, {POLICIES} as policies, {REVOKE} as revokes, "
        f"{GRANTS} as grants, {COMMENTS} as comments, {OTHERS} as others "
        f"from {RELATIONS}, {going} where c.oid = {oid_of(relation)}"
    )
    if others := row.pop("others"):
        raise EngineError(f"{relation.label} was not replaced, since that would drop the {', the '.join(others)}.")
    return Access(**row)


def restore_structure(warehouse: Warehouse, relation: Relation, access: Access) -> None:
    """Comes before the views, since one that groups by a primary key needs it."""
    _require(warehouse, relation, access.structure)
    for key in access.keys_to_it:
        try:
            warehouse.run(key)
        except EngineError:  # the other table may be rebuilt next
            _require(warehouse, relation, [f"{key} not valid"])
            log.warning("Some rows no longer find theirs in %s, so this is `not valid`: %s", relation.label, key)


def restore_rights(warehouse: Warehouse, relation: Relation, access: Access) -> None:
    """Comes after the views, since a policy may read one."""
    _require(warehouse, relation, [*access.revokes, *access.policies])
    for statement in (*access.grants, *access.comments):
        with suppress(EngineError):  # on a column that is gone
            warehouse.run(statement)


def _require(warehouse: Warehouse, relation: Relation, statements: Sequence[str]) -> None:
    for statement in statements:
        try:
            warehouse.run(statement)
        except EngineError as error:
            said = f"{relation.label} was not replaced, since this would no longer hold: {statement}. {error}"
            raise EngineError(said) from None


class PostgresDependents(Views):
    """Knows a table's policies and keys, beside its views."""

    def needs_a_table(self, relation: Relation) -> bool:
        secured = "c.relrowsecurity or c.relforcerowsecurity or exists (select from pg_policy where polrelid = c.oid)"
        found = f"pg_class as c where c.oid = {oid_of(relation)} and c.relkind = 'r'"
        return bool(self.connection.run(f"select from {found} and ({secured} or cardinality({STRUCTURE}) > 0)"))

    def foreign_keys(self, relation: Relation) -> int | None:
        own = f"conrelid = {oid_of(relation)} and contype = 'f' and convalidated"
        return self.connection.first_column(f"select count(*) from pg_constraint where {own}")[0]

    def partly_hidden(self, among: str = "true") -> list[Relation]:
        mine = "select from pg_policy where polrelid = c.oid and exists (select from unnest(polroles) as r where "
        mine += "case when r = 0 then true else pg_has_role(r, 'usage') end)"
        shows_all = f"{mine} and polpermissive and polcmd = '*' and pg_get_expr(polqual, polrelid) = 'true'"
        found = self.connection.run(
            f"select nspname, relname from {RELATIONS} where c.relrowsecurity and row_security_active(c.oid) "
            f"and {among} and (not exists ({shows_all}) or exists ({mine} and not polpermissive)) order by 1, 2"
        )
        return [Relation(row["nspname"], row["relname"]) for row in found]


def require_whole_history(warehouse: Warehouse) -> None:
    """Raises if a policy hides history or the ledger from its writer, who would then write wrong rows."""
    ours = f"(nspname = {literal(warehouse.ledger_schema)} or relname ~ '__(versions|ends|mentions|rejects|pointers)$')"
    if hidden := PostgresDependents(warehouse).partly_hidden(f"{ours} and has_table_privilege(c.oid, 'insert')"):
        raise BreadcrumbsError(
            f"A policy hides rows of {hidden[0].label} from the role that writes it. "
            "Give that role a policy with `using (true)` and no restrictive one, or `bypassrls`."
        )


def refuse_filtered_reads(warehouse: Warehouse) -> None:
    """Has a query fail if a policy would hide rows from it. A role that builds reads as dbt does, policies and all."""
    ledger = f"{RELATIONS} where nspname = {literal(warehouse.ledger_schema)} and relkind = 'r'"
    only_reads = "not bool_or(has_table_privilege(c.oid, 'insert'))"
    if warehouse.first_column(f"select {only_reads} from {ledger}")[0]:
        warehouse.run("set row_security = off")
