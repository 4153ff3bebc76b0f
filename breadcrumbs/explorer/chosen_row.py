"""Finds again a row that was chosen on a page, and names it by a predicate. Its values stay on the server."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from breadcrumbs.errors import UsageError
from breadcrumbs.explain import Cell
from breadcrumbs.explain.cell import find_row
from breadcrumbs.explorer.tables import column_named
from breadcrumbs.explorer.visit import TableVisit
from breadcrumbs.rows import Fetcher, ModelShape, Value
from breadcrumbs.sql.sameness import FLOAT
from breadcrumbs.sql.steps.render import Renderer
from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.keys import key_parts
from breadcrumbs.state.ledger.builds import Record


class ChosenRow:
    """The row that a page's link points at."""

    def __init__(self, visit: TableVisit, record: Record, values: Mapping[str, Value]) -> None:
        self.visit, self.record, self.values = visit, record, values

    @classmethod
    def of_token(cls, visit: TableVisit, record: Record, token: str) -> "ChosenRow":
        visit.mask.require([record])
        table = visit.state.builds.table(record.relation)
        assert table is not None  # `find` has seen its columns
        cell = cell_at(visit, record, token)
        scan, found = find_row(Fetcher(visit.warehouse), table, cell)
        return cls(visit, record, {name: found[f] for f, name in scan.columns.items()})

    @classmethod
    def of_quarantine(cls, visit: TableVisit, record: Record, tag: str, file: str, line: int) -> "ChosenRow | None":
        """Gives the key of a quarantined record, or None if it has no single key that can be read."""
        if (store := visit.state.store(record)) is None:
            raise UsageError(f"{record.name} has no contract in this version.")
        place = f"snapshot = {literal(tag)} and line = {line} and coalesce(file, '') = {literal(file)}"
        rejects = f"from {store.read('rejects', store.journal.position)} as r where {place}"
        if not visit.warehouse.value(f"select count(*) {rejects}"):
            raise UsageError(f"{tag} has no quarantined record at line {line}.")
        fields = store.contract.key_fields
        texts = ", ".join(f"cast({f.slot} as varchar) as {f.slot}" for f in fields)
        parts = key_parts(store, f"select line, unnest(key_texts) as rest {rejects}", "line")
        keys = visit.warehouse.query(f"select distinct {texts} from ({parts}) as k")
        if len(keys) != 1 or None in keys[0].values():
            return None
        return cls(visit, record, {f.name: Value(keys[0][f.slot], column_named(record, f.name).type) for f in fields})

    def predicate(self, names: Sequence[str]) -> str:
        dialect = self.visit.warehouse.dialect
        columns = (column_named(self.record, name).name for name in names)
        tests = (self.values[name].test(dialect, self.visit.warehouse.quote(name)) for name in columns)
        return " and ".join(map(Renderer(dialect).text, tests)) or "true"

    def shown(self, names: Sequence[str]) -> dict[str, object]:
        values = {name: self.values[name].python for name in names}
        return self.visit.mask.row(values, self.visit.hidden_columns(self.record))

    def count(self, names: Sequence[str]) -> int:
        """Counts the table's rows that agree with this one in those columns."""
        warehouse = self.visit.warehouse
        alike = f"select count(*) as n from {warehouse.name(self.record.relation)} where {self.predicate(names)}"
        return warehouse.run(alike)[0]["n"]

    def key(self, without: str = "") -> list[str]:
        """Gives the declared key or a grouping's. Failing those, the first columns that tell this row from the rest."""
        for known in known_keys(self.visit, self.record):
            if self.count(known) == 1:
                return known
        columns = [column for column in self.record.columns if column.name != without]
        # An amount is the likeliest to have changed.
        columns.sort(key=lambda column: bool(FLOAT.search(column.type)) or "decimal" in column.type.lower())
        names = [column.name for column in columns]
        return next((names[:n] for n in range(len(names)) if self.count(names[:n]) == 1), names)


def known_keys(visit: TableVisit, record: Record) -> Iterator[list[str]]:
    """Yields the table's contract key, each column with a `unique` test, and the key of its grouping."""
    state, names = visit.state, {column.name.lower(): column.name for column in record.columns}
    if (store := state.store(record)) and store.contract.key and set(names.values()) >= set(store.contract.key):
        yield list(store.contract.key)
    yield from ([name] for name in state.workspace.unique_columns(record))
    table = state.builds.table(record.relation)
    if table and record.sql and (query := state.query(record)).output:
        key = ModelShape(table, query).key
        yield from [] if key is None else [[name for name in names.values() if name in key]]


def cell_at(visit: TableVisit, record: Record, token: str, column: str = "", **more: Any) -> Cell:
    """Names a cell of the row with a token, or of the row that has its key by now."""
    known_by = visit.remember(("key", record.key), lambda: next(known_keys(visit, record), None))
    return Cell(record.name, column, row=token, row_key=visit.row_key, known_by=known_by, **more)
