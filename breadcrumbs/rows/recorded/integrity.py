"""Checks that a stored table still holds what was built.

A build keeps no checksum. So a table is compared with its SQL once for each build, and with a hash of its rows after
that, unless the engine shows that nothing was written. A seed is compared with its file. A close is compared with its
seal, unless its rows hash as they did when this folder sealed it.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.rows.gaps import NOT_FOUND, WHOLE, Gap
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.recorded.seed_file import SeedFile, typed
from breadcrumbs.rows.recorded.workspace import Workspace, native_rows
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps import plain_sql
from breadcrumbs.sql.text import Column, quote
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.sealed_checksums import table_fault, whole_checksum
from breadcrumbs.state.catalog.shared_capsules import find_shared
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import Close

FLOATS = ("double", "double precision", "float", "real")
VOLATILE = "its SQL is volatile, and does not give the stored rows when it is run again"
OTHER_SETTINGS = "dbt's sessions have another time zone or other settings than ours, so its SQL may differ here"


class _Memo:
    """A file that says in which states a table was found to hold what was built, or what its `entry` sealed."""

    def __init__(self, work_dir: Path, record: Record, entry: Row | None) -> None:
        self.path = work_dir / "verified" / _digest(record.key)
        sealed = entry and (entry["rows"], whole_checksum(entry), *(entry.get("types") or ()), entry.get("fault"))
        self.built = (record.generation, record.built_by, sealed)

    def has(self, state: object) -> bool:
        return self.path.exists() and _digest((*self.built, state)) in self.path.read_text().split()

    def keep(self, *states: object) -> None:
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_text(" ".join(_digest((*self.built, state)) for state in states))


def noted_as_sealed(
    warehouse: Warehouse, work_dir: Path, record: Record, seal: Callable[[Warehouse, Record], Row]
) -> Row:
    """Gives the entry that `seal` makes of a table, and spares later questions computing its slow checksum again."""
    found = _whole_summary(warehouse, record)  # first, so that a write between the two is not vouched for
    entry = seal(warehouse, record)
    _Memo(work_dir, record, entry).keep(found)
    return entry


class Integrity:
    """Compares stored tables with the counts and checksums of their builds."""

    def __init__(self, workspace: Workspace, builds: Builds, close: Close | None) -> None:
        self.workspace, self.warehouse, self.builds = workspace, workspace.warehouse, builds
        self.sealed = {table["table"]: table for table in close.tables} if close else {}
        self.schema = close.schema if close else None

    def gaps(self, records: Iterable[Record]) -> Iterator[Gap]:
        """Yields a gap for each table that is not shown to hold what was built."""
        for record in records:
            if fault := self.fault(record):
                yield Gap(record.name, WHOLE, fault, differs=fault not in (VOLATILE, OTHER_SETTINGS))

    def fault(self, record: Record) -> str | None:
        """Says how a table differs from what was built, if it does."""
        if record.sql and not self.warehouse.settings.reads_sql_as_dbt():
            return OTHER_SETTINGS
        entry = self.sealed.get(record.relation.name) if record.relation.schema == self.schema else None
        if entry is None and (record.is_view or record.kind == "source" or not record.columns):
            return None
        memo = _Memo(self.workspace.work_dir, record, entry)
        try:
            mark = self._write_mark(record)
            if mark and memo.has(mark):
                return None
            table = self.warehouse.name(record.relation)
            found = _whole_summary(self.warehouse, record) if entry else self._summary(table, record.columns)
            if memo.has(found):
                fault = None
            elif entry:
                fault = table_fault(self.warehouse, record.relation, entry)
                fault = fault and f"it {fault}"
            else:
                fault = self._against_build(record, found)
        except EngineError as error:
            return f"it cannot be checked against its build: {self.workspace.mask.error(error)}"
        if not fault:
            memo.keep(found, mark)
        return fault

    def _write_mark(self, record: Record) -> str | None:
        shared = find_shared(self.warehouse, record.relation) if record.shared else None
        return self.warehouse.catalog.write_mark(record.relation, shared.whole(self.warehouse) if shared else None)

    def _against_build(self, record: Record, found: Row) -> str | None:
        if record.row_count not in (None, found["n"]):
            return f"it has {found['n']:,} rows, and its build left {record.row_count:,}"
        if record.kind == "seed":
            return self._against_file(record)
        # The others are gaps wherever a value leads to them.
        followed = record.sql and not record.keeps_history and not self.builds.behind(record)
        return self._against_sql(record, found) if followed and self.builds.query(record).output else None

    def _against_sql(self, record: Record, found: Row) -> str | None:
        unsteady = self._unsteady(record)
        exact = [column for column in record.columns if column.name.lower() not in unsteady]
        views = (read for read in self.builds.upstream(record) if read.is_view)
        volatile = any(self.builds.query(one).volatile for one in (record, *views))
        floats = [c for c in record.columns if c not in exact and c.type.lower() in FLOATS and not volatile]
        again = f"(\n{plain_sql(self.builds.query(record))}\n)"
        stored = self._summary(self.warehouse.name(record.relation), exact, floats) if unsteady else found
        computed = self._summary(again, exact, floats)
        same = (stored["n"], stored["total"]) == (computed["n"], computed["total"]) and all(
            math.isclose(stored[f"sum{n}"], computed[f"sum{n}"], abs_tol=1e-9 + 1e-12 * stored[f"size{n}"], rel_tol=0)
            for n in range(len(floats))
        )
        return None if same else VOLATILE if volatile else NOT_FOUND

    def _unsteady(self, record: Record) -> set[str]:
        """Names the columns that may come out otherwise when computed again, through the views that it reads too."""
        query, table = self.builds.query(record), self.builds.table(record.relation)
        if not (query.output and table):
            return {column.name.lower() for column in record.columns if query.volatile}
        views = (read for read in self.builds.inputs(record) if read.is_view)
        inherited = {(view.name, name) for view in views for name in self._unsteady(view)}
        return {name.lower() for name in ModelShape(table, query).shaky} | {
            name.lower()
            for name, edges in self.builds.edges(record).columns.items()
            if any((edge.table, edge.column.lower()) in inherited for edge in edges)
        }

    def _against_file(self, record: Record) -> str | None:
        """Compares a seed's current table with its file, which is the one that was loaded unless it is stale."""
        nodes = self.workspace.manifest.built
        node = next((node for node in nodes if node.kind == "seed" and node.relation == record.relation), None)
        if node is None:
            return None
        file = SeedFile(self.workspace, node, record)
        if not file.has_its_columns:
            return "its columns are not those of its file"
        with file.staged() as (scan, columns):
            values = ", ".join(f"{typed(column)} as {quote(column.name)}" for column in record.columns)
            stored, filed = (
                self._summary(native_rows(self.warehouse, f"select {values} from {rows} as f"), columns)
                for rows in (record.relation, scan())
            )
        return None if stored == filed else "its rows are not those of its file"

    def _summary(self, native_table: str, exact: Sequence[Column], floats: Sequence[Column] = ()) -> Row:
        """Counts and hashes rows with the engine's own quick hash. Floats are summed, weighted by their row's hash."""
        # Twice, since PostgreSQL adds up the columns' hashes: two rows could swap a value and keep their sum.
        hashed = f"hash(hash({', '.join(map(_hashable, exact)) or 0}))"
        items = {"n": "count(*)", "total": f"sum(cast({hashed} as decimal(38, 0)))"}
        for n, column in enumerate(floats):
            value = f"cast({quote(column.name)} as double)"
            weighted = f"(case when abs({value}) < 1e290 then {value} else 1 end) * (1 + abs({hashed} % 1000) / 1000)"
            items |= {f"sum{n}": f"coalesce(sum({weighted}), 0)", f"size{n}": f"coalesce(sum(abs({weighted})), 0)"}
        listed = ", ".join(f"{self.warehouse.translate(sql)} as {name}" for name, sql in items.items())
        return self.warehouse.run(f"select {listed} from {native_table} as checked")[0]


def _whole_summary(warehouse: Warehouse, record: Record) -> Row:
    """Hashes quickly all that a seal covers: the columns that the table has now, their types, and its capsules."""
    columns = [(column.name, column.type) for column in warehouse.describe(record.relation)]
    if not columns:
        return {}
    hashed = dialect_named(warehouse.dialect).quick_hash([(quote(name), type_) for name, type_ in columns])
    total = f"sum(cast({hashed} as decimal(38, 0)))"
    with warehouse.settings.printing_alike(in_utc=True):
        [found] = warehouse.query(f"select count(*) as n, {total} as total from {record.relation}")
    return found | {"columns": columns}


def _hashable(column: Column) -> str:
    """Casts a column for hashing: the hash depends on the type, and a table may store a wider one than its query."""
    name, type_ = quote(column.name), column.type.lower()
    quick = type_ in ("integer", "int", "bigint", "double", "date", "boolean") or type_.startswith("decimal")
    return f"cast({name} as {type_ if quick and not type_.endswith(']') else 'varchar'})"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
