"""Holds the latest build of each relation, and answers what it was made from and whether that has moved on."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.sql.text import Relation, literal
from breadcrumbs.state.catalog.code import DISPROVEN, UNPROVEN, WRITTEN_MEANWHILE
from breadcrumbs.state.catalog.marks import Marks
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.ledger.builds import BUILDS, DEFINITION, UNTRACED, Record, as_row, key_of, latest_records
from breadcrumbs.util.secrets import occurrences

if TYPE_CHECKING:
    from breadcrumbs.sql.analysis.column_edges import ColumnEdges
    from breadcrumbs.sql.steps import Query, Table
    from breadcrumbs.sql.steps.query import Ask


class Builds:
    """The latest record of each relation. Records that are added stay in memory until `save`."""

    def __init__(self, dialect: str, records: Mapping[str, Record] | None = None, seq: int = 0) -> None:
        self.dialect = dialect
        self.records = dict(records or {})
        self._entered = dict(self.records)  # a build may put a draft in `records` that the ledger never gets
        self._seq = seq
        self._has_table = seq > 0
        self._unsaved: list[Row] = []
        self._news: dict[str, Record] = {}
        self._queries: dict[tuple[Any, ...], Query] = {}
        self._edges: dict[Query, ColumnEdges] = {}
        self._marks: Marks | None = None
        self._ask: Ask | None = None
        self._pii: dict[str, frozenset[str]] = {}
        self._captures: Callable[[Record], tuple[str, str]] | None = None

    @classmethod
    def read(cls, warehouse: Warehouse, condition: str = "true") -> "Builds":
        """Reads the ledger. A `condition` on the table's columns gives it as it stood earlier."""
        return cls(warehouse.dialect, *latest_records(warehouse, condition))

    @classmethod
    def after_run(cls, warehouse: Warehouse, run_id: str) -> "Builds":
        """Reads the ledger as a run left it."""
        end = f"select max(seq) from {BUILDS.relation(warehouse)} where run_id = {literal(run_id)}"
        return cls.read(warehouse, f"seq <= ({end})")

    @classmethod
    def for_showing(cls, warehouse: Warehouse, manifest: Manifest, condition: str = "true") -> "Builds":
        """As `read`, with today's `pii` marks on earlier builds too, and on what a marked column is made from.

        A tracked source is read from its capture, since its table may have moved on.
        """
        builds = cls.read(warehouse, condition).marked(manifest)
        builds._ask = warehouse.first_column
        builds._captures = partial(_captured, warehouse, {})
        return builds

    def draft(self) -> "Builds":
        """Gives a copy to add to, which is never saved. SQL is parsed once for both."""
        draft = Builds(self.dialect, self.records, self._seq)
        draft._queries, draft._edges = self._queries, self._edges
        return draft

    def marked(self, manifest: Manifest) -> "Builds":
        """Gives the same records, for showing without a warehouse."""
        builds = Builds(self.dialect, self.records, self._seq)
        builds._marks = Marks(self, manifest)
        return builds

    def pii(self, record: Record) -> frozenset[str]:
        """Its personal columns. For showing, they include those that a personal value chose, as in a `case`."""
        if self._marks is None:
            return record.pii
        waiting = [] if record.key in self._pii else [record]
        while waiting:  # inputs first, without recursion, since a chain of models may be long
            one = waiting[-1]
            self._pii.setdefault(one.key, self._marks.of(one))
            if read := next((read for read in self.inputs(one) if read.key not in self._pii), None):
                waiting.append(read)
            else:
                self._pii[one.key] |= self._derived_pii(waiting.pop())
        return self._pii[record.key]

    @property
    def has_pii(self) -> bool:
        return bool(self._marks and self._marks.declared()) or any(record.pii for record in self)

    def pii_of_dataset(self, name: str) -> frozenset[str]:
        """Deliveries belong to no one build, so the marks of every build count."""
        sources = (record for record in self if (record.kind, record.name) == ("source", name))
        return (self._marks.declared(name) if self._marks else frozenset()).union(*map(self.pii, sources))

    def mark(self, record: Record, names: Iterable[str]) -> None:
        """Has more of a source's columns count as personal, for showing."""
        self._pii = {record.key: self.pii(record).union(map(str.lower, names))}

    def _derived_pii(self, record: Record) -> set[str]:
        inputs = self.inputs(record)
        if not any(map(self.pii, inputs)):
            return set()
        if output := record.sql and self.query(record).output:
            return {name.lower() for name, f in zip(output.names, output.fields, strict=True) if f.pii}
        has_more = any(self.pii(read) - read.pii for read in inputs)  # than its build knew of
        return {column.name.lower() for column in record.columns if has_more}

    def add(self, record: Record) -> Record:
        record, before = record.without_secrets, self._entered.get(record.key)
        repeats = before is not None and all(getattr(before, name) == getattr(record, name) for name in DEFINITION)
        self.records[record.key] = self._entered[record.key] = self._news[record.key] = record
        self._seq = max(self._seq + 1, time.time_ns() // 1000)
        self._unsaved.append(as_row(record, self._seq, self.dialect, with_definition=not repeats))
        return record

    def save(self, warehouse: Warehouse) -> None:
        if self._unsaved:
            BUILDS.append(warehouse, self._unsaved, exists=self._has_table)
            self._unsaved, self._has_table = [], True

    @contextmanager
    def saving(self, warehouse: Warehouse, record: Record) -> Iterator[None]:
        """Commits the caller's statements with this record. If that fails, it is as if it had never been added."""
        before = list(self._unsaved), dict(self.records), dict(self._entered), dict(self._news)
        try:
            with warehouse.transaction():
                yield
                self.add(record)
                self.save(warehouse)
        except BaseException:
            self._unsaved, self.records, self._entered, self._news = before
            raise

    def news(self) -> list[Record]:
        """Gives the records that were added since the last call."""
        news, self._news = self._news, {}
        return list(news.values())

    def get(self, relation: Relation) -> Record | None:
        """Finds a relation's record, also by a name that leaves out the catalog."""
        key = key_of(relation)
        if key in self.records or relation.catalog or not relation.schema:
            return self.records.get(key)
        alike = [record for record in self if record.relation.label.lower() == key]
        return alike[0] if len(alike) == 1 else None

    def inputs(self, record: Record) -> list[Record]:
        return [self.records[key] for key in record.inputs if key in self.records and key != record.key]

    def upstream(self, record: Record, *, tagged: bool = False) -> list[Record]:
        """Its inputs, and those of each view among them, and so on. If `tagged`, only those whose tags it takes."""

        def inputs(one: Record) -> list[Record]:
            return [read for read in self.inputs(one) if not (tagged and read.key in one.earlier_reads)]

        found: dict[str, Record] = {}
        waiting = inputs(record)
        while waiting:
            read = waiting.pop()
            if read.key not in found:
                found[read.key] = read
                waiting += inputs(read) if read.is_view else []
        return list(found.values())

    def basis(self, record: Record) -> dict[str, str]:
        """Gives the generation of all that it would be built from now."""
        return {read.key: read.generation for read in self.upstream(record)}

    def input_tags(self, record: Record) -> tuple[str, ...]:
        stored = (read for read in self.upstream(record, tagged=True) if not read.is_view)
        return tuple(sorted({tag for read in stored for tag in read.verified_for}))

    def tags(self, record: Record) -> tuple[str, ...]:
        """The snapshots that it is verified for. A view follows its inputs."""
        return self.input_tags(record) if record.is_view else record.verified_for

    def behind(self, record: Record) -> str | None:
        """Why its rows may not be what its SQL gives on its inputs as they are now."""
        if record.reason == UNTRACED and not record.finished:
            return UNTRACED
        if not record.finished:
            return "its last build failed" if record.action == "failed" else "its last build was interrupted"
        if (unproven := record.code.get(UNPROVEN, "")) == DISPROVEN or unproven.endswith(WRITTEN_MEANWHILE):
            return unproven
        # A view follows its inputs, but not those whose values its Jinja wrote into its SQL.
        fixed = self.upstream(record.but(inputs=record.jinja_reads) if record.is_view else record)
        moved = (read for read in fixed if record.basis.get(read.key) != read.generation)
        return next((f"{read.name} has changed since" for read in moved), None)

    def table(self, relation: Relation) -> "Table | None":
        from breadcrumbs.sql.steps import Table

        record = self.get(relation)
        if record is None or not record.columns:
            return None
        hidden, rows = record.hidden, None
        if self._captures and record.history and record.kind == "source":
            sk, rows = self._captures(record)
            hidden = (sk, *hidden)
        capsule = record.capsule or "trace"
        return Table(record.name, record.relation, record.columns, hidden, self.pii(record), capsule, rows)

    def query(self, record: Record, ask: "Ask | None" = None) -> "Query":
        """Its SQL as logical steps, parsed once. `ask` finds the columns of a pivot that does not list them."""
        from breadcrumbs.sql.steps import parse

        key = (
            record.sql,
            *record.secrets,
            *((read.key, read.columns, read.hidden, self.pii(read), read.captured) for read in self.inputs(record)),
        )
        if key not in self._queries or (ask and self._queries[key].opaque):
            found = occurrences(record.sql or "", record.secrets, self.dialect)
            private = [offset for match in found for offset in range(*match.span())]
            self._queries[key] = parse(record.sql or "", self.dialect, self.table, ask, private)
        return self._queries[key]

    def pivots_on_pii(self, record: Record) -> bool:
        """Whether its SQL pivots on a personal column, or has a pivot that cannot be followed and reads one."""
        if not (re.search(r"\bpivot", record.sql or "", re.IGNORECASE) and any(map(self.pii, self.inputs(record)))):
            return False
        query = self.query(record, self._ask)
        return query.named_after_pii or bool(query.opaque)

    def why_unmaskable(self, record: Record) -> str | None:
        """Says how personal values may have got into its SQL, or into the names of its columns."""
        if self.pivots_on_pii(record):
            return f"a pivot in {record.name} may name its columns after them"
        copied = (self.records[key] for key in record.jinja_reads if key in self.records and key != record.key)
        return next(
            (f"the Jinja of {record.name} may have copied some from {r.name}" for r in copied if self.pii(r)), None
        )

    def edges(self, record: Record) -> "ColumnEdges":
        from breadcrumbs.sql.analysis.column_edges import column_edges

        query = self.query(record)
        if query not in self._edges:
            self._edges[query] = column_edges(query)
        return self._edges[query]

    def __iter__(self) -> Iterator[Record]:
        return iter(list(self.records.values()))  # another thread may add one


def builds_behind(builds: Builds, record: Record) -> list[Record]:
    """Lists a record and all that it was made from, nearest first."""
    found, keys = [record], {record.key}
    for one in found:
        fresh = [read for read in builds.inputs(one) if read.key not in keys]
        keys.update(read.key for read in fresh)
        found += fresh
    return found


def _captured(warehouse: Warehouse, known: dict[object, tuple[str, str]], record: Record) -> tuple[str, str]:
    """Gives the name of a tracked source's surrogate key, and a native table expression for its captured rows."""
    if (state := (record.history, record.captured)) not in known:
        store = CaptureStore.of(warehouse, record)
        known[state] = store.contract.sk, f"({warehouse.translate(store.named(store.rows(*record.read_at)))})"
    return known[state]
