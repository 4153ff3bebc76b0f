"""Stores `ledger.builds`: what each relation holds, what it was made from, and which snapshots it is verified for."""

import dataclasses
import datetime as dt
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from breadcrumbs.engines import Row, TableVersion, Warehouse
from breadcrumbs.sql.capsule import Route, prov_hash
from breadcrumbs.sql.text import Column, Relation, literal
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util import clock
from breadcrumbs.util.jsontext import to_json
from breadcrumbs.util.secrets import Found, Secrets, concealed, redacted

BUILDS = LedgerTable(
    "builds",
    seq="bigint",
    run_id="varchar",
    model="varchar",
    kind="varchar",
    relation="varchar",
    action="varchar",
    reason="varchar",
    cut="date",
    position="bigint",
    verified_for="varchar[]",
    verified_hash="varchar",
    built_by="varchar",
    row_count="bigint",
    rows_added="bigint",
    rows_changed="bigint",
    rows_removed="bigint",
    seconds="double",
    recorded_at="timestamp",
    state="varchar",  # JSON of its `Contents`
    definition="varchar",  # JSON of its `Definition`; NULL where the relation's previous entry has the same
)
SQL = ("sql", "refresh_sql")
WORDS = ("reason", "opaque", "volatile", "jinja_volatile")
EXPORTS = "exports"  # in a record's code: where else its build copied rows
UNFINISHED = ("started", "failed")
UNTRACED = "plain dbt ran untraced, and may have changed it"  # the reason of such a failed entry
LAST_DAY = dt.date(9999, 12, 30)  # a capture is chosen by its position alone, so it is read at this cut


def key_of(relation: Relation) -> str:
    return ".".join(part for part in (relation.catalog, relation.schema, relation.name) if part).lower()


@dataclass(frozen=True)
class Verdicts:
    """How a relation's dbt tests came out on its rows. Tests are named by their ids."""

    code: str = ""  # a hash of the tests, as they were when some passed
    only: tuple[str, ...] = ()  # those that did, unless all have
    failed: tuple[str, ...] = ()  # when they were last run
    counts: Mapping[str, int] = field(default_factory=dict)  # the failures of each that warned or failed

    def has_passed(self, test: str) -> bool:
        return bool(self.code) and (not self.only or test in self.only)

    def all_passed(self, code: str) -> bool:
        return self.code == code and not self.only

    def voided(self) -> "Verdicts":
        """Takes back each pass, for rows that have changed since."""
        return Verdicts(failed=self.failed, counts=self.counts)


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What a relation is made by and of. Most builds leave it as it was, and the ledger then does not repeat it."""

    columns: tuple[Column, ...] = ()  # those that `*` gives
    hidden: tuple[str, ...] = ()
    pii: frozenset[str] = frozenset()
    unmerged: tuple[str, ...] = ()  # the columns that its merge left as they were in the rows that it updated
    contract: bool = False  # a source with history, read at (cut, position)
    copy_of: str = ""  # in a replay or close, the key of the table whose rows it took in place of building them

    sql: str | None = None  # as dbt compiled it, without tracing
    refresh_sql: str | None = None  # of an incremental model: its SQL as a full refresh compiles it
    pre_hooks: tuple[str, ...] = ()  # in a replay or close, the statements that its hooks ran
    post_hooks: tuple[str, ...] = ()
    code: Mapping[str, str] = field(default_factory=dict)  # a digest of each part of its code
    code_hash: str = ""  # the same in any schema, and at any cut
    macros: tuple[str, ...] = ()  # those that its materialization called, by name
    variables: tuple[str, ...] = ()  # the names of those that its materialization read
    environment: tuple[str, ...] = ()  # and of the environment variables that any of its Jinja read

    inputs: tuple[str, ...] = ()  # keys
    jinja_reads: tuple[str, ...] = ()  # the `inputs` whose rows its Jinja read while it compiled
    other_reads: tuple[str, ...] = ()  # those that its hooks, its Python or a custom materialization read
    earlier_reads: tuple[str, ...] = ()  # those that it reads only at an earlier version, and takes no tags from
    volatile: str | None = None  # why the same inputs may give other rows
    jinja_volatile: str | None = None  # why the same inputs may compile to other SQL

    capsule: str | None = None  # the column that holds it
    routes: tuple[Route, ...] | None = None
    certain: bool = False  # every row has one of `routes`
    opaque: str | None = None
    capsules: tuple[Mapping[str, Any], ...] | None = None  # as last measured, with row counts


@dataclass(frozen=True, kw_only=True)
class Contents:
    """Which rows a relation holds, and what is known of them."""

    generation: str = ""  # names the rows; for a view, its SQL
    basis: Mapping[str, str] = field(default_factory=dict)  # the generation of all it read, looking through views
    previous: str = ""  # the generation before
    changed_columns: tuple[str, ...] | None = None  # since `previous`; None where rows came or went
    tests: Verdicts = Verdicts()
    fingerprint: str = ""  # the project's, when its code was last shown to be what built it
    shared: bool = False  # its capsules were shared when it was built, or when their storage was last switched
    version: TableVersion | None = None  # of an observed source, unless this is a stored copy
    history: str = ""  # of a tracked table: the dataset under which the journal has its captures
    captured: int = 0  # the position at which that history holds these rows
    drift: Mapping[str, int] | None = None  # rows added, changed and removed by its full refresh; None is unchecked


DEFINITION = ("relation", "materialized", *(one.name for one in dataclasses.fields(Definition)))
CONTENTS = tuple(one.name for one in dataclasses.fields(Contents) if one.name != "tests")


@dataclass(frozen=True)
class Record(Contents, Definition):
    """What one run did with a relation. The latest says what the relation is, and what it holds now."""

    name: str
    kind: str  # source, seed, model, snapshot or python
    relation: Relation
    materialized: str
    action: str = "started"  # then rebuilt, patched, skipped or failed; a source is pinned
    reason: str = ""
    run_id: str = ""
    built_by: str = ""  # the last run that wrote rows
    cut: dt.date | None = None
    position: int = 0
    verified_for: tuple[str, ...] = ()
    row_count: int | None = None
    rows_added: int | None = None  # by this entry's run; None where they were not counted
    rows_changed: int | None = None
    rows_removed: int | None = None
    seconds: float = 0.0
    secrets: Found = field(default_factory=dict, repr=False, compare=False)  # from the environment; never stored

    @property
    def key(self) -> str:
        return key_of(self.relation)

    @property
    def written_as(self) -> str:
        """The key under which the ledger has the builds that wrote its rows."""
        return self.copy_of or self.key

    @property
    def finished(self) -> bool:
        return self.action not in UNFINISHED

    @property
    def is_view(self) -> bool:
        return self.materialized == "view"

    @property
    def keeps_history(self) -> bool:
        """Its rows depend on earlier runs, not on its inputs alone."""
        return self.materialized not in ("view", "table", "seed", "source")

    @property
    def read_at(self) -> tuple[dt.date, int]:
        """The cut and the position at which history holds its rows."""
        return (LAST_DAY, self.captured) if self.history else (self.cut or LAST_DAY, self.position)

    @property
    def afresh(self) -> "Record":
        """An incremental model with the SQL of its full refresh, where that is known."""
        return self.but(sql=self.refresh_sql) if self.refresh_sql else self

    @property
    def has_drifted(self) -> bool:
        return any((self.drift or {}).values())

    @property
    def side_inputs(self) -> tuple[str, ...]:
        """The inputs that reach its rows otherwise than through its SQL."""
        return tuple(dict.fromkeys([*self.jinja_reads, *self.other_reads]))

    @property
    def unrepeatable(self) -> str | None:
        """Why building it again from the same inputs may give other rows."""
        return self.volatile or self.jinja_volatile

    @property
    def verified_hash(self) -> str:
        return prov_hash(self.verified_for)

    @property
    def without_secrets(self) -> "Record":
        """With its secrets masked in what it says in words. Its SQL keeps them until it is stored."""
        if not self.secrets:
            return self
        said = {name: redacted(text, self.secrets) for name in WORDS if (text := getattr(self, name))}
        code = {part: redacted(text, self.secrets) if part == EXPORTS else text for part, text in self.code.items()}
        return self.but(**said, code=code)

    def but(self, **changes: Any) -> "Record":
        return dataclasses.replace(self, **changes)


def latest_records(warehouse: Warehouse, condition: str) -> tuple[dict[str, Record], int]:
    """Reads each relation's latest entry among those that meet the condition. Also returns their highest `seq`."""
    relation = BUILDS.relation(warehouse)
    latest = f"select max(seq) from {relation} where {condition} group by relation, definition is null"
    rows = BUILDS.read(warehouse, f"where seq in ({latest}) order by seq")
    definitions = {row["relation"]: row["definition"] for row in rows if row["definition"]}
    newest = {row["relation"]: row for row in rows}
    # Earlier releases left out the definition of a first build that failed. It counts as never built.
    records = {
        key: _record(row, definitions[key], warehouse.secrets) for key, row in newest.items() if key in definitions
    }
    return records, rows[-1]["seq"] if rows else 0


def records_of_run(warehouse: Warehouse, run_id: str) -> dict[str, Record]:
    """Reads each relation that a run took up as that run left it, whatever later runs have recorded."""
    ledger = BUILDS.relation(warehouse)
    own = f"select relation, max(seq) as last_seq from {ledger} where run_id = {literal(run_id)} group by relation"
    then = f"select b.seq from {ledger} as b join ({own}) as own on own.relation = b.relation and b.seq <= own.last_seq"
    return latest_records(warehouse, f"seq in ({then})")[0]


def as_stored(record: Record, dialect: str) -> Record:
    """Gives the record with a placeholder in its SQL for each value from the environment."""
    texts = ((name, getattr(record, name)) for name in SQL if record.secrets)
    return record.but(secrets={}, **{name: concealed(text, record.secrets, dialect) for name, text in texts if text})


def with_secrets(record: Record, secrets: Secrets) -> Record:
    """Undoes `as_stored`."""
    found, texts = dict(secrets.of(record.environment)), {}  # format 2 stored their values
    for name in (name for name in SQL if getattr(record, name)):
        texts[name], restored = secrets.restored(getattr(record, name))
        found |= restored
    return record.but(secrets=found, **texts)


def as_row(record: Record, seq: int, dialect: str, *, with_definition: bool) -> Row:
    record = as_stored(record, dialect) if with_definition else record
    shared = {column.name: getattr(record, column.name, None) for column in BUILDS.columns}
    tests = {
        "tested": "\n".join([record.tests.code, *record.tests.only]),
        "failed_tests": record.tests.failed,
        "test_counts": record.tests.counts,
    }
    return shared | {
        "seq": seq,
        "model": record.name,
        "relation": record.key,
        "recorded_at": clock.now(),
        "state": to_json({name: getattr(record, name) for name in CONTENTS} | tests),
        "definition": to_json({name: getattr(record, name) for name in DEFINITION}) if with_definition else None,
    }


def _record(row: Row, definition: str, secrets: Secrets) -> Record:
    values = {**row, **json.loads(row["state"]), **json.loads(definition), "name": row["model"]}
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    routes, (tested, *only) = values["routes"], values.get("tested", "").split("\n")
    values |= {
        "tests": Verdicts(tested, tuple(only), values.get("failed_tests", ()), values.get("test_counts", {})),
        "relation": Relation(**values["relation"]),
        "columns": tuple(Column(**column) for column in values["columns"]),
        "version": TableVersion(**values["version"]) if values.get("version") else None,
        "pii": frozenset(values["pii"]),
        "routes": routes and tuple(Route(tuple(route["ops"]), tuple(route["datasets"])) for route in routes),
    }
    # An entry of an earlier format lacks the newer fields.
    known = {field.name: values[field.name] for field in dataclasses.fields(Record) if field.name in values}
    return with_secrets(Record(**known), secrets)
