"""Walks from a cell down to the changed input rows that can reach it.

Each step is computed in several *worlds*: the old data, the new, and perhaps mixtures. A row that matters in any of
them is wanted in all, which finds rows that moved, vanished, or now keep another row out. The caller checks the result.
To cover a new kind of step, add a case to `_visit`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from breadcrumbs.engines import Warehouse
from breadcrumbs.questions.changed_rows import Input
from breadcrumbs.questions.conditions import computed_as
from breadcrumbs.rows import RowSet
from breadcrumbs.sql.analysis.calls import counted
from breadcrumbs.sql.analysis.prepare import Marked, prepare, subtotal_flags
from breadcrumbs.sql.steps import (
    Aggregate,
    Call,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Over,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    Subquery,
    Table,
    Unnest,
    Window,
    sql,
)
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.render import ReplaceScan
from breadcrumbs.sql.steps.spelling import spell
from breadcrumbs.sql.steps.tree import bare, fields_of, joined
from breadcrumbs.sql.steps.walk import scans

MOST_SETS = 1000  # paths multiply through diamonds
SKIP_NULLS = ("sum", "count", "avg", "mean", "min", "max")
LOOK_AHEAD = ("lead", "ntile", "percent_rank", "cume_dist")

Narrow = Callable[[Step], Step]
Held = tuple[Step, Sequence[Expr]]  # rows, and which values to keep of them


class TooManyPaths(Exception):
    """The walk was given up."""


def _all(step: Step) -> Step:
    return step


@dataclass(frozen=True)
class Wanted:
    """Which of a step's rows matter, and in which fields."""

    narrow: Narrow
    read: frozenset[Field]  # what `narrow` looks at
    needed: frozenset[Field]  # those, and all that goes into the cell
    bind: Narrow = _all  # gives a correlated step the enclosing rows that matter


@dataclass(frozen=True)
class Models:
    """The inputs and the models' steps behind the tables that queries read."""

    inputs: Mapping[str, Input]  # by name
    changed: Set[str]  # the inputs that changed, and the models made from them
    steps: Callable[[Table], Output]


class CauseFinder:
    """Finds the changed input rows that can reach a cell."""

    def __init__(self, warehouse: Warehouse, models: Models, worlds: Sequence[ReplaceScan], *, strict: bool) -> None:
        """Starts a walk. With `strict`, it leaves out rows that seldom matter, as those that add 0 to a sum."""
        self.warehouse, self.models, self.worlds, self.strict = warehouse, models, worlds, strict
        self._changed: dict[Step, bool] = {}
        self._sets = 0

    def find(self, scan: Scan, tests: Sequence[Expr], cell: Field) -> None:
        """Notes on each input the rows that reach the cell, and the columns that do."""
        self._visit(Filter(scan, tuple(tests)), Wanted(_all, frozenset(), frozenset([cell])))

    def _is_changed(self, step: Step) -> bool:
        if step not in self._changed:
            self._changed[step] = any(scan.table.name in self.models.changed for scan in scans(step))
        return self._changed[step]

    def _store(self, parts: Iterable[Held], worlds: Sequence[ReplaceScan] = ()) -> RowSet:
        self._sets += 1
        if self._sets > MOST_SETS:
            raise TooManyPaths
        return RowSet.of(self.warehouse, parts, worlds or self.worlds)

    def _among(self, step: Step, rows: RowSet, by: Sequence[Expr], needed: Iterable[Field]) -> None:
        """Goes on into a step, for the rows in which `by` has one of the stored tuples."""
        if not rows.is_empty:
            read = frozenset(fields_of(by))
            self._visit(step, Wanted(lambda at: rows.narrow(at, by), read, read.union(needed)))

    def _visit(self, step: Step, want: Wanted) -> None:
        if not self._is_changed(step):
            return None
        if isinstance(step, Filter | Projection | Unnest):
            return self._rowwise(step, want)
        needed = want.needed.union(fields_of(self._deciding(step, want)))
        if step.outer or any(expr.subqueries for expr in step.expressions):
            # It is computed once for each enclosing row, or asks a subquery for rows that are not its own.
            inner = self._join_rows(step) if isinstance(step, Join) else step.inputs[0] if step.inputs else step
            own = want.bind(inner) if step.outer or not isinstance(step, Aggregate) else inner
            self._subqueries(own, self._deciding(step, want))
        if step.outer and not (isinstance(step, Join) and step.kind == "inner"):
            return self._correlated(step, want, needed)
        match step:
            case Scan():
                self._scan(step, want)
            case Reference():
                self._branches(step, step.columns, [replace(step.cte.output, step=prepare(step.cte.output.step))], want)
            case SetOperation():
                whole = frozenset(step.columns if step.kind != "union" else ())
                self._branches(
                    step, step.columns, step.branches, replace(want, read=want.read | whole, needed=needed | whole)
                )
            case Join():
                self._join(step, want, needed)
            case Aggregate():
                self._groups(step, want, needed)
            case Window():
                self._partitions(step, want, needed)
            case Sort():
                self._sort(step, want, needed)
        return None

    def _deciding(self, step: Step, want: Wanted) -> list[Expr]:
        """Lists the step's expressions that choose its rows or give a needed field."""
        match step:
            case Projection():
                return [expr for f, expr in step.computed.items() if f in want.needed]
            case Aggregate() | Window():
                keys = bare(step.keys.values()) if isinstance(step, Aggregate) else []
                return [*keys, *(found.expr for f, found in step.calls.items() if f in want.needed)]
            case Sort() if not step.drops_rows:
                return []
        return list(step.expressions)

    def _rowwise(self, step: Filter | Projection | Unnest, want: Wanted) -> None:
        deciding = self._deciding(step, want)
        self._subqueries(want.narrow(step), deciding)
        looked_at = deciding
        if isinstance(step, Projection):
            looked_at = [expr for f, expr in step.computed.items() if f in want.read]
        read, needed = want.read.union(fields_of(looked_at)), want.needed.union(fields_of(deciding))
        self._visit(step.input, Wanted(lambda at: want.narrow(step.with_inputs([at])), read, needed, want.bind))

    def _subqueries(self, rows: Step, expressions: Iterable[Expr]) -> None:
        for expr in expressions:
            for asked in expr.subqueries:
                if self._is_changed(asked.output.step):
                    self._subquery(rows, asked)

    def _subquery(self, rows: Step, asked: Subquery) -> None:
        outer, shown = asked.output.step.outer, () if asked.kind == "exists" else asked.output.fields
        operands = asked.operands if asked.kind == "in" else ()
        enclosing = self._store([(rows, [*bare(outer), *operands])])
        if enclosing.is_empty:
            return
        sought = [Field("sought") for _ in operands]
        # A NULL on either side may turn `in` between false and unknown.
        tests = tuple(sql("({} = {}) is not false", *pair) for pair in zip(sought, shown, strict=False))

        def bind(step: Step) -> Step:
            return Join(enclosing.step([*outer, *sought]), step, "inner") if step.outer else step

        def narrow(step: Step) -> Step:
            if step.outer or not tests:
                return Filter(bind(step), tests)
            values = enclosing.step([*outer, *sought])
            equal = Subquery(Output(values, tuple(sought)), "in", tuple(bare(shown)))
            return Filter(step, (sql("{} is not false", equal),))

        read = frozenset(shown if tests else ())
        self._visit(prepare(asked.output.step), Wanted(narrow, read, frozenset(shown), bind))

    def _correlated(self, step: Step, want: Wanted, needed: frozenset[Field]) -> None:
        """Wants all that such a step reads for the enclosing rows that matter."""
        branches = step.branches if isinstance(step, SetOperation) else ()
        below = list(step.inputs)
        if isinstance(step, Reference):
            branches, below = (step.cte.output,), [prepare(step.cte.output.step)]
        needed = needed.union(f for branch in branches for f in branch.fields)
        for inner in below:
            if isinstance(step, Join) and step.lateral and inner is step.right:
                raise TooManyPaths
            self._visit(inner, Wanted(want.bind, frozenset(), needed, want.bind))

    def _scan(self, scan: Scan, want: Wanted) -> None:
        found = self.models.inputs.get(scan.table.name)
        if found is None:
            output = self.models.steps(scan.table)
            computed = computed_as(scan, output)
            return self._branches(scan, list(computed), [Output(prepare(output.step), tuple(computed.values()))], want)
        fields = {name: f for f, name in scan.columns.items()}
        changes = self.warehouse.name(found.changes) if found.changes else None
        worlds = [_reading(scan, changes, world) for world in self.worlds]
        identity = bare(fields[name] for name in found.identity)
        found.reached.append(self._store([(want.narrow(scan), identity)], worlds).relation)
        found.read |= {name for name, f in fields.items() if f in want.needed}
        return None

    def _branches(self, step: Step, columns: Sequence[Field], branches: Sequence[Output], want: Wanted) -> None:
        places = [place for place, f in enumerate(columns) if f in want.read]
        rows = self._store([(want.narrow(step), bare(columns[place] for place in places))])
        for branch in branches:
            needed = (theirs for own, theirs in zip(columns, branch.fields, strict=True) if own in want.needed)
            self._among(branch.step, rows, bare(branch.fields[place] for place in places), needed)

    def _join_rows(self, step: Join) -> Step:
        """Gives the pairs of rows for which a join's subqueries are asked."""
        return Join(step.left, step.right, "inner", tuple(test for test in step.conditions if not test.subqueries))

    def _join(self, step: Join, want: Wanted, needed: frozenset[Field]) -> None:
        rows, read = want.narrow(step), want.read.union(fields_of(step.conditions), step.right.outer)
        needed = needed.union(step.right.outer)
        for side, other in ((step.left, step.right), (step.right, step.left)):
            if not self._is_changed(side):
                continue
            if side.outer and not (side is step.right and step.lateral):
                self._visit(side, Wanted(want.bind, frozenset(), needed, want.bind))
                continue
            if side is step.right and step.lateral:
                shown = tuple(f for f in side.fields if f in needed)
                self._subquery(rows, Subquery(Output(side, shown), "array"))
                continue
            by = bare(f for f in side.fields if f in read)
            searched = side is step.right and step.only_filters
            parts: list[Held] = []
            if not searched:
                matched = Filter(rows, (sql("{} is not null", side.defined[0]),)) if isinstance(side, Marked) else rows
                parts.append((matched, by))
            if isinstance(side, Marked) and self._only_multiplies(step, side, want):
                repeats, by = Field("repeats"), bare(f for f in side.fields if f in read and f not in side.defined)
                counted_rows = Window(side, {repeats: call("count", "*", over=Over(tuple(by)))})
                asking = self._asking(step, rows, other, Filter(counted_rows, (sql("{} > 1", repeats),)))
                parts = [(asking, by)]
            elif searched or step.asof or isinstance(side, Marked):
                # A row that the other side found nothing for may find something in another world.
                alone = rows if searched or step.asof else Filter(rows, (sql("{} is null", side.defined[0]),))
                parts.append((self._asking(step, alone, other, side), by))
            self._among(side, self._store(parts), by, needed)

    def _only_multiplies(self, step: Join, side: Step, want: Wanted) -> bool:
        """Says whether a lookup gives nothing that is needed, and so matters only where it finds several rows."""
        return self.strict and step.kind != "full" and want.needed.isdisjoint(side.fields)

    def _asking(self, step: Join, rows: Step, other: Step, side: Step) -> Step:
        """Gives the rows of one side that any of these rows of the other side would match."""
        asked = [f for f in dict.fromkeys(fields_of(step.conditions)) if f in other.fields]
        return Join(side, self._store([(rows, bare(asked))]).step(asked), "semi", step.conditions)

    def _groups(self, step: Aggregate, want: Wanted, needed: frozenset[Field]) -> None:
        calls = [found for f, found in step.calls.items() if f in want.needed and found.name != "grouping"]
        tests = tuple(filter(None, [_counts(self.warehouse.dialect, calls)] if self.strict else []))
        for keys in dict.fromkeys(step.sets or [tuple(step.keys)]):
            in_set = tuple(sql(f"{{}} = {int(key not in keys)}", flag) for key, flag in subtotal_flags(step).items())
            groups = self._store([(Filter(want.narrow(step), in_set), bare(keys))])
            by = bare(step.keys[key] for key in keys)
            if groups.is_empty:
                continue

            def narrow(at: Step, groups: RowSet = groups, by: list[Expr] = by) -> Step:
                return Filter(groups.narrow(at, by), tests)

            read = frozenset(fields_of([*by, *tests]))
            if self.strict and len(calls) == 1 and calls[0].name in ("min", "max") and len(calls[0].arguments) == 1:
                best, value = Field("best"), calls[0].arguments[0]
                ranked = Window(narrow(step.input), {best: call(calls[0].name, value, over=Over(tuple(by)))})
                winners = self._store([(Filter(ranked, (sql("({}) = {}", value, best),)), [*by, value])])
                self._among(step.input, winners, [*by, value], needed)
            else:
                self._visit(step.input, Wanted(narrow, read, needed | read))

    def _partitions(self, step: Window, want: Wanted, needed: frozenset[Field]) -> None:
        calls = [found for f, found in step.calls.items() if f in want.needed]
        if not calls:
            return self._visit(step.input, want)
        rows, own = want.narrow(step), bare(f for f in step.input.fields if f in want.read)
        by = [*own, *dict.fromkeys(expr for found in calls for expr in _frame_keys(found))]
        parts: list[Held] = [(rows, by)]
        for found in calls:
            keys = _frame_keys(found)
            held, partition = [Field("held") for _ in keys], len((found.over or Over()).partition)
            tests = [sql("({}) is not distinct from {}", *pair) for pair in zip(keys[:partition], held, strict=False)]
            if found.over and keys[partition:] and _looks_back(found):
                later = "<" if "desc" in found.over.order[0].direction.lower() else ">"
                tests.append(sql(f"not coalesce(({{}}) {later} {{}}, false)", keys[-1], held[-1]))
            parts.append((Join(step.input, self._store([(rows, keys)]).step(held), "semi", tuple(tests)), by))
        return self._among(step.input, self._store(parts), by, needed)

    def _sort(self, step: Sort, want: Wanted, needed: frozenset[Field]) -> None:
        if not step.drops_rows:
            return self._visit(step.input, want)
        if step.limit and not self.strict:
            return self._visit(step.input, Wanted(_all, frozenset(), needed))
        # Under a limit, the rows that are taken in any world; otherwise the rows of the same groups.
        by = bare(f for f in step.fields if f in needed) if step.limit else bare(step.distinct_on)
        return self._among(step.input, self._store([(step if step.limit else want.narrow(step), by)]), by, needed)


def _reading(scan: Scan, rows: str | None, world: ReplaceScan) -> ReplaceScan:
    return lambda at: rows if at is scan else world(at)


def _counts(dialect: str, calls: Sequence[Call]) -> Expr | None:
    """Gives a test for the rows that add something to any of the calls, or None if any row may."""
    tests = []
    for found in calls:
        values, conditions = (
            counted(found) if found.name in SKIP_NULLS else ((), (found.filter,) if found.filter else ())
        )
        if found.name == "sum":
            conditions += tuple(sql("coalesce({}, 1) <> 0", spell(dialect, "number", value)) for value in values)
        if not conditions or found.expr.subqueries:
            return None
        tests.append(joined(" and ", (sql("({})", test) for test in conditions)))
    return joined(" or ", (sql("({})", test) for test in tests)) if tests else None


def _frame_keys(found: Call) -> list[Expr]:
    over = found.over or Over()
    return [*over.partition, *(key.expr for key in over.order[:1])]


def _looks_back(found: Call) -> bool:
    """Says whether a window function's value rests only on its own row, its peers and earlier rows."""
    frame = found.over.frame.label() if found.over and found.over.frame else ""
    offsets = found.name == "lag" and any("-" in argument.label() for argument in found.arguments[1:2])
    return found.name not in LOOK_AHEAD and "following" not in frame and not offsets
