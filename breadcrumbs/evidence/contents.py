"""Declares what `close.json` holds. The page is made from it, so a change here or there needs a new format."""

import datetime as dt
from typing import Literal

import pydantic

from breadcrumbs.declared.settings import Strict
from breadcrumbs.state.ledger.closes import Close


class SealedTable(pydantic.BaseModel):
    """A table as an entry of the close gives it."""

    name: str
    table: str
    sql: str | None
    rows: int
    checksum: str
    types: list[str] | None = None  # a close of warehouse format 1 sealed none
    unreached: str | None = None


class TableEntry(Strict):
    """What the seal does not say of a table."""

    table: str
    kind: str
    types: list[str]
    hidden: list[str]  # the columns that `*` leaves out
    inputs: list[str]  # tables
    hooks: list[str]
    caveat: str | None  # why its SQL alone may not give its rows
    totals: dict[str, str]  # of a source's numbers


class File(Strict):
    """A delivered file's name, size and hash."""

    name: str
    bytes: int | None
    sha256: str | None


class DeliveryEntry(Strict):
    """What the evidence says of one delivery."""

    tag: str
    status: str
    reason: str
    in_force: bool
    files: list[File]
    counts: dict[str, int]
    control: dict[str, str]  # what the sender said
    quarantine: list[tuple[str, int]]  # each reason, with its count of records


class DecisionEntry(Strict):
    """Something that happened to a delivery, with who decided it and why."""

    tag: str
    event: str
    who: str | None
    why: str | None
    at: dt.datetime | None


class CloseContents(Strict):
    """The whole of `close.json`."""

    format: Literal[1, 2] = 2  # the second has captures, and what a close says of its tests and its drift
    written_at: dt.datetime
    with_data: bool
    dialect: str
    engine: str
    catalog: str | None
    settings: dict[str, str]
    entries: list[Close]
    withheld: list[str]  # the tables whose SQL was taken out of the entries
    tables: list[TableEntry]
    deliveries: list[DeliveryEntry]
    decisions: list[DecisionEntry]
    later: list[DecisionEntry]  # what became known after the close, of dates up to its cut
    gaps: list[str]

    @property
    def close(self) -> Close:
        """The close as it now stands."""
        return self.entries[-1]

    @property
    def sealed(self) -> list[SealedTable]:
        return [SealedTable.model_validate(table) for table in self.close.tables]
