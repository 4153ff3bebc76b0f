"""Adds roll-up keys to an aggregate model: the keys of the rows behind each total, their count and their run ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.sql.steps import (
    Aggregate,
    Call,
    Cte,
    Expr,
    Field,
    Join,
    Output,
    Projection,
    Query,
    Reference,
    Scan,
    SetOperation,
    Step,
    spelling,
    sql,
)
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.tracing.flow import with_capsule
from breadcrumbs.sql.tracing.lookup import array, concatenated, texts
from breadcrumbs.sql.tracing.provenance import Provenance


@dataclass(frozen=True)
class Rollup:
    """The settings in a model's `meta.breadcrumbs.rollup`."""

    key: Sequence[str]
    max_keys: int = 100
    keys_as: str = "source_keys"
    cut_as: str = "source_keys_cut"
    count_as: str = "source_count"
    runs_as: str = "source_run_ids"

    @classmethod
    def read(cls, meta: Mapping[str, Any]) -> "Rollup":
        settings = dict(meta) if isinstance(meta, Mapping) else {}
        key = settings.pop("key", None)
        if not key or not settings.keys() <= cls.__dataclass_fields__.keys():
            raise UsageError(f"`rollup` needs a `key`, and takes only: {', '.join(cls.__dataclass_fields__)}.")
        rollup = cls([key] if isinstance(key, str) else list(key), **settings)
        if not isinstance(rollup.max_keys, int) or rollup.max_keys < 1:
            raise UsageError("`rollup.max_keys` is a whole number, 1 or more.")
        return rollup

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.keys_as, self.cut_as, self.count_as, self.runs_as)


def with_rollup(query: Query, meta: Mapping[str, Any], inputs: Mapping[str, Provenance]) -> Query:
    """Gives the query with the roll-up's four columns after its own."""
    rollup = Rollup.read(meta)
    if query.output is None:
        raise BreadcrumbsError(
            f"`rollup` needs SQL that can be followed, and this has {query.opaque}. Change that, or remove `rollup`."
        )
    if taken := {name.lower() for name in rollup.columns} & {name.lower() for name in query.columns}:
        raise UsageError(
            f"The model already has a column {min(taken)}. Name the roll-up's with `keys_as` and the like."
        )
    step, added = _Keeper(query.dialect, rollup, inputs).at_last_grouping(query.output.step)
    output = Output(step, (*query.output.fields, *added), (*query.columns, *rollup.columns))
    return replace(query, output=output, must_render=True)


class _Keeper:
    """Carries the roll-up key up to a query's last grouping."""

    def __init__(self, dialect: str, rollup: Rollup, inputs: Mapping[str, Provenance]) -> None:
        self.dialect, self.rollup, self.inputs = dialect, rollup, inputs
        self._spell = partial(spelling.spell, dialect)
        self._ctes: dict[Cte, Cte] = {}

    def at_last_grouping(self, step: Step) -> tuple[Step, tuple[Field, ...]]:
        if isinstance(step, Aggregate):
            return self._keep(step)
        if isinstance(step, Reference):
            body, added = self.at_last_grouping(step.cte.output.step)
            cte = replace(step.cte, output=Output(body, (*step.cte.output.fields, *added)))
            fresh = tuple(f.renamed() for f in added)
            return replace(step, cte=cte, columns=(*step.columns, *fresh)), fresh
        if not step.inputs or isinstance(step, SetOperation):
            raise UsageError("`rollup` is for a model that ends in a grouping, or in joins to one that comes first.")
        first, added = self.at_last_grouping(step.inputs[0])
        return step.with_inputs([first, *step.inputs[1:]]), added

    def _keep(self, step: Aggregate) -> tuple[Step, tuple[Field, ...]]:
        fields = {name: _field_named(step.input, name) for name in self.rollup.key}
        members = {name.rpartition(".")[2]: f for name, f in fields.items()}
        key = spelling.struct(self.dialect, dict(members)) if len(members) > 1 else Expr(tuple(members.values()))
        below, runs = self._runs(step.input)
        found_keys, found_runs, cap = Field("keys"), Field("runs"), str(self.rollup.max_keys)
        keys, cut, count, run_ids = (Field(name) for name in self.rollup.columns)
        calls = {
            found_keys: self._collect(key),
            found_runs: self._collect(self._spell("packed", runs)),
            count: call("count", "*"),
        }
        different = self._spell("sorted_set", found_keys)
        computed = {
            keys: self._spell("slice", different, "1", cap),
            cut: sql("coalesce({} > {}, false)", self._spell("size", different), cap),
            run_ids: self._flat(found_runs),
        }
        grouped = replace(step, input=below, calls={**step.calls, **calls})
        return Projection(grouped, computed), (keys, cut, count, run_ids)

    def _runs(self, step: Step) -> tuple[Step, Expr]:
        """Rewrites a step to offer an array of the runs that computed the input rows behind each of its rows."""
        nothing, held = texts(self.dialect, ()), Field("runs")
        if isinstance(step, Scan):
            provenance = self.inputs.get(step.table.name)
            if not provenance or not provenance.stored:
                return step, nothing
            scan, stored = with_capsule(step, provenance)
            return scan, array(self.dialect, [sql("({}).build.run_id", stored)])
        if isinstance(step, Reference):
            if step.cte not in self._ctes:
                self._ctes[step.cte] = replace(step.cte, output=self._with_runs(step.cte.output))
            return replace(step, cte=self._ctes[step.cte], columns=(*step.columns, held)), Expr((held,))
        if isinstance(step, SetOperation):
            if step.kind != "union":
                raise UsageError(f"`rollup` cannot follow run ids through an {step.kind}.")
            branches = tuple(map(self._with_runs, step.branches))
            return replace(step, branches=branches, columns=(*step.columns, held)), Expr((held,))
        if isinstance(step, Aggregate):
            below, runs = self._runs(step.input)
            collected = self._collect(self._spell("packed", runs))
            return replace(step, input=below, calls={**step.calls, held: collected}), self._flat(held)
        followed = [
            self._runs(below) for below in step.inputs[: 1 if isinstance(step, Join) and step.only_filters else 2]
        ]
        step = step.with_inputs([*(below for below, _ in followed), *step.inputs[len(followed) :]])
        arrays = [sql("coalesce({}, {})", runs, nothing) for _, runs in followed]
        if arrays[1:]:
            return step, concatenated(self.dialect, arrays)
        return step, followed[0][1] if arrays else nothing

    def _with_runs(self, output: Output) -> Output:
        (step, runs), held = self._runs(output.step), Field("runs")
        return Output(Projection(step, {held: runs}), (*output.fields, held))

    def _collect(self, value: Expr) -> Call:
        return Call("collect", self._spell("collect", value), (value,))

    def _flat(self, arrays: Field) -> Expr:
        present = self._spell("keep", self._spell("merged", arrays), "e is not null")
        return sql("coalesce({}, {})", self._spell("sorted_texts", present), texts(self.dialect, ()))


def _field_named(step: Step, name: str) -> Field:
    """Finds the field for `column`, or for `table.column` of a table or CTE that the grouped rows come from."""
    table, _, column = name.lower().rpartition(".")
    waiting, found = [step], []
    while waiting:
        current = waiting.pop()
        if not table or (not current.inputs and table in map(str.lower, current.summary)):
            found += [f for f in current.defined if f.name.lower() == column and f in step.fields]
        waiting += [] if found and not table and not isinstance(current, Scan | Reference) else current.inputs
    if len(found) != 1:
        problem = "is in several tables; write it as `table.column`" if found else "is not a column of the grouped rows"
        raise UsageError(f"The roll-up key {name} {problem}.")
    return found[0]
