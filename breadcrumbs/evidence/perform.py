"""Performs a close again: holds each table's rows against its sealed checksum, then runs its SQL on its inputs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from breadcrumbs.engines.duckdb.locked_down import LockedDown
from breadcrumbs.errors import EngineError
from breadcrumbs.evidence.figures import untrue_figures
from breadcrumbs.evidence.parquet import columns_in, scan_of
from breadcrumbs.evidence.unpacked import Stored, Unpacked, in_duckdb
from breadcrumbs.runs.compare.diff_rows import differing_rows
from breadcrumbs.runs.compare.last_digits import differ_in_last_digits
from breadcrumbs.sql.analysis.changes import NET
from breadcrumbs.sql.capsule import is_capsule
from breadcrumbs.sql.sameness import FLOAT, INTEGER
from breadcrumbs.sql.text import Column, Relation, quote, words_in
from breadcrumbs.state.catalog.checksums import texts_checksum
from breadcrumbs.state.catalog.sealed_checksums import PREFIX, rows_checksum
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


class Performer:
    """Runs each model's SQL on its sealed inputs, so that one which cannot be run does not hold up the rest."""

    def __init__(self, engine: LockedDown, unpacked: Unpacked) -> None:
        self.engine, self.contents, self.stored = engine, unpacked.contents, unpacked.tables
        self.is_foreign = self.contents.dialect != engine.dialect

    def checksum_faults(self) -> Iterator[str]:
        for one in self.stored:
            try:
                yield from self._faults(one)
            except EngineError as error:
                yield f"The data of {one.sealed.name} cannot be read: {_first_line(error)}."

    def _faults(self, one: Stored) -> Iterator[str]:
        engine, name, columns = self.engine, one.sealed.name, columns_in(self.engine, one.path)
        if self.contents.format == 1:
            found = texts_checksum(engine, scan_of(one.path), [column.name for column in columns])
            is_same = found == {"rows": one.sealed.rows, "checksum": one.sealed.checksum}
        else:
            is_same = rows_checksum(engine, scan_of(one.path), columns) == (one.sealed.rows, one.table.checksum)
            is_same &= one.sealed.checksum.startswith(one.table.checksum) or not one.sealed.checksum.startswith(PREFIX)
        if not (is_same and one.has_its_types(engine)):
            yield f"The data of {name} does not match its sealed checksum."
            return
        for what in untrue_figures(engine, scan_of(one.path), columns, one.sealed.rows, one.table.figures):
            yield f"The data of {name} does not give what the page shows as {what}."
        if one.lines and rows_checksum(engine, scan_of(one.lines), columns_in(engine, one.lines))[1] != one.table.lines:
            yield f"The files and lines of {name} do not match their checksum."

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
        translated = f"its SQL was translated from {self.contents.dialect}" if self.is_foreign else ""
        caveats = [one.table.caveat, one.sealed.unreached and "an erasure could not compute it again"]
        try:
            caveats += [*self._show_inputs(one), translated and f"{translated}, where it may mean something else"]
            result, detail = self._run(one, in_duckdb(one.sealed.sql, self.contents.dialect))
        except EngineError as error:
            said = "cannot be run by itself" if any(caveats[:2]) else f"fails ({_first_line(error)})"
            result, detail = DIFFERENT, f"its SQL {said}"
        caveat = next(filter(None, [*caveats, translated]), None)
        if caveat and result == DIFFERENT:
            return UNPROVEN, f"{detail}, and {caveat}"
        return result, detail or translated

    def _show_inputs(self, reader: Stored) -> Iterator[str]:
        """Makes its inputs, and no other table, readable under their names. Yields what `*` may now show too."""
        engine, schema = self.engine, self.contents.close.schema
        engine.drop_schema(schema)
        engine.create_schema(Relation(schema, ""))
        for one in (one for one in self.stored if one is not reader and one.table.table in reader.table.inputs):
            words = words_in(reader.sealed.sql or "")
            named = [name for name in one.table.hidden if name.lower() in words]
            columns = [c for c in one.columns(engine) if c.name not in one.table.hidden or c.name in named]
            engine.replace_view(Relation(schema, one.sealed.table), one.rows(engine, columns))
            yield from (f"it names {name}, which the evidence lacks or `*` would not leave out" for name in named)

    def _run(self, one: Stored, sql: str) -> tuple[str, str]:
        engine, columns = self.engine, [column for column in one.columns(self.engine) if not is_capsule(column)]
        engine.create_from(AGAIN, sql)
        compared = list(self._compared(one, columns)) if self.is_foreign else columns
        # As a contract or an incremental model would store them.
        casts = ", ".join(f"cast({quote(c.name)} as {c.type}) as {quote(c.name)}" for c in compared)
        sealed, again = f"select {casts} from ({one.rows(engine, columns)})", f"select {casts} from {AGAIN}"
        sums = f"coalesce(sum(greatest(-{NET}, 0)), 0), coalesce(sum(greatest({NET}, 0)), 0)"
        lacks, others = engine.run(f"select {sums} from ({differing_rows(sealed, again, compared)})")[0].values()
        if not (lacks or others):
            is_rounded = any(
                FLOAT.fullmatch(new.type) and new != old for new, old in zip(compared, columns, strict=True)
            )
            return (
                (LAST_DIGITS, "DuckDB divides in floating point, so 15 digits were compared")
                if is_rounded
                else (SAME, "")
            )
        if differ_in_last_digits(engine, sealed, again, compared):
            return LAST_DIGITS, "floating-point numbers differ in their last digits, as when added in another order"
        return DIFFERENT, f"its SQL lacks {lacks:,} of the sealed rows, and gives {others:,} others"

    def _compared(self, one: Stored, columns: Sequence[Column]) -> Iterator[Column]:
        """Gives another engine's columns types in which no difference is rounded away that the engine would keep."""
        computed = {column.name.lower(): column.type for column in self.engine.describe(AGAIN)}
        for column, declared in zip(columns, one.declared_types, strict=True):
            theirs = computed.get(column.name.lower(), column.type)
            is_quotient = theirs == "DOUBLE" and re.fullmatch(r"decimal\(\d+, ?\d\d\)", declared)  # finer than DuckDB's
            if not (declared == "numeric" or INTEGER.fullmatch(declared) or is_quotient) or INTEGER.fullmatch(theirs):
                yield column
            elif theirs.startswith("DECIMAL"):
                scale = max(int(type_.rstrip(")").partition(",")[2] or 0) for type_ in (theirs, column.type))
                yield Column(column.name, f"DECIMAL(38,{scale})")
            else:
                yield Column(column.name, "DOUBLE")


def _first_line(error: EngineError) -> str:
    return str(error).partition("\n")[0][:300]
