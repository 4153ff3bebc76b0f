"""Plans what to read from a block's rows to explain some of their values."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from breadcrumbs.rows.block import BARRIERS, Block
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.origin import Origin, Origins
from breadcrumbs.sql.analysis.calls import sees_ties, tie_keys, unsteady
from breadcrumbs.sql.analysis.prepare import subtotal_flags
from breadcrumbs.sql.steps import (
    Aggregate,
    Choice,
    ElementsOf,
    Expr,
    Field,
    Filter,
    Join,
    ListOf,
    Member,
    Output,
    Projection,
    Scan,
    SetOperation,
    Sort,
    SortKey,
    Step,
    Struct,
    Subquery,
    Values,
    Window,
    spelling,
    sql,
    walk,
)
from breadcrumbs.sql.steps.tree import Part, joined

Conditions = tuple[Expr, ...]


@dataclass(eq=False)
class Term:
    """A value in a row or, without a field, the row itself."""

    field: Field | None
    when: Field | None  # true in the rows where it is used
    expr: Expr | None = None  # where it is calculated in this block
    inputs: list["Term"] = dataclasses.field(default_factory=list)
    step: Step | None = None  # where it comes from beyond this block
    subquery: Subquery | None = None
    identity: tuple[Field, ...] = ()  # all that tells its rows apart there
    certain: bool = True  # the identity is known to be enough
    outer: dict[Field, "Term"] = dataclasses.field(default_factory=dict)  # values that it lends to a correlated query
    matched: Field | None = None  # NULL where an outer join found no row for it
    borrowed: bool = False  # it belongs to the enclosing query's row
    whole: bool = False  # every row of the step is meant, as when none may match
    gap: str | None = None

    @property
    def is_constant(self) -> bool:
        return not any(term.step or term.subquery or term.borrowed or term.gap for term in self.below())

    def below(self) -> list["Term"]:
        """Lists this term and all that it is calculated from, once each."""
        found, waiting = dict[Term, None](), [self]
        while waiting:
            if (term := waiting.pop()) not in found:
                found[term] = None
                waiting += reversed(term.inputs)
        return list(found)


@dataclass(frozen=True)
class Want:
    """Some values of the rows where all the conditions hold or, without values, those rows."""

    values: tuple[Expr, ...] = ()
    conditions: Conditions = ()
    of: Field | None = None  # what they go into, one step up
    role: str = "value"  # or context, which is listed and not followed
    one_per: tuple[Field, ...] | None = None  # the SQL takes one such row from each of these groups


class ReadPlan:
    """The fields to fetch from a block's rows, so that some of their values can be explained."""

    def __init__(
        self,
        block: Block,
        wants: Sequence[Want],
        matched: Iterable[Expr],
        dialect: str,
        origins: Origins,
        shapes: Callable[[Origin], ModelShape],
        with_context: bool,
    ) -> None:
        """Plans for rows that were chosen by `matched`. With context, a row stands for all that let it through."""
        self.block, self.dialect, self._origins, self._shapes = block, dialect, origins, shapes
        self.computed: dict[Expr, Field] = {}
        self.needed: dict[Field, None] = {}
        self.order: list[SortKey] = []  # in which its rows are listed
        self._terms: dict[tuple[Field, Conditions], Term] = {}
        self._with_context = with_context
        self._exprs = [*matched, *(expr for want in wants for expr in (*want.values, *want.conditions))]
        self._deciding = [expr for step in block.deciding for expr in step.expressions]
        self.read = block.closure(f for expr in (*self._exprs, *self._deciding) for f in expr.fields)
        self.read |= block.closure(f for step in block.steps for below in step.inputs for f in below.outer)
        if with_context:
            self.read |= {f for step in block.steps for expr in step.expressions for f in expr.fields}
        self.terms = {want: self._wanted(want) for want in wants}
        self.tied = [(step, f) for step in block.steps for f in self._tie_sensitive(step)]
        for step, tied in self.tied:
            self.need(step.outer)
            for expr in tie_keys(step, tied):
                self.field_for(expr)

    @property
    def identity(self) -> list[Field]:
        terms = (term for root in self.terms.values() for term in root.below())
        return list(dict.fromkeys(f for term in terms for f in term.identity))

    @property
    def gaps(self) -> Iterator[tuple[Step, str]]:
        """The steps that may choose other rows now than in the build, and why, also where no value leads to them."""
        for step in self.block.deciding:
            computed = self.block.definitions(f for expr in step.expressions for f in expr.fields)
            yield from self._unsteady(step, (*step.expressions, *computed))
        for step in self.block.steps:
            hidden = step.right if isinstance(step, Join) and step.only_filters else step
            for inner in walk(hidden) if hidden is not step or isinstance(step, BARRIERS) else ():
                yield from self._unsteady(inner, inner.expressions if isinstance(inner, Filter | Join) else ())

    def _unsteady(self, step: Step, expressions: Iterable[Expr]) -> Iterator[tuple[Step, str]]:
        for expr in expressions:
            if not expr.field and (name := unsteady(self.dialect, expr)):
                yield step, f"{name}() chooses rows, and may answer differently each time"

    def over(self, step: Step) -> Step:
        """Adds to the block's rows the fields that the plan computes."""
        return Projection(step, {f: expr for expr, f in self.computed.items()})

    def need(self, fields: Iterable[Field]) -> None:
        self.needed.update(dict.fromkeys(fields))

    def field_for(self, expr: Expr) -> Field:
        found = expr.field or self.computed.get(expr)
        if found is None:
            found = self.computed[expr] = Field(expr.label(), expr.pii)
        self.needed[found] = None
        return found

    def _when(self, conditions: Conditions) -> Field | None:
        """Makes a field that is true where all conditions hold. Each guards the next, which may fail elsewhere."""
        test = None
        for condition in reversed(conditions):
            test = sql("case when {} then {} else false end", condition, test or "true")
        return self.field_for(test) if test else None

    def _tie_sensitive(self, step: Step) -> list[Field | None]:
        if isinstance(step, Window):
            return [f for f, found in step.calls.items() if f in self.read and sees_ties(found)]
        return [None] if isinstance(step, Sort) and step.drops_rows else []

    def _wanted(self, want: Want) -> Term:
        self.need(want.one_per or ())
        if not want.values:
            return self._rows(want.conditions)
        if want.values[1:]:
            texts = joined(", ", (spelling.spell(self.dialect, "text", value) for value in want.values))
            together = self.field_for(sql("concat_ws(', ', {})", texts))
            return self._calculation(together, sql("({})", joined(", ", want.values)), want.conditions)
        (value,) = want.values
        if value.field:
            return self._field(value.field, want.conditions)
        return self._calculation(self.field_for(value), value, want.conditions)

    def _field(self, wanted: Field, conditions: Conditions) -> Term:
        found = self.block.source_of(wanted)
        if (found, conditions) not in self._terms:
            self._terms[found, conditions] = self._new_field(found, conditions)
        return self._terms[found, conditions]

    def _new_field(self, found: Field, conditions: Conditions) -> Term:
        self.need([found])
        step = self.block.origins.get(found)
        if step is None:
            return Term(found, self._when(conditions), borrowed=True)
        if guarded := self._guarded(step, conditions, found, lambda inner: self._field(found, inner)):
            return guarded
        if isinstance(step, (*BARRIERS, Window)):
            return self._beyond(step, found, conditions)
        if isinstance(step, Values):
            reads = any(cell.fields or cell.subqueries or unsteady(self.dialect, cell) for cell in step.expressions)
            return Term(found, self._when(conditions), gap="a `values` list that is not constant" if reads else None)
        return self._calculation(found, self.block.definition(found) or sql("null"), conditions)

    def _guarded(
        self, step: Step, conditions: Conditions, found: Field | None, make: Callable[[Conditions], Term]
    ) -> Term | None:
        marker = self.block.steps[step]
        if marker is None or (present := sql("{} is not null", marker)) in conditions:
            return None
        self.need([marker])
        return Term(found, self._when(conditions), inputs=[make((*conditions, present))], matched=marker)

    def _calculation(self, result: Field, expr: Expr, conditions: Conditions) -> Term:
        self.need(expr.fields)
        for subquery in expr.subqueries:
            self.field_for(Expr((subquery,)))
        if len(expr.parts) == 1 and isinstance(expr.parts[0], Subquery) and not expr.parts[0].operands:
            return self._subquery(expr.parts[0], conditions)
        name = unsteady(self.dialect, expr)
        gap = f"{name}() is not known to give the same answer each time" if name else None
        inputs = list(dict.fromkeys(self._operands(expr, conditions)))
        return Term(result, self._when(conditions), expr, inputs, gap=gap)

    def _operands(self, part: Part, conditions: Conditions) -> Iterator[Term]:
        if isinstance(part, Field):
            yield self._field(part, conditions)
        elif isinstance(part, Subquery):
            yield from (term for operand in part.operands for term in self._operands(operand, conditions))
            yield self._subquery(part, conditions)
        elif isinstance(part, Choice):
            whens = (sql("when {} then {}", test or "true", str(n)) for n, (test, _) in enumerate(part.branches))
            taken = sql("case {} else {} end", joined(" ", whens), str(len(part.branches)))
            for n, (test, value) in enumerate(part.branches):
                tried = (*conditions, sql("{} >= {}", taken, str(n))) if n else conditions
                yield from (term for term in self._operands(test or "", tried) if not term.is_constant)
                yield from self._operands(value, (*conditions, sql("{} = {}", taken, str(n))))
        elif isinstance(part, Member) and (built := self._member(part.base, part.path, conditions)):
            yield from (term for value, where in built for term in self._operands(value, where))
        elif isinstance(part, Expr):
            yield from (term for inner in part.parts for term in self._operands(inner, conditions))

    def _member(self, base: Expr, path: tuple[str, ...], conditions: Conditions) -> list[tuple[Expr, Conditions]]:
        """Finds what was put in a member of a struct that this block builds. Empty if it is built elsewhere."""
        made = self._definition(base)
        if isinstance(made, Struct) and (value := dict(made.members).get(path[0])):
            return (path[1:] and self._member(value, path[1:], conditions)) or [(value, conditions)]
        if isinstance(made, Member):
            return self._member(made.base, (*made.path, *path), conditions)
        if not (isinstance(made, ElementsOf) and isinstance(items := self._definition(made.items), ListOf)):
            return []
        found = []
        for element in items.elements:
            is_this = (sql("({}) is not distinct from ({})", base, element),) if items.elements[1:] else ()
            found += self._member(element, path, (*conditions, *is_this)) or [(element, (*conditions, *is_this))]
        return found

    def _definition(self, value: Expr) -> Expr | None:
        return self.block.definition(self.block.source_of(value.field)) if value.field else value

    def _subquery(self, subquery: Subquery, conditions: Conditions, *, as_rows: bool = False) -> Term:
        outer = subquery.output.step.outer
        identity = (*outer, *map(self.field_for, subquery.operands))
        self.need(identity)
        result = None if as_rows else self.field_for(Expr((subquery,)))
        lent = {} if as_rows else {f: self._field(f, conditions) for f in outer}
        return Term(result, self._when(conditions), subquery=subquery, identity=identity, outer=lent)

    def _beyond(self, step: Step, result: Field | None, conditions: Conditions) -> Term:
        own, certain = self._identity(step, result)
        self.need(identity := (*own, *step.outer))
        lent = {f: self._field(f, conditions) for f in step.outer if result}
        return Term(result, self._when(conditions), step=step, identity=identity, certain=certain, outer=lent)

    def _identity(self, step: Step, result: Field | None) -> tuple[Sequence[Field], bool]:
        """Chooses the fields by which a step's rows are found again, and says whether they are sure to be enough.

        Rows that agree in all that was read from them were all chosen or all passed over.
        """
        if isinstance(step, Aggregate):
            return (*step.keys, *subtotal_flags(step).values()), True
        if isinstance(step, Window):
            results = [result] if result else step.calls
            return [self.field_for(expr) for f in results for expr in tie_keys(step, f)], True
        if isinstance(step, SetOperation) and step.kind != "union":
            return step.columns, True
        if not isinstance(step, Scan):
            return [f for f in step.defined if f in self.read], True
        origin, fields = self._origins(step.table), {name: f for f, name in step.columns.items()}
        if origin.source:
            names = [origin.source.sk] if origin.source.sk else [column.name for column in step.table.columns]
            return [fields[name] for name in names], True
        if origin.query is None:
            return [], True
        names, certain = self._shapes(origin).identity([name for name, f in fields.items() if f in self.read])
        return [fields[name] for name in names], certain

    def _rows(self, conditions: Conditions) -> Term:
        kinds = (*BARRIERS, Window) if self._with_context else BARRIERS
        cited = (
            step for step in self.block.steps if not (isinstance(step, Scan) and self._origins(step.table).uncited)
        )
        inputs = [self._rows_of(step, conditions) for step in cited if isinstance(step, kinds)]
        if self._with_context:
            inputs += self._context(conditions)
        return Term(None, self._when(conditions), inputs=inputs)

    def _rows_of(self, step: Step, conditions: Conditions) -> Term:
        guarded = self._guarded(step, conditions, None, lambda inner: self._rows_of(step, inner))
        return guarded or self._beyond(step, None, conditions)

    def _context(self, conditions: Conditions) -> Iterator[Term]:
        """Yields what let a row through. One that is there because nothing matched rests on all that was searched."""
        yield from self._searched(self._exprs, conditions)
        for step, marker in self.block.steps.items():
            if isinstance(step, BARRIERS):
                continue
            present = (*conditions, sql("{} is not null", marker)) if marker else conditions
            yield from self._searched(step.expressions, present)
            if isinstance(step, Join) and step.kind == "semi":
                matches = Subquery(Output(Filter(step.right, step.conditions), ()), "exists")
                yield self._subquery(matches, present, as_rows=True)
            elif isinstance(step, Join) and step.kind == "anti":
                yield Term(None, self._when(present), step=step.right, whole=True)
            elif isinstance(step, Sort) and step.drops_rows:
                yield Term(None, self._when(present), step=step.input, whole=True)

    def _searched(self, exprs: Iterable[Expr], conditions: Conditions) -> Iterator[Term]:
        for expr in exprs:
            for subquery in expr.subqueries:
                if subquery.kind in ("scalar", "array") or (
                    expr.parts == (subquery,) and expr in self._deciding and subquery.kind != "all"
                ):
                    yield self._subquery(subquery, conditions, as_rows=True)
                else:
                    yield Term(None, self._when(conditions), step=subquery.output.step, whole=True)
