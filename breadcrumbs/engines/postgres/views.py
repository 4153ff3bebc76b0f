"""Keeps the views that read a relation, which PostgreSQL drops with it.

They are made again with their grants, comments, triggers and rules, and a materialized one is filled anew. One that no
longer fits is named in a warning. If dbt is killed before then, a user's views stay dropped, as with plain dbt.
"""

import logging
from collections.abc import Iterable

from breadcrumbs.engines.parts import Dependents, SavedView
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Relation, literal

log = logging.getLogger(__name__)

READS = """select distinct r.ev_class as reader, d.refobjid as source from pg_rewrite as r join pg_depend as d
    on d.classid = 'pg_rewrite'::regclass and d.objid = r.oid and d.refclassid = 'pg_class'::regclass
    where r.rulename = '_RETURN' and r.ev_class <> d.refobjid"""
GRANTS = """array(select format('grant %s%s on %I.%I to %s%s', privilege_type, columns, n.nspname, c.relname,
        case when grantee = 0 then 'public' else grantee::regrole::text end,
        case when is_grantable then ' with grant option' end)
    from (select '' as columns, c.relacl as acl union all select format(' (%I)', attname), attacl from pg_attribute
        where attrelid = c.oid and not attisdropped) as lists, aclexplode(acl) where grantee <> c.relowner)"""
# Default privileges would give a new relation back the readers whom someone had taken off the old one.
REVOKE = """array(select format('revoke all on %I.%I from %s', n.nspname, c.relname,
        case when grantee = 0 then 'public' else grantee::regrole::text end)
    from pg_default_acl, aclexplode(defaclacl) where defaclobjtype = 'r' and defaclnamespace in (0, n.oid)
        and pg_get_userbyid(defaclrole) = current_user and grantee not in (defaclrole, c.relowner))"""
STATEMENTS = f"""array[
    format('create %s %I.%I%s as %s', kind, n.nspname, c.relname,
        ' with (' || array_to_string(c.reloptions, ', ') || ')', pg_get_viewdef(c.oid)),
    format('comment on %s %I.%I is %L', kind, n.nspname, c.relname, obj_description(c.oid, 'pg_class'))]
    || array(select format('comment on column %I.%I.%I is %L', n.nspname, c.relname, attname, description)
        from pg_description join pg_attribute on attrelid = objoid and attnum = objsubid
        where objoid = c.oid and classoid = 'pg_class'::regclass)
    || array(select pg_get_indexdef(indexrelid) from pg_index where indrelid = c.oid)
    || array(select pg_get_triggerdef(oid) from pg_trigger where tgrelid = c.oid and not tgisinternal)
    || array(select pg_get_ruledef(oid) from pg_rewrite where ev_class = c.oid and rulename <> '_RETURN')
    || {REVOKE} || {GRANTS}
    || format('alter %s %I.%I owner to %s', kind, n.nspname, c.relname, c.relowner::regrole)"""


class Views(Dependents):
    """Saves views, and makes them again."""

    def _views(self) -> dict[Relation, str]:
        """Names what each reads. Unlike a view's SQL, that can be read while dbt has one of its tables locked."""
        rows = self.connection.run(
            f"""select n.nspname as schema, c.relname as name, current_database() as catalog,
                array_remove(array_agg(s.relname::text), null) as reads
            from pg_class as c join pg_namespace as n on n.oid = c.relnamespace
            left join ({READS}) as reads on reader = c.oid left join pg_class as s on s.oid = source
            where c.relkind = 'v' and n.nspname not in ('pg_catalog', 'information_schema') group by 1, 2"""
        )
        return {Relation(row["schema"], row["name"], row["catalog"]): " ".join(row["reads"]) for row in rows}

    def views_over(self, relations: Iterable[Relation]) -> list[SavedView]:
        starts = ", ".join(map(oid_of, relations)) or "null"
        rows = self.connection.run(
            f"""with recursive reads as ({READS}), readers (oid, depth) as (
                select reader, 1 from reads where source in ({starts})
                union select reader, depth + 1 from reads join readers on source = readers.oid where depth < 1000)
            select n.nspname as schema, c.relname as name, c.relkind = 'm' as stored, {STATEMENTS} as statements,
                array(select array[sn.nspname::text, s.relname::text] from reads join pg_class as s on s.oid = source
                    join pg_namespace as sn on sn.oid = s.relnamespace where reader = c.oid) as reads
            from (select oid, max(depth) as depth from readers group by oid) as found join pg_class as c using (oid)
            join pg_namespace as n on n.oid = c.relnamespace,
            lateral (select case c.relkind when 'm' then 'materialized view' else 'view' end as kind) as k
            where c.relpersistence <> 't' order by depth, 1, 2"""
        )
        return [
            SavedView(
                Relation(row["schema"], row["name"]),
                row["stored"],
                tuple(Relation(*read) for read in row["reads"]),
                tuple(row["statements"]),
            )
            for row in rows
        ]

    def restore_view(self, view: SavedView) -> bool:
        """Makes it again, as it was or not at all."""
        try:
            self.connection.run(";\n".join(view.statements))
        except EngineError as error:
            said = "The view %s was dropped with what it reads, and cannot be made again: %s\nIt was: %s"
            log.warning(said, view.relation.label, str(error).splitlines()[0], view.statements[0])
            return False
        return True

    def keeps_another_query(self, view: Relation, native_query: str) -> bool:
        """Compares the two as the server has parsed them, so a `*` stands for today's columns."""
        probe = Relation("pg_temp", "breadcrumbs_probe")
        try:
            with self.connection.transaction():
                self.connection.run(f"create view {probe} as (\n{native_query}\n)")
                is_same = f"select pg_get_viewdef({oid_of(probe)}) = pg_get_viewdef({oid_of(view)})"
                [same] = self.connection.first_column(is_same)
                self.connection.run(f"drop view {probe}")
        except EngineError:  # it may read what only a hook makes
            return True
        return not same


def oid_of(relation: Relation) -> str:
    """Gives SQL for a relation's oid. Unlike `to_regclass`, it needs no right to the schema."""
    if relation.schema == "pg_temp":
        return f"to_regclass({literal(str(relation))})"
    names = f"nspname = {literal(relation.schema)} and relname = {literal(relation.name)}"
    return f"(select t.oid from pg_class as t join pg_namespace as s on s.oid = t.relnamespace where {names})"
