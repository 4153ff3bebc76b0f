"""Writes an incremental model or a dbt snapshot as one query: for each run, the rows of its SQL that are still stored.

A row's capsule names the run that wrote it. That run's SQL is computed again on its inputs as they were, and held
against the stored rows. Those that it does not give, as often as they are stored, form a branch that ends in a gap.
"""

from collections.abc import Set
from dataclasses import replace

from breadcrumbs.errors import EngineError
from breadcrumbs.rows.fetcher import Fetcher
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.origin import Origin
from breadcrumbs.rows.recorded.model_gaps import beyond_sql
from breadcrumbs.rows.recorded.state import State, Unrecoverable, run_of
from breadcrumbs.rows.recorded.workspace import native_rows
from breadcrumbs.runs.compare.row_keys import unmerged_columns
from breadcrumbs.sql.analysis.drop_watermark import without_own_rows
from breadcrumbs.sql.steps import (
    Aggregate,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Projection,
    Query,
    Scan,
    SetOperation,
    Step,
    Table,
    sql,
    to_sql,
)
from breadcrumbs.sql.steps.expression import all_same, call
from breadcrumbs.sql.text import literal
from breadcrumbs.state.catalog.builds import builds_behind
from breadcrumbs.state.ledger.builds import BUILDS, Record

MOST_RUNS = 200


class Writes:
    """Finds the runs that wrote a table's rows. The tables that its queries read are in `states` and `origins`."""

    def __init__(self, present: State) -> None:
        self.present, self.warehouse = present, present.warehouse
        self.states: dict[str, State] = {"": present}  # by a table's version
        self.origins: dict[Table, Origin] = {}

    def state_after(self, record: Record, run_id: str | None) -> State | None:
        """Reads the ledger as it stood when a run had written the table."""
        if run_id is None:
            return None
        entries = f"relation = {literal(record.written_as)} and run_id = {literal(run_id)}"
        wrote = f"{entries} and action in ('rebuilt', 'patched')"
        seq = self.warehouse.value(f"select min(seq) from {BUILDS.relation(self.warehouse)} where {wrote}")
        if seq and str(seq) not in self.states:
            self.states[str(seq)] = State(self.present.workspace, self.present.now, seq)
        return self.states[str(seq)] if seq else None

    def origin(self, state: State, record: Record, table: Table, only: Set[str | None] | None = None) -> Origin:
        """Describes the table by the runs that wrote it, or `only` by some of them."""
        stored, written = state.given(record), run_of(self.present.now.records[record.key])
        runs = only or {row["r"] for row in self.warehouse.query(f"select distinct {written} as r from {stored} as t")}
        if len(runs) > MOST_RUNS:
            return Origin(table, gap=f"its rows come from more than {MOST_RUNS} runs")
        branches = []
        for run_id in sorted(runs or {None}, key=str):
            rows = f"select * from {stored} as t where {written} is not distinct from {literal(run_id)}"
            part = replace(table, rows=native_rows(self.warehouse, rows), version=f"run {run_id}")
            try:
                branches += self._branches(record, part, run_id)
            except (Unrecoverable, EngineError) as error:
                # An engine's message may quote a value, which could not be masked.
                reason = "the engine refused its SQL" if isinstance(error, EngineError) else str(error)
                which = f"the inputs of the run {run_id} cannot be recovered: " if run_id else ""
                branches.append(self._gap(part, which + reason))
        fields = Scan.of(table).fields
        whole = Output(SetOperation("union", tuple(branches), fields), fields) if branches[1:] else branches[0]
        output = replace(whole, names=tuple(column.name for column in table.columns))
        return Origin(table, query=Query(record.sql or "", self.warehouse.dialect, output, None, (), volatile=False))

    def _gap(self, table: Table, reason: str) -> Output:
        table = replace(table, version=f"{table.version}, not followed")
        self.origins[table] = Origin(table, gap=reason)
        return Output(scan := Scan.of(table), scan.fields)

    def _branches(self, record: Record, part: Table, run_id: str | None) -> list[Output]:
        then = self.state_after(record, run_id) if run_id else None
        if then is None:
            raise Unrecoverable("the ledger has no such build" if run_id else "some of its rows name no run")
        query = self._query(then, built := then.builds.records[record.written_as])
        assert query.output is not None
        shape = ModelShape(part, query)
        unmerged = self._unmerged(built)
        written = {name: f for name, f in shape.fields.items() if name not in unmerged}
        steady = [column for column in part.columns if column.name in written.keys() - shape.shaky]
        others = [column.name for column in part.columns if column.name not in written]
        computed = [sql("cast({} as {})", written[column.name], column.type) for column in steady]
        names = [column.name for column in steady]
        odd = _odd_rows(query.output.step, computed, part, names, once=bool(others))
        branches = []
        if Fetcher(self.warehouse).count(odd):
            unexplained = self._kept(part, odd, names, "semi")
            branches.append(self._gap(unexplained, f"the SQL of the run {run_id}, run again, does not give this row"))
            part = self._kept(part, odd, names, "anti")
        gap = "dbt's materialization sets this column or keeps its earlier value, or the SQL of that run lacked it"
        self.origins[part] = Origin(part, gap=gap, uncited=True)
        stored = Scan.of(part)
        own = {f.name: f for f in stored.fields}
        tests = all_same(zip(computed, [own[name] for name in names], strict=True))
        step = Join(query.output.step, stored, "inner" if others else "semi", tests)
        step = replace(step, entries=(f"written:by the run {run_id}",))
        return [Output(step, tuple(written.get(name, own[name]) for name in own)), *branches]

    def _unmerged(self, built: Record) -> tuple[str, ...]:
        if built.code:
            return built.unmerged
        # Format 1 did not record them, so today's settings stand in.
        nodes = (node for node in self.present.workspace.manifest.built if node.name == built.name)
        return next((unmerged_columns(node, built) for node in nodes), ())

    def _kept(self, part: Table, odd: Step, names: list[str], kind: str) -> Table:
        scan = Scan.of(part)
        own = {f.name: f for f in scan.fields}
        tests = all_same(zip([own[name] for name in names], odd.fields, strict=False))
        rows = Output(Join(scan, odd, kind, tests), scan.fields, tuple(own))
        return replace(part, rows=f"({to_sql(rows, self.warehouse.dialect)})")

    def _query(self, then: State, record: Record) -> Query:
        """Parses a run's SQL over its inputs as they were."""
        if why := then.why_unrepeatable(record):
            raise Unrecoverable(why)
        for one in builds_behind(then.builds, record):
            if then.erased_since(one):
                raise Unrecoverable(f"a subject has been erased from {one.name} since")
            for gap in beyond_sql(then.builds, one):
                raise Unrecoverable(f"in {one.name}, {gap.reason}")
        plain = then.query(record)
        tables = {t.relation: then.table(t.relation) for t in plain.inputs if t.relation != record.relation}
        own = next((table for table in plain.inputs if table.relation == record.relation), None)
        earlier = self._before(then, record, own, plain) if own else None
        tables[record.relation] = earlier or own
        query = then.parse_over(plain, tables)
        output = (
            query.output if earlier or not own else query.output and without_own_rows(query.output, record.relation)
        )
        if output is None:
            raise Unrecoverable("it read its own table, whose rows of that time have been replaced")
        return replace(query, output=output)

    def _before(self, then: State, record: Record, own: Table, query: Query) -> Table | None:
        """Describes the model's own table as the run found it, if those rows are all still there."""
        entries = f"{BUILDS.relation(self.warehouse)} where relation = {literal(record.key)} and seq < {then.seq}"
        seq = self.warehouse.value(f"select max(seq) from {entries} and run_id <> {literal(record.run_id)}")
        if seq is None:
            return None
        before = State(then.workspace, then.now, seq)
        try:
            table = replace(own, rows=before.rows(before.builds.records[record.key]), version=f"before {then.seq}")
        except Unrecoverable:
            return None
        only_chooses = query.output is not None and without_own_rows(query.output, record.relation) is not None
        self.origins[table] = Origin(table, gap="a run read what earlier runs had written", uncited=only_chooses)
        return table


def _odd_rows(step: Step, computed: list[Expr], part: Table, names: list[str], *, once: bool) -> Step:
    """Gives the values that are stored more or less often than computed or, with `once`, more than once."""
    scan, cast = Scan.of(part), {Field("value"): expr for expr in computed}
    own = {f.name: f for f in scan.fields}
    was, was_not, stored = Field("stored"), Field("stored"), Field("stored")
    values = tuple(Field("value") for _ in names)
    sides = (
        Output(Projection(step, {**cast, was_not: sql("0")}), (*cast, was_not)),
        Output(Projection(scan, {was: sql("1")}), (*(own[name] for name in names), was)),
    )
    kept, both = Field("kept"), Field("both")
    counts = {kept: call("sum", stored), both: call("count", "*")}
    groups = Aggregate(SetOperation("union", sides, (*values, stored)), {Field("value"): f for f in values}, counts)
    differs = sql("{} <> 2 * {}", both, kept)
    return Filter(groups, (sql("{} > 0", kept), sql("{} or {} > 1", differs, kept) if once else differs))
