"""Expands a select list into named items."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.tokens import TokenType as T

from breadcrumbs.sql.capsule import TRACE
from breadcrumbs.sql.steps.binding.context import Named, NameScope, Opaque, only
from breadcrumbs.sql.steps.binding.functions import function_name
from breadcrumbs.sql.steps.binding.nodes import column_node, named_members, path
from breadcrumbs.sql.steps.binding.structs import layout_of
from breadcrumbs.sql.steps.binding.verbatim import StatementText

OPENERS, CLOSERS = {T.L_PAREN, T.L_BRACKET, T.L_BRACE}, {T.R_PAREN, T.R_BRACKET, T.R_BRACE}
ITEM_ENDS = {T.COMMA, T.SELECT, T.FROM, T.WHERE, T.GROUP_BY, T.ORDER_BY, T.LIMIT, T.UNION, T.INTERSECT, T.EXCEPT}


@dataclass(frozen=True)
class Item:
    """One output column of a select list."""

    name: str
    node: exp.Expr | None  # None for a capsule that is only passed on
    aliased: bool = False
    guessed: bool = False


def expand(scope: NameScope, nodes: Sequence[exp.Expr]) -> list[Item]:
    items: list[Item] = []
    for node in nodes:
        star = _star(scope.context.source, node)
        if star:
            items += _expand_star(scope, *star)
        else:
            items += _matching(scope, node) or _unnested_struct(scope, node) or [_item(scope, node)]
    return items


def _item(scope: NameScope, node: exp.Expr) -> Item:
    value = node.this if isinstance(node, exp.Alias) else node
    while isinstance(value, exp.Paren):
        value = value.this
    read = value.this if isinstance(value, exp.Cast) else value
    found = scope.find(path(read)) if isinstance(read, exp.Column) else None
    column = found[0] if found and not found[1] else None
    if isinstance(node, exp.Alias):
        item = Item(node.alias, value, aliased=True)
    elif column and value is read:
        item = Item(column.name if scope.context.rules.keeps_stored_case else value.name, value, guessed=column.guessed)
    elif isinstance(value, exp.Column) or (isinstance(value, exp.Dot) and isinstance(value.expression, exp.Identifier)):
        exact = isinstance(value, exp.Column) or not scope.context.rules.keeps_stored_case
        item = Item(value.name, value) if exact else automatic_item(scope.context.source, value)
    else:
        if _may_unnest_a_struct(scope, value):
            raise Opaque("an unnest without an alias, which may give several columns")
        item = automatic_item(scope.context.source, value)
        scope.context.must_render |= value.find(exp.Table) is not None  # narrowing the table would change the name
    is_capsule = column and (column.field is None or column.field.is_capsule)
    passed_on = column and is_capsule and column.name.lower() == item.name.lower()
    # `union_relations` stands this in for the capsule of a relation that has none.
    filler = isinstance(read, exp.Null) and item.name.lower() == TRACE and "src_set" in value.sql().lower()
    if (passed_on or filler) and not scope.context.keeps_capsules:
        scope.context.must_render = True
        return Item(item.name, None)
    return item


def _may_unnest_a_struct(scope: NameScope, node: exp.Expr) -> bool:
    if function_name(scope.context.source, node) not in ("unnest", "unlist") or not node.expressions:
        return False
    argument = node.expressions[0]
    found = scope.find(path(argument)) if isinstance(argument, exp.Column) else None
    is_list = found and not found[1] and found[0].field and found[0].field.type.endswith("]")
    return not (is_list or isinstance(argument, exp.Array))


def automatic_item(source: StatementText, node: exp.Expr, first: int | None = None) -> Item:
    """Names an expression that has no alias."""
    text = _written(source, node) if first is None else _text_from(source, first)
    if name := source.rules.column_name(text):
        return Item(name, node)
    return Item("col" if function_name(source, node).startswith("explode") else text, node, guessed=True)


def _written(source: StatementText, node: exp.Expr) -> str:
    """Gives a select item's own text: from one of its tokens outwards, to the commas or keywords around it."""
    anchor = next((inner for inner in node.walk() if inner.meta_get("start") is not None), None)
    if anchor is None:
        return node.sql(source.dialect, comments=False)
    selects, inner = 0, anchor
    while inner is not node and inner.parent:
        inner = inner.parent
        selects += isinstance(inner, exp.Select)
    at = next(place for place, token in enumerate(source.tokens) if token.end >= anchor.meta["start"])
    return _text_from(source, _item_start(source, at, selects))


def _text_from(source: StatementText, first: int) -> str:
    depth = 0
    for last in range(first, len(source.tokens) + 1):
        depth += (source.kind(last) in OPENERS) - (source.kind(last) in CLOSERS)
        if source.kind(last) is None or depth < 0 or (depth == 0 and _ends_item(source, last)):
            break
    return source.sql[source.tokens[first].start : source.tokens[last - 1].end + 1]


def _item_start(source: StatementText, at: int, selects_between: int) -> int:
    depth, start = 0, None
    for place in range(at - 1, -1, -1):
        kind = source.kind(place)
        depth += (kind in CLOSERS) - (kind in OPENERS)
        if depth < 0:
            depth, start = 0, None
        elif depth == 0 and kind == T.COMMA and start is None:
            start = place + 1
        elif depth == 0 and kind == T.SELECT:
            if selects_between == 0:
                return start or place + 1 + (source.kind(place + 1) in (T.DISTINCT, T.ALL))
            selects_between -= 1
    return at


def _ends_item(source: StatementText, at: int) -> bool:
    return source.kind(at) in (*ITEM_ENDS, T.FOR) and source.kind(at - 1) != T.DISTINCT


def _star(source: StatementText, node: exp.Expr) -> tuple[exp.Star, list[str]] | None:
    """Gives the star that the item is, and the names in front of it, or None for any other item."""
    if isinstance(node, exp.Columns) and not node.args.get("unpack"):
        node = node.this
    elif function_name(source, node) == "columns" and len(node.expressions) == 1:
        node = node.expressions[0]
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
        return node.this, path(node)[:-1]
    return (node, []) if isinstance(node, exp.Star) else None


def _matching(scope: NameScope, node: exp.Expr) -> list[Item]:
    """Expands `columns('pattern')`."""
    source = scope.context.source
    is_columns = isinstance(node, exp.Columns) or function_name(source, node) == "columns"
    pattern = (node.this if isinstance(node, exp.Columns) else node.expressions[0]) if is_columns else None
    if not pattern or not pattern.is_string:
        return []
    return [_passed(c) for c in scope.columns if not c.hidden and re.search(source.value(pattern), c.name)]


def _passed(column: Named) -> Item:
    return Item(column.name, column_node(column.field) if column.field else None, guessed=column.guessed)


def _expand_star(scope: NameScope, star: exp.Star, qualifier: list[str]) -> Iterator[Item]:
    only(star, "except_", "replace", "rename")
    if qualifier and qualifier[-1].lower() not in scope.sources:
        if not (offered := _struct_members(scope, qualifier)):
            raise Opaque(f"{'.'.join(qualifier)}.*, whose members are not known")
    else:
        scope.context.must_render |= len(qualifier) > 1
        columns = scope.sources[qualifier[-1].lower()] if qualifier else scope.columns
        offered = [(_passed(column), column) for column in columns if not column.hidden]
    excluded = star.args.get("except_") or []
    for node in excluded:
        if not isinstance(node, exp.Column) or (node.table and node.table.lower() not in scope.sources):
            raise Opaque("a struct member excluded from `*`")
        scope.context.must_render |= any(c.hidden and c.name.lower() == node.name.lower() for c in scope.columns)
    replaced = {node.alias.lower(): node for node in star.args.get("replace") or ()}
    renamed = {node.this.name.lower(): node.alias for node in star.args.get("rename") or ()}
    for item, column in offered:
        name = item.name.lower()
        if any(n.name.lower() == name and (not n.table or column in scope.sources[n.table.lower()]) for n in excluded):
            continue
        if name in replaced:
            yield Item(replaced[name].alias, replaced[name].this)
        else:
            yield Item(renamed[name], item.node, aliased=True) if name in renamed else item


def _struct_members(scope: NameScope, qualifier: list[str]) -> list[tuple[Item, Named]]:
    """Expands `address.*`. Empty unless the name is of a struct whose members are known."""
    found = scope.find(qualifier)
    layout = layout_of(found[0].field, scope.context.dialect) if found and found[0].field and not found[1] else None
    if not found or not layout or layout.depth:
        return []
    before = dict(zip(("table", "db", "catalog"), map(exp.to_identifier, reversed(qualifier)), strict=False))
    return [(Item(name, exp.Column(this=exp.to_identifier(name), **before)), found[0]) for name in layout.members]


def _unnested_struct(scope: NameScope, node: exp.Expr) -> list[Item]:
    """Expands `unnest(address)`, which gives a column for each member whatever its alias."""
    source, call = scope.context.source, node.unalias()
    if function_name(source, call) not in ("unnest", "unlist") or len(call.expressions) != 1:
        return []
    [argument] = call.expressions
    if isinstance(argument, exp.Column):
        return [item for item, _ in _struct_members(scope, path(argument))]
    return [Item(name, value) for name, value in named_members(source, argument).items()]
