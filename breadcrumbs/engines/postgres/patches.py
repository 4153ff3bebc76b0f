"""What a patch needs on PostgreSQL: a table where it comes out as a rebuild would, and filters that reach the scans."""

from collections.abc import Sequence

from breadcrumbs.engines.parts import Patching
from breadcrumbs.engines.postgres.views import READS, oid_of
from breadcrumbs.sql.text import Relation, literal, quote

MOST_LISTED = 100_000  # values
# Each is a test of a table `c`.
OBSTACLES = {
    # The delete would be refused, or cascade into the other table.
    "a foreign key points at its table": "exists (select from pg_constraint where confrelid = c.oid)",
    "its table has a trigger or a rule": "exists (select from pg_trigger where tgrelid = c.oid and not tgisinternal) "
    "or exists (select from pg_rewrite where ev_class = c.oid)",
    "row-level security hides rows of its table from its owner": "row_security_active(c.oid)",
    "its table is published without a replica identity": "exists (select from pg_publication_tables as t "
    "join pg_publication using (pubname) where pubdelete and (schemaname, tablename) = (n.nspname, c.relname)) "
    "and c.relreplident <> 'f' and not exists (select from pg_index where indrelid = c.oid "
    "and (indisreplident or indisprimary and c.relreplident = 'd'))",
}


class PostgresPatching(Patching):
    """Patches a table of PostgreSQL's."""

    def why_not_patched(self, relation: Relation) -> str | None:
        """Looks at the table, or under shared capsules at the tables behind its view."""
        own = oid_of(relation)
        tests = ", ".join(f"bool_or({test}) as c{n}" for n, test in enumerate(OBSTACLES.values()))
        [found] = self.connection.run(
            f"select {tests} from pg_class as c join pg_namespace as n on n.oid = c.relnamespace "
            f"where c.relkind = 'r' and c.oid in "
            f"(select {own} union all select source from ({READS}) as reads where reader = {own})"
        )
        return next((why for why, holds in zip(OBSTACLES, found.values(), strict=True) if holds), None)

    def key_filters(self, keys: Relation, key: Sequence[str]) -> list[str]:
        """Lists the keys as constants, which the planner takes below a grouping or a window, where it takes no join."""
        # These types come back exactly from their text, and under the default collation equal texts are the same bytes.
        listable = self.connection.run(
            "select attname, format_type(atttypid, null) as kind from pg_attribute "
            f"where attrelid = '{keys}'::regclass "
            "and atttypid = any('{int2,int4,int8,text,varchar,uuid}'::regtype[]) "
            "and attcollation in (0, (select oid from pg_collation where collname = 'default'))"
        )
        filters = []
        for name, kind in ((quote(row["attname"]), row["kind"]) for row in listable if row["attname"] in key):
            some = f"select distinct {name} as v from {keys} limit {MOST_LISTED + 1}"
            listed = f"select array_agg(v)::text from ({some}) as s having count(*) between 1 and {MOST_LISTED}"
            for values in self.connection.first_column(listed):
                filters.append(f"array_contains(cast({literal(values)} as {kind}[]), t.{name})")
        return filters
