"""Binds `pivot` as a grouping whose calls have filters, and `unpivot` as an unnest and a choice."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from breadcrumbs.sql.steps import spelling
from breadcrumbs.sql.steps.binding.context import Bound, Named, NameScope, Opaque, unique_names
from breadcrumbs.sql.steps.binding.expressions import Binder, Grouping
from breadcrumbs.sql.steps.binding.select_list import automatic_item, expand
from breadcrumbs.sql.steps.expression import Call, Choice, SortKey
from breadcrumbs.sql.steps.kinds import Aggregate, Filter, Projection, Sort, Unnest
from breadcrumbs.sql.steps.render import to_sql
from breadcrumbs.sql.steps.tree import Expr, Field, Output, Part, joined, sql

Heading = tuple[str, Expr]  # a column's name, and the condition for a row to count in it


def bind_pivot(node: exp.Expr, source: Bound, scope: NameScope) -> Bound:
    return _unpivot(node, source, scope) if node.args.get("unpivot") else _pivot(node, source, scope)


def _pivot(node: exp.Expr, source: Bound, scope: NameScope) -> Bound:
    rows, standard = Binder(scope), bool(node.args.get("fields"))
    ons = node.args["fields"] if standard else node.expressions
    measures = (node.expressions if standard else node.args.get("using")) or [exp.Anonymous(this="count")]
    subjects = [_subjects(rows, on.this if isinstance(on, exp.In) else on) for on in ons]
    headings = [_headings(rows, on, subject, source) for on, subject in zip(ons, subjects, strict=True)]
    read = {f for subject in subjects for expr in subject for f in expr.fields}

    calls: dict[Field, Call] = {}
    computed: dict[Field, Expr] = {}
    columns = []
    regular = scope.context.rules.pivots_like_aggregates
    for combination in itertools.product(*headings):
        condition = joined(" and ", (test for _, test in combination))
        for measure in measures:
            grouping = Grouping(rows)
            value = Binder(replace(scope, grouped={}), grouping=grouping).bind(measure.unalias())
            for call, result in grouping.calls.items():
                read.update(call.expr.fields)
                calls[result] = replace(
                    call, filter=sql("({}) and {}", call.filter, condition) if call.filter else condition
                )
            name = "_".join([*(name for name, _ in combination), *_suffix(scope, measure, len(measures))])
            computed[cell := Field(name, value.pii)] = value
            columns.append(Named(name, cell, guessed=not measure.alias and len(measures) > 1 and not regular))
    if not regular and any(call.name.startswith(("count", "collect")) for call in calls.values()):
        raise Opaque("a pivot that counts, which Spark answers with NULL or 0 as it sees fit")

    if group := node.args.get("group"):
        kept = [(key.name, rows.bind(key).field) for key in group.expressions]
    else:
        kept = [(c.name, c.field) for c in source.columns if c.field and not c.hidden and c.field not in read]
    keys = {f.renamed(name): f for name, f in kept if f}
    if len(keys) < len(kept) or not ons:
        raise Opaque("this form of pivot")
    entry = f"pivot:{','.join(expr.label() for subject in subjects for expr in subject)}"
    step = Projection(Aggregate(source.step, keys, calls, entries=(entry,)), computed)
    return Bound(step, unique_names([*(Named(key.name, key) for key in keys), *columns]), source.label)


def _subjects(rows: Binder, node: exp.Expr) -> list[Expr]:
    return [rows.bind(part) for part in (node.expressions if isinstance(node, exp.Tuple) else [node])]


def _suffix(scope: NameScope, measure: exp.Expr, count: int) -> list[str]:
    if count == 1 and not (measure.alias and scope.context.rules.pivots_like_aggregates):
        return []
    if measure.alias:
        return [measure.alias]
    source = scope.context.source
    start = next((at for at, token in enumerate(source.tokens) if token.start == measure.meta_get("start")), None)
    if start is None or not isinstance(measure, exp.Anonymous):
        raise Opaque("a pivot with several values that are not named")
    return [automatic_item(source, measure, start).name]


def _headings(rows: Binder, on: exp.Expr, subjects: Sequence[Expr], source: Bound) -> list[Heading]:
    context = rows.scope.context
    if not isinstance(on, exp.In) or not on.expressions:
        if isinstance(on, exp.In) or len(subjects) > 1:
            raise Opaque("a pivot whose columns come from a query")
        return _headings_from_data(rows.scope, subjects[0], source)
    headings = []
    for entry in on.expressions:
        value = entry.this if isinstance(entry, exp.Alias) else entry
        parts = value.expressions if isinstance(value, exp.Tuple) else [value]
        if not entry.alias and not all(isinstance(p, exp.Literal | exp.Column | exp.Null | exp.Boolean) for p in parts):
            raise Opaque("a pivot on a computed value that is not named")
        texts = [p.sql().lower() if isinstance(p, exp.Boolean) else context.source.value(p) for p in parts]
        constants = [
            spelling.text(context.dialect, part.name) if isinstance(part, exp.Column) else rows.bind(part)
            for part in parts
        ]
        tests = (sql("({}) is not distinct from {}", *pair) for pair in zip(subjects, constants, strict=True))
        name = context.source.value(entry.args["alias"]) if entry.args.get("alias") else "_".join(texts)
        headings.append((name, joined(" and ", tests)))
    return headings


def _headings_from_data(scope: NameScope, subject: Expr, source: Bound) -> list[Heading]:
    context = scope.context
    if context.ask is None or source.step.outer:
        raise Opaque("a pivot whose columns depend on the data; list them with `in`")
    context.volatile = True
    context.named_after_pii |= subject.pii
    value, key, text = Field("value"), Field("value"), spelling.spell(context.dialect, "text", subject)
    values = Aggregate(
        Projection(Filter(source.step, (sql("({}) is not null", subject),)), {value: text}), {key: value}, {}
    )
    found = context.ask(to_sql(Output(Sort(values, (SortKey(Expr((key,))),)), (key,)), context.dialect))
    return [(name, sql("{} = {}", text, spelling.text(context.dialect, name))) for name in found if name is not None]


def _unpivot(node: exp.Expr, source: Bound, scope: NameScope) -> Bound:
    dialect, value_of = scope.context.dialect, scope.context.source.value
    if fields := node.args.get("fields"):
        label_name, entries, targets = fields[0].this.name, fields[0].expressions, node.expressions
    else:
        into = node.args.get("into")
        label_name, entries = into.this.name if into else "name", node.expressions
        targets = into.expressions if into else [exp.to_identifier("value")]
    value_names = [n.name for t in targets for n in (t.expressions if isinstance(t, exp.Tuple) else [t.unnest()])]

    cases: list[tuple[str, list[Expr]]] = []
    for entry in entries:
        inner = entry.this if isinstance(entry, exp.Alias) else entry
        items = expand(scope, inner.expressions if isinstance(inner, exp.Tuple) else [inner])
        named = [(item.name, Binder(scope).bind(item.node)) for item in items if item.node]
        if not all(expr.field for _, expr in named):
            raise Opaque("an unpivot of a computed value")
        for group in [named] if isinstance(inner, exp.Tuple) else [[pair] for pair in named]:
            label = value_of(entry.args["alias"]) if entry.args.get("alias") else "_".join(name for name, _ in group)
            cases.append((label, [expr for _, expr in group]))

    place, label_field = Field("place"), Field(label_name)
    places = spelling.spell(dialect, "array", ", ".join(map(str, range(len(cases)))))
    entry_text = f"unpivot:{','.join(expr.label() for _, exprs in cases for expr in exprs)}"
    step = Unnest(source.step, (((place,), spelling.spell(dialect, "unnest", places)),), entries=(entry_text,))
    values = {
        Field(name, any(exprs[n].pii for _, exprs in cases)): _pick(place, [exprs[n] for _, exprs in cases])
        for n, name in enumerate(value_names)
    }
    labels = _pick(place, [Expr((spelling.text(dialect, label),)) for label, _ in cases])
    projected = Projection(step, {label_field: labels, **values})
    present = joined(
        " and " if scope.context.rules.unpivot_needs_all_values else " or ", (sql("{} is not null", f) for f in values)
    )
    used = {expr.field for _, exprs in cases for expr in exprs}
    kept = [column for column in source.columns if not column.hidden and column.field not in used]
    columns = unique_names([*kept, *(Named(f.name, f) for f in (label_field, *values))])
    return Bound(projected if node.args.get("include_nulls") else Filter(projected, (present,)), columns, source.label)


def _pick(place: Field, values: Sequence[Expr]) -> Expr:
    branches = tuple((sql("{} = {}", place, str(n)), value) for n, value in enumerate(values))
    whens: list[Part] = [sql("when {} then {}", test, value) for test, value in branches]
    return Choice(sql("case {} end", joined(" ", whens)).parts, branches)
