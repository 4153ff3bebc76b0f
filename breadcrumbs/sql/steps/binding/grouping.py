"""Binds `group by` in all its forms, and makes the Aggregate step."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlglot import exp

from breadcrumbs.sql.steps.binding import calls, functions
from breadcrumbs.sql.steps.binding.context import Opaque, only
from breadcrumbs.sql.steps.binding.expressions import QUERIES, Binder, Grouping
from breadcrumbs.sql.steps.binding.select_list import Item
from breadcrumbs.sql.steps.binding.verbatim import StatementText
from breadcrumbs.sql.steps.expression import Call
from breadcrumbs.sql.steps.kinds import Aggregate, Projection
from breadcrumbs.sql.steps.tree import Expr, Field, Step, joined, sql

KeySets = list[tuple[Field, ...]]


def has_aggregate(source: StatementText, nodes: Iterable[exp.Expr | None]) -> bool:
    for root in nodes:
        for node in root.walk(prune=lambda inner: isinstance(inner, QUERIES)) if root else ():
            if (name := functions.function_name(source, node)) and functions.is_aggregate(source.dialect, name):
                while isinstance(node.parent, calls.WRAPPERS) and node.arg_key == "this":
                    node = node.parent
                if not isinstance(node, exp.Window):
                    return True
    return False


def by_ordinal(node: exp.Expr, items: Sequence[Item]) -> int | None:
    """Gives the place of the item that `1`, `2`, ... stands for, or None for any other node."""
    if not (isinstance(node, exp.Literal) and node.is_int):
        return None
    if not 1 <= int(node.name) <= len(items):
        raise Opaque("a position outside the select list")
    return int(node.name) - 1


class Groups:
    """The keys of one select. Its aggregates are collected while the rest of the select is bound."""

    def __init__(self, rows: Binder, items: Sequence[Item], clause: exp.Expr | None) -> None:
        self.grouping = Grouping(rows)
        self._items = items
        self._sets = self._bind(clause) if clause else [()]

    def binder(self) -> Binder:
        """Binds what is computed from the groups."""
        rows = self.grouping.rows
        grouped = {expr.field: key for expr, key in self.grouping.keys.items() if expr.field}
        return replace(rows, scope=replace(rows.scope, grouped=grouped), grouping=self.grouping)

    def step(self, below: Step) -> Step:
        local = set(below.fields)
        sources = {e: e.field if e.field and e.field in local else Field(k.name) for e, k in self.grouping.keys.items()}
        if computed := {source: expr for expr, source in sources.items() if source not in local}:
            below = Projection(below, computed)
        found = {}
        for call, result in self.grouping.calls.items():
            if call.expr.fields and local.isdisjoint(call.expr.fields):
                raise Opaque("an aggregate over an outer query's columns")
            found[result] = _over_keys(call, sources) if call.name.startswith("grouping") else call
        keys = {key: sources[expr] for expr, key in self.grouping.keys.items()}
        sets = tuple(self._sets) if len(self._sets) > 1 else None
        by = "|".join(f"({_names(keys)})" for keys in sets) if sets else _names(keys)
        words = [*([f"by={by}"] if by else []), *([f"fn={_names(found)}"] if found else [])]
        return Aggregate(below, keys, found, sets, entries=(f"aggregate:{' '.join(words)}",))

    def _bind(self, clause: exp.Expr) -> KeySets:
        only(clause, "expressions", "all", "rollup", "cube", "grouping_sets")
        nodes = [
            *clause.expressions,
            *(n for k in ("rollup", "cube", "grouping_sets") for n in clause.args.get(k) or ()),
        ]
        if clause.args.get("all") and not nodes:
            nodes = [item.node for item in self._items if item.node and self._is_key(item.node)]
            return [tuple(key for node in nodes for key in self._key(node))]
        if nodes and isinstance(nodes[-1], exp.Rollup | exp.Cube) and not nodes[-1].expressions:  # `with rollup`
            return self._subtotals(type(nodes[-1]), nodes[:-1])
        combined = itertools.product(*(self._sets_of(node) for node in nodes))
        return [tuple(dict.fromkeys(itertools.chain(*sets))) for sets in combined]

    def _is_key(self, node: exp.Expr) -> bool:
        """Says whether `group by all` takes an item: it reads the row, and no aggregate or window, even by an alias."""
        try:
            return bool(self.grouping.rows.bind(node).fields)
        except Opaque:
            return False

    def _sets_of(self, node: exp.Expr) -> KeySets:
        if isinstance(node, exp.GroupingSets):
            return [keys for inner in node.expressions for keys in self._sets_of(inner)]
        if isinstance(node, exp.Rollup | exp.Cube):
            return self._subtotals(type(node), node.expressions)
        name = functions.function_name(self.grouping.rows.scope.context.source, node)
        if name in ("rollup", "cube"):
            return self._subtotals(exp.Rollup if name == "rollup" else exp.Cube, node.expressions)
        return [self._keys(node)]

    def _subtotals(self, kind: type, nodes: Sequence[exp.Expr]) -> KeySets:
        units = [keys for node in nodes if (keys := self._keys(node))]
        sizes = range(len(units), -1, -1)
        if kind is exp.Rollup:
            chosen = [tuple(units[:size]) for size in sizes]
        else:
            chosen = [some for size in sizes for some in itertools.combinations(units, size)]
        return [tuple(dict.fromkeys(itertools.chain(*some))) for some in chosen]

    def _keys(self, node: exp.Expr) -> tuple[Field, ...]:
        if isinstance(node, exp.Tuple):
            return tuple(key for inner in node.expressions for key in self._keys(inner))
        rows = self.grouping.rows
        node = node.unnest() if isinstance(node, exp.Paren) else node
        if (place := by_ordinal(node, self._items)) is not None:
            item = self._items[place].node
            return self._key(item) if item else ()
        if rows.is_capsule(node) and not rows.scope.context.keeps_capsules:
            return ()
        if isinstance(node, exp.Column) and not node.table and not rows.scope.find([node.name]):
            node = rows.aliases.get(node.name.lower(), node)
        return self._key(node)

    def _key(self, node: exp.Expr) -> tuple[Field]:
        grouping = self.grouping
        if id(node) not in grouping.key_nodes:
            expr = grouping.rows.bind(node)
            fresh = expr.field.renamed() if expr.field else Field(expr.label(), expr.pii)
            grouping.key_nodes[id(node)] = grouping.keys.setdefault(Expr((expr.field,)) if expr.field else expr, fresh)
            if not expr.field and not isinstance(node, exp.Literal):
                grouping.computed_kinds |= {type(node), exp.Column}
        return (grouping.key_nodes[id(node)],)


def distinct(step: Step, fields: Sequence[Field], entry: str = "") -> tuple[Aggregate, dict[Field, Field]]:
    """Makes a grouping for the step's different rows, and gives the key that stands for each of the fields."""
    keys = {f: f.renamed() for f in fields}
    entries = (entry or f"aggregate:by={_names(keys)}",)
    return Aggregate(step, {key: f for f, key in keys.items()}, {}, entries=entries), keys


def _over_keys(call: Call, sources: dict[Expr, Field]) -> Call:
    """Rewrites `grouping(...)` to name the very fields that are grouped, as engines require."""
    bare = (
        argument.parts[1] if argument not in sources and argument.parts[0] == "(" else argument
        for argument in call.arguments
    )
    keys = [argument for argument in bare if isinstance(argument, Expr)]
    if not all(key in sources for key in keys):
        raise Opaque("grouping() of something that is not a key")
    arguments = tuple(Expr((sources[key],)) for key in keys)
    return replace(call, function=sql(call.name + "({})", joined(", ", arguments)), arguments=arguments)


def _names(fields: Iterable[Field]) -> str:
    return ",".join(f.name for f in fields)
