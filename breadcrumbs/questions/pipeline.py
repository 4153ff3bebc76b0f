"""Pairs the models behind a cell on two sides, and computes the cell from any mixture of their inputs."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property

from breadcrumbs.declared.options import may_drift
from breadcrumbs.engines import Native
from breadcrumbs.errors import EngineError
from breadcrumbs.questions.changed_rows import Input, SideHistory
from breadcrumbs.questions.find_causes import Models
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows import WHOLE, Gap
from breadcrumbs.rows.recorded import State, Unrecoverable, beyond_sql, source_of
from breadcrumbs.runs.compare.diff_rows import same_key
from breadcrumbs.sql.analysis.drop_watermark import without_own_rows
from breadcrumbs.sql.analysis.prepare import prepare
from breadcrumbs.sql.steps import Output, Scan, to_sql
from breadcrumbs.sql.steps.binding.functions import unsteady_call
from breadcrumbs.sql.steps.render import ReplaceScan
from breadcrumbs.sql.steps.walk import scans
from breadcrumbs.sql.text import quote, quote_all
from breadcrumbs.state.catalog.builds import builds_behind
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.ledger.builds import Record

Mixture = Mapping[str, str]  # by an input's name, its rows as a table expression in DuckDB's dialect


class Code:
    """The steps of the models behind one column of one side."""

    def __init__(self, state: State, record: Record, columns: set[str], *, through_drift: bool = False) -> None:
        """Follows the columns down. With `through_drift`, a drifted incremental model counts as its full refresh."""
        self.state, self.builds, self._through_drift = state, state.builds, through_drift
        self.drifted: list[str] = []  # the names of such models
        self.steps: dict[str, Output] = {}  # by name, for the models that are followed
        self.ends: dict[str, str] = {}  # why each of the others is not
        self.records: dict[str, Record] = {}
        self.read: dict[str, set[str]] = {}  # the columns that matter, in lower case
        self._visit(record, {name.lower() for name in columns})

    def _visit(self, record: Record, columns: set[str]) -> None:
        if record.name in self.read and columns <= self.read[record.name]:
            return
        self.read.setdefault(record.name, set()).update(columns)
        if record.name not in self.records and record.kind not in ("source", "seed"):
            self._follow(record)
        self.records[record.name] = record
        if record.name in self.steps:
            edges = self.builds.edges(record.afresh)
            found = edges.rows.union(*map(edges.of, columns))
            for scan in scans(self.steps[record.name].step):
                if read := self.builds.get(scan.table.relation):
                    self._visit(read, {edge.column.lower() for edge in found if edge.table == read.name})

    def _follow(self, record: Record) -> None:
        if why := self.state.why_unrepeatable(record):
            self.ends[record.name] = why
        elif not record.keeps_history:
            self.steps[record.name] = self.state.repeatable(record)
        elif (output := self._full_refresh(record)) and self._as_afresh(record, output):
            self.steps[record.name] = output
        elif output and self._may_drift(record):
            self.steps[record.name] = output
            self.drifted.append(record.name)
        else:
            self.ends[record.name] = f"it keeps rows of earlier runs ({record.materialized})"

    def _may_drift(self, record: Record) -> bool:
        """Says whether a drifted model may be followed, which needs the steps of its full refresh to be known."""
        nodes = (node for node in self.state.workspace.manifest.built if node.name == record.name)
        return self._through_drift and bool(record.refresh_sql) and any(map(may_drift, nodes))

    def _full_refresh(self, record: Record) -> Output | None:
        """Gives an incremental model's steps, in one form for its first build and for later ones."""
        built = self.state.query(record.afresh).output
        if built is None:
            return None
        output = without_own_rows(built, record.relation)
        return replace(built, step=prepare(built.step)) if output is built else output

    def _as_afresh(self, record: Record, output: Output) -> bool:
        """Says whether an incremental model holds just what a full refresh would give it."""
        warehouse, state = self.state.warehouse, self.state
        names = ", ".join(warehouse.quote(column.name) for column in record.columns)

        def reading(scan: Scan) -> str:
            return state.rows(self.builds.get(scan.table.relation) or record)

        try:
            sides = (state.rows(record), f"({to_sql(output, warehouse.dialect, reading)})")
            stored, fresh = (f"select {names} from {rows} as t" for rows in sides)
            return not any(warehouse.run(f"{a} except all {b} limit 1") for a, b in ((stored, fresh), (fresh, stored)))
        except (Unrecoverable, EngineError):
            return False

    def needed(self, name: str, columns: Set[str] | None = None) -> Output:
        """Gives a model's steps with only the columns that matter, or with only these."""
        output, wanted = self.steps[name], self.read[name] if columns is None else columns
        fields = output.by_name
        return Output(output.step, tuple(fields[column] for column in sorted(fields) if column in wanted))

    def text(self, name: str, columns: Set[str] | None = None) -> str:
        """Writes what a model does for the columns that matter, in the same words wherever it was built."""
        warehouse = self.state.warehouse
        return to_sql(self.needed(name, columns), warehouse.dialect, lambda scan: warehouse.quote(scan.table.name))

    def rows(self, record: Record, mixture: Mixture, stored: Mapping[str, str] | None = None) -> str:
        """Writes a native table expression for a model's rows. `stored` spares the computing of some models."""
        given = {**(stored or {}), **mixture}
        return self.state.computed_rows(record, lambda one: given.get(one.name), lambda one: self.steps[one.name])

    @property
    def inputs(self) -> list[Record]:
        return [record for name, record in self.records.items() if name not in self.steps]

    @property
    def gaps(self) -> list[Gap]:
        found = [gap for record in self.records.values() for gap in beyond_sql(self.builds, record)]
        for name, record in self.records.items():
            if name in self.steps and record.volatile and (call := unsteady_call(self.builds.dialect, self.text(name))):
                found.append(Gap(name, WHOLE, f"{call}() is not known to give the same answer each time"))
        return found


class Pipeline:
    """The later side's code, and the inputs of both sides."""

    def __init__(self, since: Side, until: Side, old: Code, new: Code) -> None:
        self.since, self.until, self.old, self.new = since, until, old, new
        self.warehouse = until.state.warehouse
        self.is_local = since.state.warehouse is self.warehouse
        self.gaps: list[Gap] = []
        self.changed_models: list[str] = []
        self.dated_models: list[str] = []  # whose SQL differs only in the cut
        self._compare_code()
        self.inputs = {record.name: self._input(record) for record in new.inputs}

    def _compare_code(self) -> None:
        """Finds the models whose SQL differs in what it does for the cell."""
        old, new = self.old, self.new
        models = {name: one for name, one in (old.records | new.records).items() if one.kind not in ("source", "seed")}
        for name in sorted(models.keys() & old.records.keys() & new.records.keys()):
            before, after = old.records[name], new.records[name]
            if name in new.steps and name in old.ends:
                self.gaps.append(Gap(name, WHOLE, f"in {self.since.name}, {old.ends[name]}"))
            if name in old.steps and name in new.steps and old.builds.dialect == new.builds.dialect:
                # A column that only one side reads is the doing of the model that reads it.
                both = old.read[name] & new.read[name]
                if (texts := (old.text(name, both), new.text(name, both)))[0] != texts[1]:
                    (self.dated_models if _only_dated(before, after, texts) else self.changed_models).append(name)
            # An incremental model's first build compiles to other SQL.
            elif not (before.keeps_history and after.keeps_history) and before.code_hash != after.code_hash:
                self.changed_models.append(name)
        if self.changed_models:
            # Otherwise such a model only lies behind one that a single side could follow.
            alone = {name for name in old.records.keys() ^ new.records.keys() if name in models}
            self.changed_models = sorted({*self.changed_models, *alone})

    @property
    def other_sql(self) -> list[str]:
        return sorted([*self.changed_models, *self.dated_models])

    def _input(self, record: Record) -> Input:
        state, earlier = self.until.state, self.old.records.get(record.name) or self.since.get(record.name)
        is_source = record.kind in ("source", "seed")
        source, store = source_of(state, record) if is_source else None, state.store(record)
        new = self._rows(state, record)
        found = Input(self.warehouse, record, source.dataset if source else record.name, new, new)
        found.pii = state.builds.pii(record) | (self.since.state.builds.pii(earlier) if earlier else frozenset())
        found.gap = self.new.ends.get(record.name)
        found.tags = (
            next(iter(earlier.verified_for), None) if earlier and source else None,
            source.snapshot if source else None,
        )
        found.file, found.key = (source.file, source.key) if source else (None, ())
        after = SideHistory(store, *record.read_at) if store and (found.key or record.history) else None
        if earlier is None:
            return found  # only the later code reads it, so what it does is the code's doing
        if after and self.is_local and self._is_one_history(earlier, record):
            before = SideHistory(after.store, *earlier.read_at)
            return self._keyed(replace(found, old=before.rows, new=after.rows, history=(before, after)))
        is_same_build = (earlier.key, earlier.generation) == (record.key, record.generation)
        if self.is_local and is_same_build and not record.is_view:
            return found
        try:
            found = replace(found, old=self._old_rows(earlier, record, found.key), new_lines=after)
        except Unrecoverable as error:
            self.gaps.append(Gap(record.name, WHOLE, f"its earlier rows cannot be recovered: {error}"))
        return self._keyed(found) if found.key else replace(found, key=self._declared_key(found))

    def _is_one_history(self, earlier: Record, record: Record) -> bool:
        """Says whether both records are states of one history, and store the columns that matter alike."""
        if not (record.history and earlier.history == record.history):
            return earlier.contract and record.contract
        before, after = (CaptureStore.of(self.warehouse, one) for one in (earlier, record))
        needed = self._needed(record, after.contract.key)
        return all(before.layout.homes.get(n) == home for n, home in after.layout.homes.items() if n.lower() in needed)

    def _needed(self, record: Record, key: Sequence[str]) -> set[str]:
        return {*self.new.read[record.name], *map(str.lower, key)}

    def _keyed(self, found: Input) -> Input:
        """Drops a tracked table's key if it repeats among the changed rows, which are then known by all values."""
        if not (found.record.history and found.key and found.changes):
            return found
        among = f"semi join {found.changes} as c on {same_key(found.key, 't', 'c')}"
        return replace(found, key=()) if self._repeats(found, found.key, among) else found

    def _declared_key(self, found: Input) -> tuple[str, ...]:
        """Gives a column that a dbt test declares unique, if it is so on both sides."""
        keys = ((name,) for name in self.until.state.workspace.unique_columns(found.record))
        return next((key for key in keys if not self._repeats(found, key)), ())

    def _repeats(self, found: Input, key: Sequence[str], among: str = "") -> bool:
        groups = f"{among} group by {quote_all(key, 't')} having count(*) > 1 limit 1"
        return any(self.warehouse.query(f"select 1 as one from {one} as t {groups}") for one in (found.old, found.new))

    def _rows(self, state: State, record: Record) -> str:
        return state.given(record) or str(self.warehouse.scratch(Native(f"select * from {state.rows(record)} as t")))

    def _old_rows(self, earlier: Record, record: Record, key: Sequence[str]) -> str:
        """Gives an input's earlier rows. A column that came later, and that the cell does not need, is NULL."""
        state, had = self.since.state, {column.name.lower() for column in earlier.columns}
        added = [column for column in record.columns if column.name.lower() not in had]
        if missing := [c.name for c in added if c.name.lower() in self._needed(record, key) or not self.is_local]:
            raise Unrecoverable(f"{record.name} had no column {min(missing).lower()}")
        if self.is_local:
            nulls = "".join(f", cast(null as {column.type}) as {quote(column.name)}" for column in added)
            return f"(select *{nulls} from {self._rows(state, earlier)} as t)" if added else self._rows(state, earlier)
        # Another target's rows are brought over as text, which both engines read.
        names = [quote(column.name) for column in record.columns]
        texts = ", ".join(
            state.warehouse.translate(f"cast({name} as varchar)") + f" as c{n}" for n, name in enumerate(names)
        )
        typed = ", ".join(f"cast(c{n} as {column.type}) as {names[n]}" for n, column in enumerate(record.columns))
        query = f"select {texts} from {state.rows(earlier)} as t"
        with self.warehouse.staged(lambda: state.warehouse.batches(query)) as scan:
            return str(self.warehouse.scratch(f"select {typed} from {scan()} as t", lasting=True))

    @cached_property
    def changed(self) -> list[Input]:
        return [found for found in self.inputs.values() if found.changes]

    @cached_property
    def models(self) -> Models:
        moved = {found.record.name for found in self.changed}
        behind = {name: {one.name for one in builds_behind(self.new.builds, r)} for name, r in self.new.records.items()}
        reached = {name for name in self.new.steps if behind[name] & moved}
        return Models(self.inputs, moved | reached, lambda table: self.new.steps[table.name])

    def mixture(self, rows: Mapping[Input, str] | None = None) -> Mixture:
        """Gives every input its old rows, but for those that are given others."""
        return {name: (rows or {}).get(found, found.old) for name, found in self.inputs.items()}

    def world(self, mixture: Mixture, side: Side | None = None) -> ReplaceScan:
        """Reads tables as they are in a mixture. Where that is just what a side has, its stored tables are read."""
        stored = {}
        for name, record in self.new.records.items():
            on_until = side is self.until or name not in self.models.changed
            own = record if on_until else self.old.records.get(name)
            state = self.until.state if on_until else self.since.state
            same = on_until or (side is self.since and self.is_local and not self.other_sql)
            if name in self.new.steps and own and same and own.columns == record.columns and state.is_stored(own):
                stored[name] = str(own.relation)

        def replace_scan(scan: Scan) -> str | None:
            read = self.new.records.get(scan.table.name)
            return self.new.rows(read, mixture, stored) if read else None

        return replace_scan


def _only_dated(before: Record, after: Record, texts: tuple[str, str]) -> bool:
    """Says whether a model's two texts differ only because it reads the cut."""
    first, second = before.code.get("cut"), after.code.get("cut")
    if not (first and second) or first == second:
        return False
    return before.code_hash == after.code_hash or texts[0].replace(first, second) == texts[1]
