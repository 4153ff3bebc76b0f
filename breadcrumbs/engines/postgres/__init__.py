"""PostgreSQL: its connection, the translation of our SQL, its locks, and what hangs on its tables."""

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
