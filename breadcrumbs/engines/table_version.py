"""Names a state of a table, on an engine that keeps earlier ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TableVersion:
    """One state of a table whose engine numbers them."""

    table_id: str  # another table of the same name has another
    number: int  # the one to read, whose files are the last to be removed
    changed_in: int  # an earlier or the same number, since which no row has changed

    @property
    def rows(self) -> tuple[str, int]:
        """Names the rows."""
        return self.table_id, self.changed_in
