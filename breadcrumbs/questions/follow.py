"""Follows chosen source rows forward, to the rows of every model that rest on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from breadcrumbs.engines import Native, Row, Warehouse
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.lineage.blast import Notice, blast
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.masking import PredicateFailed
from breadcrumbs.questions.pipeline import Code
from breadcrumbs.questions.predicate import read_predicate
from breadcrumbs.questions.reach_rows import Reach
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows import NOT_FOUND, NOT_TOLD_APART, WHOLE, Fetcher, Gap, ModelShape, RowSet
from breadcrumbs.rows.recorded import Integrity, beyond_sql
from breadcrumbs.sql.analysis.column_edges import DIRECT
from breadcrumbs.sql.analysis.drop_watermark import without_own_rows
from breadcrumbs.sql.analysis.prepare import ends_in_a_limit, prepare, relaxed
from breadcrumbs.sql.sameness import NO_EQUALITY, sort_keys
from breadcrumbs.sql.steps import (
    Aggregate,
    Field,
    Filter,
    Join,
    Output,
    Over,
    Scan,
    SortKey,
    Step,
    Table,
    Window,
    sql,
    to_sql,
)
from breadcrumbs.sql.steps.expression import all_same, call
from breadcrumbs.sql.steps.tree import bare
from breadcrumbs.sql.text import Relation, quote
from breadcrumbs.state.catalog.builds import builds_behind
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import sealed_in
from breadcrumbs.util.secrets import MASK


@dataclass(frozen=True)
class ReachedRows:
    """Some of a table's stored rows. They can be read until the connection closes."""

    warehouse: Warehouse
    record: Record
    rows: Relation | None  # None where they cannot be told
    count: int | None
    columns: list[str]  # whose values are made from the dataset's
    masked: frozenset[str]

    def _query(self) -> str:
        names = [column.name for column in self.record.columns]
        items = (f"'{MASK}' as {quote(name)}" if name.lower() in self.masked else quote(name) for name in names)
        return f"select {', '.join(items)} from {self.rows} as r order by {sort_keys(self.record.columns, 'r')}"

    def page(self, offset: int, limit: int) -> list[Row]:
        return self.warehouse.query(f"{self._query()} limit {limit} offset {offset}") if self.rows else []

    def __iter__(self) -> Iterator[Row]:
        if self.rows:
            rows = self.warehouse.stream(self.warehouse.translate(self._query()))
            names = next(rows)
            yield from (dict(zip(names, row, strict=True)) for row in rows)


@dataclass
class Trail:
    """The chosen source rows, and the rows of each model that rest on them."""

    chosen: ReachedRows
    models: list[ReachedRows] = field(default_factory=list)
    passed_by: list[str] = field(default_factory=list)  # the models downstream that no chosen row reaches
    gaps: list[Gap] = field(default_factory=list)
    stale: bool = False


def follow(side: Side, dataset: str, where: str) -> Trail:
    """Finds the rows of every model that rest on the dataset's rows that meet a predicate."""
    with side.state.workspace.mask.errors():
        return _Follower(side, side.find(dataset)).follow(where)


@dataclass(frozen=True)
class Use:
    """The reports and consumers that a trail reaches."""

    reports: list[str]  # that show a column made from the dataset's, or a table in which it only chose rows
    other_reports: list[str]  # that show only other columns of the reached rows
    consumers: list[Notice]


def use_of(trail: Trail, graph: Graph) -> Use:
    """Finds the reports and people that use what was reached, by today's lineage."""
    reached = [one for one in (trail.chosen, *trail.models) if graph.has(one.record.name)]
    for name in (one.record.name for one in (trail.chosen, *trail.models) if one not in reached):
        trail.gaps.append(Gap(name, WHOLE, "it is no longer in the project, so its users are not known"))
    passed_by = {graph.find(name).id for name in trail.passed_by if graph.has(name)}
    widest = blast(graph, (one.record.name for one in reached), avoiding=passed_by)

    def starts(one: ReachedRows) -> list[str]:
        columns = [f"{one.record.name}.{name}" for name in one.columns]
        return columns if columns and all(map(graph.has, columns)) else [one.record.name]

    followed = passed_by | {graph.find(one.record.name).id for one in reached}
    narrow = blast(graph, (name for one in reached for name in starts(one)), avoiding=followed)
    every, shown = ([at.id for at in found.impacted if at.type == "report"] for found in (widest, narrow))
    return Use(shown, [name for name in every if name not in shown], narrow.notify)


class _Follower:
    """Carries chosen rows forward, one model at a time."""

    def __init__(self, side: Side, start: Record) -> None:
        self.side, self.state, self.start, self.mask = side, side.state, start, side.state.workspace.mask
        self.warehouse, self.builds = side.state.warehouse, side.state.builds
        self.fetcher, self.gaps = Fetcher(self.warehouse), list[Gap]()
        self.reached: dict[str, ReachedRows] = {}

    def follow(self, where: str) -> Trail:
        table = self.builds.table(self.start.relation)
        if table is None:
            raise self.side.no_rows(self.start)
        scan, tests = read_predicate(self.warehouse, table, where)
        try:
            chosen = self._keep(self.start, scan, Filter(scan, tests), [column.name for column in table.columns])
        except EngineError as error:
            raise PredicateFailed(table.name, error) from None
        if not chosen.count:
            raise UsageError(f"--where matches no row of {table.name}. `why-missing` says why.")
        self.reached[table.name], trail = chosen, Trail(chosen)
        stale = self._stale(downstream := self._downstream())
        self.mask.require([self.start, *downstream], self.builds)
        for record in downstream:
            if record.name in stale:
                self._gap(record, f"it is stale: {stale[record.name]}")
            found = self._through(record, is_stale=record.name in stale)
            if found.count == 0:
                trail.passed_by.append(record.name)
            else:
                self.reached.setdefault(record.name, found)
                trail.models.append(found)
        self._check_tables([one for one in downstream if any(r.name in self.reached for r in self.builds.inputs(one))])
        trail.gaps, trail.stale = list(dict.fromkeys(self.gaps)), bool(stale)
        return trail

    def _downstream(self) -> list[Record]:
        """Lists what was made from the dataset, parents first."""
        made = {one.key: one for one in self.side.records() if self.start in builds_behind(self.builds, one)[1:]}
        order = TopologicalSorter({key: [read.key for read in self.builds.inputs(one)] for key, one in made.items()})
        return [made[key] for key in order.static_order() if key in made]

    def _stale(self, records: Sequence[Record]) -> dict[str, str]:
        now = {} if self.side.schema else self.state.workspace.stale_now(self.builds, records)
        return {one.name: why for one in records if (why := self.builds.behind(one) or now.get(one.name))}

    def _gap(self, record: Record, reason: str, *, differs: bool = False) -> None:
        self.gaps.append(Gap(record.name, WHOLE, reason, differs))

    def _through(self, record: Record, *, is_stale: bool) -> ReachedRows:
        inputs = [self.reached[read.name] for read in self.builds.inputs(record) if read.name in self.reached]
        unknown = ReachedRows(self.warehouse, record, None, None, self._columns(record), frozenset())
        none = ReachedRows(self.warehouse, record, None, 0, [], frozenset())
        self.gaps += beyond_sql(self.builds, record) if inputs else ()
        if record.keeps_history and (
            why := Code(self.state, record, {column.name for column in record.columns}).ends.get(record.name)
        ):
            self._gap(record, why)  # it may still hold rows that its inputs no longer lead to
            return unknown
        if not inputs:
            return unknown if self.builds.behind(record) else none
        if why := self.state.why_unrepeatable(record):
            self.gaps += [] if is_stale else [Gap(record.name, WHOLE, why)]
            return unknown
        if any(one.count is None or one.record.key in record.side_inputs for one in inputs):
            return unknown
        try:
            return self._computed(record, inputs) or none
        except EngineError as error:
            self._gap(record, f"it cannot be computed again: {self.mask.error(error)}")
            return unknown

    def _computed(self, record: Record, inputs: Sequence[ReachedRows]) -> ReachedRows | None:
        query, table = self.state.query(record), self.builds.table(record.relation)
        output = without_own_rows(self.state.repeatable(record), record.relation)
        assert table is not None and output is not None
        chosen = {one.record.name: self.warehouse.name(one.rows) for one in inputs if one.rows}
        if query.volatile:
            self._gap(record, f"it may differ from run to run: {query.volatile}")
        step = prepare(output.step)
        reach, is_cut = Reach(self.warehouse, chosen), ends_in_a_limit(step)
        if is_cut and reach.touches(step):  # its readers rest on the whole ranking
            columns = self._columns(record)
            self.reached[record.name] = ReachedRows(self.warehouse, record, record.relation, 1, columns, frozenset())
        rows = reach.rows(relaxed(step, keep_filters=True))
        if rows is None:
            return None
        shape = ModelShape(table, query)
        computed = output.by_name
        left_out = {*shape.shaky, *(column.name for column in table.columns if NO_EQUALITY.fullmatch(column.type))}
        steady = {name: computed[name.lower()] for name in shape.fields if name not in left_out}
        return self._stored(record, table, rows, steady, told_apart=not left_out, is_cut=is_cut)

    def _stored(
        self, record: Record, table: Table, rows: Step, by: dict[str, Field], *, told_apart: bool, is_cut: bool
    ) -> ReachedRows | None:
        """Finds the computed rows in the stored table. Of equal rows, as many are taken as were computed."""
        keys, times = {Field("held"): f for f in by.values()}, Field("times")
        counted = RowSet.of(
            self.warehouse, [(Aggregate(rows, keys, {times: call("count", "*")}), bare([*keys, times]))]
        )
        total = Aggregate(counted.step([*keys, times]), {}, {Field("total"): call("sum", times)})
        if not (due := int(str(self.fetcher.run(Output(total, total.fields))[0][0] or 0))):
            return None
        scan = read_predicate(self.warehouse, table, None)[0]
        own = bare(f for name in by for f, column in scan.columns.items() if column == name)
        alike, copy = counted.narrow(scan, own), Field("copy")
        tests = all_same(zip(own, keys, strict=True))
        numbered = Window(alike, {copy: call("row_number", over=Over(tuple(own), (SortKey(sql("1")),)))})
        taken = Join(numbered, counted.step([*keys, times]), "semi", (*tests, sql("{} <= {}", copy, times)))
        found = self._keep(record, scan, taken, self._columns(record))
        if found.count != due and not is_cut:
            self._gap(record, NOT_FOUND, differs=not record.volatile)
        elif not told_apart and self.fetcher.count(alike) > (found.count or 0):
            self._gap(record, NOT_TOLD_APART)
        return found

    def _keep(self, record: Record, scan: Scan, rows: Step, columns: list[str]) -> ReachedRows:
        named = {f: name for f, name in scan.columns.items() if not f.is_capsule}
        query = to_sql(Output(rows, tuple(named), tuple(named.values())), self.warehouse.dialect)
        kept = self.warehouse.scratch(Native(query), lasting=True)
        masked = self.mask.columns(record, self.builds)
        return ReachedRows(
            self.warehouse, record, kept, self.warehouse.value(f"select count(*) from {kept}"), columns, masked
        )

    def _columns(self, record: Record) -> list[str]:
        names = [column.name for column in record.columns]
        if self.state.why_unrepeatable(record):
            return names
        edges = self.builds.edges(record)
        made = {(name, column.lower()) for name, one in self.reached.items() for column in one.columns}
        read = {name: (e for e in edges.of(name) if e.type == DIRECT or e.subtype == "CONDITIONAL") for name in names}
        return [name for name in names if any((edge.table, edge.column.lower()) in made for edge in read[name])]

    def _check_tables(self, computed: Sequence[Record]) -> None:
        """Notes a gap for each table that SQL was run on, if it no longer holds what was built."""
        close = sealed_in(self.warehouse, self.start.relation.schema) if self.side.schema else None
        integrity = Integrity(self.state.workspace, self.builds, close)
        behind = {one.key: one for model in computed for one in builds_behind(self.builds, model)}
        self.gaps += integrity.gaps(behind.values())
