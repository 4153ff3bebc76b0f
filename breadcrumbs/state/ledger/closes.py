"""Stores `ledger.closes`: the seal of each close, and each erasure that has reached it since."""

import dataclasses
import datetime as dt
import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util.jsontext import plain, to_json
from breadcrumbs.util.secrets import Secrets, variables_in

CLOSES = LedgerTable(
    "closes",
    name="varchar",
    event="varchar",
    schema="varchar",
    cut="date",
    run_id="varchar",
    who="varchar",
    why="varchar",
    recorded_at="timestamp",
    tags="varchar[]",
    variables="varchar",
    tables="varchar",
    warnings="varchar[]",
    seal="varchar",
    details="varchar",  # JSON of DETAILS; NULL before format 3
)
OPTIONAL = ("settings", "restates", "reports")  # in the seal only where they are set
DETAILS = ("basis", "known_at", "as_now", "edited", "tests", "drift", "missed", *OPTIONAL)
REPORTED, REPLAYED = "reported", "replayed"


@dataclass(frozen=True)
class Close:
    """One entry for a close: its sealing, or an erasure that reached it."""

    name: str
    event: str  # sealed or erased
    schema: str
    cut: dt.date
    run_id: str
    who: str
    why: str
    recorded_at: dt.datetime
    tags: list[str]
    variables: dict[str, Any]
    tables: list[dict[str, Any]]  # name, table, sql, rows, checksum; after an erasure perhaps fault, unreached
    warnings: list[str]
    seal: str = ""  # SHA-256 of all the above and below, and of the seal before
    basis: str = ""  # REPORTED or REPLAYED. A close of format 1 or 2 has none, and nothing that follows
    known_at: str | None = None
    as_now: list[str] = field(default_factory=list)  # the sources and models that were read as they were at the close
    edited: list[str] = field(default_factory=list)  # the models whose code may not be what it was at the cut
    tests: list[dict[str, Any]] = field(default_factory=list)  # name, id, status, failures, waived
    drift: list[dict[str, Any]] = field(default_factory=list)  # name, same, added, changed, removed
    missed: list[str] = field(default_factory=list)  # what a cursor or a declared fingerprint had not shown
    settings: dict[str, str] = field(default_factory=dict)  # the engine's, under which its SQL gave its rows
    restates: str | None = None  # the name of the close that it supersedes
    reports: dict[str, list[str]] = field(default_factory=dict)  # the reported tables, each with its exposures
    # Where secrets were taken out of SQL that an earlier format had sealed: a hash of what is left, and of the seal.
    scrubbed: str = ""

    @property
    def remarks(self) -> list[str]:
        """Says in words what its tests, its drift and its comparisons in full came to."""
        passed = sum(test["status"] == "pass" for test in self.tests)
        said = [f"{passed:,} of {len(self.tests):,} dbt tests passed."] if self.tests else []
        for test in (test for test in self.tests if test["status"] != "pass"):
            rows = f" on {test['failures']:,} rows" if test["failures"] else ""
            said.append(f"The test {test['name']}: {test['status']}{rows}{', waived' * test['waived']}.")
        for one in (one for one in self.drift if not one["same"]):
            if one["same"] is None:
                said.append(f"{one['name']} could not be compared with its full refresh.")
            else:
                counts = "{added:,} rows added, {changed:,} changed and {removed:,} removed".format(**one)
                said.append(f"{one['name']} has drifted, and is sealed as it stood. A full refresh has {counts}.")
        said += [f"These models may have been edited since the cut: {', '.join(self.edited)}."] if self.edited else []
        return [*said, *(f"{missed}." for missed in self.missed)]

    def hash_after(self, earlier: str, seal: str = "") -> str:
        left_out = ["scrubbed", *(() if any(getattr(self, name) for name in DETAILS) else DETAILS)]
        left_out += [name for name in OPTIONAL if not getattr(self, name)]
        entry = {name: value for name, value in plain(self).items() if name not in left_out}
        return hashlib.sha256(to_json([earlier, entry | {"seal": seal}]).encode()).hexdigest()

    def sealed_after(self, earlier: str) -> "Close":
        return dataclasses.replace(self, seal=self.hash_after(earlier), scrubbed="")

    def is_proven(self, earlier: str, secrets: Secrets | None = None) -> bool:
        """Whether its seal can be computed again, with the environment's values where they were taken out."""
        if not (self.scrubbed and secrets):
            return self.hash_after(earlier) == self.seal
        tables = [table | {"sql": table["sql"] and secrets.restored(table["sql"])[0]} for table in self.tables]
        return dataclasses.replace(self, tables=tables).hash_after(earlier) == self.seal


def seal_faults(chain: list[Close], secrets: Secrets | None = None) -> list[str]:
    return [
        f"The ledger's entry of {entry.recorded_at} does not match its seal."
        for entry, earlier in _unproven(chain, secrets)
        if entry.scrubbed != entry.hash_after(earlier, entry.seal) or not _lacking(entry)
    ]


def seal_gaps(chain: list[Close], secrets: Secrets | None = None) -> list[str]:
    """Names the entries that are as they were when secrets were taken out, and whose seals need those."""
    return [
        f"The seal of {entry.recorded_at} covers the value of {', '.join(_lacking(entry))}, which has been taken out "
        "as a secret. It matched then, and cannot be computed again without that value."
        for entry, _ in _unproven(chain, secrets)
        if entry.scrubbed and _lacking(entry)
    ]


def _lacking(entry: Close) -> list[str]:
    return variables_in(" ".join(table["sql"] or "" for table in entry.tables))


def _unproven(chain: list[Close], secrets: Secrets | None) -> list[tuple[Close, str]]:
    pairs = zip(chain, ["", *(entry.seal for entry in chain)], strict=False)
    return [(entry, earlier) for entry, earlier in pairs if not entry.is_proven(earlier, secrets)]


def as_row(close: Close) -> Row:
    row = dataclasses.asdict(close) | {"variables": to_json(close.variables), "tables": to_json(close.tables)}
    return row | {"details": to_json({name: row[name] for name in (*DETAILS, "scrubbed")})}


def record_close(warehouse: Warehouse, close: Close) -> None:
    CLOSES.widen(warehouse)
    CLOSES.append(warehouse, [as_row(close)])


def entries(warehouse: Warehouse) -> list[Close]:
    """Reads the entries of every close, oldest first."""
    # An entry is there twice while it is being scrubbed.
    rows = list({row["seal"]: row for row in CLOSES.read(warehouse, "order by recorded_at, format_version")}.values())
    for row in rows:
        row |= {name: json.loads(row[name]) for name in ("variables", "tables")}
        row |= json.loads(row.pop("details", None) or "{}")
    return [Close(**row) for row in rows]


def chains(warehouse: Warehouse) -> dict[str, list[Close]]:
    """Gives each close's entries by its schema, oldest first."""
    found: dict[str, list[Close]] = {}
    for entry in entries(warehouse):
        found.setdefault(entry.schema, []).append(entry)
    return found


def restated_by(warehouse: Warehouse, name: str) -> str | None:
    """Names the close that supersedes this one, if any does."""
    return next((entry.name for entry in entries(warehouse) if entry.restates == name), None)


def sealed_in(warehouse: Warehouse, schema: str) -> Close | None:
    """Gives the latest entry of the close that a schema holds, if it holds one."""
    return next((close for close in reversed(entries(warehouse)) if close.schema == schema), None)


def schema_named(warehouse: Warehouse, name: str) -> str:
    """Gives the schema of the close with this name, or else the name itself as a schema."""
    return next((close.schema for close in entries(warehouse) if close.name == name), name.lower())
