"""Stores `ledger.signatures`: each signature of a close, with the statement that was signed."""

import dataclasses
import datetime as dt
from dataclasses import dataclass

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import literal
from breadcrumbs.state.ledger.table import LedgerTable

SIGNATURES = LedgerTable(
    "signatures",
    schema="varchar",
    role="varchar",
    signature="varchar",
    statement="varchar",
    salt="varchar",
    recorded_at="timestamp",
)


@dataclass(frozen=True)
class Signing:
    """One signature of a close."""

    schema: str
    role: str
    signature: str  # as ssh-keygen wrote it
    statement: str
    salt: str  # of the statement's hashes. It never leaves the warehouse, so that they give no withheld text away
    recorded_at: dt.datetime


def record_signing(warehouse: Warehouse, signing: Signing) -> None:
    SIGNATURES.append(warehouse, [dataclasses.asdict(signing)])


def signings(warehouse: Warehouse, schema: str) -> list[Signing]:
    """Reads the signatures of the close in a schema, oldest first."""
    rows = SIGNATURES.read(warehouse, f'where "schema" = {literal(schema)} order by recorded_at')
    return [Signing(**row) for row in rows]
