"""Declares what an engine can do. Shared code asks this, and never the engine's name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capabilities:
    """The facts about one engine that are known without a connection."""

    runs_in_process: bool = False  # so it has no server, and takes this machine's time zone
    has_transactions: bool = True  # several statements can commit as one
    shares_capsules: bool = False  # worth doing where a value that repeats is stored on every row
    most_compared: int = 1_000_000  # rows; a larger table with much to change is rebuilt without seeing what did
    most_columns: int | None = None  # of a contract, where the engine takes fewer than the others
    stores_nul: bool = True  # in text
    opens_tables_slowly: bool = False  # at each mention, so a small result that is used often is worth storing
    casts_text_slowly: bool = False  # so a load types what it can before the engine sees it
    positional_strategies: tuple[str, ...] = ()  # dbt's incremental ones that insert without naming columns
    default_port: int | None = None  # where the port is part of a server's name in OpenLineage
    has_workspace: bool = False  # statements and a volume's files go through Databricks' APIs
    remnants: str = ""  # where deleted values may linger, for an erasure's report
