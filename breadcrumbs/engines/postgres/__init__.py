"""PostgreSQL: its connection, the translation of our SQL, its locks, and what hangs on its tables.

Our connection runs beside dbt's, so it must never wait on dbt's locks. What a model's Jinja ran is committed before the
build if it queried the model or a shared parent, so a `set local` there does not reach the model. A shared parent
becomes an ordinary table if a post-hook names it, or SQL needs its `ctid` or a `tablesample`.

A capsule moves rows to other pages, so `ctid` values and `repeatable` samples may differ from plain dbt's. Opaque SQL
fails to build if it selects an input's `trace`, or names a surrogate key or a system column beside a `*`. `json`, `xml`
and `point` have no equality, and are compared as text. `infinity` and dates BC are shown as text, and fail a Python
step. A tracked column of a user's own type is stored as text, so that the type can still be dropped.
"""

from breadcrumbs.engines.capabilities import Capabilities

CAPABILITIES = Capabilities(
    shares_capsules=True,
    most_compared=100_000,  # comparing changed rows takes five times as long as building them
    most_columns=400,  # a load has four for each, and a query may have 1,664
    stores_nul=False,
    casts_text_slowly=True,
    default_port=5432,
    remnants="dead rows until VACUUM FULL, the write-ahead log, and the server's statistics, logs and backups",
)
