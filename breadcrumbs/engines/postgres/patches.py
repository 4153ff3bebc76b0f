"""What a patch needs on PostgreSQL: a table where it comes out as a rebuild would, and filters that reach the scans."""

from collections.abc import Sequence
from functools import partial

from breadcrumbs.engines.memory import TABLES
from breadcrumbs.engines.parts import Patching
from breadcrumbs.engines.postgres.views import READS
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
        memory = self.connection.memory
        schemas = tuple(memory.schemas) if memory.is_on and relation.schema in memory.schemas else (relation.schema,)
        return memory.recall(TABLES, ("obstacles", schemas), partial(self._obstacles, schemas)).get(
            (relation.schema, relation.name)
        )

    def _obstacles(self, schemas: Sequence[str]) -> dict[tuple[str, str], str]:
        first = f"case {' '.join(f'when {test} then {literal(why)}' for why, test in OBSTACLES.items())} end"
        rows = self.connection.run(
            f"select s.nspname, t.relname, min({first}) as why from pg_class as t "
            "join pg_namespace as s on s.oid = t.relnamespace "
            f"join (select oid as reader, oid as source from pg_class union all {READS}) as reads on reader = t.oid "
            "join pg_class as c on c.oid = source join pg_namespace as n on n.oid = c.relnamespace "
            f"where c.relkind = 'r' and s.nspname in ({', '.join(map(literal, schemas))}) group by 1, 2"
        )
        return {(row["nspname"], row["relname"]): row["why"] for row in rows}

    def _listing(self, keys: Relation, name: str) -> str:
        """Lists the keys as constants, which the planner takes below a grouping or a window, where it takes no join."""
        # These types come back exactly from their text, and under the default collation equal texts are the same bytes.
        kind = (
            f"select format_type(atttypid, null) from pg_attribute where attrelid = '{keys}'::regclass "
            f"and attname = {literal(name)} and atttypid = any('{{int2,int4,int8,text,varchar,uuid}}'::regtype[]) "
            "and attcollation in (0, (select oid from pg_collation where collname = 'default'))"
        )
        some = f"select distinct {quote(name)}::text as v from {keys} where exists ({kind}) limit {MOST_LISTED + 1}"
        listed = f"array[({kind}), array_agg(v)::text]"
        return f"(select {listed} from ({some}) as s having count(*) between 1 and {MOST_LISTED})"

    def _filter(self, name: str, listed: list[str]) -> str:
        kind, values = listed
        return f"array_contains(cast({literal(values)} as {kind}[]), t.{quote(name)})"
