"""Works out, in a scratch schema, what an erasure would do to each close. History still has the subject."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from breadcrumbs.engines import Warehouse
from breadcrumbs.erasure.kept_rows import Removal
from breadcrumbs.erasure.plan import failure
from breadcrumbs.erasure.recompute import Recomputer, is_computable, scratch_schema
from breadcrumbs.erasure.replays import made_from
from breadcrumbs.erasure.roles import SourceColumn, origins
from breadcrumbs.erasure.target import Target
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.masking import Mask
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.compare.diff_rows import Difference, difference
from breadcrumbs.runs.compare.last_digits import differ_in_last_digits
from breadcrumbs.runs.compare.row_keys import row_key
from breadcrumbs.runs.compare.unsteady_columns import stamps
from breadcrumbs.sql.analysis.changes import NET
from breadcrumbs.sql.steps import Aggregate, walk
from breadcrumbs.sql.steps.statements import read_statements
from breadcrumbs.sql.text import Column, Relation, quote, quote_all
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import entries

Amount = int | float | Decimal | None


@dataclass(frozen=True)
class Figure:
    """The total of a numeric column."""

    column: str
    before: Amount
    after: Amount


@dataclass(frozen=True)
class Move:
    """A sealed table that would change in more than the subject's own rows."""

    close: str
    table: str
    added: int | None = None  # rows; None where that could not be worked out
    changed: int | None = None
    removed: int | None = None
    figures: list[Figure] = field(default_factory=list)
    note: str = ""


def moves(project: ParsedProject, warehouse: Warehouse, contract: Contract, target: Target) -> list[Move]:
    mask, found = Mask.of(warehouse, project.manifest), list[Move]()
    builds = Builds.read(warehouse)
    derived = made_from(project, builds, contract).values()
    for schema, name in {close.schema: close.name for close in entries(warehouse)}.items():
        records = [one for one in derived if one.relation.schema == schema and warehouse.exists(one.relation)]
        try:
            with warehouse.settings.as_dbt(project):
                found += _ClosePreview(Recomputer(project, warehouse, builds), mask, target, name).moves(records)
        finally:
            warehouse.drop_schema(scratch_schema(warehouse))
    return mask.without_names(found)


class _ClosePreview:
    """Computes one close's tables again on inputs that lack the subject."""

    def __init__(self, recomputer: Recomputer, mask: Mask, target: Target, close: str) -> None:
        self.recomputer, self.mask, self.target, self.close = recomputer, mask, target, close
        self.warehouse, self.builds = recomputer.warehouse, recomputer.builds
        self.manifest = recomputer.project.manifest
        self.after: dict[str, Relation] = {}  # by key, of the tables that change

    def moves(self, records: Sequence[Record]) -> Iterator[Move]:
        """Yields each table that would move. `records` are the close's that the dataset went into, parents first."""
        for number, record in enumerate(records):
            before, after = (Relation(scratch_schema(self.warehouse), f"{side}_{number}") for side in ("old", "new"))
            self.warehouse.create_schema(after)
            try:
                if record.kind == "source":
                    if {column.name for column in record.columns} >= self.target.key.keys():
                        self.warehouse.replace_table(after, self.target.rows_left(self.warehouse, record.relation))
                        self.after[record.key] = after
                elif record.copy_of and record.keeps_history:
                    self.warehouse.replace_table(after, f"select * from {record.relation}")
                    Removal.of(self.manifest, self.builds, record, self.target).apply(self.warehouse, after)
                    yield from self._compared(record, record.relation, after)
                elif is_computable(record) and self.after.keys() & set(record.inputs):  # an erasure leaves any other
                    self.recomputer.compute_plain(record, before, {})
                    self.recomputer.compute_plain(record, after, self.after)
                    yield from list(self._compared(record, before, after)) or self._by_hooks(record)
            except BreadcrumbsError as error:
                yield Move(self.close, record.name, note=f"it may change: {failure(error)}")

    def _by_hooks(self, record: Record) -> list[Move]:
        """Tells of a hook that writes rows. It is not run here, and may compute anyone's from the subject's."""
        hooks = (*record.pre_hooks, *record.post_hooks)
        statements = (one for hook in hooks for one in read_statements(hook, self.warehouse.dialect))
        is_written = any(one.kind in ("write", "unknown") for one in statements)
        return [Move(self.close, record.name, note="it may change: a hook writes to it")] if is_written else []

    def _compared(self, record: Record, before: Relation, after: Relation) -> Iterator[Move]:
        self.after[record.key] = after
        personal = self.mask.columns(record)
        left_out = {*stamps(self.manifest, self.builds, record, {}), *self._redacted(record, personal)}
        made = {column.name.lower() for rows in (before, after) for column in self.warehouse.describe(rows)}
        columns = [column for column in record.columns if column.name.lower() in made - left_out]
        if not columns:
            return
        old, new = (f"select {quote_all(column.name for column in columns)} from {rows}" for rows in (before, after))
        node, query = self.manifest.built_named(record.name), self.builds.query(record) if record.sql else None
        key = row_key(self.manifest, node, record, query) if node else ()
        found = difference(self.warehouse, old, new, columns, key if set(key) <= {c.name for c in columns} else ())
        if found.is_empty or differ_in_last_digits(self.warehouse, old, new, columns):
            return
        amounts = [c for c in columns if NUMBER.match(c.type) and c.name not in key]
        figures = list(self._figures(before, found, amounts))
        if not self._is_own(record, found, figures):
            shown = [figure for figure in figures if figure.column.lower() not in personal]
            yield Move(self.close, record.name, found.added, found.changed, found.removed, shown)

    def _redacted(self, record: Record, personal: Collection[str]) -> list[str]:
        """Lists the columns that a redaction is meant to change: those that say nothing but who the subject is."""
        if not self.target.redacted:
            return []
        columns = {column.name.lower(): column for column in record.columns if column.name.lower() in personal}
        figures = {name for name, c in columns.items() if NUMBER.match(c.type) or c.type.lower() == "boolean"}
        if record.opaque or not record.sql:  # every column counts as personal
            return [name for name in columns if name not in figures]
        made_of, edges = origins(self.builds, record, {}), self.builds.edges(record)

        def may_change(name: str) -> bool:
            others = [one for one in made_of[name] if not self._is_personal(one)]
            if any(edge.subtype == "AGGREGATION" for edge in edges.of(name)):
                return not others and name not in figures
            return not others if name in figures else not any(map(self._is_amount, others))

        return list(filter(may_change, columns))

    def _is_personal(self, source: SourceColumn) -> bool:
        return source.is_pii or (source.dataset in self.target.datasets and source.column in self.target.redacted)

    def _is_amount(self, source: SourceColumn) -> bool:
        """Whether it is a number of another dataset's, which a text may spell."""
        records = (one for one in self.builds if one.name == source.dataset and one.name not in self.target.datasets)
        return any(c.name.lower() == source.column and NUMBER.match(c.type) for one in records for c in one.columns)

    def _is_own(self, record: Record, found: Difference, figures: Sequence[Figure]) -> bool:
        """Whether the table only loses the subject's one row, or rows that are made from the subject's alone."""
        if found.added or found.changed:
            return False
        holders = Removal.of(self.manifest, self.builds, record, self.target).holders
        behind, made_of = builds_behind(self.builds, record), origins(self.builds, record, {})
        datasets = {one.dataset for sources in made_of.values() for one in sources}
        is_of_one_dataset = {one.name for one in behind if one.kind in ("source", "seed")} <= self.target.datasets
        if found.removed == 1 and any(holder.deletes for holder in holders):
            # Their revenue, or their count of orders, is another dataset's figure.
            lost = ({one.dataset for one in made_of[figure.column.lower()]} for figure in figures)
            return is_of_one_dataset or all(some and some <= self.target.datasets for some in lost)
        if found.removed == 1 and is_of_one_dataset and {c.name for c in record.columns} >= self.target.key.keys():
            is_theirs = self.target.test(record.columns)
            return bool(self.warehouse.query(f"select 1 as one from {found.rows} where {is_theirs}"))
        outputs = [self.builds.query(one).output if one.sql else None for one in behind if one.kind != "source"]
        is_row_by_row = all(one and not any(isinstance(s, Aggregate) for s in walk(one.step)) for one in outputs)
        return is_row_by_row and datasets <= self.target.datasets

    def _figures(self, before: Relation, found: Difference, columns: Sequence[Column]) -> Iterator[Figure]:
        for column in columns:
            name = quote(column.name)
            if change := self.warehouse.value(f"select sum({name} * {NET}) from {found.rows}"):
                total = self.warehouse.value(f"select sum({name}) from {before}")
                yield Figure(column.name, total, type(change)(total or 0) + change)
