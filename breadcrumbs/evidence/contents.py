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


class ShownFigure(Strict):
    """What the evidence shows of a column that is an amount, or that belongs to a reported table."""

    name: str
    total: str | None  # of an amount
    made_from: list[tuple[str, str]]  # the amounts that feed it: a model's or a source's name, and the column
    values: list[str | None] | None  # the canonical texts of a reported table's first rows


class TableEntry(Strict):
    """What the seal does not say of a table. Format 1 has nothing after `totals`, and later ones have no totals."""

    table: str
    kind: str
    types: list[str]
    hidden: list[str]  # the columns that `*` leaves out
    inputs: list[str]  # tables
    hooks: list[str]
    caveat: str | None  # why its SQL alone may not give its rows
    totals: dict[str, str] = {}
    checksum: str = ""  # the sealed one or, where an earlier format sealed a sum, one of today's kind
    tags: list[str] = []
    also_read: list[str] = []  # the tables that its Jinja, hooks or Python read
    key: list[str] = []  # of a source
    lines: str | None = None  # the checksum of the snapshot, file and line of each of a source's rows
    reports: list[str] | None = None  # the exposures that read it; none if it is not a reported table
    figures: dict[int, ShownFigure | None] = {}  # by the column's place, not counting the capsule; none is withheld
    personal: list[int] = []  # the places of the columns that are marked so today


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


class RestatedCause(Strict):
    """A source row behind a restated cell."""

    item: int | None
    row: str
    change: str
    amount: str | None
    delivered: str


class RestatedCell(Strict):
    """A cell that differs from the restated close. One that was not explained has no `count`."""

    row: str
    column: str
    before: str | None
    after: str | None
    count: int | None = None  # of its causes
    causes: list[RestatedCause] = []
    bridge: list[tuple[str, str]] = []
    models: list[str] = []  # whose code changed what it does for the cell
    gaps: list[str] = []


class RestatedTable(Strict):
    """How a reported table differs from the close that is restated."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    totals: dict[str, tuple[str | None, str | None]] = {}  # before and after
    cells: list[RestatedCell] = []
    code: dict[str, str] = {}  # by model, the difference in its SQL
    notes: list[str] = []


class SignatureEntry(Strict):
    """Who signed, as the team's own list of signers has it."""

    role: str
    signer: str | None
    fingerprint: str | None


class CloseContents(Strict):
    """The whole of `close.json`."""

    format: Literal[1, 2] = 2
    written_at: dt.datetime
    with_data: bool
    dialect: str
    engine: str
    catalog: str | None
    settings: dict[str, str]
    entries: list[Close] = pydantic.Field(min_length=1)
    withheld: list[str]  # the tables whose SQL was taken out of the entries
    tables: list[TableEntry]
    deliveries: list[DeliveryEntry]
    decisions: list[DecisionEntry]
    later: list[DecisionEntry]  # what became known after the close, of dates up to its cut
    gaps: list[str]  # of this zip
    lacking: list[str] = []  # what could not be put into the statement
    restatement: dict[str, RestatedTable | None] = {}  # by name; none is withheld
    restated_by: str | None = None
    signatures: list[SignatureEntry] = []
    salts: dict[str, str] = {}  # of the statement's hashes of the parts that are shown

    @property
    def close(self) -> Close:
        """The close as it now stands."""
        return self.entries[-1]

    @property
    def sealed(self) -> list[SealedTable]:
        return [SealedTable.model_validate(table) for table in self.close.tables]
