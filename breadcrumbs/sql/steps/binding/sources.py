"""Binds `from`: tables, CTEs, subqueries, table functions and the joins between them."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from breadcrumbs.sql.steps.binding.context import Bound, Named, NameScope, Opaque, only, pick, require_unlike
from breadcrumbs.sql.steps.binding.expressions import Binder
from breadcrumbs.sql.steps.binding.leaves import bind_function, bind_lateral_view, bind_values, scan
from breadcrumbs.sql.steps.binding.pivot import bind_pivot
from breadcrumbs.sql.steps.expression import Choice
from breadcrumbs.sql.steps.kinds import Join, Projection, TableFunction, Values
from breadcrumbs.sql.steps.query import Mention
from breadcrumbs.sql.steps.tree import Expr, Field, sql
from breadcrumbs.sql.text import Relation

Side = tuple[Bound, NameScope]


def bind_from(select: exp.Expr, scope: NameScope) -> Side:
    if not select.args.get("from_"):
        return Bound(Values(), (), "values"), scope
    side = _joined(bind_source(select.args["from_"].this, scope), select.args.get("joins") or [])
    for view in select.args.get("laterals") or ():
        side = bind_lateral_view(view, *side)
    return side


def bind_source(node: exp.Expr, scope: NameScope) -> Side:
    """Binds one item of `from`. The scope has no columns yet; those to its left are in its outer scope."""
    alias, inner = node.args.get("alias"), node.this
    if isinstance(node, exp.Subquery | exp.Table | exp.Lateral):
        only(
            node, "this", "db", "catalog", "alias", "joins", "pivots", "ordinality", "order", "limit", "offset", "with_"
        )
    if isinstance(node, exp.Subquery) and _is_join_in_parentheses(inner):
        bound, inside = bind_source(inner, scope)
        side = _aliased(bound, alias, "", scope) if alias else (bound, inside)
    elif isinstance(node, exp.Table) and isinstance(inner, exp.Identifier):
        side = _aliased(_table(node, scope), alias, node.name, scope)
    elif isinstance(node, exp.Values):
        side = _aliased(bind_values(node, scope), alias, "", scope)
    elif isinstance(node, exp.Subquery) or isinstance(inner, exp.Subquery | exp.Values):
        bound = scope.context.bind_query(inner, scope)
        side = _aliased(replace(bound, label=alias.name if alias else bound.label), alias, "", scope)
    else:
        side = _aliased(bind_function(node, scope), alias or (inner and inner.args.get("alias")), "", scope)
    for pivot in node.args.get("pivots") or ():
        if pivot.args.get("joins"):
            raise Opaque("a join inside a pivot")
        side = _aliased(bind_pivot(pivot, *side), pivot.args.get("alias"), "", scope)
    return _joined(side, node.args.get("joins") or [])


def _is_join_in_parentheses(node: exp.Expr) -> bool:
    if isinstance(node, exp.Subquery):
        is_more = node.args.get("joins") or node.args.get("pivots") or node.alias
        return bool(is_more) or _is_join_in_parentheses(node.this)
    if isinstance(node, exp.Values):
        return bool(node.args.get("joins"))
    return isinstance(node, exp.Table | exp.Unnest | exp.Lateral)


def _table(node: exp.Table, scope: NameScope) -> Bound:
    if not node.db and node.name.lower() in scope.ctes:
        return scope.ctes[node.name.lower()]()
    context = scope.context
    table = context.tables(Relation(node.db, node.name, node.catalog or None))
    if table is None:
        name = context.source.value(node.this)
        raise Opaque(f"{'.'.join(filter(None, (node.db, name)))}, which is not a known source or model")
    require_unlike(context.rules, (column.name for column in table.columns))
    first, last = node.parts[0].meta, node.parts[-1].meta
    context.mentions.append(Mention(table, first["start"], last["end"] + 1, bool(node.args.get("alias"))))
    if not context.offers_rowid:
        return scan(table)
    offered = context.rules.system_columns - {column.name.lower() for column in table.columns}
    return scan(replace(table, hidden=(*table.hidden, *sorted(offered))))


def _aliased(bound: Bound, alias: exp.Expr | None, default: str, scope: NameScope) -> Side:
    names = [column.name for column in alias.args.get("columns") or ()] if alias else []
    rules = scope.context.rules
    is_function = isinstance(bound.step, TableFunction) and bound.columns[0].name in rules.table_functions
    if alias and alias.name and is_function and rules.alias_names_function_column:
        names = names or [alias.name]
    bound = rename_columns(bound, names)
    name = (alias.name if alias else "") or default
    if isinstance(bound.step, TableFunction) and len(bound.columns) == 1 and name and not names:
        # `unnest(tags) as tag`: the alias alone stands for the one column.
        bound = replace(bound, columns=(*bound.columns, Named(name, bound.columns[0].field, hidden=True)))
    return bound, scope.over(bound, name)


def rename_columns(bound: Bound, names: Sequence[str]) -> Bound:
    if not names:
        return bound
    columns, computed = list(bound.columns), {}
    for place, name in enumerate(names[: sum(not column.hidden for column in columns)]):
        old = columns[place].field
        new = old.renamed(name) if old else None
        computed.update({new: Expr((old,))} if new and old else {})
        columns[place] = Named(name, new)
    return replace(bound, step=Projection(bound.step, computed), columns=tuple(columns))


def _joined(side: Side, joins: Sequence[exp.Expr]) -> Side:
    for at, join in enumerate(joins):
        scope = side[1]
        right = bind_source(join.this, scope.nested())
        if _is_comma(join):
            # A comma binds more loosely than `join`, which matters to these kinds.
            rest = joins[at + 1 :]
            run = next((rest[:n] for n, later in enumerate(rest) if _is_comma(later)), rest)
            if any(j.text("side") in ("RIGHT", "FULL") or j.args.get("using") or j.args.get("method") for j in run):
                return _joined(_join(join, side, _joined(right, run)), rest[len(run) :])
        side = _join(join, side, right)
    return side


def _is_comma(join: exp.Expr) -> bool:
    """Says whether a join is written as a comma. Never so on Spark, where that is a cross join like any other."""
    return {name for name, value in join.args.items() if value} == {"this"}


def _join(node: exp.Expr, left_side: Side, right_side: Side) -> Side:
    only(node, "this", "on", "using", "side", "kind", "method", "hint")
    (left, scope), (right, right_scope) = left_side, right_side
    method, kind, side = (node.text(name).lower() for name in ("method", "kind", "side"))
    if method not in ("", "natural", "asof") or (kind in ("semi", "anti") and side == "right"):
        raise Opaque(f"a {method or side} join")
    kind = kind if kind in ("semi", "anti") else side or "inner"
    if not scope.sources.keys().isdisjoint(right_scope.sources):
        raise Opaque("two tables with one name")
    both = replace(scope, columns=left.columns + right.columns, sources={**scope.sources, **right_scope.sources})
    pairs = _shared_columns(node, left, right, scope)
    conditions = [sql("{} = {}", a.field, b.field) for a, b in pairs if a.field and b.field]
    if method == "asof" and conditions:
        conditions[-1] = sql("{} >= {}", *conditions[-1].fields)
    conditions += Binder(both).conjuncts(node.args["on"]) if node.args.get("on") else ()
    verb = f"{kind}_join" if kind in ("semi", "anti") else "join"
    step = Join(left.step, right.step, kind, tuple(conditions), method == "asof", entries=(f"{verb}:{right.label}",))
    if step.only_filters:
        return replace(left, step=step), scope

    merged, computed = {}, {}
    for a, b in pairs:
        merged[id(a)] = replace(a, field=b.field) if kind == "right" else a
        if kind == "full" and a.field and b.field:
            either = Field(a.name, a.field.pii or b.field.pii)
            branches = ((sql("{} is not null", a.field), Expr((a.field,))), (None, Expr((b.field,))))
            computed[either] = Choice(sql("coalesce({}, {})", a.field, b.field).parts, branches)
            merged[id(a)] = replace(a, field=either)
    columns = [merged.get(id(column), column) for column in left.columns]
    if scope.context.rules.using_keys_come_first:
        columns = [*merged.values(), *(column for column in left.columns if id(column) not in merged)]
    columns += [column for column in right.columns if not any(column is b for _, b in pairs)]
    bound = Bound(Projection(step, dict(computed)) if computed else step, tuple(columns), left.label)
    return bound, replace(both, columns=bound.columns)


def _shared_columns(node: exp.Expr, left: Bound, right: Bound, scope: NameScope) -> list[tuple[Named, Named]]:
    names = [key.name for key in node.args.get("using") or ()]
    if node.text("method").lower() == "natural":
        theirs = {column.name.lower() for column in right.columns if not column.hidden}
        names = [column.name for column in left.columns if not column.hidden and column.name.lower() in theirs]
    pairs = []
    for name in names:
        a, b = pick(left.columns, name), pick(right.columns, name)
        if not a or not b:
            raise Opaque(f"the unknown column {name}")
        scope.context.must_render |= a.hidden or b.hidden
        if not (a.field and a.field.is_capsule):
            pairs.append((a, b))
    return pairs
