"""Performs a close again: holds each table's rows against its sealed checksum, then runs its SQL on its inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from breadcrumbs.engines.duckdb.locked_down import LockedDown
from breadcrumbs.errors import EngineError
from breadcrumbs.evidence.contents import CloseContents, SealedTable, TableEntry
from breadcrumbs.runs.compare.diff_rows import difference
from breadcrumbs.runs.compare.last_digits import differ_in_last_digits
from breadcrumbs.sql.capsule import is_capsule
from breadcrumbs.sql.text import Column, Relation, literal, quote, words_in
from breadcrumbs.state.catalog.checksums import from_text, texts_checksum
from breadcrumbs.util.secrets import variables_in

GIVEN, SAME, LAST_DIGITS, DIFFERENT, UNPROVEN = "given", "same", "same but for last digits", "different", "unproven"
AGAIN = Relation("main", "breadcrumbs_again", "temp")


@dataclass(frozen=True)
class Performed:
    """What computing one table again showed."""

    name: str
    result: str
    detail: str = ""

    @property
    def was_run(self) -> bool:
        return self.result in (SAME, LAST_DIGITS, DIFFERENT)

    @property
    def is_fault(self) -> bool:
        return self.result == DIFFERENT

    @property
    def is_gap(self) -> bool:
        return self.result == UNPROVEN


@dataclass(frozen=True)
class Stored:
    """A sealed table, and the file that holds its rows."""

    sealed: SealedTable
    table: TableEntry
    path: Path

    @property
    def texts(self) -> str:
        return f"read_parquet({literal(str(self.path))}, hive_partitioning = false)"


class Performer:
    """Runs each model's SQL on its sealed inputs, so that one which cannot be run does not hold up the rest."""

    def __init__(self, engine: LockedDown, contents: CloseContents, paths: Sequence[Path]) -> None:
        self.engine, self.contents = engine, contents
        self.stored = [Stored(*parts) for parts in zip(contents.sealed, contents.tables, paths, strict=True)]

    def checksum_faults(self) -> Iterator[str]:
        for one in self.stored:
            try:
                described = self.engine.run(f"describe from {one.texts}")
                found = texts_checksum(self.engine, one.texts, [row["column_name"] for row in described])
            except EngineError as error:
                yield f"The data of {one.sealed.name} cannot be read: {_first_line(error)}."
                continue
            shape = [row["column_type"] for row in described] == ["VARCHAR"] * len(one.table.types)
            if not shape or found != {"rows": one.sealed.rows, "checksum": one.sealed.checksum}:
                yield f"The data of {one.sealed.name} does not match its sealed checksum."

    def perform(self) -> list[Performed]:
        return [Performed(one.sealed.name, *self._result(one)) for one in self.stored]

    def _result(self, one: Stored) -> tuple[str, str]:
        if not one.sealed.sql:
            is_given = one.table.kind in ("source", "seed")
            return (GIVEN, "") if is_given else (UNPROVEN, "it is made by Python, which the close does not store")
        if one.table.kind == "snapshot":
            return UNPROVEN, "it is a dbt snapshot, whose versions come from earlier runs and not from its SQL alone"
        if lacking := variables_in(one.sealed.sql):
            return UNPROVEN, f"its SQL needs the value of {', '.join(lacking)}, which may be a secret and is not kept"
        if self.contents.dialect != self.engine.dialect:
            return UNPROVEN, f"its SQL is for {self.contents.dialect}, and only {self.engine.dialect} is at hand"
        caveats = [one.table.caveat, one.sealed.unreached and "an erasure could not compute it again"]
        try:
            caveats += list(self._show_inputs(one))
            result, detail = self._run(one, one.sealed.sql)
        except EngineError as error:
            said = "cannot be run by itself" if any(caveats) else f"fails ({_first_line(error)})"
            result, detail = DIFFERENT, f"its SQL {said}"
        caveat = next(filter(None, caveats), None)
        return (UNPROVEN, f"{detail}, and {caveat}") if caveat and result == DIFFERENT else (result, detail)

    def _show_inputs(self, reader: Stored) -> Iterator[str]:
        """Makes its inputs, and no other table, readable under their names. Yields what `*` may now show too."""
        engine, schema = self.engine, self.contents.close.schema
        engine.drop_schema(schema)
        engine.create_schema(Relation(schema, ""))
        for one in (one for one in self.stored if one is not reader and one.table.table in reader.table.inputs):
            words = words_in(reader.sealed.sql or "")
            named = [name for name in one.table.hidden if name.lower() in words]
            columns = [c for c in self._columns(one) if c.name not in one.table.hidden or c.name in named]
            engine.create_from(Relation(schema, one.sealed.table), _typed(one, columns))
            yield from (f"it names {name}, which `*` leaves out only where tracing is on" for name in named)

    def _run(self, one: Stored, sql: str) -> tuple[str, str]:
        engine, columns = self.engine, [column for column in self._columns(one) if not is_capsule(column)]
        engine.create_from(AGAIN, sql)
        # As a contract or an incremental model would store them.
        casts = ", ".join(f"cast({quote(c.name)} as {c.type}) as {quote(c.name)}" for c in columns)
        sealed, again = _typed(one, columns), f"select {casts} from {AGAIN}"
        found = difference(engine, sealed, again, columns, ())
        engine.execute(f"drop table {found.rows}")
        if found.is_empty:
            return SAME, ""
        if differ_in_last_digits(engine, sealed, again, columns):
            return LAST_DIGITS, "floating-point numbers differ in their last digits, as when added in another order"
        return DIFFERENT, f"its SQL lacks {found.removed:,} of the sealed rows, and gives {found.added:,} others"

    def _columns(self, one: Stored) -> list[Column]:
        names = (row["column_name"] for row in self.engine.run(f"describe from {one.texts}"))
        return [Column(name, self.engine.type_named(kind)) for name, kind in zip(names, one.table.types, strict=True)]


def _typed(one: Stored, columns: Sequence[Column]) -> str:
    return f"select {', '.join(f'{from_text(c)} as {quote(c.name)}' for c in columns)} from {one.texts}"


def _first_line(error: EngineError) -> str:
    return str(error).partition("\n")[0][:300]
