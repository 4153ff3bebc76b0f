"""Spark and Delta: the connection, the translation of our SQL, and a local server. Databricks builds on these.

There are no transactions. A load appends rows stamped with a position, and commits by appending to the ledger. A patch
is one `MERGE`, after the ledger says `started`, so that a kill leads to a rebuild. A commit that loses to another is
sent again, up to four times.

A first load shuffles only its keys. A later one shuffles its records and the state on its date, which grows with
history: the first load and all changes. Each load adds a few files to each table, which only Delta compacts.
"""

from breadcrumbs.engines.capabilities import Capabilities

CAPABILITIES = Capabilities(
    has_transactions=False,
    opens_tables_slowly=True,
    casts_text_slowly=True,
    default_port=10001,
    remnants="the storage's own trash, versions and backups",
)
