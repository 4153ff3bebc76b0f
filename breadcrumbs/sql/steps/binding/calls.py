"""Binds calls that look beyond their own row: aggregates, windows and unnests."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from sqlglot import exp

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps.binding import functions
from breadcrumbs.sql.steps.binding.context import NameScope, Opaque
from breadcrumbs.sql.steps.binding.structs import layout_of
from breadcrumbs.sql.steps.expression import Call, ElementsOf, Over, SortKey, Struct, order_by
from breadcrumbs.sql.steps.tree import Expr, Field, Part, joined, sql

WRAPPERS = (exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
COUNTS = {"count", "count_if", "countif", "count_star", "row_number", "rank", "dense_rank"}


class Resolver(Protocol):
    """What binds a call's arguments, in the select that the call stands in."""

    @property
    def scope(self) -> NameScope: ...

    @property
    def named_windows(self) -> Mapping[str, exp.Window]: ...

    def bind(self, node: exp.Expr) -> Expr: ...

    def is_capsule(self, node: exp.Expr) -> bool: ...


def function_of(node: exp.Expr) -> exp.Expr:
    while isinstance(node, WRAPPERS):
        node = node.this
    return node


def field_for(found: dict[Call, Field], call: Call) -> Field:
    """Gives the field for a call's result, which equal calls share."""
    if call not in found:
        pii = call.name not in COUNTS and any(argument.pii for argument in call.arguments)
        found[call] = Field(call.expr.label(), pii)
    return found[call]


def bind_generator(binder: Resolver, name: str, arguments: Sequence[exp.Expr]) -> tuple[Expr, Field]:
    """Binds a call in a select list that makes rows, and makes a field for its elements."""
    values = [binder.bind(argument) for argument in arguments]
    kind = values[0].field.type.upper() if values[0].field else ""
    layout = layout_of(values[0], binder.scope.context.dialect)
    gives_columns = isinstance(values[0], Struct) or (kind.startswith(("STRUCT", "MAP")) and not kind.endswith("]"))
    gives_columns |= layout is not None and not layout.depth
    if gives_columns or any(isinstance(argument, exp.PropertyEQ | exp.Kwarg) for argument in arguments):
        raise Opaque(f"{name}() that gives several columns")
    expr = generator(name, values)
    element = layout.nested(-1) if layout and isinstance(expr, ElementsOf) else None
    return expr, Field(expr.label(), expr.pii, layout=element)


def generator(name: str, arguments: Sequence[Expr]) -> Expr:
    """Writes a call that makes rows."""
    expr = sql(name + "({})", joined(", ", arguments))
    return ElementsOf(expr.parts, arguments[0]) if name in ("unnest", "unlist") and len(arguments) == 1 else expr


def bind_call(binder: Resolver, node: exp.Expr) -> Call:
    wrappers = {}
    while isinstance(node, WRAPPERS):
        wrappers[type(node)], node = node, node.this
    name = functions.function_name(binder.scope.context.source, node)
    if not name:
        raise Opaque(f"`{node.key}` as an aggregate or window function")
    nodes, inner_order = list(node.expressions), None
    while nodes and isinstance(last := nodes[-1], exp.Order | exp.IgnoreNulls | exp.RespectNulls):
        if isinstance(last, exp.Order):
            inner_order = last
        else:
            wrappers[type(last)] = last
        nodes[-1:] = [last.this] if last.this else []
    distinct = bool(nodes) and isinstance(nodes[0], exp.Distinct)
    nodes = [*nodes[0].expressions, *nodes[1:]] if distinct else nodes
    star = len(nodes) == 1 and isinstance(nodes[0], exp.Star) and name == "count" and not distinct
    arguments = () if star else tuple(binder.bind(argument) for argument in nodes)

    within = wrappers.get(exp.WithinGroup)
    order = sort_keys(binder, within.expression if within else inner_order)
    ignore_nulls = exp.IgnoreNulls in wrappers
    parts: list[Part] = [f"{name}({'distinct ' if distinct else ''}", "*" if star else joined(", ", arguments)]
    parts += [" ", order_by(order)] if order and not within else []
    parts.append(binder.scope.context.rules.ignore_nulls_ending if ignore_nulls else ")")
    parts += [" within group (", order_by(order), ")"] if within else []
    if within and (name.startswith("percentile_") or name == "mode"):
        arguments, order = (*(key.expr for key in order), *arguments), ()  # these sort the values that they read
    condition = binder.bind(wrappers[exp.Filter].expression.this) if exp.Filter in wrappers else None
    over = _over(binder, wrappers[exp.Window], binder.named_windows) if exp.Window in wrappers else None
    return Call(name, Expr(tuple(parts)), arguments, distinct, order, condition, over, ignore_nulls)


def sort_keys(binder: Resolver, order: exp.Expr | None) -> tuple[SortKey, ...]:
    keys = order.expressions if order else []
    return tuple(SortKey(binder.bind(key.this), direction(binder.scope.context.dialect, key)) for key in keys)


def direction(dialect: str, key: exp.Expr) -> str:
    descending, nulls_first = bool(key.args.get("desc")), bool(key.args.get("nulls_first"))
    rules = dialect_named(dialect)
    usual = rules.nulls_sort_first != (descending and rules.descending_flips_nulls)
    nulls = "" if nulls_first == usual else " nulls first" if nulls_first else " nulls last"
    return (" desc" if descending else "") + nulls


def _over(binder: Resolver, window: exp.Expr, named_windows: Mapping[str, exp.Window]) -> Over:
    base = Over()
    if name := window.args.get("alias"):
        others = dict(named_windows)
        if name.name.lower() not in others:
            raise Opaque(f"the unknown window {name.name}")
        base = _over(binder, others.pop(name.name.lower()), others)
    partition = tuple(binder.bind(key) for key in window.args.get("partition_by") or () if not _skip(binder, key))
    frame = binder.bind(window.args["spec"]) if window.args.get("spec") else base.frame
    return Over(partition or base.partition, sort_keys(binder, window.args.get("order")) or base.order, frame)


def _skip(binder: Resolver, key: exp.Expr) -> bool:
    return binder.is_capsule(key) and not binder.scope.context.keeps_capsules
