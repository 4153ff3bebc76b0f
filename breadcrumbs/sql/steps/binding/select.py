"""Binds one select, in the order in which its clauses take effect."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from breadcrumbs.sql.steps.binding import calls
from breadcrumbs.sql.steps.binding.context import Bound, Named, NameScope, Opaque, only, require_unlike, unique_names
from breadcrumbs.sql.steps.binding.expressions import Binder
from breadcrumbs.sql.steps.binding.grouping import Groups, by_ordinal, distinct, has_aggregate
from breadcrumbs.sql.steps.binding.select_list import Item, expand
from breadcrumbs.sql.steps.binding.sources import bind_from
from breadcrumbs.sql.steps.binding.structs import layout_of
from breadcrumbs.sql.steps.expression import Call, SortKey
from breadcrumbs.sql.steps.kinds import Filter, Projection, Sort, Unnest, Window
from breadcrumbs.sql.steps.tree import Expr, Field, Step, joined, sql

CLAUSES = ("with_", "expressions", "from_", "joins", "laterals", "where", "group", "having", "windows", "qualify")


def bind_select(node: exp.Expr, scope: NameScope) -> Bound:
    only(node, *CLAUSES, "distinct", "order", "limit", "offset", "hint")
    source, scope = bind_from(node, scope)
    return bind_clauses(node, node.expressions, source, scope)


def bind_clauses(node: exp.Expr, select_list: Sequence[exp.Expr], source: Bound, scope: NameScope) -> Bound:
    """Binds all of a select that takes effect after `from`."""
    args, items = node.args, expand(scope, select_list)
    require_unlike(scope.context.rules, (item.name for item in items))
    aliases = {item.name.lower(): item.node for item in items if item.aliased and item.node}
    named_windows = {window.name.lower(): window for window in args.get("windows") or ()}
    binder = Binder(scope, aliases, named_windows=named_windows)
    step = _filtered(source.step, _conditions(binder, args.get("where")))

    grouped_clauses = [*(item.node for item in items), args.get("order"), args.get("qualify"), *named_windows.values()]
    groups = None
    if args.get("group") or args.get("having") or has_aggregate(scope.context.source, grouped_clauses):
        groups = Groups(binder, items, args.get("group"))
        binder = groups.binder()
    if scope.context.rules.filters_by_aliases_first:
        _refuse_shadowed(scope, aliases, [args.get("having"), args.get("qualify")])
    having = _conditions(binder, args.get("having"))
    windows: dict[Call, Field] = {}
    unnests: dict[Expr, Field] = {}
    binder = replace(binder, windows=windows, unnests=unnests)
    values = [_bind_item(binder, item) for item in items]
    qualify = _conditions(replace(binder, unnests=None), args.get("qualify"))
    projection = SelectList(binder, items, values)
    order = projection.sort_keys(args.get("order"))
    distinct_on = projection.distinct_on(args.get("distinct"))

    offered = [column.field for column in scope.columns if column.field and not column.hidden]
    if groups:
        step = groups.step(step)
        offered = list(step.fields)
    step = _filtered(step, having)
    if windows:
        entries = tuple(f"window:{f.name}" for f in windows.values())
        step = Window(step, {f: call for call, f in windows.items()}, entries=entries)
    step = _filtered(step, qualify)
    if unnests:
        entries = (f"unnest:{','.join(expr.parts[1].label() for expr in unnests if isinstance(expr.parts[1], Expr))}",)
        step = Unnest(step, tuple(((f,), expr) for expr, f in unnests.items()), entries=entries)
    results = {*windows.values(), *unnests.values(), *(offered if groups else ())}
    step, columns = projection.step(step, offered, results), projection.columns

    if args.get("distinct") and not args["distinct"].args.get("on"):
        step, keys = distinct(step, [column.field for column in columns if column.field])
        if any(key.expr.field not in keys for key in order):
            raise Opaque("`distinct` ordered by something that is not selected")
        columns = [replace(column, field=keys[column.field]) if column.field else column for column in columns]
        order = tuple(replace(key, expr=Expr((keys[key.expr.field],))) for key in order if key.expr.field)
    step = _sorted(step, order, _limit(Binder(NameScope(scope.context, scope.ctes, scope.outer)), node), distinct_on)
    return Bound(step, unique_names(columns), source.label)


def _refuse_shadowed(scope: NameScope, aliases: Mapping[str, exp.Expr], clauses: Sequence[exp.Expr | None]) -> None:
    """Refuses a filter on a name that is both a column and an alias: we would take one, and the engine the other."""
    columns = (column for clause in clauses if clause for column in clause.find_all(exp.Column) if not column.table)
    for name in (column.name.lower() for column in columns):
        if name in aliases and aliases[name].name.lower() != name and scope.find([name]):
            raise Opaque(f"a filter on {name}, which is both a column and an alias")


class SelectList:
    """The select list, with whatever more its ordering needs computed."""

    def __init__(self, binder: Binder, items: Sequence[Item], values: Sequence[Expr | None]) -> None:
        self._binder, self._items, self._values = binder, items, values
        self._computed: dict[Field, Expr] = {}
        self.columns = [
            Named(item.name, self._field(item.name, value) if value else None, guessed=item.guessed)
            for item, value in zip(items, values, strict=True)
        ]

    def _field(self, name: str, value: Expr) -> Field:
        if value.field and value.field.name == name:
            return value.field
        layout = None if value.field else layout_of(value, self._binder.scope.context.dialect)
        result = value.field.renamed(name) if value.field else Field(name, value.pii, layout=layout)
        self._computed[result] = value
        return result

    def sort_keys(self, order: exp.Expr | None) -> tuple[SortKey, ...]:
        keys: list[SortKey] = []
        for key in order.expressions if order else ():
            everything = isinstance(key.this, exp.Var | exp.Column) and key.this.sql().upper() == "ALL"
            fields = [column.field for column in self.columns] if everything else [self._key(key.this)]
            keys += [SortKey(Expr((f,)), calls.direction(self._binder.scope.context.dialect, key)) for f in fields if f]
        return tuple(keys)

    def distinct_on(self, clause: exp.Expr | None) -> tuple[Field, ...]:
        on = clause.args.get("on") if clause else None
        nodes = [] if on is None else on.expressions if isinstance(on, exp.Tuple) else [on.unnest()]
        return tuple(f for node in nodes if (f := self._key(node)))

    def _key(self, node: exp.Expr) -> Field | None:
        """Finds the field that a key of `order by` or `distinct on` means.

        A position or a bare name means an item. Inside an expression, DuckDB prefers an input's column.
        """
        place, binder = by_ordinal(node, self._items), self._binder
        if place is None and isinstance(node, exp.Column) and not node.table:
            named = [at for at, item in enumerate(self._items) if item.name.lower() == node.name.lower()]
            place = next(iter([at for at in named if self._items[at].aliased][-1:] or named), None)
        if place is not None:
            return self.columns[place].field
        if not (binder.scope.context.rules.sorts_by_columns_first or binder.grouping):
            names = {column.name.lower() for column in node.find_all(exp.Column) if not column.table}
            if any(name in binder.aliases and binder.scope.find([name]) for name in names):
                raise Opaque("an ordering by an expression over a name that is both a column and an alias")
        value = binder.bind(node)
        if value in self._values:
            return self.columns[self._values.index(value)].field
        return value.field or self._field(value.label(), value)

    def step(self, below: Step, offered: Sequence[Field], results: set[Field]) -> Step:
        """Makes the projection. `results` come from this select's own calls and keys, so naming them is no step."""
        entries, chosen, renames = [], [], False
        kept: set[Field] = set()
        for column, value in zip(self.columns, self._values, strict=True):
            if value is None:
                continue
            if value.field is None:
                entries.append(f"derive:{column.name}={value.label()}")
            kept.update([value.field] if value.field else results.intersection(value.fields))
            renamed = value.field and value.field not in results and value.field.name.lower() != column.name.lower()
            chosen.append(f"{column.name}={value.label()}" if renamed else column.name)
            renames |= bool(renamed)
        derived = {c.name.lower() for c in self.columns if c.field in self._computed}
        if renames or any(f not in kept and f.name.lower() not in derived for f in offered):
            entries.append(f"select:{','.join(chosen)}")
        return Projection(below, self._computed, entries=tuple(entries)) if entries or self._computed else below


def _bind_item(binder: Binder, item: Item) -> Expr | None:
    if item.node is None:
        return None
    if binder.aliases.get(item.name.lower()) is item.node:
        binder = replace(binder, aliases={name: node for name, node in binder.aliases.items() if node is not item.node})
    return binder.bind(item.node)


def _conditions(binder: Binder, clause: exp.Expr | None) -> tuple[Expr, ...]:
    return binder.conjuncts(clause.this) if clause else ()


def _filtered(step: Step, conditions: tuple[Expr, ...]) -> Step:
    label = joined(" and ", conditions).label()
    if not conditions:
        return step
    return Filter(step, conditions, entries=() if label in ("true", "1 = 1") else (f"filter:{label}",))


def _limit(binder: Binder, node: exp.Expr) -> Expr | None:
    clauses = []
    if limit := node.args.get("limit"):
        options = limit.args.get("limit_options")
        if options and options.args.get("with_ties"):
            raise Opaque("a limit with ties")
        only(limit, "expression", "count", "direction", "limit_options")
        count = limit.args.get("expression") or limit.args.get("count") or exp.Literal.number(1)
        percent = " percent" if options and options.args.get("percent") else ""
        if count.sql().upper() != "ALL":
            clauses.append(sql("limit {}" + percent, binder.bind(count)))
    if offset := node.args.get("offset"):
        clauses.append(sql("offset {}", binder.bind(offset.expression)))
    return joined(" ", clauses) if clauses else None


def _sorted(step: Step, order: tuple[SortKey, ...], limit: Expr | None, distinct_on: tuple[Field, ...]) -> Step:
    if not (order or limit or distinct_on):
        return step
    by = f" by={joined(',', (key.text for key in order)).label()}" if order else ""
    entries = [f"first:per={','.join(f.name for f in distinct_on)}{by}"] if distinct_on else []
    entries += [f"limit:{limit.label().removeprefix('limit ')}{by}"] if limit else []
    return Sort(step, order, limit, distinct_on, entries=tuple(entries))
