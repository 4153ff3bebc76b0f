"""DuckDB: the warehouse in a file, and a locked-down one for SQL from outside."""

from breadcrumbs.engines.capabilities import Capabilities

CAPABILITIES = Capabilities(
    runs_in_process=True,
    shares_capsules=True,
    remnants="unused blocks of the DuckDB file, until it is copied with COPY FROM DATABASE",
)
