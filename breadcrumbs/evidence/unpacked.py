"""Unpacks a zip's rows into a folder, and shows them in a locked-down DuckDB as the tables of the close."""

import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.engines import Warehouse
from breadcrumbs.engines.duckdb.locked_down import LockedDown, locked_down
from breadcrumbs.errors import EngineError
from breadcrumbs.evidence.archive import data_name, lines_name
from breadcrumbs.evidence.contents import CloseContents, SealedTable, TableEntry
from breadcrumbs.evidence.parquet import ANY_DECIMAL, TEXT, columns_in, parquet_type, scan_of
from breadcrumbs.masking import Mask
from breadcrumbs.rows import Source
from breadcrumbs.rows.recorded import Workspace
from breadcrumbs.sql.capsule import is_capsule
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, Relation, quote
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.checksums import NUMBER, from_text
from breadcrumbs.state.catalog.sealed_checksums import from_canonical
from breadcrumbs.state.history.store import listed
from breadcrumbs.state.ledger.builds import Record, key_of

OWN_DIALECT = LockedDown.dialect


def in_duckdb(sql: str, dialect: str) -> str:
    """Translates a model's SQL. Raises EngineError where that is known to lose something."""
    import sqlglot

    if dialect == OWN_DIALECT:
        return sql
    try:
        return ";".join(sqlglot.transpile(sql, dialect, OWN_DIALECT, unsupported_level=sqlglot.ErrorLevel.RAISE))
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError) as error:
        raise EngineError(f"it cannot be translated: {error}") from None


@dataclass(frozen=True)
class Stored:
    """A sealed table, and the files that hold its rows and their lines."""

    contents: CloseContents
    sealed: SealedTable
    table: TableEntry
    path: Path
    lines: Path | None

    @property
    def declared_types(self) -> list[str]:
        """The types that its columns had in the warehouse. Only format 1 stores the capsule."""
        return [type_ for type_ in self.table.types if self.contents.format == 1 or not is_capsule(Column("", type_))]

    def has_its_types(self, engine: LockedDown) -> bool:
        def fits(stored: str, declared: str) -> bool:
            wanted = parquet_type(declared, self.contents.dialect) if self.contents.format > 1 else TEXT
            return stored.startswith(wanted) if wanted == ANY_DECIMAL else stored == engine.type_named(wanted)

        found, declared = [column.type for column in columns_in(engine, self.path)], self.declared_types
        return len(found) == len(declared) and all(
            a == TEXT or fits(a, b) for a, b in zip(found, declared, strict=True)
        )

    def columns(self, engine: LockedDown) -> list[Column]:
        """Lists its columns with the types that they have here. Another engine's odd ones stay text."""

        def type_of(stored: str, declared: str) -> str:
            if self.contents.dialect == OWN_DIALECT:
                return engine.type_named(declared)
            return "DOUBLE" if stored == TEXT and NUMBER.match(declared) else stored

        pairs = zip(columns_in(engine, self.path), self.declared_types, strict=True)
        return [Column(column.name, type_of(column.type, declared)) for column, declared in pairs]

    def rows(self, engine: LockedDown, columns: Sequence[Column]) -> str:
        """Writes a query for some of its `columns`."""
        stored = {column.name: column.type for column in columns_in(engine, self.path)}

        def value(column: Column) -> str:
            if stored[column.name] != TEXT or column.type == TEXT:
                return f"cast({quote(column.name)} as {column.type})"
            return from_text(column) if self.contents.format == 1 else from_canonical(column)

        return f"select {', '.join(f'{value(c)} as {quote(c.name)}' for c in columns)} from {scan_of(self.path)}"


class Unpacked:
    """The tables of a zip with data, as files in a folder."""

    def __init__(self, archive: zipfile.ZipFile, contents: CloseContents, folder: Path, seconds: float) -> None:
        """No statement may take more than `seconds`."""
        self.contents, self.folder, self._seconds, self.tables = contents, folder, seconds, list[Stored]()

        def copied(name: str, number: int) -> Path:
            with archive.open(name) as member, (path := folder / f"{name[0]}{number}.parquet").open("wb") as copy:
                shutil.copyfileobj(member, copy)
            return path

        for n, (sealed, table) in enumerate(zip(contents.sealed, contents.tables, strict=True)):
            lines = copied(lines_name(n, table.table), n) if table.lines else None
            self.tables.append(Stored(contents, sealed, table, copied(data_name(n, table.table), n), lines))

    def engine(self) -> AbstractContextManager[LockedDown]:
        paths = [path for one in self.tables for path in (one.path, one.lines) if path]
        settings = dict(self.contents.settings)
        if dialect_named(self.contents.dialect).divides_whole_numbers:
            settings["integer_division"] = "true"
        return locked_down(self.folder, paths, self.contents.catalog, settings, self._seconds)

    @contextmanager
    def workspace(self, *, mask_pii: bool = True) -> Iterator[Workspace]:
        """Opens the tables for questions. Each is held against its SQL when an answer first rests on it."""
        with self.engine() as engine:
            engine.create_schema(Relation(self.contents.close.schema, ""))
            for one in self.tables:
                engine.replace_view(self._relation(one.table.table), one.rows(engine, one.columns(engine)))
            manifest = Manifest({"nodes": {}, "sources": {}})
            builds = Builds(OWN_DIALECT, self._records).marked(manifest)
            yield Workspace(
                engine,
                manifest,
                self.folder,
                self.folder,
                locate=lambda node: node.relation,
                stale=lambda scan: {},
                in_force=dict,
                pending=lambda dataset: (),
                kept=lambda delivery: {},
                mask=Mask(lambda: builds, is_on=mask_pii),
                source=partial(self._source, engine),
                translated_from=None if self.contents.dialect == OWN_DIALECT else self.contents.dialect,
            )

    def _relation(self, table: str) -> Relation:
        return Relation(self.contents.close.schema, table, self.contents.catalog)

    @cached_property
    def _records(self) -> dict[str, Record]:
        with self.engine() as engine:
            builds = Builds(OWN_DIALECT, {one.key: one for one in (self._record(engine, one) for one in self.tables)})
        return {record.key: record.but(basis=builds.basis(record)) for record in builds}

    def _record(self, engine: LockedDown, one: Stored) -> Record:
        table, close, columns = one.table, self.contents.close, one.columns(engine)
        try:
            sql = one.sealed.sql and in_duckdb(one.sealed.sql, self.contents.dialect)
        except EngineError:
            sql = one.sealed.sql
        return Record(
            one.sealed.name,
            table.kind,
            self._relation(table.table),
            table.kind if table.kind in ("source", "seed", "snapshot") else "table",
            "rebuilt",
            run_id=close.run_id,
            built_by=close.run_id,
            cut=close.cut,
            verified_for=tuple(table.tags),
            row_count=one.sealed.rows,
            columns=tuple(column for column in columns if column.name not in table.hidden),
            hidden=tuple(column.name for column in columns if column.name in table.hidden),
            # Format 1 does not say which are personal.
            pii=frozenset(
                c.name.lower() for n, c in enumerate(columns) if n in table.personal or self.contents.format == 1
            ),
            sql=sql,
            inputs=tuple(key_of(self._relation(name)) for name in table.inputs),
            other_reads=tuple(key_of(self._relation(name)) for name in table.also_read),
            generation=one.sealed.checksum,
        )

    def _source(self, engine: Warehouse, record: Record, plain: Source) -> Source:
        one = next(one for one in self.tables if one.table.table == record.relation.name)
        if not (one.lines and record.hidden):
            return Source(plain.dataset, plain.snapshot, one.table.key)
        lines = f"(select * from {scan_of(one.lines)})"

        def deliveries(keys: Sequence[Any]) -> dict[Any, dict[str, Any]]:
            return {row["sk"]: row for row in engine.query(f"select * from {lines} where sk in ({listed(keys)})")}

        return Source(
            plain.dataset, plain.snapshot, one.table.key, record.hidden[0], lines=lines, deliveries=deliveries
        )
