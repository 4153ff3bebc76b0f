"""Says how each reported table differs from the close that is restated, and which rows and code are behind that."""

import difflib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import groupby

from breadcrumbs.errors import UsageError
from breadcrumbs.evidence.contents import RestatedCause, RestatedCell, RestatedTable
from breadcrumbs.questions.amounts import Place, totals_of
from breadcrumbs.questions.causes import Cause
from breadcrumbs.questions.sides import Side
from breadcrumbs.questions.why_changed import why_changed
from breadcrumbs.rows import Value
from breadcrumbs.rows.recorded import Integrity
from breadcrumbs.runs.compare.diff_rows import difference
from breadcrumbs.runs.compare.row_keys import row_key
from breadcrumbs.sql.analysis.changes import NET
from breadcrumbs.sql.sameness import FLOAT, sort_keys
from breadcrumbs.sql.steps.render import Renderer
from breadcrumbs.sql.text import Column, Relation, quote, quote_all
from breadcrumbs.state.catalog.builds import builds_behind
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import sealed_in

MOST_ROWS, MOST_EXPLAINED, MOST_CAUSES = 100, 20, 50  # for a table, for a table, and for a cell
Values = dict[str, Value]


class Restatement:
    """Compares a close with the one that it restates. All that it gives is masked."""

    def __init__(self, old: Side, new: Side, amounts: Mapping[Place, object]) -> None:
        self.old, self.new, self.amounts = old, new, amounts
        self.state, self.warehouse, self.mask = new.state, new.state.warehouse, new.state.workspace.mask

    def table(self, name: str) -> RestatedTable:
        before, after = self.old.get(name), self.new.find(name)
        if before is None or not before.columns:
            return RestatedTable(added=after.row_count or 0, notes=[f"{self.old.name} has no such table."])
        try:
            self.mask.require([before, after])
        except UsageError:
            return RestatedTable(notes=["It is not compared, since its personal values cannot be masked."])
        integrity = Integrity(
            self.state.workspace, self.state.builds, sealed_in(self.warehouse, before.relation.schema)
        )
        if fault := integrity.fault(before):
            return RestatedTable(notes=[f"It is not compared, since in {self.old.name} {fault}."])
        earlier = {column.name: column for column in before.columns}
        columns = [c for c in after.columns if c.name in earlier and _is_comparable(c, earlier[c.name])]
        alone = sorted({column.name for column in (*before.columns, *after.columns)} - {c.name for c in columns})
        notes = [f"These columns came, went or have another type: {', '.join(alone)}."] if alone else []
        if not columns:
            return RestatedTable(notes=notes)
        key, names = self._key(after, columns), quote_all(column.name for column in columns)
        sides = (f"select {names} from {record.relation}" for record in (before, after))
        found = difference(self.warehouse, next(sides), next(sides), columns, [column.name for column in key])
        cells, is_cut = self._cells(after, columns, key, found.rows)
        notes += ["Only the first differences are listed. `breadcrumbs compare` has their count."] if is_cut else []
        counts = {"added": found.added, "changed": found.changed, "removed": found.removed}
        if not key and (found.added, found.removed) == (1, 1):  # a table of totals
            counts = {"added": 0, "changed": 1, "removed": 0}
        code = {} if found.is_empty and not alone else dict(self._code(after))
        return RestatedTable(**counts, totals=self._totals(before, after, columns), cells=cells, code=code, notes=notes)

    def _key(self, record: Record, columns: Sequence[Column]) -> list[Column]:
        """Gives the declared key or a grouping's, and else the columns that are not amounts or fractions."""
        manifest, query = self.state.workspace.manifest, self.state.query(record) if record.sql else None
        node = next(iter(self.state.workspace.nodes_named(record.name)), None)
        names = row_key(manifest, node, record.but(columns=tuple(columns)), query) if node else ()
        others = [
            c for c in columns if (record.name, c.name.lower()) not in self.amounts and not FLOAT.fullmatch(c.type)
        ]
        return [column for column in columns if column.name in names] or others

    def _totals(self, before: Record, after: Record, columns: Sequence[Column]) -> dict[str, tuple]:
        pii = self.mask.columns(before) | self.mask.columns(after)
        summed = [c for c in columns if (after.name, c.name.lower()) in self.amounts and c.name.lower() not in pii]
        sides = (totals_of(self.warehouse, self.warehouse.name(record.relation), summed) for record in (before, after))
        return {column.name: (old, new) for column, old, new in zip(summed, *sides, strict=True)}

    def _cells(
        self, record: Record, columns: Sequence[Column], key: Sequence[Column], rows: Relation
    ) -> tuple[list[RestatedCell], bool]:
        """Lists the first cells that differ, and says whether there are more."""
        texts = ", ".join(f"cast({quote(c.name)} as varchar) as breadcrumbs_{n}" for n, c in enumerate(columns))
        order = sort_keys([*key, *(column for column in columns if column not in key)])
        found = self.warehouse.query(f"select {NET}, {texts} from {rows} order by {order} limit {2 * MOST_ROWS + 1}")
        read = [
            (net, {c.name: Value(v, c.type) for c, v in zip(columns, values, strict=True)})
            for net, *values in map(dict.values, found)
        ]
        groups = [list(group) for _, group in groupby(read, lambda row: [row[1][column.name] for column in key])]
        is_cut, cells = len(found) > 2 * MOST_ROWS, list[RestatedCell]()
        for group in groups[:-1] if is_cut else groups:
            is_one_row = len({net for net, _ in group}) == len(group) and all(abs(net) == 1 for net, _ in group)
            for pair in [dict(group)] if is_one_row else [{max(-1, min(net, 1)): values} for net, values in group]:
                for cell, where in self._differing(record, columns, key, pair.get(-1), pair.get(1)):
                    may_ask = is_one_row and sum(one.count is not None for one in cells) < MOST_EXPLAINED
                    cells.append(self._explained(record, cell, where) if may_ask else cell)
        return cells, is_cut

    def _differing(
        self, record: Record, columns: Sequence[Column], key: Sequence[Column], old: Values | None, new: Values | None
    ) -> Iterator[tuple[RestatedCell, str]]:
        """Yields the cells in which one row differs, each with a predicate for the row."""
        either, dialect, pii = new or old or {}, self.warehouse.dialect, self.mask.columns(record)
        tests = (either[column.name].test(dialect, self.warehouse.quote(column.name)) for column in key)
        where = " and ".join(map(Renderer(dialect).text, tests)) or "true"
        row = _words(self.mask.row({column.name: either[column.name].python for column in key}, pii))
        others = [column.name for column in columns if column not in key] or [columns[0].name]
        amounts = [name for name in others if (record.name, name.lower()) in self.amounts]
        for name in [name for name in others if old[name] != new[name]] if old and new else amounts or others[:1]:
            before, after = (
                side and _words(self.mask.value(side[name].python, name.lower() in pii)) for side in (old, new)
            )
            yield RestatedCell(row=row, column=name, before=before or None, after=after or None), where

    def _explained(self, record: Record, cell: RestatedCell, where: str) -> RestatedCell:
        try:
            found = why_changed(self.old, self.new, record.name, cell.column, where)
        except UsageError:  # other rows have its key
            return cell
        causes = sorted(found.causes.page(0, MOST_CAUSES), key=lambda cause: cause.item or 0)
        explained = {
            "count": found.causes.count,
            "causes": list(map(_cause, causes)),
            "bridge": [
                (line.label(found.changed_models, found.dated_models), _words(line.amount)) for line in found.bridge
            ],
            "models": found.changed_models,
            "gaps": [f"{gap.model}: {gap.reason}" for gap in found.gaps],
        }
        return cell.model_copy(update=explained)

    def _code(self, record: Record) -> Iterator[tuple[str, str]]:
        """Yields the difference in the SQL of each model behind a table whose code is not what it was."""
        for after in (one for one in builds_behind(self.state.builds, record) if one.kind not in ("source", "seed")):
            before = self.old.get(after.name)
            if before is None:
                yield after.name, f"It was not in {self.old.name}."
            elif before.sql and after.sql:
                moved = partial(re.sub, rf"\b{before.relation.schema}\b", after.relation.schema)
                old, new = self.mask.sql(before), self.mask.sql(after)
                if moved(before.sql).split() != after.sql.split():
                    sides = (moved(old).splitlines(), new.splitlines()) if old and new else ([], [])
                    lines = list(difflib.unified_diff(*sides, lineterm="", n=1))[2:]
                    yield after.name, "\n".join(lines) or "The difference is withheld."
            elif before.code_hash != after.code_hash:
                yield after.name, "Its Python changed."


def _is_comparable(one: Column, other: Column) -> bool:
    return one.type == other.type or bool(NUMBER.match(one.type) and NUMBER.match(other.type))


def _cause(cause: Cause) -> RestatedCause:
    if cause.column:
        change = f"{cause.column} changed from {_words(cause.before)} to {_words(cause.after)}"
    else:
        change = ": ".join(filter(None, [cause.change, _words(cause.after or cause.before or {})]))
    place = [cause.snapshot, cause.file, cause.line and f"line {cause.line}"]
    return RestatedCause(
        item=cause.item,
        row=f"{cause.dataset}, {_words(cause.key)}",
        change=change,
        amount=None if cause.amount is None else _words(cause.amount),
        delivered=", ".join(map(str, filter(None, place))),
    )


def _words(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {_words(item)}" for name, item in value.items())
    if isinstance(value, float | Decimal) and len(str(value)) > 16 and math.isfinite(value) and -1e10 < value < 1e10:
        value = Decimal(f"{float(value):.12g}")  # the order of adding moves the last digits
    return "empty" if value is None else format(value, "f") if isinstance(value, Decimal) else str(value)
