"""Holds selected rows, as one row of values or as a set in the engine, and narrows the step below to them."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from breadcrumbs.rows.fetcher import Fetcher, TempTable
from breadcrumbs.rows.plan_reads import ReadPlan, Term
from breadcrumbs.rows.values import Value
from breadcrumbs.sql import sameness
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.sameness import SIMPLE
from breadcrumbs.sql.steps import Aggregate, Call, Expr, Field, Filter, Join, Projection, Step, Unnest, Values, sql
from breadcrumbs.sql.steps.expression import all_same, call
from breadcrumbs.sql.steps.spelling import spell
from breadcrumbs.sql.steps.tree import Part, joined

FEW = 50  # rows that are fetched whole, to spare further queries about them
Pairs = Sequence[tuple[Expr, Field]]  # something in the step below, and the field here that it must equal


@dataclass(frozen=True, eq=False)
class Row:
    """One selected row of a block, held as its values."""

    plan: ReadPlan
    values: Mapping[Field, Value]
    copy: int = 0  # which of the rows that cannot be told from it
    lender: "tuple[Row, Term] | None" = None  # the enclosing query's row
    passed: tuple[str, ...] = ()  # steps that it is known to have passed, which were not run again

    def holds(self, condition: Field | None) -> bool:
        return condition is None or self.values[condition].text == "true"

    def type_of(self, field: Field) -> str:
        return self.values[field].type

    def where(self, test: Field, value: int) -> "Row | None":
        return self if self.values[test].python == value else None

    def narrow(self, step: Step, pairs: Pairs, *, exact: bool = False) -> Step:
        """Keeps the step's rows that equal this one. With `exact` they must be the same, unlike those of a group."""
        dialect = self.plan.dialect
        tests = [self.values[own].test(dialect, theirs) for theirs, own in pairs]
        for theirs, own in pairs if exact else ():
            if (value := self.values[own]).text is not None:
                tests += all_same(_prints(dialect, theirs, value.constant(dialect), value.type))
        narrowed = Filter(step, tuple(tests))
        if not narrowed.outer:
            return narrowed
        constants = tuple(self.values[f].constant(dialect) for f in narrowed.outer)
        return Join(Values(narrowed.outer, (constants,)), narrowed, "inner")


@dataclass(frozen=True, eq=False)
class Rows:
    """A set of selected rows of a block, held in a scratch table."""

    fetcher: Fetcher
    plan: ReadPlan
    kept: TempTable
    tests: tuple[tuple[Field, Value], ...] = ()
    lender: "tuple[Row | Rows, Term] | None" = None
    _few: dict[TempTable, list[Row]] = dataclasses.field(default_factory=dict)  # shared by the sets narrowed from it

    def when(self, condition: Field | None) -> "Rows":
        return self.having(condition, Value("true", "boolean")) if condition else self

    def having(self, field: Field, value: Value) -> "Rows":
        return replace(self, tests=(*self.tests, (field, value)))

    def where(self, test: Field, value: int) -> "Rows":
        return self.having(test, Value(str(value), "int"))

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return tuple(value.test(self.plan.dialect, f) for f, value in self.tests)

    @property
    def step(self) -> Step:
        return Filter(self.kept, self.conditions)

    @property
    def may_repeat(self) -> bool:
        """Whether a row of one of its tables can be in the set twice."""
        block = self.plan.block
        joins = any(isinstance(step, Join) and not step.only_filters for step in block.steps)
        return joins or bool(block.root.outer) or any(isinstance(step, Unnest) for step in block.steps)

    def type_of(self, field: Field) -> str:
        return self.fetcher.type_of(self.kept, field)

    def size(self) -> int:
        if self.kept in self._few:
            return len(self.few() or ())
        if (self.kept, self.tests) not in self.fetcher.sizes:
            self.fetcher.sizes[self.kept, self.tests] = self.fetcher.count(self.step)
        return self.fetcher.sizes[self.kept, self.tests]

    def few(self) -> list[Row] | None:
        """Gives all the rows if they are known to be few, from one query that serves every question about them."""
        size = self.fetcher.sizes.get((self.kept, ()))
        if size is None or size > FEW:
            return None
        if self.kept not in self._few:
            self._few[self.kept] = fetch_rows(self.fetcher, self.kept, self.plan, FEW) if size else []
        return [row for row in self._few[self.kept] if all(row.values[f].text == value.text for f, value in self.tests)]

    def page(self, offset: int, limit: int) -> list[Row]:
        if (few := self.few()) is not None:
            return few[offset : offset + limit]
        return fetch_rows(self.fetcher, self.step, self.plan, limit, offset) if limit else []

    def apart(self) -> tuple[Step, dict[Field, Field]]:
        """Gives the same rows under fields of their own, to stand beside the steps that they came from."""
        fresh = {f: f.renamed() for f in self.kept.columns}
        kept = TempTable(self.kept.relation, {fresh[f]: name for f, name in self.kept.columns.items()})
        return Filter(kept, tuple(value.test(self.plan.dialect, fresh[f]) for f, value in self.tests)), fresh

    def narrow(self, step: Step, pairs: Pairs, *, exact: bool = False) -> Step:
        rows, fresh = self.apart()
        outer = Filter(step, tuple(theirs for theirs, _ in pairs)).outer
        keys = {own: own if own in outer else own.renamed() for own in (*outer, *(own for _, own in pairs))}
        if not keys:
            return Join(step, rows, "semi")
        grouped, hints, tests = {key: fresh[own] for own, key in keys.items()}, [], []
        for theirs, own in pairs if exact and dialect_named(self.plan.dialect).has_portable_types else ():
            kind = own.type or self.type_of(own)
            for ours, other in _prints(self.plan.dialect, fresh[own], theirs, kind):
                grouped[key := Field("print")] = (held := Field("print"))
                rows = Projection(rows, {held: ours})
                tests.append(sql("{} is not distinct from {}", other, key))
        picked: dict[Field, Call] = {}
        for own in filter(self._lacks_equality, keys):
            picked[keys[own]] = call("any_value", grouped.pop(keys[own]))
            grouped[Field("text")] = (held := Field("text"))
            rows = Projection(rows, {held: self.comparable(own, fresh[own])})
        wanted = Aggregate(rows, grouped, picked)
        for (theirs, own), found in zip(pairs, self._survey([own for _, own in pairs]), strict=True):
            sides = (self.comparable(own, side) for side in (theirs, keys[own]))
            tests.append(sql("({}) is not distinct from {}" if found.has_null else "({}) = {}", *sides))
            hints += found.hints(self.plan.dialect, theirs)
        narrowed = Filter(step, tuple(hints))
        return Join(wanted, narrowed, "inner", tuple(tests)) if outer else Join(narrowed, wanted, "semi", tuple(tests))

    def comparable(self, own: Field, value: Part) -> Expr:
        """Gives a value of the type of one of its fields, or its text where that type has no equality."""
        return spell(self.plan.dialect, "text", value) if self._lacks_equality(own) else sql("{}", value)

    def _lacks_equality(self, field: Field) -> bool:
        if dialect_named(self.plan.dialect).compares_all_types or SIMPLE.fullmatch(field.type):
            return False
        return bool(sameness.NO_EQUALITY.fullmatch(self.type_of(field)))

    def _has_ends(self, field: Field) -> bool:
        """Says whether the engine can give the least and the greatest of a field's values."""
        unordered = dialect_named(self.plan.dialect).unordered_types
        kind = (field.type or self.type_of(field)) if unordered else ""
        return not unordered or (kind not in unordered and bool(SIMPLE.fullmatch(kind)))

    def _survey(self, fields: Sequence[Field]) -> list["Extent"]:
        if not fields:
            return []
        if (few := self.few()) is not None:
            columns = ([row.values[f] for row in few] for f in fields)
            return [Extent(any(v.text is None for v in values), tuple(dict.fromkeys(values))) for values in columns]
        calls, extents = dict[Field, Call](), []
        for f in fields:
            extents.append((Field("missing"), Field("least"), Field("greatest")))
            ordered = f if self._has_ends(f) else sql("cast(null as integer)")
            found = (call("count", "*", filter=sql("{} is null", f)), call("min", ordered), call("max", ordered))
            calls.update(zip(extents[-1], found, strict=True))
        (row,) = self.fetcher.fetch(Aggregate(self.step, {}, calls), list(calls))
        return [Extent(bool(row[missing].python), (row[low], row[high]), True) for missing, low, high in extents]


@dataclass(frozen=True)
class Extent:
    """The values of one column of a set. An engine pushes constants further down than it does a join."""

    has_null: bool
    values: tuple[Value, ...]
    only_ends: bool = False

    def hints(self, dialect: str, subject: Expr) -> list[Expr]:
        if self.has_null or not self.values or self.values[0].text is None or not SIMPLE.fullmatch(self.values[0].type):
            return []
        constants = [value.constant(dialect) for value in dict.fromkeys(self.values)]
        if self.only_ends and constants[1:]:
            return [sql("({}) between {} and {}", subject, *constants)]
        return [sql("({}) in ({})", subject, joined(", ", constants))]


def fetch_rows(fetcher: Fetcher, step: Step, plan: ReadPlan, limit: int, offset: int = 0) -> list[Row]:
    """Reads a page of a step's rows, with the fields that the plan needs."""
    found = fetcher.numbered(step, list(plan.needed), plan.identity, limit, offset, plan.order)
    return [Row(plan, values, copy) for values, copy in found]


def _prints(dialect: str, first: Part, second: Part, type_: str) -> list[tuple[Expr, Expr]]:
    """Pairs the expressions that tell two values apart where the engine calls them equal."""
    if not dialect_named(dialect).has_portable_types or "null" in type_.lower():
        return []

    def printed(value: Part, text: str) -> Expr:
        return sql(f"({text})", *[sql("try_cast({} as {})", value, type_)] * text.count("{}"))

    return [(printed(first, text), printed(second, text)) for text in sameness.exact("{}", type_)[1:]]


Selection = Row | Rows
