"""Finds the rows of a query that a change to its inputs can reach.

For each step this builds a plan for its *affected* rows. Every row that the step gives more or less often than before
is among them, cut down to the fields whose old and new values can be known from the changed rows alone. There may
be others too: they are computed again for nothing, which is safe. To cover a new kind of step, add a case to `_of`.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import assert_never

from breadcrumbs.sql.analysis.changes import Change, ChangedRows
from breadcrumbs.sql.sameness import PLAIN
from breadcrumbs.sql.steps import (
    Aggregate,
    Cte,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Projection,
    Query,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    Subquery,
    TableFunction,
    Unnest,
    Values,
    Window,
    parsed,
    sql,
    to_sql,
)
from breadcrumbs.sql.steps.spelling import quote, spell
from breadcrumbs.sql.steps.tree import bare, fields_of
from breadcrumbs.sql.steps.walk import scans

NULL = Expr(("null",))


def affected_rows(query: Query, changes: Mapping[str, Change]) -> ChangedRows | None:
    """Returns a query for the rows that the changes can reach, or None where any row may be."""
    if query.output is None:
        return None
    rows = _Reach(query.dialect, changes).of(query.output.step, set(query.output.fields)) or ANY
    known = {name: f for name, f in zip(query.columns, query.output.fields, strict=True) if f in rows.known}
    output = Output(rows.step, tuple(known.values()), tuple(known))
    return replace(ChangedRows.exactly(to_sql(output, query.dialect), known), is_native=True) if known else None


def affected_keys(
    query: Query, changes: Mapping[str, Change], key: Sequence[str]
) -> tuple[tuple[str, ...], str] | None:
    """Gives the columns of the key that can be told, and a query for their affected values."""
    if query.output is None:
        return None
    by_name = query.output.by_name
    wanted = {name: by_name[name.lower()] for name in key if name.lower() in by_name}
    rows = _Reach(query.dialect, changes).of(query.output.step, set(wanted.values())) or ANY
    known = {name: f for name, f in wanted.items() if f in rows.known}
    if not known:
        return None
    distinct = _distinct(query.dialect, rows.only(set(known.values()))).step
    return tuple(known), to_sql(Output(distinct, tuple(known.values()), tuple(known)), query.dialect)


@dataclass(frozen=True, eq=False, repr=False)
class Given(Step):
    """The affected rows of an input."""

    relation: str  # a parenthesised query
    columns: Mapping[Field, str]  # quoted

    @property
    def defined(self) -> tuple[Field, ...]:
        return tuple(self.columns)


@dataclass(frozen=True)
class AffectedRows:
    """A step that gives the affected rows, and the fields by which they are known."""

    step: Step
    known: tuple[Field, ...]

    def only(self, wanted: Set[Field]) -> "AffectedRows":
        return ANY if self is ANY else AffectedRows(self.step, tuple(f for f in self.known if f in wanted))


ANY = AffectedRows(Values(), ())  # true of every change, and of no use


def _current(step: Step) -> AffectedRows:
    return AffectedRows(step, step.fields)


def _distinct(dialect: str, rows: AffectedRows) -> AffectedRows:
    """Keeps each row once. Equal values that print differently both stay, since a later step may tell them apart."""
    texts = (spell(dialect, "text", f) for f in rows.known if not PLAIN.fullmatch(f.type))
    prints = {Field("print"): sql("md5({})", text) for text in texts}
    keys = {f: f for f in (*rows.known, *prints)}
    return AffectedRows(Aggregate(Projection(rows.step, prints), keys, {}), rows.known) if rows.known else rows


def _renamed(rows: AffectedRows, names: Iterable[tuple[Field, Field]]) -> AffectedRows:
    """Gives the rows under other fields. `names` pairs each new field with the one that it takes its value from."""
    known = {new: old for new, old in names if old in rows.known}
    branch = Output(rows.step, tuple(known.values()))
    return ANY if rows is ANY else AffectedRows(SetOperation("union", (branch,), tuple(known)), tuple(known))


def _with_nulls(rows: AffectedRows, fields: Iterable[Field]) -> AffectedRows:
    nulls = dict.fromkeys(fields, NULL)
    alone = _renamed(rows, zip(rows.known, rows.known, strict=True))
    return ANY if rows is ANY else AffectedRows(Projection(alone.step, nulls), (*rows.known, *nulls))


def _union(pieces: Sequence[AffectedRows], wanted: Set[Field]) -> AffectedRows:
    if any(piece is ANY for piece in pieces):
        return ANY
    known = tuple(f for f in pieces[0].known if f in wanted and all(f in piece.known for piece in pieces))
    step = SetOperation("union", tuple(Output(piece.step, known) for piece in pieces), known)
    # As a CTE it is written once however often it is used. One that reads an outer row must stay where it is.
    return AffectedRows(step if step.outer else Reference(Cte("touched", Output(step, known)), known), known)


class _Reach:
    """Carries the changes of a query's inputs up through its steps."""

    def __init__(self, dialect: str, changes: Mapping[str, Change]) -> None:
        self.dialect = dialect
        self.changes = changes
        self._changed: dict[Step, bool] = {}
        self._found: dict[tuple[Step, frozenset[Field]], AffectedRows] = {}

    def of(self, step: Step, wanted: Set[Field]) -> AffectedRows | None:
        """Gives a step's affected rows, or None if it reads nothing that changed."""
        if not self.is_changed(step):
            return None
        memo = step, frozenset(wanted).intersection(step.fields)
        if memo not in self._found:
            self._found[memo] = _union(self._of(step, memo[1]), memo[1])
        return self._found[memo]

    def is_changed(self, step: Step) -> bool:
        if step not in self._changed:
            self._changed[step] = any(scan.table.name in self.changes for scan in scans(step))
        return self._changed[step]

    def _of(self, step: Step, wanted: Set[Field]) -> list[AffectedRows]:
        if isinstance(step, Filter | Projection):
            return self._rowwise(step, wanted)
        if self._changed_subqueries(step.expressions):
            return [ANY]
        step = parsed(step)
        match step:
            case Scan():
                given = self.changes[step.table.name].rows()
                known = {f: name for f, name in step.columns.items() if given and name.lower() in given.columns}
                quoted = {f: quote(self.dialect, name) for f, name in known.items()}
                return [AffectedRows(Given(f"({given.sql})", quoted), tuple(known)) if given else ANY]
            case Reference():
                return [self._output(step.cte.output, step.columns, wanted) or ANY]
            case SetOperation():
                found = (self._output(branch, step.columns, wanted) for branch in step.branches)
                # The branches that did not change still have a say in the columns' types.
                return [*filter(None, found), _current(Filter(step, (Expr(("false",)),)))]
            case Join():
                return self._join(step, wanted)
            case Aggregate():
                return self._groups(step, wanted)
            case Window():
                partitions = (call.over.partition if call.over else () for call in step.calls.values())
                return self._partitions(step, step.input, list(dict.fromkeys(partitions)), wanted)
            case Sort(limit=None, distinct_on=()) | Unnest():
                return [self.of(step.input, wanted) or ANY]
            case Sort(limit=None):
                return self._partitions(step, step.input, [tuple(bare(step.distinct_on))], wanted)
            case Sort() | Values() | TableFunction() | Filter() | Projection():
                return [ANY]
            case _:
                assert_never(step)

    def _output(self, output: Output, columns: Sequence[Field], wanted: Set[Field]) -> AffectedRows | None:
        pairs = [(new, old) for new, old in zip(columns, output.fields, strict=True) if new in wanted]
        rows = self.of(output.step, {old for _, old in pairs})
        return rows and _renamed(rows, pairs)

    def _rowwise(self, step: Filter | Projection, wanted: Set[Field]) -> list[AffectedRows]:
        """Finds the rows that were affected below, and those to which a subquery may now tell something else."""
        computed = {f: expr for f, expr in step.computed.items() if f in wanted} if isinstance(step, Projection) else {}
        conditions = step.conditions if isinstance(step, Filter) else ()
        below = self.of(step.input, {*wanted, *fields_of([*conditions, *computed.values()])})
        pieces = [self._told_otherwise(step.input, asked) for asked in self._changed_subqueries(step.expressions)]
        results = []
        for rows in [*([below] if below else []), *pieces]:
            holding = tuple(test for test in conditions if self._can_tell(test, rows.known, step))
            made = {f: expr for f, expr in computed.items() if self._can_tell(expr, rows.known, step)}
            found = Projection(Filter(rows.step, holding), made)
            results.append(ANY if rows is ANY else AffectedRows(found, (*rows.known, *made)))
        return results

    def _told_otherwise(self, input: Step, asked: Subquery) -> AffectedRows:
        compared = asked.kind == "in" and len(asked.operands) == 1 and not self._changed_subqueries(asked.operands)
        rows = self.of(asked.output.step, set(asked.output.fields if compared else ())) or ANY
        if compared and rows.known:
            # A NULL on either side may also turn `in` between false and unknown.
            test = sql("{} is not false", Subquery(Output(rows.step, rows.known), "in", asked.operands))
        elif rows.step.outer:
            test = Expr((Subquery(Output(rows.step, ()), "exists"),))
        else:
            return ANY
        return _current(Filter(input, (test,)))

    def _join(self, step: Join, wanted: Set[Field]) -> list[AffectedRows]:
        needed = {*wanted, *fields_of(step.conditions)}
        left, right = self.of(step.left, needed), self.of(step.right, needed)
        if step.lateral or step.asof:
            # Which right row a left one gets cannot be told from the changed rows alone.
            if (step.lateral and right) or step.kind in ("right", "full"):
                return [ANY]
            return [
                *([left] if left else []),
                *([self._paired(step, _current(step.left), right, "semi")] if right else []),
            ]
        keeps_left, keeps_right = step.kind in ("left", "full"), step.kind in ("right", "full")
        one_sided = bool(wanted) and any(wanted <= set(side.fields) for side in step.inputs)
        return [
            *self._from_side(step, left, step.left, step.right, (keeps_left, keeps_right), wanted),
            *self._from_side(step, right, step.right, step.left, (keeps_right, keeps_left), wanted),
            # A pair of old rows is in neither side as it is now.
            *([self._paired(step, left, right, "inner")] if left and right and not one_sided else []),
        ]

    def _from_side(
        self,
        step: Join,
        rows: AffectedRows | None,
        side: Step,
        other: Step,
        kept: tuple[bool, bool],
        wanted: Set[Field],
    ) -> list[AffectedRows]:
        """Carries one side's affected rows through a join. `kept`: whether its unmatched rows stay, and the other's."""
        if rows is None:
            return []
        own, others = [f for f in side.fields if f in wanted], [f for f in other.fields if f in wanted]
        if own and not others:
            return [rows, *([_with_nulls(rows.only(set()), own)] if kept[1] else [])]
        if not (own or others or step.outer):
            return [ANY]
        reached = self._paired(step, _current(other), rows, "semi").only(wanted)
        pieces = [self._paired(step, _current(other), rows, "inner") if own else reached]
        pieces += [_with_nulls(rows, others)] if kept[0] else []
        return pieces + ([_with_nulls(reached, own)] if kept[1] and own and pieces[0] is not ANY else [])

    def _paired(self, step: Join, first: AffectedRows, second: AffectedRows, kind: str) -> AffectedRows:
        known = (*first.known, *second.known)
        conditions = tuple(test for test in step.conditions if self._can_tell(test, known, step))
        if first is ANY or second is ANY or not conditions:
            return ANY
        return AffectedRows(Join(first.step, second.step, kind, conditions), first.known if kind == "semi" else known)

    def _groups(self, step: Aggregate, wanted: Set[Field]) -> list[AffectedRows]:
        keys = {key: source for key, source in step.keys.items() if key in wanted}
        groups = _distinct(self.dialect, _renamed(self.of(step.input, set(keys.values())) or ANY, keys.items()))
        if step.sets is None:
            return [groups]
        return [_with_nulls(groups.only(set(kept)), [f for f in groups.known if f not in kept]) for kept in step.sets]

    def _partitions(
        self, step: Step, input: Step, partitions: list[tuple[Expr, ...]], wanted: Set[Field]
    ) -> list[AffectedRows]:
        """Widens the affected rows to all that share a partition with one."""
        rows = self.of(input, {*wanted, *fields_of(expr for partition in partitions for expr in partition)}) or ANY
        pieces = [rows]
        for partition in partitions:
            told = {Field("part"): expr for expr in partition if self._can_tell(expr, rows.known, step)}
            if not told:
                return [ANY]
            parts = _distinct(self.dialect, AffectedRows(Projection(rows.step, told), tuple(told)))
            same = tuple(sql("({}) is not distinct from {}", expr, f) for f, expr in told.items())
            pieces.append(AffectedRows(Join(input, parts.step, "semi", same), input.fields))
        return pieces

    def _changed_subqueries(self, expressions: Iterable[Expr]) -> list[Subquery]:
        return [asked for expr in expressions for asked in expr.subqueries if self.is_changed(asked.output.step)]

    def _can_tell(self, expr: Expr, known: Iterable[Field], step: Step) -> bool:
        """Says whether an expression gives, on an affected row, what it gave or gives on the real one."""
        return set(expr.fields) <= {*known, *step.outer} and not self._changed_subqueries([expr])
