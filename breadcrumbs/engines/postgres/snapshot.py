"""Notices when a reader's snapshot no longer holds.

Names resolve in today's catalog, while rows come from the snapshot. So a table that was built since reads as empty.
"""

import psycopg

from breadcrumbs.errors import ReplacedError

# The transaction keeps a lock on all that it has read. `xmax` has 32 bits, and its age gives the rest.
REPLACED = """
select l.relation::regclass::text from pg_locks as l left join pg_class as c on c.oid = l.relation,
    pg_snapshot_xmin(pg_current_snapshot()) as oldest
where l.pid = pg_backend_pid() and l.locktype = 'relation' and case
    when c.oid is null then pg_table_is_visible(l.relation) is not null and pg_get_indexdef(l.relation) is null
    when age(c.xmax) <= age(oldest::xid)
    then pg_xact_status((oldest::text::bigint + age(oldest::xid) - age(c.xmax))::text::xid8) = 'committed' end
order by c.oid is null, 1 limit 1"""


def require_unchanged(connection: psycopg.Connection) -> None:
    """Raises if something that the transaction has read was made, replaced or altered after it began."""
    if found := connection.execute(REPLACED).fetchone():
        raise ReplacedError(f"{found[0]} was replaced while it was being read, as a run does. Ask again.")
